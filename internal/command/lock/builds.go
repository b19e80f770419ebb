package lock

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// pinReleases downloads only what was not pinned under its name, since a release never changes.
func (r *Result) pinReleases(ctx context.Context, classes []*profile.Class, say func(string)) error {
	for _, class := range classes {
		name := class.RuntimeKey()
		builds, listed := r.lock.Runtimes[name]
		switch {
		case class.Release == "":
			continue
		case listed && len(builds) == 0:
			return verdict.BadInput(class.Locate("/runtime/release"),
				"each build of gVisor "+class.Release+" was withdrawn",
				"name another release; to approve this one again, first take it out of the lock")
		case listed && r.lock.WasDownloaded(name):
			r.add("runtime", name, Unchanged, "it is not downloaded again (approved builds: %d)", len(builds))
			continue
		case say != nil:
			say("downloading gVisor " + class.Release + ", for each architecture")
		}
		pins, err := release.Pin(ctx, class.Release)
		if err != nil {
			return verdict.At(class.Locate("/runtime/release"), err)
		}
		if err := r.pinRelease(name, pins); err != nil {
			return verdict.At(class.Locate("/runtime/release"), err)
		}
	}
	return nil
}

// pinRelease never replaces builds that are listed: the lock outranks a download, and one may have been withdrawn.
func (r *Result) pinRelease(name string, pins []release.Pinned) (err error) {
	builds, published := r.lock.Runtimes[name], release.Builds(pins)
	switch {
	case slices.ContainsFunc(builds, func(build spec.Build) bool { return !build.In(published) }):
		return release.NotPublished(name)
	case len(builds) > 0:
		r.add("runtime", name, Unchanged, "its builds are the published ones (approved builds: %d)", len(builds))
		r.isConfirmed, pins = true, nil
	}
	for _, pin := range pins {
		if pin.Build == nil {
			r.add("runtime", name, Unchecked, "it has no build for %s", pin.Architecture)
		} else {
			err = errors.Join(err, r.approve(name, pin.Build, "the build for "+pin.Architecture))
		}
	}
	r.lock.PinRelease(name, r.lock.Runtimes[name])
	return err
}

func (r *Result) pinRuntimes(dir string, classes []*profile.Class) {
	digests, here := runtimes.NewDigests(nil), map[string][]spec.Build{}
	for _, class := range classes {
		if class.Release != "" {
			continue
		}
		name := class.Runtime.Path
		installed, err := runtimes.Measure(name, class.RuntimeFiles, dir, digests)
		if err == nil {
			here[name] = append(here[name], installed.Build)
			err = r.approve(name, installed.Build, "this host's build")
		}
		if err != nil {
			r.add("runtime", name, Unchecked,
				"%s, so its approved builds (%d) are kept; add a runner's with --add-runtime REPORT",
				verdict.FindingOf(err).Message, len(r.lock.Runtimes[name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(here)) {
		r.offerToWithdraw(name, here[name])
	}
}

func (r *Result) approve(name string, build spec.Build, whose string) error {
	added, err := r.lock.Approve(name, build)
	if err == nil {
		state := Unchanged
		if added {
			state = Added
		}
		r.add("runtime", name, state, "%s (files: %d; approved builds: %d)", whose, len(build),
			len(r.lock.Runtimes[name]))
	}
	return err
}

// offerToWithdraw only offers, since another host may still have the build.
func (r *Result) offerToWithdraw(name string, current []spec.Build) {
	for _, build := range r.lock.Runtimes[name] {
		if !build.In(current) {
			r.add("runtime", name, Unused,
				"the build %[1]s is approved too; once no host has it, run `sandvet lock --withdraw %[1]s`", build.ID())
		}
	}
}

// withdraw leaves the runtime's name in the lock, even with no build. Otherwise `verify` would approve any.
func (r *Result) withdraw(id string) error {
	var known []string
	for _, name := range slices.Sorted(maps.Keys(r.lock.Runtimes)) {
		r.lock.Runtimes[name] = slices.DeleteFunc(r.lock.Runtimes[name], func(build spec.Build) bool {
			known = append(known, build.ID())
			if build.ID() == id {
				r.add("runtime", name, Removed, "the build %s; a host that still has it launches no task", id)
			}
			return build.ID() == id
		})
	}
	if !slices.Contains(known, id) {
		return verdict.BadUsage(fmt.Sprintf("the lock approves no build %q", id),
			"name one of its builds: "+strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", "))
	}
	return nil
}
