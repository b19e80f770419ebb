package project

import (
	"context"
	"errors"
	"slices"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Runtime pins and fetches the release of gVisor that the one selected class names, and returns its program.
func Runtime(ctx context.Context, options Options) (string, error) {
	p, err := Load(options)
	if err != nil {
		return "", err
	}
	class := p.Classes[0]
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

// MeasureRuntime finds the build of the runtime that the class's engine starts on this host, or sets the HostProblem.
// It approves that build only where the lock does not name the runtime at all. Otherwise an upgrade, or a build that
// was withdrawn, would approve itself.
func (c *Class) MeasureRuntime(ctx context.Context) {
	p, name := c.Project, c.Declared.RuntimeKey()
	if !c.Engines[0].Traits().Can(engine.TakeFiles) {
		c.noteLockProblem(c.confirmRelease(ctx))
	}
	runtime, err := c.provideRuntime(ctx)
	if err != nil {
		c.Subject.HostProblem = verdict.FindingOf(err)
		return
	}
	c.Runtime = runtime
	if c.lockNamesNoRuntime() {
		_, _ = p.Lock.Approve(name, runtime.Build) // its digests were made just now
		p.measuredRuntimes[name] = true
		c.noteUnpinned("/runtime/path", "the runtime is not pinned: this host's build was measured just now")
	}
}

// ExpectRuntime settles which builds other hosts may have: those of the lock, or any if the lock names no runtime. Each
// host measures its own later.
func (c *Class) ExpectRuntime(ctx context.Context) {
	c.noteLockProblem(c.confirmRelease(ctx))
	c.AcceptsAnyBuild = c.lockNamesNoRuntime()
	if c.AcceptsAnyBuild {
		c.noteUnpinned("/runtime/path", "the runtime is not pinned: each node's build is taken as it is found")
	}
}

// lockNamesNoRuntime reports whether the lock, as it was read, lacks a runtime that is not a release.
func (c *Class) lockNamesNoRuntime() bool {
	name := c.Declared.RuntimeKey()
	_, listed := c.Project.Lock.Runtimes[name]
	return c.Declared.Release == "" && (!listed || c.Project.measuredRuntimes[name])
}

func (c *Class) noteLockProblem(err error) {
	if err != nil {
		c.Subject.LockProblem = verdict.FindingOf(err)
	}
}

// SameRuntime measures the runtime again, and fails if it has changed. Each launch calls it, so that every result is
// about the build that the report names.
func (c *Class) SameRuntime() (*runtimes.Installed, error) {
	runtime, err := c.hashRuntime()
	if err == nil && (runtime.Executable != c.Runtime.Executable || !runtime.Build.In([]spec.Build{c.Runtime.Build})) {
		return nil, errors.New("the runtime changed while it was being verified")
	}
	return runtime, err
}

// provideRuntime fetches the class's release if its engine needs that, and measures the runtime.
func (c *Class) provideRuntime(ctx context.Context) (*runtimes.Installed, error) {
	if !c.fetchesRelease() {
		runtime, err := c.hashRuntime()
		return runtime, verdict.At(c.Declared.Locate("/runtime/path"), err)
	}
	host, err := c.Project.OpenHost(ctx)
	if err != nil {
		return nil, err
	}
	return c.fetchRelease(ctx, host.State.Path(state.Runtimes), c.Project.Options.Releases)
}

// hashRuntime finds the runtime's files as they are now, and their digests. It fetches nothing.
func (c *Class) hashRuntime() (*runtimes.Installed, error) {
	p := c.Project
	if c.fetchesRelease() {
		return release.Measure(c.Declared, c.approvedBuilds(), p.Profile.Dir, p.Host.State, p.digests)
	}
	return engine.MeasureRuntime(c.Engines[0], c.Declared, p.Profile.Dir, p.digests)
}

func (c *Class) fetchesRelease() bool { return engine.FetchesRelease(c.Engines[0], c.Declared) }

func (c *Class) approvedBuilds() []spec.Build {
	return c.Project.Lock.Runtimes[c.Declared.RuntimeKey()]
}

// fetchRelease puts the class's release in dir. It looks in the folder near before it downloads.
func (c *Class) fetchRelease(ctx context.Context, dir, near string) (*runtimes.Installed, error) {
	wanted := release.Wanted{Version: c.Declared.Release, Builds: c.approvedBuilds()}
	runtime, err := release.Store{Dir: dir, Digests: c.Project.digests}.Fetch(ctx, wanted, near, c.Project.Say)
	return runtime, c.errorAtRelease(err)
}

func (c *Class) errorAtRelease(err error) error {
	return verdict.At(c.Declared.Locate("/runtime/release"), err)
}

// pinRelease takes the builds of a release that the lock lacks from its published checksums, and never from a host.
func (c *Class) pinRelease(ctx context.Context) error {
	p, name := c.Project, c.Declared.RuntimeKey()
	if c.Declared.Release == "" {
		return nil
	}
	if _, listed := p.Lock.Runtimes[name]; !listed {
		builds, err := c.publishedBuilds(ctx)
		if err != nil {
			return c.errorAtRelease(err)
		}
		p.Lock.PinRelease(name, builds)
		p.measuredRuntimes[name] = true
	}
	if p.measuredRuntimes[name] {
		c.noteUnpinned("/runtime/release",
			"the release of gVisor is not pinned: it was held only to its published checksums")
	}
	return nil
}

// confirmRelease makes sure that the lock's builds are the named release's, for an engine that fetches nothing. A lock
// that does not say so itself is compared with a download.
func (c *Class) confirmRelease(ctx context.Context) error {
	lock, name := c.Project.Lock, c.Declared.RuntimeKey()
	if c.Declared.Release == "" || lock.Vouches(name) {
		return nil
	}
	published, err := c.publishedBuilds(ctx)
	if err != nil {
		return c.errorAtRelease(verdict.HostCannot(
			"the lock does not show that its builds are gVisor "+c.Declared.Release+", and "+
				verdict.FindingOf(err).Message,
			"run `sandvet lock` where the release can be downloaded, and commit it"))
	}
	if slices.ContainsFunc(lock.Runtimes[name], func(build spec.Build) bool { return !build.In(published) }) {
		return c.errorAtRelease(release.NotPublished(name))
	}
	lock.PinRelease(name, lock.Runtimes[name])
	return nil
}

// CheckReleaseName fails the class if the lock shows that its builds were pinned as another release. That is all of
// confirmRelease that a static check can do.
func (c *Class) CheckReleaseName() {
	if name := c.Declared.RuntimeKey(); c.Declared.Release != "" && c.Project.Lock.WasRenamed(name) {
		c.noteLockProblem(c.errorAtRelease(release.NotPublished(name)))
	}
}

func (c *Class) publishedBuilds(ctx context.Context) ([]spec.Build, error) {
	if c.Project.Options.Pulled != "" {
		resolved, err := c.Project.readPulledLock(pulledLock)
		if err != nil {
			return nil, err
		}
		return resolved.Runtimes[c.Declared.RuntimeKey()], nil
	}
	c.Project.Sayf("resolving gVisor %s", c.Declared.Release)
	pins, err := release.Pin(ctx, c.Declared.Release)
	return release.Builds(pins), err
}
