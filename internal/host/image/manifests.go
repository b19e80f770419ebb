package image

import (
	"bytes"
	"context"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// blobStore is a registry or an OCI layout. It only fetches; manifests does the checking.
type blobStore interface {
	// tagged returns the digest that the reference's tag stands for.
	tagged(ctx context.Context) (string, error)
	manifest(ctx context.Context, digest string) (io.ReadCloser, error)
	blob(ctx context.Context, digest string) (io.ReadCloser, error)
}

// manifests walks indexes and manifests by digest.
type manifests struct{ store blobStore }

func (m manifests) resolve(ctx context.Context, digest string) (pin lockfile.Image, err error) {
	pin = lockfile.Image{Digest: digest, Platforms: map[string]string{}}
	if pin.Digest == "" {
		if pin.Digest, err = m.store.tagged(ctx); err != nil {
			return pin, err
		}
	}
	const deepestIndex = 3
	return pin, m.addPlatforms(ctx, pin.Digest, pin.Platforms, deepestIndex)
}

func (m manifests) addPlatforms(ctx context.Context, digest string, platforms map[string]string, depth int) error {
	raw, err := readChecked(ctx, m.store.manifest, digest)
	if err != nil {
		return err
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(raw))
	if err != nil {
		return err
	}
	if len(index.Manifests) == 0 {
		// A lone manifest is served whatever platform was asked for, so only its config can tell.
		_, config, err := m.image(ctx, raw)
		if err == nil {
			addPlatform(platforms, config.Platform(), digest)
		}
		return err
	}
	for _, entry := range index.Manifests {
		switch {
		case entry.MediaType.IsImage() && entry.Platform != nil:
			addPlatform(platforms, entry.Platform, entry.Digest.String())
		case depth > 0 && (entry.MediaType.IsImage() || entry.MediaType.IsIndex()):
			if err := m.addPlatforms(ctx, entry.Digest.String(), platforms, depth-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// addPlatform keeps the first image of each platform, as runtimes do. Attestations pose as "unknown/unknown".
func addPlatform(platforms map[string]string, platform *v1.Platform, digest string) {
	name := platformName(platform)
	if name != "" && name != "unknown/unknown" && platforms[name] == "" && spec.IsDigest(digest) {
		platforms[name] = digest
	}
}

func (m manifests) image(ctx context.Context, rawManifest []byte) (*v1.Manifest, *v1.ConfigFile, error) {
	manifest, err := v1.ParseManifest(bytes.NewReader(rawManifest))
	if err != nil {
		return nil, nil, err
	}
	if !manifest.Config.MediaType.IsConfig() {
		return nil, nil, verdict.BadUsage("it is not a container image", "name one that is")
	}
	rawConfig, err := readChecked(ctx, m.store.blob, manifest.Config.Digest.String())
	if err != nil {
		return nil, nil, err
	}
	config, err := parseConfig(rawConfig, len(manifest.Layers))
	return manifest, config, err
}

func parseConfig(raw []byte, layers int) (*v1.ConfigFile, error) {
	config, err := v1.ParseConfigFile(bytes.NewReader(raw))
	if err == nil && len(config.RootFS.DiffIDs) != layers {
		err = fmt.Errorf("its manifest lists %d layers and its config %d", layers, len(config.RootFS.DiffIDs))
	}
	return config, err
}

func (m manifests) open(ctx context.Context, digest, _ string) (*contents, error) {
	raw, err := readChecked(ctx, m.store.manifest, digest)
	if err != nil {
		return nil, err
	}
	manifest, config, err := m.image(ctx, raw)
	if err != nil {
		return nil, err
	}
	return &contents{config: config, close: func() {}, layer: func(index int) (io.ReadCloser, error) {
		blob, err := openChecked(ctx, m.store.blob, manifest.Layers[index].Digest.String())
		if err != nil {
			return nil, err
		}
		return uncompressed(blob)
	}}, nil
}
