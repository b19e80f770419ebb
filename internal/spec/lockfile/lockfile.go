// Package lockfile reads and writes sandvet.lock, which pins each image and the approved builds of each runtime.
package lockfile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Schema names the version of the file format.
const Schema = "sandvet.lock/v1"

// Lock is keyed by each image and runtime as the profile writes it.
type Lock struct {
	Schema   string                  `json:"schema"`
	Images   map[string]Image        `json:"images"`
	Runtimes map[string][]spec.Build `json:"runtimes"`
	// Releases has, for each release among Runtimes, a digest of its name, and one of that name with each of its
	// builds. A name that is then edited no longer fits. Locks of earlier releases have none.
	Releases map[string][]string `json:"releases,omitempty"`
	Cluster  Cluster             `json:"cluster,omitzero"`
}

// Cluster is what `cluster init` made. It is empty before that.
type Cluster struct {
	// Namespace is sandvet's own.
	Namespace string `json:"namespace"`
	// Agent and Probe are images, by digest.
	Agent string `json:"agent"`
	Probe string `json:"probe"`
	// PlainHTTP says that their registry was allowed that.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
}

// PlainRegistry returns an image in the registry that may be asked over plain HTTP, or "".
func (c Cluster) PlainRegistry() string {
	if !c.PlainHTTP {
		return ""
	}
	return c.Probe
}

func (c Cluster) isWhole() bool {
	_, agent := spec.SplitImage(c.Agent)
	_, probe := spec.SplitImage(c.Probe)
	return agent != "" && probe != "" && len(validation.IsDNS1123Label(c.Namespace)) == 0
}

// Image is what a reference resolved to.
type Image struct {
	// Digest is the index's for a multi-platform image, and otherwise the same as its one platform's.
	Digest    string            `json:"digest"`
	Platforms map[string]string `json:"platforms"`
}

// Beside returns the path of the lock that goes with a profile.
func Beside(profile string) string { return filepath.Join(filepath.Dir(profile), "sandvet.lock") }

// New returns a lock that pins nothing.
func New() *Lock {
	return &Lock{
		Schema: Schema, Images: map[string]Image{}, Runtimes: map[string][]spec.Build{},
		Releases: map[string][]string{},
	}
}

// Load reads a lock. A missing file pins nothing, but a damaged one is an error: it must not turn into following tags.
func Load(path string) (*Lock, error) {
	lock := New()
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return lock, nil
	}
	// A file may leave a section out, or write it as null.
	var stored Lock
	if err := stored.read(path); err != nil {
		return nil, err
	}
	maps.Copy(lock.Images, stored.Images)
	maps.Copy(lock.Runtimes, stored.Runtimes)
	maps.Copy(lock.Releases, stored.Releases)
	lock.Cluster = stored.Cluster
	return lock, nil
}

func (l *Lock) read(path string) error {
	const fix = "restore it from version control, or delete it and run `sandvet lock`"
	root, err := document.ReadFile(path, fix)
	if err != nil {
		return err
	}
	if err := root.CheckSchema(Schema, "a lock", fix); err != nil {
		return err
	}
	if err := document.Decode(root, l); err != nil {
		return err
	}
	for _, reference := range slices.Sorted(maps.Keys(l.Images)) {
		if image := l.Images[reference]; !spec.IsDigest(image.Digest) || !allDigests(image.Platforms) {
			return verdict.BadInput(root.Locate(document.Pointer("images", reference)),
				"this image lacks a valid digest", fix)
		}
	}
	for _, runtime := range slices.Sorted(maps.Keys(l.Runtimes)) {
		if slices.ContainsFunc(l.Runtimes[runtime], func(build spec.Build) bool { return !allDigests(build) }) {
			return verdict.BadInput(root.Locate(document.Pointer("runtimes", runtime)),
				"a build of this runtime lacks a valid digest", fix)
		}
	}
	if l.Cluster != (Cluster{}) && !l.Cluster.isWhole() {
		return verdict.BadInput(root.Locate("/cluster"), "this needs a namespace, and two images by digest",
			"restore it from version control, or remove it and run `sandvet cluster init`")
	}
	return nil
}

func allDigests(digests map[string]string) bool {
	return len(digests) > 0 &&
		!slices.ContainsFunc(slices.Collect(maps.Values(digests)), func(d string) bool { return !spec.IsDigest(d) })
}

// Approve adds a build of a runtime, and reports whether it is new.
func (l *Lock) Approve(runtime string, build spec.Build) (added bool, err error) {
	if !allDigests(build) {
		return false, verdict.BadUsage(fmt.Sprintf("the build of %s lacks a valid digest", runtime),
			"use a report as `sandvet verify --format json` wrote it")
	}
	if build.In(l.Runtimes[runtime]) {
		return false, nil
	}
	l.Runtimes[runtime] = append(l.Runtimes[runtime], build)
	return true, nil
}

// PinRelease sets the builds of a release of gVisor, which must be the ones that were published under that name.
func (l *Lock) PinRelease(name string, builds []spec.Build) {
	l.Runtimes[name], l.Releases[name] = builds, []string{digestOfRelease(name, nil)}
	for _, build := range builds {
		l.Releases[name] = append(l.Releases[name], digestOfRelease(name, build))
	}
}

func digestOfRelease(name string, build spec.Build) string {
	return spec.DigestOfJSON([]any{name, build})
}

// WasDownloaded reports whether a release was pinned under this very name.
func (l *Lock) WasDownloaded(release string) bool {
	return slices.Contains(l.Releases[release], digestOfRelease(release, nil))
}

// Vouches reports whether each build that is listed under a release was pinned under that very name.
func (l *Lock) Vouches(release string) bool {
	return !slices.ContainsFunc(l.Runtimes[release], func(build spec.Build) bool {
		return !slices.Contains(l.Releases[release], digestOfRelease(release, build))
	})
}

// WasRenamed is false for a lock that is too old to say.
func (l *Lock) WasRenamed(release string) bool { return len(l.Releases) > 0 && !l.Vouches(release) }

// Save writes the lock whole, or not at all.
func (l *Lock) Save(path string) error {
	data, err := document.JSON(l)
	if err != nil {
		return err
	}
	if err := atomicfile.Write(path, data, 0o644); err != nil {
		return verdict.BadInput(verdict.Position{File: path}, "cannot write the lock: "+err.Error(),
			"make its folder writable")
	}
	return nil
}
