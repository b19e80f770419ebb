package docker

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/host/image"
)

// An archive is pinned by the digest of its config. Docker's classic image store has that as the image's ID. The
// containerd store has a manifest's there, and gives the config's only in what `docker save` writes.

func (d *Daemon) hasContainerdStore() bool {
	return slices.ContainsFunc(d.info.DriverStatus, func(status [2]string) bool {
		return strings.HasPrefix(status[1], "io.containerd.snapshotter.")
	})
}

// loadedAs returns the ID of the image that has this config, or "". Only an image with these layers is read.
func (d *Daemon) loadedAs(ctx context.Context, config string, layers []string) (string, error) {
	listed, err := d.ImageList(ctx, client.ImageListOptions{})
	for _, each := range listed.Items {
		found, _ := d.ImageInspect(ctx, each.ID) // one that has just been removed has no layers
		if slices.Equal(found.RootFS.Layers, layers) && d.hasConfig(ctx, each.ID, config) {
			return each.ID, nil
		}
	}
	return "", errors.Join(err, ctx.Err())
}

// hasConfig reports whether an image is for one platform, and has the config with this digest.
func (d *Daemon) hasConfig(ctx context.Context, id, digest string) bool {
	known, _ := d.configs.LoadOrStore(id, sync.OnceValue(func() string { return d.configOf(ctx, id) }))
	return known.(func() string)() == digest
}

// configOf returns the digest of an image's config, or "" if the image cannot be read or has several platforms.
func (d *Daemon) configOf(ctx context.Context, id string) (digest string) {
	ctx, cancel := context.WithTimeout(ctx, image.DefaultPullTimeout)
	defer cancel()
	_ = d.readSaved(ctx, id, func(file *tar.Header, content io.Reader) error {
		if file.Name != "manifest.json" {
			return nil
		}
		var images []struct{ Config string }
		err := json.NewDecoder(io.LimitReader(content, document.MaxBytes)).Decode(&images)
		if err == nil && len(images) == 1 {
			digest = "sha256:" + strings.TrimSuffix(path.Base(images[0].Config), ".json")
		}
		return fs.SkipAll // the rest is not needed
	})
	return digest
}
