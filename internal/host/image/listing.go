package image

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/support/filetree"
)

// Listing has what is at each path of a tar file, in order. It keeps a digest in place of each file's content.
type Listing []listed

type listed struct {
	path string
	// describes is "" for a folder, whose mode and owner an engine may make up. linksTo is set for a hard link.
	describes, linksTo string
}

// List reads a layer, or a whole root, to its end.
func List(archive io.Reader) (listing Listing, err error) {
	err = filetree.EachMember(archive, func(header *tar.Header, content io.Reader) error {
		entry := listed{path: path.Join("/", header.Name)}
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			return nil
		case tar.TypeDir:
		case tar.TypeLink:
			entry.linksTo = path.Join("/", header.Linkname)
		case tar.TypeSymlink:
			entry.describes = "a link to " + header.Linkname
		case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
			entry.describes = fmt.Sprint("a special file ", header.Typeflag, header.Devmajor, header.Devminor)
		default:
			hash := sha256.New()
			if _, err := io.Copy(hash, content); err != nil {
				return err
			}
			entry.describes = fmt.Sprintf("%o %d:%d %x", header.Mode&0o7777, header.Uid, header.Gid, hash.Sum(nil))
		}
		listing = append(listing, entry)
		return nil
	})
	return listing, err
}

// Root is a file, or a folder with all that is below it.
type Root struct {
	describes string
	below     map[string]*Root
}

// Stack lays listings over each other, lowest first, as an engine does with layers.
func Stack(layers ...Listing) *Root {
	root := &Root{below: map[string]*Root{}}
	for _, layer := range layers {
		// What a layer removes is in those below it, wherever it says so.
		for _, entry := range layer {
			folder, name := path.Split(entry.path)
			if name == opaqueWhiteout {
				clear(root.folder(folder).below)
			} else if removed, isWhiteout := strings.CutPrefix(name, whiteout); isWhiteout {
				delete(root.folder(folder).below, removed)
			}
		}
		for _, entry := range layer {
			switch folder, name := path.Split(entry.path); {
			case strings.HasPrefix(name, whiteout):
			case entry.linksTo != "":
				from, original := path.Split(entry.linksTo)
				root.folder(folder).below[name] = root.folder(from).below[original]
			case entry.describes == "":
				root.folder(entry.path)
			default:
				root.folder(folder).below[name] = &Root{describes: entry.describes}
			}
		}
	}
	return root
}

// folder returns the one at a path, and makes it if need be.
func (r *Root) folder(at string) *Root {
	for name := range strings.FieldsFuncSeq(at, func(char rune) bool { return char == '/' }) {
		if r.below[name] == nil || r.below[name].below == nil {
			r.below[name] = &Root{below: map[string]*Root{}}
		}
		r = r.below[name]
	}
	return r
}

// Differences lists the paths at which two roots differ. A path that is excused is left out, though not what is below.
func (r *Root) Differences(other *Root, isExcused func(path string) bool) (paths []string) {
	var compare func(at string, a, b *Root)
	compare = func(at string, a, b *Root) {
		if (a == nil || b == nil || a.describes != b.describes) && !isExcused(at) {
			paths = append(paths, at)
			return
		}
		names := slices.AppendSeq(slices.Collect(maps.Keys(a.entries())), maps.Keys(b.entries()))
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			compare(path.Join(at, name), a.entries()[name], b.entries()[name])
		}
	}
	compare("/", r, other)
	return paths
}

func (r *Root) entries() map[string]*Root {
	if r == nil {
		return nil
	}
	return r.below
}
