package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/safetext"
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

// input is an entry as the task was given it.
type input struct {
	filetree.Entry
	digest string
}

// filler puts inputs into a workspace. They may come from an earlier task, or from any caller of the server.
type filler struct {
	to     *os.Root
	user   specs.User
	volume spec.Size
	copied map[string]input
	// Once the volume is full the rest is only counted, so that the refusal can say how much there was.
	isFull  bool
	taken   spec.Size
	entries int
}

// copyInputs fills the workspace, and returns each entry as it was.
func copyInputs(ctx context.Context, from filetree.Source, sandbox engine.Sandbox) (map[string]input, error) {
	if from == nil {
		return nil, nil
	}
	to, err := openWorkspace(sandbox)
	if err != nil {
		return nil, err
	}
	workspace, _ := Workspace(sandbox.Spec())
	f := &filler{
		to: to, user: sandbox.Spec().Process().User, volume: spec.MountSize(workspace), copied: map[string]input{},
	}
	// A file system that has stopped answering heeds no context.
	_, err = bounded.Call(ctx, func() (any, error) {
		defer to.Close()
		return nil, from(func(entry filetree.Entry, content io.Reader) error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return f.put(entry, content)
		})
	})
	switch {
	case err != nil:
		return nil, CannotCopyInputs(err)
	case f.isFull:
		return nil, verdict.BadUsage(fmt.Sprintf(
			"the inputs do not fit in the class's volume: they take %s in %s, and %s holds %s in fewer than %d",
			f.taken, safetext.Count(f.entries, "file"), workspace.Destination, f.volume, spec.InodesFor(f.volume)),
			"pass less, or ask for a class with a larger one")
	}
	return f.copied, nil
}

// CannotCopyInputs is the error for inputs that cannot be read, or are not what a task can be given.
func CannotCopyInputs(reason error) error {
	return verdict.BadUsage("cannot copy the inputs: "+reason.Error(), "give --in a folder of files, folders and links")
}

func (f *filler) put(entry filetree.Entry, content io.Reader) error {
	// A volume gives each file whole pages. The bounds keep a size that an archive only claims from overflowing.
	page := spec.Size(os.Getpagesize())
	f.taken = min(f.taken+(min(spec.Size(entry.Size), spec.MaxSize)+page-1)/page*page, spec.MaxSize)
	f.entries++
	f.isFull = f.isFull || f.taken > f.volume
	if f.isFull {
		return nil
	}
	// So no entry is written through a link, and each is where its name says.
	if parent := path.Dir(entry.Name); parent != "." && !f.copied[parent].Type.IsDir() {
		return fmt.Errorf("%q does not come after its folder", entry.Name)
	}
	digest, err := f.create(entry, content)
	if err == nil {
		f.copied[entry.Name] = input{entry, digest}
		err = f.to.Lchown(entry.Name, int(f.user.UID), int(f.user.GID))
	}
	f.isFull = errors.Is(err, syscall.ENOSPC)
	if f.isFull {
		return nil
	}
	return err
}

func (f *filler) create(entry filetree.Entry, content io.Reader) (digest string, err error) {
	switch entry.Type {
	case fs.ModeDir:
		return "", f.to.Mkdir(entry.Name, entry.Permissions())
	case fs.ModeSymlink:
		return "", f.to.Symlink(entry.Target, entry.Name)
	}
	target, err := f.to.OpenFile(entry.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, entry.Permissions())
	if err != nil {
		return "", err
	}
	digest, err = copyAndHash(target, content)
	return digest, errors.Join(err, target.Close())
}

func copyAndHash(to io.Writer, from io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(io.MultiWriter(to, hash), from)
	return spec.Digest(hash), err
}
