package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/klauspost/compress/gzip"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/filetree"
)

// members are the files in a tar file, after one pass over it.
type members struct {
	file    *os.File
	content map[string]*io.SectionReader
	// links has the target of each, since `docker save` writes a layer once and links to it.
	links map[string]string
}

// openMembers also reads `docker save | gzip`, as `docker load` does. It unzips that once, to a file with no name in
// the folder scratch. With no scratch, it keeps only the small members that hold JSON.
func openMembers(ctx context.Context, name, scratch string) (*members, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { file.Close() })()
	m := &members{file: file, content: map[string]*io.SectionReader{}, links: map[string]string{}}
	switch unzipped, isPlain := gzip.NewReader(bufio.NewReaderSize(file, 1<<20)); {
	case isPlain != nil:
		err = m.index()
	case scratch == "":
		err = m.keepJSON(unzipped)
	default:
		defer file.Close()
		err = m.spool(unzipped, scratch)
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

func (m *members) spool(unzipped io.Reader, scratch string) (err error) {
	if m.file, err = os.CreateTemp(scratch, "archive"); err != nil {
		return err
	}
	if err := os.Remove(m.file.Name()); err != nil {
		return err
	}
	ahead := readAhead(io.NopCloser(io.LimitReader(unzipped, defaultCaps.bytes)))
	defer ahead.Close()
	size, err := io.Copy(m.file, ahead)
	if size == defaultCaps.bytes {
		return errTooLarge
	}
	return cmp.Or(err, m.index())
}

// index reads only the headers, and seeks past the rest.
func (m *members) index() error {
	if _, err := m.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return m.scan(m.file, func(header *tar.Header, _ io.Reader) (*io.SectionReader, error) {
		offset, err := m.file.Seek(0, io.SeekCurrent)
		return io.NewSectionReader(m.file, offset, header.Size), err
	})
}

func (m *members) keepJSON(unzipped io.Reader) error {
	room := int64(64 << 20)
	return m.scan(unzipped, func(header *tar.Header, content io.Reader) (*io.SectionReader, error) {
		if header.Size > min(room, 2*document.MaxBytes) {
			return nil, nil
		}
		data, err := io.ReadAll(content)
		if err != nil || !json.Valid(data) {
			return nil, err
		}
		room -= header.Size
		return io.NewSectionReader(bytes.NewReader(data), 0, header.Size), nil
	})
}

func (m *members) scan(stream io.Reader, keep func(*tar.Header, io.Reader) (*io.SectionReader, error)) error {
	const mostMembers = 100_000
	count := 0
	return filetree.EachMember(stream, func(header *tar.Header, content io.Reader) (err error) {
		count++
		if count >= mostMembers {
			return fmt.Errorf("it has %d members or more", mostMembers)
		}
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeReg:
			m.content[name], err = keep(header, content)
		case tar.TypeSymlink:
			m.links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			m.links[name] = path.Clean(header.Linkname)
		}
		return err
	})
}

func (m *members) open(name string) (io.Reader, error) {
	const mostLinks = 8
	at := path.Clean(name)
	for range mostLinks {
		at = cmp.Or(m.links[at], at)
	}
	if m.content[at] == nil {
		return nil, fmt.Errorf("it has no %.200q", name)
	}
	return io.NewSectionReader(m.content[at], 0, m.content[at].Size()), nil
}

func (m *members) readSmall(name string) ([]byte, error) {
	content, err := m.open(name)
	if err != nil {
		return nil, err
	}
	return readSmall(fmt.Sprintf("%.200q", name), content)
}

func (m *members) close() { m.file.Close() }
