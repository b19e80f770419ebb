package image

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// File is one member of an image that Assemble makes. It belongs to root, and has no time.
type File struct {
	// Name ends in a slash for a folder. Link is set for a link.
	Name, Link string
	Mode       int64
	Content    []byte
}

// Assemble makes an index with an image of one layer for each platform. The same files give the same digest.
func Assemble(platforms map[string][]File) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, name := range slices.Sorted(maps.Keys(platforms)) {
		platform, err := v1.ParsePlatform(name)
		if err != nil {
			return nil, err
		}
		layer, err := layerOf(platforms[name])
		if err != nil {
			return nil, err
		}
		made := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
		made, err = mutate.ConfigFile(made, &v1.ConfigFile{
			OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		})
		if err != nil {
			return nil, err
		} else if made, err = mutate.AppendLayers(made, layer); err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index,
			mutate.IndexAddendum{Add: made, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func layerOf(files []File) (_ v1.Layer, err error) {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, file := range files {
		header := &tar.Header{Name: file.Name, Mode: file.Mode, Size: int64(len(file.Content)), Linkname: file.Link}
		if file.Link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		err = errors.Join(err, archive.WriteHeader(header))
		_, failure := archive.Write(file.Content)
		err = errors.Join(err, failure)
	}
	if err := errors.Join(err, archive.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// Push uploads an index to a repository, and returns its reference by digest. Its tag is the prefix and the start of
// that digest, so that no registry collects it as garbage, and none that keeps its tags fixed refuses a later one.
func Push(ctx context.Context, repository, prefix string, index v1.ImageIndex, options Options) (string, error) {
	digest, err := index.Digest()
	if err != nil {
		return "", err
	}
	source := &Source{reference: repository + ":" + prefix + digest.Hex[:12], timeout: options.Timeout}
	store, err := newRegistryStore(source.reference, options)
	if err != nil {
		return "", err
	}
	ctx, cancel := source.bound(ctx, DefaultPullTimeout)
	defer cancel()
	settings, err := settingsFor(store.reference, options)
	if err == nil {
		err = remote.WriteIndex(store.reference, index, append(settings, remote.WithContext(ctx))...)
	}
	return repository + "@" + digest.String(), source.explain(ctx, "push", err)
}
