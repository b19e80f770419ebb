package testkit

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Entry is one member of a layer. Its type defaults to a regular file, and its mode to 0755.
type Entry struct {
	Name, Content, Link string
	Type                byte
	Mode                int64
	UID                 int
}

// Must is for calls that fail only if the test itself is wrong.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check is Must for a call with no value.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Tar returns an archive of the entries, exactly as they are given.
func Tar(entries ...Entry) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, entry := range entries {
		header := &tar.Header{
			Name: entry.Name, Linkname: entry.Link, Typeflag: entry.Type, Mode: entry.Mode, Uid: entry.UID,
			Size: int64(len(entry.Content)),
		}
		if header.Mode == 0 {
			header.Mode = 0o755
		}
		Check(archive.WriteHeader(header))
		Must(archive.Write([]byte(entry.Content)))
	}
	Check(archive.Close())
	return data.Bytes()
}

// Layer returns an uncompressed layer.
func Layer(entries ...Entry) v1.Layer {
	return static.NewLayer(Tar(entries...), types.OCIUncompressedLayer)
}

// Image returns an image for this machine.
func Image(layers ...v1.Layer) v1.Image { return ImageFor(runtime.GOARCH, layers...) }

// ImageFor returns a Linux image for an architecture.
func ImageFor(architecture string, layers ...v1.Layer) v1.Image {
	config := &v1.ConfigFile{
		OS: "linux", Architecture: architecture, Config: v1.Config{Env: []string{"FROM_IMAGE=image-value"}},
	}
	return Must(mutate.AppendLayers(Must(mutate.ConfigFile(empty.Image, config)), layers...))
}

// WriteLayout adds an image to an OCI layout, under a tag.
func WriteLayout(dir, tag string, image v1.Image) {
	path, err := layout.FromPath(dir)
	if err != nil {
		path = Must(layout.Write(dir, empty.Index))
	}
	Check(path.AppendImage(image, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag})))
}

// RegistryHandler returns an in-memory registry.
func RegistryHandler() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

// Push uploads an image or an index.
func Push(reference string, pushed remote.Taggable, options ...remote.Option) {
	Check(remote.Push(Must(name.ParseReference(reference)), pushed, options...))
}
