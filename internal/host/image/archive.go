package image

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// archive is what `docker save` writes. It has no manifest to pin, and one made up here would depend on this build's
// gzip. So its pin is the digest of its config, which Docker calls the image ID and which covers every layer.
type archive struct{ path string }

const archivePrefix = "docker-archive:"

// IsArchive reports whether a reference names one.
func IsArchive(reference string) bool { return strings.HasPrefix(reference, archivePrefix) }

func (a archive) resolve(ctx context.Context, pinned string) (lockfile.Image, error) {
	image, digest, err := a.read(ctx, pinned, "")
	if err != nil {
		return lockfile.Image{}, err
	}
	defer image.close()
	pin := lockfile.Image{Digest: digest, Platforms: map[string]string{}}
	addPlatform(pin.Platforms, image.config.Platform(), digest)
	return pin, nil
}

func (a archive) open(ctx context.Context, digest, scratch string) (*contents, error) {
	image, _, err := a.read(ctx, digest, scratch)
	return image, err
}

func (a archive) read(ctx context.Context, pinned, scratch string) (_ *contents, digest string, err error) {
	members, err := openMembers(ctx, a.path, scratch)
	if err != nil {
		return nil, "", notAnArchive(err)
	}
	defer func() {
		if err != nil {
			members.close()
		}
	}()
	layers, raw, err := onlyImageIn(members)
	if err != nil {
		return nil, "", notAnArchive(err)
	}
	digest = spec.DigestOf(raw)
	if pinned != "" && digest != pinned {
		return nil, "", mismatch(pinned)
	}
	config, err := parseConfig(raw, len(layers))
	if err != nil {
		return nil, "", err
	}
	return &contents{config: config, close: members.close, layer: func(index int) (io.ReadCloser, error) {
		blob, err := members.open(layers[index])
		if err != nil {
			return nil, err
		}
		return uncompressed(io.NopCloser(blob))
	}}, digest, nil
}

// onlyImageIn returns the names of the layers, and the config, of an archive's one image.
func onlyImageIn(members *members) (layers []string, config []byte, err error) {
	var listed tarball.Manifest
	raw, err := members.readSmall("manifest.json")
	if err := cmp.Or(err, json.Unmarshal(raw, &listed)); err != nil {
		return nil, nil, err
	} else if len(listed) != 1 {
		return nil, nil, fmt.Errorf("it holds %d images", len(listed))
	}
	config, err = members.readSmall(listed[0].Config)
	return listed[0].Layers, config, err
}

func notAnArchive(reason error) error {
	return verdict.BadUsage(reason.Error(), cmp.Or(verdict.FixForShortage(reason.Error()),
		"name a file that `docker save` wrote for one image, relative to the profile"))
}
