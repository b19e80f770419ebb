package engine

import (
	"cmp"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// FetchesRelease is false under an engine that has a runtime of its own. That one is held to the release's builds.
func FetchesRelease(e Engine, class *profile.Class) bool {
	return class.Release != "" && e.Traits().Can(TakeFiles)
}

// MeasureRuntime finds a runtime that is not fetched, from the profile's folder. The engine must be connected.
func MeasureRuntime(
	e Engine, class *profile.Class, dir string, digests *runtimes.Digests,
) (*runtimes.Installed, error) {
	path := class.Runtime.Path
	// A release has no path, so what is on PATH says nothing of what the engine starts.
	if _, missing := runtimes.Find(path, dir); missing != nil || class.Release != "" {
		path = cmp.Or(e.RuntimePath(path), path)
	}
	if _, missing := runtimes.Find(path, dir); missing != nil && class.Release != "" {
		return nil, verdict.HostCannot(
			e.Name()+" names no program for a runtime called runsc, and nothing is fetched for it",
			"install gVisor "+class.Release+" as its runtime runsc, or set runtime.path in place of the release")
	}
	return runtimes.Measure(path, class.RuntimeFiles, dir, digests)
}
