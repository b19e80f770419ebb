package state

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// cleanupTimeout fits inside the 7.5 seconds that a GitHub runner gives a cancelled step.
const cleanupTimeout = 5 * time.Second

// Run is the folder of one sandbox, or of one piece of scratch work. It is live for as long as its lock is held.
type Run struct {
	// ID has never been used before.
	ID, Dir string
	// Lock is held by the supervisor alone.
	Lock *os.File

	removers map[string]Remover
	release  func()
}

var runID = regexp.MustCompile(`^sandvet-[a-z2-7]{20}$`)

// NewRun makes a run's folder and locks it.
func (d *Dir) NewRun() (*Run, error) {
	for {
		id := "sandvet-" + strings.ToLower(rand.Text()[:20])
		if err := os.Mkdir(d.Path(runs, id), 0o700); err != nil {
			return nil, err
		}
		// Reconcile may take the new folder for a leftover before it is locked. Then it is simply made again.
		run, err := d.claim(id)
		if err != nil {
			return nil, err
		}
		if run != nil {
			return run, os.Chmod(run.Dir, 0o711)
		}
	}
}

// claim locks a run's folder. It returns nil if the folder is in use or gone.
func (d *Dir) claim(id string) (*Run, error) {
	dir := d.Path(runs, id)
	lock, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	locked, err := sys.TryLock(lock)
	if _, gone := os.Lstat(dir); !locked || gone != nil {
		lock.Close()
		return nil, err
	}
	return &Run{ID: id, Dir: dir, Lock: lock, removers: d.removers, release: interrupt.Hold()}, nil
}

// Remove takes away all that the run made. If that fails, the folder stays, for Reconcile to try again.
func (r *Run) Remove() error {
	defer r.release()
	defer r.Lock.Close()
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	if err := r.removeJournalled(ctx); err != nil {
		return err
	}
	return os.RemoveAll(r.Dir)
}

// Reconcile removes what crashed runs left, and returns their IDs. It touches only folders that are ours and unlocked.
func (d *Dir) Reconcile() (removed []string, err error) {
	entries, err := os.ReadDir(d.Path(runs))
	for _, entry := range entries {
		if !entry.IsDir() || !runID.MatchString(entry.Name()) {
			continue
		}
		switch done, failure := d.ReconcileRun(entry.Name()); {
		case failure != nil:
			err = errors.Join(err, fmt.Errorf("cannot remove the leftover run %s: %w", entry.Name(), failure))
		case done:
			removed = append(removed, entry.Name())
		}
	}
	return removed, err
}

// ReconcileRun is Reconcile for one run. It reports whether there was anything to remove.
func (d *Dir) ReconcileRun(id string) (bool, error) {
	run, err := d.claim(id)
	if run == nil {
		return false, err
	}
	return true, run.Remove()
}
