package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sandvet/sandvet/internal/command/apply"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// folders are a request's --in and --out, which this process reads and writes with its own rights.
type folders struct {
	// in and out are nil if the request has no use for them.
	in  filetree.Source
	out filetree.Destination
	// applying is set under --apply.
	applying *apply.Folder
}

// foldersOf touches nothing yet.
func foldersOf(request Request) *folders {
	f := &folders{}
	if request.In != "" {
		f.in = apply.Inputs(request.In)
	}
	if request.Out != "" {
		f.out = toOut(request)
	}
	return f
}

// toOut stores a result in --out. A copy has that folder's group, and no ACL. So where an input has another group or an
// ACL, the rights of its group are not passed on.
func toOut(request Request) filetree.Destination {
	return func(from filetree.Source) error {
		out, err := os.Stat(request.Out)
		if err != nil {
			return err
		}
		isForOthers := func(input string) bool {
			info, err := os.Lstat(input)
			return err == nil && (sys.InodeOf(info).GID != sys.InodeOf(out).GID || sys.HasACL(input))
		}
		return filetree.ToFolder(request.Out)(func(put filetree.Sink) error {
			return from(func(entry filetree.Entry, content io.Reader) error {
				if request.In != "" && isForOthers(filepath.Join(request.In, entry.Name)) {
					entry = entry.WithoutGroup()
				}
				return put(entry, content)
			})
		})
	}
}

// open checks the folders, and undoes an --apply that was killed. After it has succeeded, the caller must call finish.
func (f *folders) open(ctx context.Context, request Request) error {
	if err := checkFolders(request); err != nil || request.In == "" {
		return err
	}
	undone, err := apply.Recover(ctx, request.In)
	if undone && request.Say != nil {
		request.Say("an earlier --apply stopped half way, and has been undone: none of that task's result is in --in")
	}
	if err != nil || !request.Apply {
		return err
	}
	if f.applying, err = apply.Open(request.In, request.Out, request.Record); err != nil {
		return err
	}
	stage := func(from filetree.Source) error { return f.applying.Stage(ctx, from) }
	f.in = f.applying.Inputs
	if f.out == nil {
		f.out = stage
	} else {
		f.out = filetree.Both(f.out, stage)
	}
	return nil
}

// finish applies the result, if that was asked for, and the task ended by itself and lost nothing.
func (f *folders) finish(ctx context.Context, record *Record) {
	if f.applying == nil {
		return
	}
	const firstSignal, lastSignal = 129, 192
	var err error
	switch isWhole := record.Cause == supervisor.Exited && record.Error == "" && record.SkippedCount == 0; {
	case record.Cause == supervisor.Refused:
	case !isWhole:
		record.Applied = new(false)
	// gVisor passes most of the host's signals on to the task, so this may be somebody's `kill` of the sandbox.
	case record.ExitCode >= firstSignal && record.ExitCode <= lastSignal:
		record.Applied = new(false)
		err = fmt.Errorf("nothing was applied: the task's status, %d, says that a signal ended it, perhaps half way "+
			"through a file; if that is how it ends, have it exit with a status below 129", record.ExitCode)
	default:
		err = f.applying.Commit(ctx, record.Collected)
		record.Applied = new(err == nil)
	}
	if err = cmp.Or(err, f.applying.Close()); err != nil {
		record.Error = cmp.Or(record.Error, err.Error())
	}
}

func checkFolders(request Request) error {
	if request.Apply && request.In == "" {
		return verdict.BadUsage("--apply has no folder to change", "name one with --in")
	}
	if info, err := os.Stat(request.In); request.In != "" && (err != nil || !info.IsDir()) {
		return verdict.BadUsage("--in is not a folder", "name one that exists")
	}
	// A task chooses its artifacts' names, so in a folder with other things in it, it could choose what to shadow.
	entries, err := os.ReadDir(request.Out)
	if request.Out != "" && (len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return verdict.BadUsage("--out is not an empty folder", "name an empty one, or one that does not exist yet")
	}
	return nil
}

// prepareOut finds a folder that takes no files before the task has done its work.
func prepareOut(path string) error {
	if err := makeOutFolder(path); err != nil || path == "" {
		return err
	}
	trial, err := os.CreateTemp(path, ".sandvet-")
	if err == nil {
		_, err = trial.WriteString("room")
		err = errors.Join(err, trial.Close(), os.Remove(trial.Name()))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return verdict.BadUsage("cannot write in the --out folder: "+failure.Err.Error(),
			"name one that can be written, and has room")
	}
	return err
}

// makeOutFolder gives a new folder to the owner of the one above, so that sudo leaves nothing of root's behind.
func makeOutFolder(path string) error {
	if _, err := os.Stat(path); path == "" || err == nil {
		return nil
	}
	path = filepath.Clean(path)
	if err := makeOutFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(path, 0o755), inheritOwner(path)); err != nil {
		return verdict.BadUsage("cannot make the --out folder: "+err.Error(), "name another")
	}
	return nil
}

// inheritOwner gives something that root has just made to the owner of its folder.
func inheritOwner(path string) error {
	info, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	heir := filetree.HeirOf(info)
	return os.Lchown(path, heir.UID, heir.GID)
}

// noteMissing returns a function that removes the folders that are made on the way to path, if they are still empty.
func noteMissing(path string) (unmake func()) {
	var missing []string
	for path = filepath.Clean(path); ; path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
			break
		}
		missing = append(missing, path)
	}
	return func() {
		for _, folder := range missing {
			_ = syscall.Rmdir(folder) // another request may have put its own folder there
		}
	}
}
