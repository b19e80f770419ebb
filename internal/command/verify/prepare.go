package verify

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/check/control"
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
		if local := class.localEngine(); local == nil || !local.Traits().Can(engine.TakeFiles) {
			if err := class.confirmRelease(ctx); err != nil {
				return err
			}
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
	if err := class.chooseManifest(); err != nil {
		return nil, err
	}
	s.host, class.subject.Image = host, s.lock.Images[class.declared.Image].Digest
	return class.unpack(ctx)
}

// pin settles all that needs no look at this host: what the lock leaves open, the targets, and the engines.
func (c *Class) pin(ctx context.Context) error {
	if err := c.pinImage(ctx); err != nil {
		return err
	}
	if err := c.pinRelease(ctx); err != nil {
		return err
	}
	c.Policy, c.Spec = c.declared.Pinned(c.session.lock)
	c.readTargets(ctx)
	c.chooseEngines()
	if err := c.requireTargets(); err != nil {
		return err
	}
	if c.localEngine() == nil {
		return nil // each node takes the image for its own platform
	}
	return c.chooseManifest()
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
	switch resolved := "resolved to " + spec.ShortDigest(pin.Digest) + " just now"; {
	case !s.resolvedImages[reference]:
	case s.options.Image != "":
		c.subject.Notes = append(c.subject.Notes, "The image that was given "+resolved+".")
	default:
		c.noteUnpinned("/image", "the image is not pinned: it "+resolved)
	}
	return nil
}

func (c *Class) chooseManifest() (err error) {
	reference := c.declared.Image
	c.subject.ImageManifest, err = image.ManifestFor(reference, c.session.lock.Images[reference], image.HostPlatform)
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

// noteUnpinned fails the class once its fixtures have run, for what was resolved just now and may be something else
// tomorrow. A run of only some fixtures admits nothing anyway, so there it is a note.
func (c *Class) noteUnpinned(setting, problem string) {
	c.unpinned = true
	if len(c.session.options.Only) > 0 {
		c.subject.Notes = append(c.subject.Notes, "For a whole run to pass, run `sandvet lock`: "+problem+".")
		return
	}
	finding := verdict.Finding{
		Rule: verdict.RuleUnpinned, Message: problem, Position: c.declared.Locate(setting),
		Fix: "run `sandvet lock`, or save the lock that this report holds, and commit sandvet.lock",
	}
	if earlier := c.subject.LockProblem; earlier != nil {
		finding.Message, finding.Position = earlier.Message+"; and "+problem, earlier.Position
	}
	c.subject.LockProblem = &finding
}

// setUpLaunchers asks an engine how it launches the class.
func (c *Class) setUpLaunchers(ctx context.Context, by engine.Engine) error {
	s := c.session
	candidates, err := by.Launchers(ctx, &engine.Class{
		Policy: c.Policy, Spec: c.Spec, Subject: c.subject, Targets: c.liveTargets(), SharesImage: c.sharesImage(),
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
		if candidate.Workload == nil && candidate.Image != nil {
			c.checkImageVariables(&candidate)
		}
		made, err := newLauncher(c, by, candidate)
		if err != nil {
			return err
		}
		c.launchers = append(c.launchers, made)
		if made.earnsReceipt() && made.lab != nil {
			c.bindings = made.bind(c.runtime)
			c.lastRevocation = receipt.LastRevocation(made.Launcher.Host().State, c.Name)
		} else if made.earnsReceipt() && ctx.Err() == nil {
			c.withdraw(made.Subject)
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

// checkImageVariables finds a credential that was built into the class's image. An engine that launches a workload
// does that with its other settings.
func (c *Class) checkImageVariables(candidate *engine.Candidate) {
	candidate.Subject.Controls = slices.Clone(candidate.Subject.Controls)
	for _, finding := range control.CredentialsInImage(c.Spec.Environment(candidate.Image.Env), candidate.Image.Env) {
		finding.Position = c.declared.Locate("/image")
		candidate.Subject.Control("secrets").Add(finding)
	}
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
