package verify

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// pulledLock is where Pull leaves what it resolved.
const pulledLock = "resolved.lock"

// Pull resolves and downloads each class's image into dir, for a session with Options.Pulled, and its release of gVisor
// into Options.Releases. It needs no root, so it can run with the caller's own credentials and proxy.
func Pull(ctx context.Context, options Options, dir string) error {
	s, err := load(options)
	if err != nil {
		return err
	}
	for _, class := range s.Classes {
		if err := class.pin(ctx); err != nil {
			return err
		}
		if !s.engine.Traits().TakesFiles {
			continue // the engine pulls
		}
		s.say("pulling %s", class.declared.Image)
		err := class.source.Pull(ctx, s.lock.Images[class.declared.Image].Digest, class.subject.ImageManifest, dir)
		if err != nil {
			return class.atImage(err)
		}
		if class.fetchesRelease() {
			if _, err := class.fetchInto(ctx, options.Releases, ""); err != nil {
				return err
			}
		}
	}
	return errors.Join(s.lock.Save(filepath.Join(dir, pulledLock)),
		s.currentTags(ctx).Save(filepath.Join(dir, tagsLock)))
}

// Image pins and unpacks the image of the one class that options select.
func Image(ctx context.Context, options Options, host *engine.Host) (*image.Unpacked, error) {
	s, err := load(options)
	if err != nil {
		return nil, err
	}
	class := s.Classes[0]
	if err := class.pinImage(ctx); err != nil {
		return nil, err
	}
	s.host, class.subject.Image = host, s.lock.Images[class.declared.Image].Digest
	return class.unpack(ctx)
}

// pin fills in what the lock leaves open, and can be settled with no look at this host.
func (c *Class) pin(ctx context.Context) error {
	if err := c.pinImage(ctx); err != nil {
		return err
	}
	return c.pinRelease(ctx)
}

// pinImage never follows a tag that the lock pins.
func (c *Class) pinImage(ctx context.Context) (err error) {
	s, reference := c.session, c.declared.Image
	_, digest := spec.SplitImage(reference)
	pin, locked := s.lock.Images[reference]
	if !locked || digest != "" && digest != pin.Digest {
		if pin, err = c.resolve(ctx); err != nil {
			return c.atImage(err)
		}
		s.lock.Images[reference], s.resolvedImages[reference] = pin, digest == ""
	}
	if s.resolvedImages[reference] {
		c.noteUnpinned(fmt.Sprintf("The image is not pinned: it resolved to %s just now.",
			spec.ShortDigest(pin.Digest)))
	}
	if s.cluster() != nil {
		return nil // each node takes the image for its own platform
	}
	c.subject.ImageManifest, err = image.ManifestFor(reference, pin, image.HostPlatform)
	return c.atImage(err)
}

func (c *Class) resolve(ctx context.Context) (lockfile.Image, error) {
	if pulled := c.session.options.Pulled; pulled != "" {
		resolved, err := lockfile.Load(filepath.Join(pulled, pulledLock))
		if err != nil {
			return lockfile.Image{}, err
		}
		if pin, ok := resolved.Images[c.declared.Image]; ok {
			return pin, nil
		}
	}
	c.session.say("resolving %s", c.declared.Image)
	return c.source.Resolve(ctx)
}

func (c *Class) noteUnpinned(note string) {
	c.unpinned = true
	c.subject.Notes = append(c.subject.Notes, note)
}

// setUpLaunchers asks the engine how it launches the class.
func (c *Class) setUpLaunchers(ctx context.Context) error {
	s := c.session
	candidates, err := s.engine.Launchers(ctx, &engine.Class{
		Policy: c.Policy, Spec: c.Spec, Subject: c.subject, Targets: c.Targets,
		Began: s.began, PullTimeout: s.options.Timeout, Progress: func(line string) { s.say("%s", line) },
		OpenHost: s.openHost, Unpack: c.unpack,
		Layers: func(ctx context.Context) ([]string, error) { return c.source.Layers(ctx, c.subject.ImageManifest) },
	})
	if err != nil {
		return err
	}
	// A class that the engine passes over must not vanish from the report, and leave the others admitted.
	unreadable := slices.ContainsFunc(c.Targets, func(t *target.Target) bool { return verdict.AnyProblem(t.Inputs) })
	if len(candidates) == 0 && !unreadable {
		candidates = []engine.Candidate{{Subject: c.subject}}
	}
	for _, candidate := range candidates {
		made, err := newLauncher(c, candidate)
		if err != nil {
			return err
		}
		c.launchers = append(c.launchers, made)
		if made.earnsReceipt() && made.lab != nil {
			c.bindings = made.bind(c.runtime)
			c.lastRevocation = receipt.LastRevocation(made.Launcher.Host().State, c.Name)
		} else if made.earnsReceipt() && ctx.Err() == nil {
			c.withdraw()
		}
	}
	// The engine knows more of a workload than its file does.
	for _, each := range c.Targets {
		for i, workload := range each.Workloads {
			if made := c.launcherOf(workload); made != nil {
				each.Subjects[i] = made.Subject
			}
		}
	}
	return nil
}

func (s *Session) openHost(ctx context.Context) (_ *engine.Host, err error) {
	if s.host == nil {
		s.host, err = engines.OpenHost(ctx, s.options.State, s.digests)
	}
	return s.host, err
}

func (c *Class) unpack(ctx context.Context) (*image.Unpacked, error) {
	// No fixture starts without runc, so its lack is reported before a download that may take minutes.
	if _, err := runtimes.Runc(); err != nil {
		return nil, err
	}
	store := image.Store{Dir: c.session.host.State.Path(state.Images)}
	if err := store.Confirm(ctx, c.source, c.subject.Image, c.subject.ImageManifest); err != nil {
		return nil, c.atImage(err)
	}
	if _, err := store.Find(c.subject.ImageManifest); err != nil {
		c.session.say("unpacking %s", c.declared.Image)
	}
	unpacked, err := store.Unpack(ctx, c.source, c.subject.ImageManifest)
	if err != nil {
		return nil, c.atImage(err)
	}
	// Builds of gVisor differ on a mount point behind a link, and the image would be choosing where the mount goes.
	for i, place := range c.declared.Writable {
		resolved, err := securejoin.SecureJoin(unpacked.Root, place.Path)
		if err == nil && resolved != unpacked.Root+place.Path {
			return nil, verdict.BadInput(c.declared.Locate(fmt.Sprintf("/writable/%d/path", i)),
				"in the image, "+place.Path+" goes through a link",
				"write where it leads: "+strings.TrimPrefix(resolved, unpacked.Root))
		}
	}
	return unpacked, nil
}
