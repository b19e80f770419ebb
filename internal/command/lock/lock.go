// Package lock brings sandvet.lock up to date with a profile. It is the only code that follows a tag on purpose.
package lock

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to pin.
type Options struct {
	Profile, Class string
	// Check works out the changes and writes nothing.
	Check bool
	// Prune drops what the profile no longer names. It is not the default, since profiles in one folder share a lock.
	Prune bool
	// Platform is one that each image must have.
	Platform string
	Timeout  time.Duration
	// Insecure lets a registry be asked over plain HTTP.
	Insecure bool
	// Reports, if there are any, are where runtime builds come from, and then nothing else is touched.
	Reports []string
	// Withdraw has the IDs of builds to take out. With any, no image or installed runtime is looked at either.
	Withdraw []string
	// Progress, if set, is told of a download that takes a while.
	Progress func(line string)
}

// State is what became of one entry.
type State string

// The states. Unchecked and Unused entries stay as they are.
const (
	Unchanged State = "unchanged"
	Added     State = "added"
	Moved     State = "moved"
	Removed   State = "removed"
	Unchecked State = "unchecked"
	Unused    State = "unused"
)

// Entry is one image or runtime.
type Entry struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	State  State  `json:"state"`
	Detail string `json:"detail"`
}

// Result lists every entry that was looked at.
type Result struct {
	Schema  string  `json:"schema"`
	Path    string  `json:"path"`
	Changed bool    `json:"changed"`
	Entries []Entry `json:"entries"`

	lock *lockfile.Lock
	// isConfirmed says that the lock now vouches for a release that it had listed already. No pin has changed.
	isConfirmed bool
}

func (r *Result) add(kind, name string, state State, format string, args ...any) {
	entry := Entry{kind, name, state, fmt.Sprintf(format, args...)}
	if !slices.ContainsFunc(r.Entries, func(e Entry) bool {
		return e.Name == name && e.Kind == kind && (state == Unchanged || e == entry)
	}) {
		r.Entries = append(r.Entries, entry)
	}
	r.Changed = r.Changed || state == Added || state == Moved || state == Removed
}

// Update pins what it can. If a pinned image cannot be checked it is kept, the rest is still written, and the error
// comes back beside the result. If an image that has no pin cannot be resolved, nothing is written.
func Update(ctx context.Context, options Options) (*Result, error) {
	read, err := profile.Load(options.Profile)
	if err != nil {
		return nil, err
	}
	classes, err := read.Select(options.Class)
	if err != nil {
		return nil, err
	}
	result := &Result{Schema: "sandvet.lock-changes/v1", Path: lockfile.Beside(options.Profile)}
	if result.lock, err = lockfile.Load(result.Path); err != nil {
		return nil, err
	}
	var unchecked error
	if len(options.Reports)+len(options.Withdraw) > 0 {
		for _, path := range options.Reports {
			err = errors.Join(err, result.approveReported(path, classes))
		}
		for _, id := range slices.Compact(slices.Sorted(slices.Values(options.Withdraw))) {
			err = errors.Join(err, result.withdraw(id))
		}
	} else if unchecked, err = result.pinImages(ctx, read.Dir, classes, options); err == nil {
		err = result.pinReleases(ctx, classes, options.Progress)
		result.pinRuntimes(read.Dir, classes)
		result.reviewUnused(read.Classes, options.Prune)
	}
	if err == nil && (result.Changed || result.isConfirmed) && !options.Check {
		err = result.lock.Save(result.Path)
	}
	if err != nil {
		return nil, err
	}
	return result, unchecked
}

func (r *Result) pinImages(
	ctx context.Context, dir string, classes []*profile.Class, options Options,
) (unchecked, err error) {
	for i, class := range classes {
		// Each tag is asked once, so that two classes cannot see it move.
		if slices.ContainsFunc(classes[:i], func(earlier *profile.Class) bool { return earlier.Image == class.Image }) {
			continue
		}
		old, pinned := r.lock.Images[class.Image]
		pin, err := resolve(ctx, class.Image, dir, options)
		err = verdict.At(class.Locate("/image"), err)
		switch {
		case err != nil && (!pinned || ctx.Err() != nil):
			return nil, err
		case err != nil:
			unchecked = errors.Join(unchecked, err)
			r.add("image", class.Image, Unchecked, "kept at %s", old.Digest)
			continue
		case !pinned:
			r.add("image", class.Image, Added, "%s", pin.Digest)
		case reflect.DeepEqual(old, pin):
			r.add("image", class.Image, Unchanged, "%s", pin.Digest)
		default:
			r.add("image", class.Image, Moved, "%s, from %s", pin.Digest, spec.ShortDigest(old.Digest))
		}
		r.lock.Images[class.Image] = pin
	}
	return unchecked, nil
}

func resolve(ctx context.Context, reference, dir string, options Options) (lockfile.Image, error) {
	source, err := image.Parse(reference, image.Options{Dir: dir, Timeout: options.Timeout, Insecure: options.Insecure})
	if err != nil {
		return lockfile.Image{}, err
	}
	pin, err := source.Resolve(ctx)
	if err != nil {
		return pin, err
	}
	if _, err := image.ManifestFor(reference, pin, options.Platform); err != nil {
		wrong := verdict.FindingOf(err)
		return pin, verdict.BadUsage(wrong.Message, wrong.Fix+", or name your runners' platform with --platform")
	}
	return pin, nil
}

func (r *Result) reviewUnused(classes []*profile.Class, prune bool) {
	review(r, "image", r.lock.Images, prune, func(name string) bool {
		return slices.ContainsFunc(classes, func(c *profile.Class) bool { return c.Image == name })
	})
	review(r, "runtime", r.lock.Runtimes, prune, func(name string) bool {
		return slices.ContainsFunc(classes, func(c *profile.Class) bool { return c.RuntimeKey() == name })
	})
	maps.DeleteFunc(r.lock.Releases, func(name string, _ []string) bool { return r.lock.Runtimes[name] == nil })
}

func review[T any](r *Result, kind string, entries map[string]T, prune bool, used func(string) bool) {
	for _, name := range slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), used) {
		if prune {
			delete(entries, name)
			r.add(kind, name, Removed, "the profile no longer names it")
		} else {
			r.add(kind, name, Unused, "this profile does not name it; --prune removes it")
		}
	}
}
