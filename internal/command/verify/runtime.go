package verify

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Runtime pins and fetches the release of gVisor that the one selected class names, and returns its program.
func Runtime(ctx context.Context, options Options) (string, error) {
	s, err := load(options)
	if err != nil {
		return "", err
	}
	class := s.Classes[0]
	class.chooseEngines() // with no targets read, that is sandvet's own launcher
	if err := class.pinRelease(ctx); err != nil {
		return "", err
	}
	runtime, err := class.provideRuntime(ctx)
	if err != nil {
		return "", err
	}
	return runtime.Executable, nil
}

// pinRelease never takes a host's word for what a release is.
func (c *Class) pinRelease(ctx context.Context) error {
	s, name := c.session, c.declared.RuntimeKey()
	if c.declared.Release == "" {
		return nil
	}
	if _, listed := s.lock.Runtimes[name]; !listed {
		builds, err := c.publishedBuilds(ctx)
		if err != nil {
			return verdict.At(c.declared.Locate("/runtime/release"), err)
		}
		s.lock.PinRelease(name, builds)
		s.measuredRuntimes[name] = true
	}
	if s.measuredRuntimes[name] {
		c.noteUnpinned("/runtime/release",
			"the release of gVisor is not pinned: it was held only to its published checksums")
	}
	return nil
}

// confirmRelease makes sure that the lock's builds are the named release's, for an engine that fetches nothing. A lock
// that does not say so itself is held to a download.
func (c *Class) confirmRelease(ctx context.Context) error {
	lock, name := c.session.lock, c.declared.RuntimeKey()
	if c.declared.Release == "" || lock.Vouches(name) {
		return nil
	}
	published, err := c.publishedBuilds(ctx)
	if err != nil {
		return verdict.At(c.declared.Locate("/runtime/release"), verdict.HostCannot(
			"the lock does not show that its builds are gVisor "+c.declared.Release+", and "+
				verdict.FindingOf(err).Message,
			"run `sandvet lock` where the release can be downloaded, and commit it"))
	}
	if slices.ContainsFunc(lock.Runtimes[name], func(build spec.Build) bool { return !build.In(published) }) {
		return c.renamedRelease()
	}
	lock.PinRelease(name, lock.Runtimes[name])
	return nil
}

func (c *Class) renamedRelease() error {
	return verdict.At(c.declared.Locate("/runtime/release"), release.NotPublished(c.declared.RuntimeKey()))
}

// objectToRenamedRelease is what a static check can tell of confirmRelease.
func (c *Class) objectToRenamedRelease() {
	if c.declared.Release != "" && c.session.lock.WasRenamed(c.declared.RuntimeKey()) {
		c.subject.LockProblem = verdict.FindingOf(c.renamedRelease())
	}
}

func (c *Class) publishedBuilds(ctx context.Context) (builds []spec.Build, err error) {
	if pulled := c.session.options.Pulled; pulled != "" {
		resolved, err := lockfile.Load(filepath.Join(pulled, pulledLock))
		if err != nil {
			return nil, err
		}
		return resolved.Runtimes[c.declared.RuntimeKey()], nil
	}
	c.session.say("resolving gVisor %s", c.declared.Release)
	pins, err := release.Pin(ctx, c.declared.Release)
	return release.Builds(pins), err
}

func (c *Class) fetchesRelease() bool { return engine.FetchesRelease(c.localEngine(), c.declared) }

func (c *Class) approvedBuilds() []spec.Build {
	return c.session.lock.Runtimes[c.declared.RuntimeKey()]
}

func (c *Class) fetchInto(ctx context.Context, dir, near string) (*runtimes.Installed, error) {
	s, wanted := c.session, release.Wanted{Version: c.declared.Release, Builds: c.approvedBuilds()}
	runtime, err := release.Store{Dir: dir, Digests: s.digests}.
		Fetch(ctx, wanted, near, func(line string) { s.say("%s", line) })
	return runtime, verdict.At(c.declared.Locate("/runtime/release"), err)
}

func (c *Class) provideRuntime(ctx context.Context) (*runtimes.Installed, error) {
	if !c.fetchesRelease() {
		runtime, err := c.measure()
		return runtime, verdict.At(c.declared.Locate("/runtime/path"), err)
	}
	host, err := c.session.openHost(ctx)
	if err != nil {
		return nil, err
	}
	return c.fetchInto(ctx, host.State.Path(state.Runtimes), c.session.options.Releases)
}

func (c *Class) measure() (*runtimes.Installed, error) {
	s := c.session
	if c.fetchesRelease() {
		return release.Measure(c.declared, c.approvedBuilds(), s.profile.Dir, s.host.State, s.digests)
	}
	return engine.MeasureRuntime(c.localEngine(), c.declared, s.profile.Dir, s.digests)
}

// measureRuntime approves a build only where the lock does not name the runtime at all. Otherwise an upgrade, or a
// build that was withdrawn, would approve itself.
func (c *Class) measureRuntime(ctx context.Context, by engine.Engine) {
	s, name := c.session, c.declared.RuntimeKey()
	c.subject.Engine = by.Name()
	if !by.Traits().Can(engine.TakeFiles) {
		if err := c.confirmRelease(ctx); err != nil {
			c.subject.LockProblem = verdict.FindingOf(err)
		}
	}
	if isCluster(by) {
		c.expectRuntime()
		return
	}
	runtime, err := c.provideRuntime(ctx)
	if err != nil {
		c.subject.HostProblem = verdict.FindingOf(err)
		return
	}
	c.runtime = runtime
	if _, listed := s.lock.Runtimes[name]; c.declared.Release == "" && (!listed || s.measuredRuntimes[name]) {
		_, _ = s.lock.Approve(name, runtime.Build) // its digests were made just now
		s.measuredRuntimes[name] = true
		c.noteUnpinned("/runtime/path", "the runtime is not pinned: this host's build was measured just now")
	}
}

// sameRuntime measures again at each launch, so that every result is about the build that the report names.
func (c *Class) sameRuntime() (*runtimes.Installed, error) {
	runtime, err := c.measure()
	if err == nil && (runtime.Executable != c.runtime.Executable || !runtime.Build.In([]spec.Build{c.runtime.Build})) {
		return nil, errors.New("the runtime changed while it was being verified")
	}
	return runtime, err
}
