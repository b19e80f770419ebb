package apply

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// plan is all that an apply does, and all that is needed to undo it.
type plan struct {
	Moves []move
	// Added has each entry that the moves bring in, as it is on the disk.
	Added tree
	// Before and After have the modes and times of what stays in its place and is involved. After has the new folders
	// too.
	Before, After tree
}

// move is the top of something that goes, comes, or is replaced.
type move struct {
	Name          string
	Removes, Adds bool
}

// plan works out the moves, and refuses a change that git would run, or that would overwrite the user's own work.
func (f *Folder) plan(change supervisor.Collected) (*plan, error) {
	p := &plan{Added: tree{}, Before: tree{}, After: tree{}}
	moves := map[string]move{}
	for _, name := range change.Deleted {
		moves[string(name)] = move{Name: string(name), Removes: true}
	}
	stays := func(name string) bool { return name == "." || f.sent[name].Type.IsDir() && f.staged[name].Type.IsDir() }
	err := walkBelow(f.root, newFiles, func(entry filetree.Entry) error {
		name := strings.TrimPrefix(entry.Name, newFiles+"/")
		if stays(name) {
			return nil
		}
		entry.Name = name
		p.Added[name] = entry
		if entry.Type.IsDir() {
			p.After[name] = f.staged[name]
		}
		if stays(path.Dir(name)) {
			moves[name] = move{Name: name, Removes: f.sent.has(name), Adds: true}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(moves)) {
		p.Moves = append(p.Moves, moves[name])
	}
	if err := checkForGit(f.root, f.sent, p); err != nil {
		return nil, err
	}
	return p, cmp.Or(f.checkMoves(p), f.addTouched(p, change.Touched))
}

func (f *Folder) checkMoves(p *plan) error {
	for _, each := range p.Moves {
		if slices.ContainsFunc(f.ours, func(name string) bool { return strings.HasPrefix(name+"/", each.Name+"/") }) {
			return verdict.BadUsage(fmt.Sprintf("the task changed %q, which holds --record or --out", each.Name),
				"keep those outside the --in folder")
		} else if err := f.involve(p, path.Dir(each.Name)); err != nil {
			return err
		}
		switch changed, err := firstChange(f.root, each.Name, f.sent); {
		case err != nil && (each.Removes || !errors.Is(err, fs.ErrNotExist)):
			return changedHere(each.Name, err)
		case changed != "":
			return changedHere(changed, nil)
		case f.sent[each.Name].Type.IsDir():
			p.Before[each.Name] = f.sent[each.Name]
			if err := f.checkCanEmpty(each.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkCanEmpty finds another user's folder, such as Docker leaves, that could be moved away and then not be removed.
func (f *Folder) checkCanEmpty(name string) error {
	checked := map[string]bool{}
	return walkBelow(f.root, name, func(entry filetree.Entry) error {
		folder := path.Dir(entry.Name)
		if checked[folder] {
			return nil
		}
		checked[folder] = true
		info, err := f.root.Lstat(folder)
		closed := syscall.Access(filepath.Join(f.root.Name(), folder), canWrite)
		if err == nil && closed != nil && int(sys.InodeOf(info).UID) != os.Geteuid() {
			return verdict.BadUsage(fmt.Sprintf("the task deleted %q, which this user may not", entry.Name),
				"remove it with sudo, or add it to the class's `skip`")
		}
		return err
	})
}

func (f *Folder) addTouched(p *plan, touched []supervisor.Touched) error {
	for _, each := range touched {
		name := string(each.Path)
		if err := f.involve(p, name); err != nil {
			return err
		}
		after := p.Before[name]
		after.Mode, after.Modified = each.Mode.Perm(), each.Modified
		p.After[name] = withSafeMode(after, p.Before[name])
	}
	return nil
}

// involve notes the mode and the time of something that stays, and of each folder above it. Each must still be what
// was sent, so that nothing is done through a link.
func (f *Folder) involve(p *plan, name string) error {
	if name == "." || p.Before.has(name) {
		return nil
	} else if err := f.involve(p, path.Dir(name)); err != nil {
		return err
	}
	now, err := filetree.Lstat(f.root, name)
	if err != nil || !isAsIn(f.sent, now) {
		return changedHere(name, err)
	}
	p.Before[name], p.After[name] = now, now
	return nil
}

// changedHere is the error for a path that is not as it was sent, or that cannot be looked at.
func changedHere(name string, reason error) error {
	if reason != nil && !errors.Is(reason, fs.ErrNotExist) {
		return reason
	}
	return verdict.BadUsage(fmt.Sprintf("%q was changed here while the task ran, and the task changed it too", name),
		"run the task again")
}

// isAsIn compares an entry with the tree's. Any folder is as good as another, since its entries are compared.
func isAsIn(known tree, entry filetree.Entry) bool {
	return entry == known[entry.Name] || entry.Type.IsDir() && known[entry.Name].Type.IsDir()
}

// firstChange names the first entry at or below a name that is not as a tree has it, or returns "".
func firstChange(root *os.Root, name string, known tree) (changed string, err error) {
	switch top, err := filetree.Lstat(root, name); {
	case err != nil:
		return "", err
	case !isAsIn(known, top):
		return name, nil
	case !top.Type.IsDir():
		return "", nil
	}
	err = walkBelow(root, name, func(entry filetree.Entry) error {
		if changed == "" && !isAsIn(known, entry) {
			changed = entry.Name
		}
		return nil
	})
	return changed, err
}

// walkBelow visits what is in one of a root's folders, with each name as it is from the root.
func walkBelow(root *os.Root, name string, visit func(filetree.Entry) error) error {
	folder, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	return filetree.Walk(folder, func(found filetree.Found) error {
		found.Name = name + "/" + found.Name
		return visit(found.Entry)
	})
}
