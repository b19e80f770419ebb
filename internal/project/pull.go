package project

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
)

// Pull leaves two locks beside the images: what it resolved, and what the locked tags name today.
const pulledLock, tagsLock = "resolved.lock", "tags.lock"

// Pull resolves and downloads each class's image into dir, for a run with Options.Pulled, and its release of gVisor
// into Options.Releases. It needs no root, so it can run with the caller's own credentials and proxy.
func Pull(ctx context.Context, options Options, dir string) error {
	p, err := Load(options)
	if err != nil {
		return err
	}
	if err := p.Pin(ctx); err != nil {
		return err
	}
	for _, class := range p.Classes {
		if err := class.pull(ctx, dir); err != nil {
			return err
		}
	}
	return errors.Join(p.Lock.Save(filepath.Join(dir, pulledLock)),
		p.currentTags(ctx).Save(filepath.Join(dir, tagsLock)))
}

func (c *Class) pull(ctx context.Context, dir string) error {
	p := c.Project
	if !c.Engines[0].Traits().Can(engine.TakeFiles) {
		return c.confirmRelease(ctx) // the engine pulls
	}
	if err := c.ChooseManifest(); err != nil {
		return err
	}
	p.Sayf("pulling %s", c.Declared.Image)
	if err := c.source.Pull(ctx, p.Lock.Images[c.Declared.Image].Digest, c.Subject.ImageManifest, dir); err != nil {
		return c.errorAtImage(err)
	}
	if !c.fetchesRelease() {
		return nil
	}
	_, err := c.fetchRelease(ctx, p.Options.Releases, "")
	return err
}

// readPulledLock reads one of the locks that Pull left.
func (p *Project) readPulledLock(name string) (*lockfile.Lock, error) {
	return lockfile.Load(filepath.Join(p.Options.Pulled, name))
}
