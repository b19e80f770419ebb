package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// pulledLock is where Pull leaves what it resolved.
const pulledLock = "resolved.lock"

// Pull resolves and downloads each class's image into dir, for a session with Options.Pulled. It needs no root, so it
// can run with the caller's own credentials.
func Pull(ctx context.Context, options Options, dir string) error {
	s, err := load(options)
	if err != nil {
		return err
	}
	for _, class := range s.Classes {
		if err := class.pinImage(ctx); err != nil {
			return err
		}
		if s.throughDocker() {
			continue // the daemon pulls
		}
		s.say("pulling %s", class.declared.Image)
		if err := class.source.Pull(ctx, s.lock.Images[class.declared.Image].Digest, class.subject.ImageManifest, dir); err != nil {
			return class.atImage(err)
		}
	}
	return errors.Join(s.lock.Save(filepath.Join(dir, pulledLock)), s.currentTags(ctx).Save(filepath.Join(dir, tagsLock)))
}

// Image pins and unpacks the image of the one class that options select.
func Image(ctx context.Context, options Options, host *engine.Engine) (*image.Unpacked, error) {
	s, err := load(options)
	if err != nil {
		return nil, err
	}
	class := s.Classes[0]
	if err := class.pinImage(ctx); err != nil {
		return nil, err
	}
	s.engine, class.subject.Image = host, s.lock.Images[class.declared.Image].Digest
	return class.unpack(ctx)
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
		c.noteUnpinned(fmt.Sprintf("The image is not pinned: it resolved to %s just now.", spec.ShortDigest(pin.Digest)))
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

func (c *Class) measure() (*runtimes.Installed, error) {
	s, path := c.session, c.declared.Runtime.Path
	// A daemon's runtime need not be on anybody's PATH.
	if _, missing := runtimes.Find(path, s.profile.Dir); missing != nil && s.daemon != nil {
		if known, _ := s.daemon.Runtime(path); known != "" {
			path = known
		}
	}
	return runtimes.Measure(path, c.declared.RuntimeFiles, s.profile.Dir, s.digests)
}

// measureRuntime approves a build only where the lock does not name the runtime at all. Otherwise an upgrade, or a
// build that was withdrawn, would approve itself.
func (c *Class) measureRuntime() {
	s, name := c.session, c.declared.Runtime.Path
	c.subject.Engine = cmp.Or(s.options.Engine, engine.Name)
	runtime, err := c.measure()
	if err != nil {
		c.subject.HostProblem = verdict.FindingOf(verdict.At(c.declared.Locate("/runtime/path"), err))
		return
	}
	c.runtime = runtime
	if _, listed := s.lock.Runtimes[name]; !listed || s.measuredRuntimes[name] {
		_, _ = s.lock.Approve(name, runtime.Build) // its digests were made just now
		s.measuredRuntimes[name] = true
		c.noteUnpinned("The runtime is not pinned: this host's build was measured just now.")
	}
}

func (c *Class) setUpLab(ctx context.Context) error {
	c.stands = []*stand{newStand(c, &c.subject)}
	if c.subject.HostProblem != nil || len(c.subject.FailedControls()) > 0 {
		return nil
	}
	lab, err := c.newLab(ctx)
	if verdict.ExitOf(err) == verdict.ExitHostCannot {
		c.subject.HostProblem = verdict.FindingOf(err)
		return nil
	} else if err != nil {
		return err
	}
	c.stands[0].lab, c.bindings = lab, receipt.Bind(lab.Engine, c.declared, c.Spec, c.runtime)
	return nil
}

func (s *Session) openEngine(ctx context.Context) error {
	if s.engine != nil {
		return nil
	}
	opened, err := engine.Open(ctx, s.options.State, s.digests)
	if err == nil {
		s.engine = opened
	}
	return err
}

func (c *Class) newLab(ctx context.Context) (*fixtures.Lab, error) {
	s := c.session
	if err := s.openEngine(ctx); err != nil {
		return nil, err
	}
	runc, err := runtimes.Runc()
	if err != nil {
		return nil, err
	}
	unpacked, err := c.unpack(ctx)
	if err != nil {
		return nil, err
	}
	return &fixtures.Lab{
		Class: UnderTest(c.declared, c.Spec), Engine: s.engine, Runc: runc, Full: s.options.Full,
		Runtime: c.sameRuntime,
		Image:   func(context.Context) (*image.Unpacked, error) { return unpacked, nil },
	}, nil
}

func (c *Class) unpack(ctx context.Context) (*image.Unpacked, error) {
	store := image.Store{Dir: c.session.engine.State.Path(state.Images)}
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
		if resolved, err := securejoin.SecureJoin(unpacked.Root, place.Path); err == nil && resolved != unpacked.Root+place.Path {
			return nil, verdict.BadInput(c.declared.Locate(fmt.Sprintf("/writable/%d/path", i)),
				"in the image, "+place.Path+" goes through a link", "write where it leads: "+strings.TrimPrefix(resolved, unpacked.Root))
		}
	}
	return unpacked, nil
}

// sameRuntime measures again at each launch, so that every result is about the build that the report names.
func (c *Class) sameRuntime() (*runtimes.Installed, error) {
	runtime, err := c.measure()
	if err == nil && (runtime.Executable != c.runtime.Executable || !runtime.Build.In([]spec.Build{c.runtime.Build})) {
		return nil, errors.New("the runtime changed while it was being verified")
	}
	return runtime, err
}
