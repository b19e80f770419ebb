package project

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
)

// Pull leaves two locks beside the images: what it resolved, and what the locked tags name today.
const pulledLock, tagsLock = "resolved.lock", "tags.lock"

// Pull resolves and downloads each class's image into dir, for a run with Options.Pulled, and its release of gVisor
// into Options.Releases. It needs no root, so it can run with the caller's own credentials and proxy. It leaves out
// what Present has listed.
func Pull(ctx context.Context, options Options, dir string, present []string) error {
	p, err := Load(options)
	if err != nil {
		return err
	}
	if err := p.Pin(ctx); err != nil {
		return err
	}
	for _, class := range p.Classes {
		if err := class.pull(ctx, dir, present); err != nil {
			return err
		}
	}
	return errors.Join(p.Lock.Save(filepath.Join(dir, pulledLock)),
		p.currentTags(ctx).Save(filepath.Join(dir, tagsLock)))
}

func (c *Class) pull(ctx context.Context, dir string, present []string) error {
	p := c.Project
	if !c.Engines[0].Traits().Can(engine.TakeFiles) {
		return c.confirmRelease(ctx) // the engine pulls
	}
	if err := c.ChooseManifest(); err != nil {
		return err
	}
	pinned := p.Lock.Images[c.Declared.Image].Digest
	if c.source.NeedsPull() && !slices.Contains(present, pinned) {
		p.Sayf("pulling %s", c.Declared.Image)
		if err := c.source.Pull(ctx, pinned, c.Subject.ImageManifest, dir); err != nil {
			return c.errorAtImage(err)
		}
	}
	if !c.fetchesRelease() || slices.Contains(present, c.Declared.RuntimeKey()) {
		return nil
	}
	_, err := c.fetchRelease(ctx, p.Options.Releases, "")
	return err
}

// Present lists the pinned images and releases of gVisor that are whole in the state folder, by digest and by the
// lock's key. It needs root. It lists nothing on an error, which the run itself then reports.
func Present(options Options) (present []string) {
	p, err := Load(options)
	if err != nil {
		return nil
	}
	dir, err := p.StateDir()
	if err != nil {
		return nil
	}
	images := image.Store{Dir: dir.Path(state.Images)}
	for _, c := range p.Classes {
		pin, isLocked := p.Lock.Images[c.Declared.Image]
		isWanted := isLocked && c.source.NeedsPull() // Has looks at every file of an image
		if err := c.ChooseManifest(); err == nil && isWanted && images.Has(pin.Digest, c.Subject.ImageManifest) {
			present = append(present, pin.Digest)
		}
		if c.Declared.Release == "" {
			continue
		}
		if _, err := release.Measure(c.Declared, c.approvedBuilds(), p.Profile.Dir, dir, p.digests); err == nil {
			present = append(present, c.Declared.RuntimeKey())
		}
	}
	return present
}

// readPulledLock reads one of the locks that Pull left.
func (p *Project) readPulledLock(name string) (*lockfile.Lock, error) {
	return lockfile.Load(filepath.Join(p.Options.Pulled, name))
}
