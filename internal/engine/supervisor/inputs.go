package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Workspace returns the spec's first volume, which takes the inputs and gives the artifacts.
func Workspace(launch *spec.Spec) (specs.Mount, bool) {
	index := slices.IndexFunc(launch.OCI.Mounts, func(m specs.Mount) bool { return m.Type == spec.Volume })
	if index >= 0 {
		return launch.OCI.Mounts[index], true
	}
	return specs.Mount{}, false
}

func openWorkspace(sandbox engine.Sandbox) (*os.Root, error) {
	workspace, ok := Workspace(sandbox.Spec())
	if !ok {
		return nil, errors.New("the class has no volume")
	}
	path, err := sandbox.Volume(workspace.Destination)
	if err != nil {
		return nil, err
	}
	return os.OpenRoot(path)
}

// copyInputs fills the workspace from a folder, and returns each file as it was. Links are copied as links and never
// followed, since the folder may come from an earlier task.
func copyInputs(ctx context.Context, dir string, sandbox engine.Sandbox) (map[string]Artifact, error) {
	if dir == "" {
		return nil, nil
	}
	to, err := openWorkspace(sandbox)
	if err != nil {
		return nil, err
	}
	user := sandbox.Spec().Process().User
	// A file system that has stopped answering heeds no context.
	copied, err := bounded.Call(ctx, func() (map[string]Artifact, error) {
		defer to.Close()
		copied := map[string]Artifact{}
		return copied, copyTree(ctx, dir, to, user, copied)
	})
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return nil, verdict.BadUsage("the inputs do not fit in the class's volume",
			"pass less, or ask for a class with a larger one")
	case err != nil:
		return nil, verdict.BadUsage("cannot copy the inputs: "+err.Error(),
			"give --in a folder of files, folders and links")
	}
	return copied, nil
}

func copyTree(ctx context.Context, dir string, to *os.Root, user specs.User, copied map[string]Artifact) error {
	from, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer from.Close()
	return fs.WalkDir(from.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		err = errors.Join(err, ctx.Err())
		if err != nil || name == "." {
			return err
		}
		switch entry.Type() {
		case fs.ModeDir:
			err = to.Mkdir(name, 0o755)
		case fs.ModeSymlink:
			var target string
			if target, err = from.Readlink(name); err == nil {
				err = to.Symlink(target, name)
			}
		default:
			copied[name], err = copyInput(from, to, name)
		}
		if err != nil {
			return err
		}
		return to.Lchown(name, int(user.UID), int(user.GID))
	})
}

func copyInput(from, to *os.Root, name string) (Artifact, error) {
	source, info, err := openRegular(from, name)
	if err != nil {
		return Artifact{}, err
	}
	defer source.Close()
	target, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644|info.Mode()&0o111)
	if err != nil {
		return Artifact{}, err
	}
	digest, err := copyAndHash(target, source)
	return Artifact{Path: name, Size: info.Size(), Digest: digest}, errors.Join(err, target.Close())
}

// openRegular looks before it opens, because opening a device or a FIFO already does something.
func openRegular(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%q is not a regular file", name)
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	if opened, err := file.Stat(); err != nil || !os.SameFile(info, opened) {
		file.Close()
		return nil, nil, fmt.Errorf("%q changed while it was being read", name)
	}
	return file, info, nil
}

func copyAndHash(to io.Writer, from io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(io.MultiWriter(to, hash), from)
	return spec.Digest(hash), err
}
