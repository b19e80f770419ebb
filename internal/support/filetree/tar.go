package filetree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
)

// longestName is the kernel's PATH_MAX.
const longestName = 4096

// FromTar reads an archive that anybody may have written.
func FromTar(stream io.Reader) Source {
	return func(put Sink) error {
		for archive := tar.NewReader(stream); ; {
			header, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			entry, err := entryIn(header)
			if err == nil && entry.Name != "." {
				err = put(entry, archive)
			}
			if err != nil {
				return err
			}
		}
	}
}

func entryIn(header *tar.Header) (Entry, error) {
	if len(header.Name) > longestName || len(header.Linkname) > longestName {
		return Entry{}, fmt.Errorf("a name in the archive is over %d bytes long", longestName)
	}
	if !filepath.IsLocal(header.Name) {
		return Entry{}, fmt.Errorf("%q leads out of the folder", header.Name)
	}
	entry := Entry{Name: path.Clean(header.Name)}
	switch header.Typeflag {
	case tar.TypeDir:
		entry.Type = fs.ModeDir
	case tar.TypeSymlink:
		entry.Type, entry.Target = fs.ModeSymlink, header.Linkname
	case tar.TypeReg:
		entry.Size, entry.Executable = header.Size, header.Mode&0o111 != 0
	default:
		return Entry{}, fmt.Errorf("%q is not a regular file", header.Name)
	}
	return entry, nil
}

// ToTar adds entries to an archive, which the caller closes.
func ToTar(archive *tar.Writer) Sink {
	kinds := map[fs.FileMode]byte{0: tar.TypeReg, fs.ModeDir: tar.TypeDir, fs.ModeSymlink: tar.TypeSymlink}
	return func(entry Entry, content io.Reader) error {
		err := archive.WriteHeader(&tar.Header{
			Typeflag: kinds[entry.Type], Name: entry.Name, Linkname: entry.Target, Size: entry.Size,
			Mode: int64(entry.Permissions()),
		})
		if err == nil && entry.Type.IsRegular() {
			_, err = io.CopyN(archive, content, entry.Size)
		}
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("%q changed while it was being read", entry.Name)
		}
		return err
	}
}
