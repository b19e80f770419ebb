package docker

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
)

// Docker checks a layer's digest once, as it unpacks it, and from then on serves whatever is in its store. What it
// saves can still be held to those digests, and what it exports is what a container gets. So the two are compared.

// addedByDocker is in every container's root, whatever the image has there.
var addedByDocker = strings.Fields(`/.dockerenv /dev /dev/console /dev/pts /dev/shm /proc /sys /etc /etc/hosts
	/etc/hostname /etc/resolv.conf /etc/mtab`)

// imageChanges lists the paths at which a container's root is not its image's. It leaves out what is in the container's
// own layer, which the witness reads.
func (d *Daemon) imageChanges(ctx context.Context, reference, containerID string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, image.DefaultPullTimeout)
	defer cancel()
	layers, err := d.savedLayers(ctx, reference)
	if err != nil {
		return nil, fmt.Errorf("the daemon cannot give the image's layers as they were pulled: %w", err)
	}
	exported, err := d.ContainerExport(ctx, containerID, client.ContainerExportOptions{})
	if err != nil {
		return nil, err
	}
	defer exported.Close()
	root, err := image.List(exported)
	if err != nil {
		return nil, fmt.Errorf("the daemon cannot give the container's files: %w", err)
	}
	own, err := d.ContainerDiff(ctx, containerID, client.ContainerDiffOptions{})
	if err != nil {
		return nil, err
	}
	excused := map[string]bool{}
	for _, change := range own.Changes {
		excused[change.Path] = true
	}
	isExcused := func(path string) bool { return excused[path] || slices.Contains(addedByDocker, path) }
	return image.Stack(layers...).Differences(image.Stack(root), isExcused), nil
}

// savedLayers returns an image's layers, lowest first. Each is known by its digest, and never by its name.
func (d *Daemon) savedLayers(ctx context.Context, reference string) (layers []image.Listing, err error) {
	inspected, err := d.ImageInspect(ctx, reference)
	if err != nil {
		return nil, err
	}
	byDigest := map[string]image.Listing{}
	err = d.readSaved(ctx, inspected.ID, func(_ *tar.Header, content io.Reader) error {
		if listing, digest, err := listLayer(content); err == nil { // the other files are JSON
			byDigest[digest] = listing
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, digest := range inspected.RootFS.Layers {
		listing, isIntact := byDigest[digest]
		if !isIntact {
			return nil, fmt.Errorf("none has the digest %s", spec.ShortDigest(digest))
		}
		layers = append(layers, listing)
	}
	return layers, nil
}

// readSaved calls read for each file that `docker save` writes for an image, and stops at the first error.
func (d *Daemon) readSaved(ctx context.Context, id string, read func(*tar.Header, io.Reader) error) error {
	saved, err := d.ImageSave(ctx, []string{id})
	if err != nil {
		return err
	}
	defer saved.Close()
	return filetree.EachMember(saved, read)
}

// listLayer lists a layer's files, and returns its digest without any compression that the containerd store adds.
func listLayer(file io.Reader) (listing image.Listing, digest string, err error) {
	buffered := bufio.NewReaderSize(file, 1<<20)
	var plain io.Reader = buffered
	switch start, _ := buffered.Peek(4); {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		plain, err = gzip.NewReader(buffered)
	case bytes.Equal(start, []byte("\x28\xb5\x2f\xfd")):
		// With no goroutines, it has nothing to close.
		plain, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
	}
	if err != nil {
		return nil, "", err
	}
	sum := sha256.New()
	if listing, err = image.List(io.TeeReader(plain, sum)); err == nil {
		_, err = io.Copy(sum, plain)
	}
	return listing, spec.Digest(sum), err
}
