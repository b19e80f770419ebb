package project

import (
	"context"
	"fmt"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Image pins and unpacks the image of the one class that options select.
func Image(ctx context.Context, options Options, host *engine.Host) (*image.Unpacked, error) {
	p, err := Load(options)
	if err != nil {
		return nil, err
	}
	class := p.Classes[0]
	if err := class.pinImage(ctx); err != nil {
		return nil, err
	}
	if err := class.ChooseManifest(); err != nil {
		return nil, err
	}
	p.Host, class.Subject.Image = host, p.Lock.Images[class.Declared.Image].Digest
	return class.unpack(ctx)
}

// ImageOptions say how this run reaches an image.
func (p *Project) ImageOptions() image.Options {
	return image.Options{
		Dir: p.Profile.Dir, Timeout: p.Options.Timeout, Pulled: p.Options.Pulled,
		Insecure: p.Options.Insecure, InsecureBeside: p.Lock.Cluster.PlainRegistry(),
	}
}

// errorAtImage puts an error at the profile's `image`, unless the image came from the command line.
func (c *Class) errorAtImage(err error) error {
	if c.Project.Options.Image != "" {
		return err
	}
	return verdict.At(c.Declared.Locate("/image"), err)
}

// pinImage resolves the class's image if the lock does not pin it. It never follows a tag that the lock pins.
func (c *Class) pinImage(ctx context.Context) (err error) {
	p, reference := c.Project, c.Declared.Image
	_, digest := spec.SplitImage(reference)
	pin, locked := p.Lock.Images[reference]
	if !locked || digest != "" && digest != pin.Digest {
		if pin, err = c.resolveImage(ctx); err != nil {
			return c.errorAtImage(err)
		}
		p.Lock.Images[reference], p.resolvedImages[reference] = pin, digest == ""
	}
	switch resolved := "resolved to " + spec.ShortDigest(pin.Digest) + " just now"; {
	case !p.resolvedImages[reference]:
	case p.Options.Image != "":
		c.Note("The image that was given " + resolved + ".")
	default:
		c.noteUnpinned("/image", "the image is not pinned: it "+resolved)
	}
	return nil
}

func (c *Class) resolveImage(ctx context.Context) (lockfile.Image, error) {
	if c.Project.Options.Pulled != "" {
		resolved, err := c.Project.readPulledLock(pulledLock)
		if err != nil {
			return lockfile.Image{}, err
		}
		if pin, ok := resolved.Images[c.Declared.Image]; ok {
			return pin, nil
		}
	}
	c.Project.Sayf("resolving %s", c.Declared.Image)
	return c.source.Resolve(ctx)
}

// ChooseManifest finds the manifest of the pinned image for this host's platform.
func (c *Class) ChooseManifest() (err error) {
	reference := c.Declared.Image
	c.Subject.ImageManifest, err = image.ManifestFor(reference, c.Project.Lock.Images[reference], image.HostPlatform)
	return c.errorAtImage(err)
}

func (c *Class) layerDigests(ctx context.Context) ([]string, error) {
	return c.source.Layers(ctx, c.Subject.ImageManifest)
}

// unpack puts the class's image in the state folder, and refuses one in which a writable path goes through a link.
func (c *Class) unpack(ctx context.Context) (*image.Unpacked, error) {
	// No fixture starts without runc, so its lack is reported before a download that may take minutes.
	if _, err := runtimes.Runc(); err != nil {
		return nil, err
	}
	store := image.Store{Dir: c.Project.Host.State.Path(state.Images)}
	if err := store.Confirm(ctx, c.source, c.Subject.Image, c.Subject.ImageManifest); err != nil {
		return nil, c.errorAtImage(err)
	}
	if _, err := store.Find(c.Subject.ImageManifest); err != nil {
		c.Project.Sayf("unpacking %s", c.Declared.Image)
	}
	unpacked, err := store.Unpack(ctx, c.source, c.Subject.ImageManifest)
	if err != nil {
		return nil, c.errorAtImage(err)
	}
	// Builds of gVisor differ on a mount point behind a link, and the image would be choosing where the mount goes.
	for i, place := range c.Declared.Writable {
		resolved, err := securejoin.SecureJoin(unpacked.Root, place.Path)
		if err == nil && resolved != unpacked.Root+place.Path {
			return nil, verdict.BadInput(c.Declared.Locate(fmt.Sprintf("/writable/%d/path", i)),
				"in the image, "+place.Path+" goes through a link",
				"write where it leads: "+strings.TrimPrefix(resolved, unpacked.Root))
		}
	}
	return unpacked, nil
}
