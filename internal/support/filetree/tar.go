package filetree

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
)

// EachMember calls visit with each member of a tar archive, unchecked, and stops at the first error.
func EachMember(stream io.Reader, visit func(header *tar.Header, content io.Reader) error) error {
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}

// FromTar reads an archive that anybody may have written.
func FromTar(stream io.Reader) Source {
	return func(put Sink) error {
		return EachMember(stream, func(header *tar.Header, content io.Reader) error {
			entry, err := entryIn(header)
			if err != nil || entry.Name == "." {
				return err
			}
			return put(entry, content)
		})
	}
}

func entryIn(header *tar.Header) (Entry, error) {
	if err := checkInput(strings.TrimSuffix(header.Name, "/")); err != nil {
		return Entry{}, err
	} else if len(header.Linkname) > longestName {
		return Entry{}, fmt.Errorf("the target of %q is over %d bytes long", header.Name, longestName)
	}
	if !filepath.IsLocal(header.Name) {
		return Entry{}, fmt.Errorf("%q leads out of the folder", header.Name)
	}
	entry := EntryOf(path.Clean(header.Name), header.FileInfo())
	if kind, isKnown := kinds[entry.Type]; !isKnown || kind != header.Typeflag {
		return Entry{}, fmt.Errorf("%q is not a regular file", header.Name)
	} else if kind == tar.TypeSymlink {
		entry.Target = header.Linkname
	}
	return entry, nil
}

var kinds = map[fs.FileMode]byte{0: tar.TypeReg, fs.ModeDir: tar.TypeDir, fs.ModeSymlink: tar.TypeSymlink}

// ToTar writes an archive. After an error it has what came before, and no end marker.
func ToTar(stream io.Writer) Destination {
	return func(from Source) error {
		buffered := bufio.NewWriterSize(stream, 64<<10)
		archive, buffer := tar.NewWriter(buffered), make([]byte, 64<<10)
		err := from(func(entry Entry, content io.Reader) error {
			// Only PAX keeps the part of a second.
			err := archive.WriteHeader(&tar.Header{
				Typeflag: kinds[entry.Type], Name: entry.Name, Linkname: entry.Target, Size: entry.Size,
				Mode: int64(entry.Mode), ModTime: entry.Modified, Format: tar.FormatPAX,
			})
			if err != nil || !entry.Type.IsRegular() {
				return err
			}
			copied, err := io.CopyBuffer(archive, io.LimitReader(content, entry.Size), buffer)
			if err == nil && copied < entry.Size {
				return changedMeanwhile(entry.Name)
			}
			return err
		})
		if err == nil {
			err = archive.Close()
		}
		return cmp.Or(err, buffered.Flush())
	}
}
