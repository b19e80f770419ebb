package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// caps bound an image as a whole, so that a small download cannot fill the disk.
type caps struct{ bytes, entries int64 }

var defaultCaps = caps{bytes: 32 << 30, entries: 2_000_000}

const whiteout, opaqueWhiteout = ".wh.", ".wh..wh..opq"

// tree applies layers to a folder, lowest first. Every write goes through os.Root, so no name or link can lead out.
// mutate.Extract is not used: it hides errors behind a clean end of archive, drops some links, and emits the top
// layer first, which breaks hard links.
type tree struct {
	root *os.Root
	left caps
	// inLayer holds what the current layer wrote, which its own whiteouts must spare.
	inLayer map[string]bool
}

func newTree(dir string, limits caps) (*tree, error) {
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o755)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &tree{root: root, left: limits}, err
}

func (t *tree) apply(layer io.Reader) error {
	t.inLayer = map[string]bool{}
	archive := tar.NewReader(layer)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		t.left.entries--
		t.left.bytes -= header.Size
		if t.left.bytes < 0 || t.left.entries < 0 {
			return verdict.BadUsage("it is too large",
				fmt.Sprintf("keep it under %s and %d files", spec.Size(defaultCaps.bytes), defaultCaps.entries))
		}
		if err := t.add(header, archive); err != nil {
			return fmt.Errorf("at %q: %w", header.Name, err)
		}
	}
}

// resolve follows links in the name's folders as they would be followed inside the image, where "/" is its root.
func (t *tree) resolve(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(name) {
		return "", errors.New("the name leads out of the image")
	}
	folder, err := securejoin.SecureJoin(t.root.Name(), path.Dir(name))
	if err != nil {
		return "", err
	}
	return filepath.Rel(t.root.Name(), filepath.Join(folder, path.Base(name)))
}

func (t *tree) add(header *tar.Header, content io.Reader) error {
	name, err := t.resolve(header.Name)
	if err != nil || name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	folder, base := path.Dir(name), path.Base(name)
	if hidden, isWhiteout := strings.CutPrefix(base, whiteout); base == opaqueWhiteout {
		return t.removeLowerChildren(folder)
	} else if isWhiteout && (hidden == "" || hidden == "." || hidden == "..") {
		return errors.New("the whiteout names no file")
	} else if isWhiteout {
		return t.removeLower(path.Join(folder, hidden))
	}

	if err := t.makeFolders(folder); err != nil {
		return err
	}
	t.inLayer[name] = true
	if existing, err := t.root.Lstat(name); err == nil && existing.IsDir() && header.Typeflag == tar.TypeDir {
		return t.setAttributes(name, header)
	}
	if err := t.root.RemoveAll(name); err != nil {
		return err
	}
	return t.create(name, header, content)
}

func (t *tree) create(name string, header *tar.Header, content io.Reader) (err error) {
	switch header.Typeflag {
	case tar.TypeDir:
		err = t.root.Mkdir(name, 0o700)
	case tar.TypeReg, tar.TypeGNUSparse:
		err = t.writeFile(name, content)
	case tar.TypeSymlink:
		err = t.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		target, err := t.resolve(header.Linkname)
		if err != nil {
			return err
		}
		return t.root.Link(target, name)
	default:
		return nil // Devices and FIFOs would be real ones on the host, so they are left out.
	}
	if err != nil {
		return err
	}
	return t.setAttributes(name, header)
}

func (t *tree) writeFile(name string, content io.Reader) error {
	file, err := t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// makeFolders gives a folder that no entry describes mode 0755, whatever the umask.
func (t *tree) makeFolders(folder string) error {
	if folder == "." {
		return nil
	}
	if info, err := t.root.Lstat(folder); t.inLayer[folder] && err == nil && info.IsDir() {
		return nil
	}
	if err := t.makeFolders(path.Dir(folder)); err != nil {
		return err
	}
	t.inLayer[folder] = true
	if err := t.root.Mkdir(folder, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return t.root.Chmod(folder, 0o755)
}

// setAttributes keeps times too: Python trusts its compiled files only if the source's time matches.
func (t *tree) setAttributes(name string, header *tar.Header) error {
	if os.Geteuid() == 0 {
		if err := t.root.Lchown(name, header.Uid, header.Gid); err != nil {
			return err
		}
	}
	if header.Typeflag == tar.TypeSymlink {
		return nil
	}
	return errors.Join(t.root.Chmod(name, header.FileInfo().Mode()),
		t.root.Chtimes(name, header.ModTime, header.ModTime))
}

func (t *tree) removeLower(name string) error {
	if t.inLayer[name] {
		return t.removeLowerChildren(name)
	}
	return t.root.RemoveAll(name)
}

func (t *tree) removeLowerChildren(folder string) error {
	if info, err := t.root.Lstat(folder); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil
	}
	children, err := fs.ReadDir(t.root.FS(), folder)
	for _, child := range children {
		err = errors.Join(err, t.removeLower(path.Join(folder, child.Name())))
	}
	return err
}
