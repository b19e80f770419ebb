package supervisor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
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
	// digest is empty for a folder or a link.
	digest string
}

// filler puts inputs into a workspace. They may come from an earlier task, or from any caller of the server.
type filler struct {
	to     *filetree.Writer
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
	user := sandbox.Spec().Process().User
	f := &filler{
		to:     filetree.NewWriter(to, filetree.Owner{UID: int(user.UID), GID: int(user.GID)}),
		volume: spec.MountSize(workspace), copied: map[string]input{},
	}
	// A file system that has stopped answering heeds no context.
	_, err = bounded.Call(ctx, func() (any, error) {
		defer to.Close()
		defer f.to.Close()
		err := from(func(entry filetree.Entry, content io.Reader) error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return f.put(entry, content)
		})
		return nil, cmp.Or(err, f.to.SetFolders())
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
	if known, ok := errors.AsType[*verdict.Error](reason); ok {
		return known
	}
	return verdict.BadUsage("cannot copy the inputs: "+reason.Error(),
		cmp.Or(verdict.FixForShortage(reason.Error()), "give --in a folder of files, folders and links"))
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
	hash := sha256.New()
	err := f.to.Put(entry, io.TeeReader(content, hash))
	f.isFull = errors.Is(err, syscall.ENOSPC)
	if f.isFull {
		return nil
	}
	copied := input{Entry: entry}
	if entry.Type.IsRegular() {
		copied.digest = spec.Digest(hash)
	}
	f.copied[entry.Name] = copied
	return err
}
