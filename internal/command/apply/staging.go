package apply

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	stagingName = ".sandvet-apply"
	// newFiles has the result under its own names. oldFiles has what each move removed, under the number of the move.
	newFiles = stagingName + "/new"
	oldFiles = stagingName + "/old"
	// journal is a plan in gob, which keeps a name's bytes. A later form must have another name.
	journal = stagingName + "/journal-v1"
	// stagingMode has the sticky bit, which neither a task's result nor git can carry. So neither can plant a journal.
	stagingMode = fs.ModeSticky | 0o700

	longestWait = time.Minute
)

// beforeStep is called before each change to the user's folder. Tests make it fail, or kill the process.
var beforeStep = func() error { return nil }

// staging is the staging folder of a root, locked.
type staging struct {
	root *os.Root
	lock *os.File
}

// claimStaging returns an empty staging folder, after undoing what a killed apply did.
func claimStaging(ctx context.Context, root *os.Root) (_ *staging, undone bool, err error) {
	at := filepath.Join(root.Name(), stagingName)
	ctx, cancel := context.WithTimeoutCause(ctx, longestWait, verdict.BadUsage(
		fmt.Sprintf("another `run --apply` has been at work in the --in folder for %s", longestWait),
		"wait for it to end"))
	defer cancel()
	s := &staging{root: root}
	if s.lock, err = sys.ClaimFolder(ctx, at, stagingMode); err == nil {
		err = s.checkIsOurs()
	}
	if _, isExplained := errors.AsType[*verdict.Error](err); err != nil && !isExplained {
		err = verdict.BadUsage(fmt.Sprintf("cannot use %s: %v", at, err), "if another user's --apply left it, have "+
			"that user run sandvet with this --in again; if sandvet did not make it, remove it")
	}
	if err == nil {
		undone, err = s.reset()
	}
	if err != nil {
		s.lock.Close()
		return nil, false, err
	}
	return s, undone, nil
}

// reset undoes the journal if there is one, and leaves only two empty folders.
func (s *staging) reset() (undone bool, err error) {
	if undone, err = s.undoJournal(); err != nil {
		return false, err
	}
	if err := s.empty(); err != nil {
		return false, s.explain(err)
	}
	return undone, cmp.Or(s.root.Mkdir(newFiles, 0o700), s.root.Mkdir(oldFiles, 0o700))
}

func (s *staging) checkIsOurs() error {
	info, err := s.lock.Stat()
	if err == nil && (info.Mode()&fs.ModeSticky == 0 || int(sys.InodeOf(info).UID) != os.Geteuid()) {
		return errors.New("it is not one that this user's sandvet made")
	}
	return err
}

// empty also removes what is in folders that are read-only.
func (s *staging) empty() error {
	remove := func() error {
		return errors.Join(s.root.RemoveAll(newFiles), s.root.RemoveAll(oldFiles), s.root.RemoveAll(journal+".part"))
	}
	if err := remove(); err == nil {
		return nil
	}
	err := walkBelow(s.root, stagingName, func(entry filetree.Entry) error { return s.openUp(entry.Name) })
	return cmp.Or(err, remove())
}

// release removes the staging folder, unless it has a journal that is yet to be undone.
func (s *staging) release() error {
	defer s.lock.Close()
	if _, err := s.root.Lstat(journal); err == nil {
		return nil
	}
	return s.explain(cmp.Or(s.empty(), s.root.Remove(stagingName)))
}

// explain is for a staging folder that has no journal, and cannot be emptied.
func (s *staging) explain(err error) error {
	if err == nil {
		return nil
	}
	return verdict.BadUsage("cannot clean up after --apply: "+err.Error(),
		"remove "+filepath.Join(s.root.Name(), stagingName)+", which is no longer needed")
}

// carryOut heeds no signal, since it is over sooner than it could be undone.
func (s *staging) carryOut(p *plan) error {
	if len(p.Moves)+len(p.After) == 0 {
		return nil
	}
	defer interrupt.Hold()()
	err := s.forward(p)
	if err == nil {
		return nil
	}
	if _, stuck := s.undoJournal(); stuck != nil {
		return fmt.Errorf("only a part was applied (%w), and that could not be undone: %w", err, stuck)
	}
	return nothingApplied(err)
}

// writeJournal stores the plan. The journal gets its name only once it and all that is staged are on the disk.
func (s *staging) writeJournal(p *plan) error {
	var encoded bytes.Buffer
	err := cmp.Or(gob.NewEncoder(&encoded).Encode(p), s.root.WriteFile(journal+".part", encoded.Bytes(), 0o600))
	if err != nil {
		return err
	}
	if err := sys.SyncAll(s.lock); err != nil {
		return err
	}
	return cmp.Or(s.root.Rename(journal+".part", journal), s.lock.Sync())
}

func (s *staging) closeJournal() error {
	if err := cmp.Or(beforeStep(), sys.SyncAll(s.lock)); err != nil {
		return err
	}
	err := s.root.Remove(journal)
	_ = s.lock.Sync() // at worst a loss of power brings the journal back, and all is undone
	return err
}

// forward writes the journal, makes each change, and removes the journal.
func (s *staging) forward(p *plan) error {
	if err := s.writeJournal(p); err != nil {
		return err
	}
	if err := s.openUpAll(p.Before); err != nil {
		return err
	}
	for i, each := range p.Moves {
		if each.Removes {
			if err := s.rename(each.Name, keptAs(i)); err != nil {
				return err
			}
		}
		if each.Adds {
			if err := s.rename(path.Join(newFiles, each.Name), each.Name); err != nil {
				return err
			}
		}
	}
	if err := s.setAll(p.After, p.Before); err != nil {
		return err
	}
	return s.closeJournal()
}

func keptAs(move int) string { return path.Join(oldFiles, strconv.Itoa(move)) }

func (s *staging) rename(from, to string) error {
	if err := beforeStep(); err != nil {
		return err
	}
	return s.root.Rename(from, to)
}

// undoJournal can itself be killed at any point, and be called again.
func (s *staging) undoJournal() (undone bool, err error) {
	encoded, err := s.root.ReadFile(journal)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	defer interrupt.Hold()()
	var p plan
	if err = cmp.Or(err, gob.NewDecoder(bytes.NewReader(encoded)).Decode(&p)); err == nil {
		err = s.backward(&p)
	}
	if err != nil {
		return false, verdict.BadUsage("cannot undo an --apply that stopped half way: "+err.Error(),
			"correct that, and run again; what it replaced is in "+filepath.Join(s.root.Name(), oldFiles))
	}
	return true, nil
}

// backward undoes each change that was made, and removes the journal.
func (s *staging) backward(p *plan) error {
	if err := cmp.Or(s.openUpAll(p.Before), s.openUpAll(p.After)); err != nil {
		return err
	}
	for i, each := range slices.Backward(p.Moves) {
		if err := s.moveBack(each, keptAs(i), p.Added); err != nil {
			return err
		}
	}
	if err := s.setAll(p.Before, p.After); err != nil {
		return err
	}
	return s.closeJournal()
}

// moveBack never takes away what the user has done since.
func (s *staging) moveBack(each move, kept string, added tree) error {
	exists := func(name string) bool {
		_, err := s.root.Lstat(name)
		return !errors.Is(err, fs.ErrNotExist)
	}
	inTheWay := func(name string) error { return fmt.Errorf("%q was changed since, so move it away", name) }
	for above := path.Dir(each.Name); above != "."; above = path.Dir(above) {
		if info, err := s.root.Lstat(above); err != nil || !info.IsDir() {
			return fmt.Errorf("%q is no longer a folder", above)
		}
	}
	staged := path.Join(newFiles, each.Name)
	if each.Adds && !exists(staged) && exists(each.Name) && (!each.Removes || exists(kept)) {
		if changed, err := firstChange(s.root, each.Name, added); err != nil || changed != "" {
			return cmp.Or(err, inTheWay(changed))
		} else if err := s.rename(each.Name, staged); err != nil {
			return err
		}
	}
	switch {
	case !exists(kept):
		return nil
	case exists(each.Name):
		return inTheWay(each.Name)
	default:
		return s.rename(kept, each.Name)
	}
}

// specialBits are those that a folder of the user's may have, and keeps.
const specialBits = fs.ModeSetgid | fs.ModeSticky

// openUp lets us change a folder that is read-only. It leaves all else alone.
func (s *staging) openUp(name string) error {
	if info, err := s.root.Lstat(name); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
		return s.root.Chmod(name, info.Mode()&(fs.ModePerm|specialBits)|0o700)
	}
	return nil
}

func (s *staging) openUpAll(entries tree) error {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := s.openUp(name); err != nil {
			return err
		}
	}
	return nil
}

// setAll gives entries their modes and times, the deepest first. A file gets them only while it is as in from.
func (s *staging) setAll(to, from tree) error {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(to))) {
		info, err := s.root.Lstat(name)
		if err != nil {
			continue // it has been removed since
		}
		want, now := to[name], filetree.EntryOf(name, info)
		if now == want || now.Type != want.Type || now.Type.IsRegular() && now != from[name] {
			continue
		} else if err := beforeStep(); err != nil {
			return err
		}
		// Only its owner can set the time of a folder that several people write to.
		err = s.root.Chtimes(name, time.Time{}, want.Modified)
		if err != nil && (!info.IsDir() || !errors.Is(err, fs.ErrPermission)) {
			return err
		} else if now.Mode == want.Mode {
			continue
		} else if err := s.root.Chmod(name, info.Mode()&specialBits|want.Mode); err != nil {
			return err
		}
	}
	return nil
}
