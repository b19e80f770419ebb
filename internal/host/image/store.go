package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Store keeps unpacked images in a folder, one for each digest.
type Store struct {
	Dir  string
	caps *caps
}

// Unpacked is an image on disk. Nothing may write to Root: runs put an overlay on it.
type Unpacked struct {
	Root string   `json:"-"`
	Env  []string `json:"env"`
	// Stamp covers the name and the ctime of everything under Root, as it was unpacked.
	Stamp string `json:"stamp"`
	// EnvDigest shows an edit to Env. An image without it is unpacked again.
	EnvDigest string `json:"envDigest"`
}

// Confirm checks that a manifest is part of the pinned index. It asks source only the first time.
func (s Store) Confirm(ctx context.Context, source *Source, pinned, manifest string) error {
	if s.isConfirmed(pinned, manifest) {
		return nil
	}
	ctx, cancel := source.bound(ctx, DefaultResolveTimeout)
	defer cancel()
	if err := source.confirm(ctx, source.backend, pinned, manifest); err != nil {
		return err
	}
	return source.explain(ctx, "use",
		errors.Join(os.MkdirAll(s.Dir, 0o700), os.WriteFile(s.marker(pinned, manifest), nil, 0o600)))
}

// marker names the file that says that the pinned index was seen to hold this manifest.
func (s Store) marker(pinned, manifest string) string {
	return s.folder(pinned) + "-holds-" + filepath.Base(s.folder(manifest))
}

func (s Store) isConfirmed(pinned, manifest string) bool {
	_, err := os.Stat(s.marker(pinned, manifest))
	return err == nil || pinned == manifest
}

// Has reports whether Confirm and Unpack would need nothing from the image's source.
func (s Store) Has(pinned, manifest string) bool {
	return s.isConfirmed(pinned, manifest) && s.intact(manifest)
}

// Unpack returns the image with this manifest digest, and reads source only if it is not here yet, or was edited.
// A folder gets its final name only once every layer has passed its check.
func (s Store) Unpack(ctx context.Context, source *Source, manifest string) (*Unpacked, error) {
	if !spec.IsDigest(manifest) || s.intact(manifest) {
		return s.findAndMark(manifest)
	}
	ctx, cancel := source.bound(ctx, DefaultPullTimeout)
	defer cancel()
	if err := s.add(ctx, source, manifest); err != nil {
		return nil, source.explain(ctx, "unpack", err)
	}
	return s.Find(manifest)
}

// findAndMark tells Prune that the image is still wanted.
func (s Store) findAndMark(manifest string) (*Unpacked, error) {
	unpacked, err := s.Find(manifest)
	if err != nil {
		return nil, err
	}
	return unpacked, os.Chtimes(s.folder(manifest), time.Time{}, time.Now())
}

// Find returns an image that is already unpacked. It does not look for edits, which takes too long for each launch.
func (s Store) Find(manifest string) (*Unpacked, error) {
	if !spec.IsDigest(manifest) {
		return nil, fmt.Errorf("%q is not a digest", manifest)
	}
	data, err := os.ReadFile(filepath.Join(s.folder(manifest), "image.json"))
	if err != nil {
		return nil, err
	}
	unpacked := &Unpacked{Root: filepath.Join(s.folder(manifest), "rootfs")}
	err = json.Unmarshal(data, unpacked)
	if err != nil || unpacked.EnvDigest != digestOf(unpacked.Env) {
		return nil, verdict.HostCannot("an unpacked image is damaged", "delete "+s.folder(manifest))
	}
	return unpacked, nil
}

func digestOf(env []string) string { return spec.DigestOf(fmt.Appendf(nil, "%q", env)) }

func (s Store) intact(manifest string) bool {
	unpacked, err := s.Find(manifest)
	return err == nil && unpacked.Intact()
}

// Intact reports whether nothing under Root has changed since it was unpacked.
func (u *Unpacked) Intact() bool {
	stamp, err := stampOf(u.Root)
	return err == nil && stamp == u.Stamp
}

func stampOf(dir string) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	top, err := root.Stat(".")
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	add := func(name string, info fs.FileInfo) {
		fmt.Fprintf(hash, "%q %d %d\n", name, info.Size(), sys.InodeOf(info).Changed)
	}
	add("", top)
	err = filetree.Walk(root, func(found filetree.Found) error {
		add("/"+found.Name, found.Info)
		return nil
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func (s Store) folder(manifest string) string {
	return filepath.Join(s.Dir, strings.TrimPrefix(manifest, "sha256:"))
}

func (s Store) add(ctx context.Context, source *Source, manifest string) (err error) {
	// Only root may look inside: images hold setuid files.
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	// Each image has its own folder for work in progress, whose lock holds up no other image.
	partial := s.partialFolder(manifest)
	lock, err := sys.ClaimFolder(ctx, partial, 0o700)
	if err != nil {
		return err
	}
	defer lock.Close()
	defer interrupt.Hold()()
	defer func() { err = errors.Join(err, os.RemoveAll(partial)) }()
	if s.intact(manifest) {
		return nil // whoever held the lock unpacked it
	}
	work := filepath.Join(partial, "image")
	err = errors.Join(s.removeAbandoned(), os.RemoveAll(work), os.RemoveAll(s.folder(manifest)), os.Mkdir(work, 0o700))
	if err != nil {
		return err
	} else if err := s.unpackInto(ctx, source, manifest, work); err != nil {
		return err
	}
	return os.Rename(work, s.folder(manifest))
}

const partialPrefix = "partial"

func (s Store) partialFolder(manifest string) string {
	return filepath.Join(s.Dir, partialPrefix+"-"+filepath.Base(s.folder(manifest)))
}

// removeAbandoned removes the work in progress that killed processes left.
func (s Store) removeAbandoned() error {
	entries, err := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if partial := filepath.Join(s.Dir, entry.Name()); strings.HasPrefix(entry.Name(), partialPrefix) {
			_, failure := sys.IfUnused(partial, func() error { return os.RemoveAll(partial) })
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (s Store) unpackInto(ctx context.Context, source *Source, manifest, dir string) error {
	image, err := source.backend.open(ctx, manifest, dir)
	if err != nil {
		return err
	}
	defer image.close()
	// An index can claim any platform for a manifest, so the config is asked too.
	if platform := platformName(image.config.Platform()); platform != HostPlatform {
		return verdict.BadUsage(fmt.Sprintf("it is built for %q, not for %s", platform, HostPlatform),
			"use an image built for "+HostPlatform)
	}
	tree, err := newTree(filepath.Join(dir, "rootfs"), *cmp.Or(s.caps, &defaultCaps))
	if err != nil {
		return err
	}
	defer tree.close()
	for i, diffID := range image.config.RootFS.DiffIDs {
		layer, err := image.layer(i)
		if err != nil {
			return err
		}
		if err := applyChecked(tree, readAhead(checked(ctx, layer, diffID.String()))); err != nil {
			return err
		}
	}
	stamp, err := stampOf(tree.root.Name())
	if err != nil {
		return err
	}
	env := image.config.Config.Env
	data, _ := json.Marshal(Unpacked{Env: env, Stamp: stamp, EnvDigest: digestOf(env)}) // plain data
	return os.WriteFile(filepath.Join(dir, "image.json"), data, 0o600)
}
