package image

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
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

func (a archive) resolve(_ context.Context, pinned string) (lockfile.Image, error) {
	_, config, digest, err := a.read(pinned)
	if err != nil {
		return lockfile.Image{}, err
	}
	pin := lockfile.Image{Digest: digest, Platforms: map[string]string{}}
	addPlatform(pin.Platforms, config.Platform(), digest)
	return pin, nil
}

func (a archive) open(_ context.Context, digest string) (*contents, error) {
	image, config, _, err := a.read(digest)
	if err != nil {
		return nil, err
	}
	return &contents{config: config, layer: func(index int) (io.ReadCloser, error) {
		layer, err := image.LayerByDiffID(config.RootFS.DiffIDs[index])
		if err != nil {
			return nil, err
		}
		return layer.Uncompressed()
	}}, nil
}

func (a archive) read(pinned string) (image v1.Image, config *v1.ConfigFile, digest string, err error) {
	if image, err = tarball.Image(a.stream, nil); err != nil {
		return nil, nil, "", verdict.BadUsage(err.Error(),
			"name a file that `docker save` wrote for one image, relative to the profile")
	}
	raw, err := image.RawConfigFile()
	if err == nil {
		raw, err = readSmall("its config", bytes.NewReader(raw))
	}
	if err != nil {
		return nil, nil, "", err
	}
	digest = spec.DigestOf(raw)
	if pinned != "" && digest != pinned {
		return nil, nil, "", mismatch(pinned)
	}
	config, err = v1.ParseConfigFile(bytes.NewReader(raw))
	return image, config, digest, err
}

// stream also reads `docker save | gzip`, as `docker load` does.
func (a archive) stream() (io.ReadCloser, error) {
	file, err := os.Open(a.path)
	if err != nil {
		return nil, err
	}
	if unzipped, err := gzip.NewReader(file); err == nil {
		return struct {
			io.Reader
			io.Closer
		}{unzipped, file}, nil
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
