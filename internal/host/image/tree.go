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
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// caps bound an image as a whole, so that a small download cannot fill the disk.
type caps struct{ bytes, entries int64 }

var (
	defaultCaps = caps{bytes: 32 << 30, entries: 2_000_000}
	errTooLarge = verdict.BadUsage("it is too large",
		fmt.Sprintf("keep it under %s and %d files", spec.Size(defaultCaps.bytes), defaultCaps.entries))
)

const whiteout, opaqueWhiteout = ".wh.", ".wh..wh..opq"

// tree applies layers to a folder, lowest first. Every write goes through os.Root, so no name or link can lead out.
// mutate.Extract is not used: it hides errors behind a clean end of archive, drops some links, and emits the top
// layer first, which breaks hard links.
type tree struct {
	root *os.Root
	left caps
	// inLayer holds what the current layer wrote, which its own whiteouts must spare.
	inLayer map[string]bool
	// folders has names that are known to be folders, with no link on the way. Only we write here, so that stays true
	// until we remove a folder.
	folders map[string]bool
	// last is the folder that was last written to, since entries come in groups.
	last     *os.Root
	lastName string
	isRoot   bool
	buffer   []byte
}

func newTree(dir string, limits caps) (*tree, error) {
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o755)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &tree{
		root: root, left: limits, folders: map[string]bool{}, isRoot: os.Geteuid() == 0, buffer: make([]byte, 256<<10),
	}, err
}

func (t *tree) close() {
	t.closeLast()
	t.root.Close()
}

func (t *tree) closeLast() {
	if t.last != nil {
		t.last.Close()
		t.last = nil
	}
}

func (t *tree) apply(layer io.Reader) error {
	t.inLayer = map[string]bool{}
	return filetree.EachMember(layer, func(header *tar.Header, content io.Reader) error {
		t.left.entries--
		t.left.bytes -= header.Size
		if t.left.bytes < 0 || t.left.entries < 0 {
			return errTooLarge
		}
		if err := t.add(header, content); err != nil {
			return fmt.Errorf("at %q: %w", header.Name, err)
		}
		return nil
	})
}

// resolve follows links in the name's folders as they would be followed inside the image, where "/" is its root.
func (t *tree) resolve(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(name) {
		return "", errors.New("the name leads out of the image")
	} else if above := path.Dir(name); above == "." || t.folders[above] {
		return name, nil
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
	// Most entries are new, so what is there already is looked for only when it is in the way.
	if err = t.create(name, header, content); !errors.Is(err, fs.ErrExist) {
		return err
	} else if err := t.remove(name); err != nil {
		return err
	}
	return t.create(name, header, content)
}

// create returns fs.ErrExist before it has read any content.
func (t *tree) create(name string, header *tar.Header, content io.Reader) (err error) {
	if t.last == nil || t.lastName != path.Dir(name) {
		t.closeLast()
		t.lastName = path.Dir(name)
		if t.last, err = t.root.OpenRoot(t.lastName); err != nil {
			return err
		}
	}
	switch base := path.Base(name); header.Typeflag {
	case tar.TypeDir:
		return t.describeFolder(name, header)
	case tar.TypeReg, tar.TypeGNUSparse:
		return t.writeFile(base, header, content)
	case tar.TypeSymlink:
		if err := t.last.Symlink(header.Linkname, base); err != nil || !t.isRoot {
			return err
		}
		return t.last.Lchown(base, header.Uid, header.Gid)
	case tar.TypeLink:
		target, err := t.resolve(header.Linkname)
		if err != nil {
			return err
		}
		return t.root.Link(target, name)
	default:
		return t.remove(name) // Devices and FIFOs would be real ones on the host, so they are left out.
	}
}

// describeFolder keeps all that is in a folder which is there already.
func (t *tree) describeFolder(name string, header *tar.Header) error {
	base := path.Base(name)
	if err := t.last.Mkdir(base, 0o700); err != nil {
		if existing, failure := t.last.Lstat(base); failure != nil || !existing.IsDir() {
			return err
		}
	}
	t.folders[name] = true
	if t.isRoot {
		if err := t.last.Lchown(base, header.Uid, header.Gid); err != nil {
			return err
		}
	}
	return errors.Join(t.last.Chmod(base, header.FileInfo().Mode()),
		t.last.Chtimes(base, header.ModTime, header.ModTime))
}

// writeFile keeps times too: Python trusts its compiled files only if the source's time matches.
func (t *tree) writeFile(base string, header *tar.Header, content io.Reader) error {
	// O_NONBLOCK means nothing for a file, and spares Go four system calls.
	file, err := t.last.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	// The wrapper hides ReadFrom, which would allocate a buffer for each file.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, t.buffer)
	if err == nil && t.isRoot {
		err = file.Chown(header.Uid, header.Gid) // before the mode, since it clears setuid
	}
	return errors.Join(err, file.Chmod(header.FileInfo().Mode()), sys.SetTimes(file, header.ModTime), file.Close())
}

// makeFolders gives a folder that no entry describes mode 0755, whatever the umask.
func (t *tree) makeFolders(folder string) error {
	if folder == "." || t.folders[folder] && t.inLayer[folder] {
		return nil
	}
	if err := t.makeFolders(path.Dir(folder)); err != nil {
		return err
	}
	t.inLayer[folder] = true
	if t.folders[folder] {
		return nil
	}
	err := t.root.Mkdir(folder, 0o700)
	if err == nil {
		err = t.root.Chmod(folder, 0o755)
	} else if existing, failure := t.root.Lstat(folder); failure == nil && existing.IsDir() {
		err = nil
	} else if failure == nil {
		err = syscall.ENOTDIR
	}
	t.folders[folder] = err == nil
	return err
}

func (t *tree) remove(name string) error {
	if existing, err := t.root.Lstat(name); err == nil && existing.IsDir() {
		t.folders = map[string]bool{}
		t.closeLast()
	}
	return t.root.RemoveAll(name)
}

func (t *tree) removeLower(name string) error {
	if t.inLayer[name] {
		return t.removeLowerChildren(name)
	}
	return t.remove(name)
}

func (t *tree) removeLowerChildren(folder string) error {
	if info, err := t.root.Lstat(folder); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil
	}
	listing, err := t.root.Open(folder)
	if err != nil {
		return err
	}
	defer listing.Close()
	children, err := listing.Readdirnames(-1)
	for _, child := range children {
		err = errors.Join(err, t.removeLower(path.Join(folder, child)))
	}
	return err
}
