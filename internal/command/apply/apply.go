// Package apply makes a folder what a task left of it, wholly or not at all. Start with Open.
//
// The result is first written to a staging folder inside it. A journal there then lists the renames that put each part
// in its place, and is removed after the last. Whoever finds a journal undoes them.
package apply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Folder is the user's, from the reading of a task's inputs to the applying of its result.
type Folder struct {
	root *os.Root
	// owner gets what is new.
	owner filetree.Owner
	// ours has the names that sandvet itself writes there, which no task is given.
	ours []string

	// mutex is for a copy that its caller gave up on, and that may go on.
	mutex sync.Mutex
	// sent has each entry as the task was given it, and staged each that came back.
	sent, staged tree
	staging      *staging
}

// tree maps the name of each entry to it.
type tree map[string]filetree.Entry

func (t tree) has(name string) bool { return t[name].Name != "" }

// canWrite is W_OK.
const canWrite = 2

// Open finds a folder that could take no result before the task has done its work. outputs are the request's other
// files and folders, which may lie in it. The caller must call Close.
func Open(dir string, outputs ...string) (*Folder, error) {
	dir, err := sys.RealPath(dir)
	if err == nil {
		err = syscall.Access(dir, canWrite)
	}
	if err != nil {
		return nil, verdict.BadUsage("--apply cannot write in the --in folder: "+err.Error(),
			"name one that can be written, or use --out")
	}
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{owner: filetree.HeirOf(info), ours: []string{stagingName}, sent: tree{}, staged: tree{}}
	here, _ := sys.RealPath(".") // with no working folder, no relative path leads anywhere
	for _, output := range outputs {
		resolved, _ := securejoin.SecureJoin("/", from(here, output)) // writing it reports a path that is no good
		if name, isInside := strings.CutPrefix(resolved, dir+"/"); isInside && output != "" {
			f.ours = append(f.ours, name)
		} else if resolved == dir && output != "" {
			return nil, verdict.BadUsage("--out is the --in folder", "leave --out out, since --apply writes there")
		}
	}
	f.root, err = os.OpenRoot(dir)
	return f, err
}

// Inputs reads a folder for a task, whether or not the result is to be applied.
func Inputs(dir string) filetree.Source { return filetree.FromFolder(dir, stagingName) }

// Inputs also notes each entry, so that Commit can tell what was changed here while the task ran.
func (f *Folder) Inputs(put filetree.Sink) error {
	return filetree.FromFolder(f.root.Name(), f.ours...)(func(entry filetree.Entry, content io.Reader) error {
		f.note(f.sent, entry)
		return put(entry, content)
	})
}

func (f *Folder) note(in tree, entry filetree.Entry) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	in[entry.Name] = entry
}

// Stage takes the task's artifacts, and changes nothing of the user's.
func (f *Folder) Stage(ctx context.Context, from filetree.Source) error {
	if err := f.claim(ctx); err != nil {
		return err
	}
	into, err := f.root.OpenRoot(newFiles)
	if err != nil {
		return err
	}
	defer into.Close()
	// Folders get their modes once they are in place, since one that is read-only cannot be moved.
	writer := filetree.NewWriter(into, f.owner)
	defer writer.Close()
	shared := sharedFolders{}
	shared.look(f.root, ".")
	return from(func(entry filetree.Entry, content io.Reader) error {
		old := f.sentAs(entry.Name)
		entry = withSafeMode(entry, old)
		f.note(f.staged, entry)
		if err := writer.Put(entry, content); err != nil {
			return err
		}
		return f.setAccess(entry, old, shared)
	})
}

func (f *Folder) sentAs(name string) filetree.Entry {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.sent[name]
}

func (f *Folder) claim(ctx context.Context) (err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.staging == nil {
		f.staging, _, err = claimStaging(ctx, f.root)
	}
	return err
}

// Commit applies what was staged, with the rest of the task's change. After an error the folder is as it was, unless
// the error says otherwise.
func (f *Folder) Commit(ctx context.Context, change supervisor.Collected) error {
	if err := f.claim(ctx); err != nil {
		return nothingApplied(err)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	planned, err := f.plan(change)
	if err != nil {
		return nothingApplied(err)
	}
	return f.staging.carryOut(planned)
}

func nothingApplied(reason error) error {
	if _, hasFix := errors.AsType[*verdict.Error](reason); !hasFix {
		reason = verdict.BadUsage(reason.Error(),
			"check that --in is still there, has room, and that you may change it all")
	}
	return fmt.Errorf("nothing was applied: %w", reason)
}

// Close removes the staging folder.
func (f *Folder) Close() (err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.staging != nil {
		err = f.staging.release()
	}
	f.root.Close()
	return err
}

// Recover undoes an apply that was killed half way, and reports whether there was one. It waits for one that is under
// way.
func Recover(ctx context.Context, dir string) (undone bool, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false, nil // reading the inputs reports it
	}
	defer root.Close()
	if _, err := root.Lstat(stagingName); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	left, undone, err := claimStaging(ctx, root)
	if err != nil {
		return false, err
	}
	return undone, left.release()
}
