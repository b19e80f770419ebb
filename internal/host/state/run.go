package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/engine/docker"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
	"github.com/sandvet/sandvet/internal/support/sys"
)

const (
	journalName   = "journal.json"
	journalSchema = "sandvet.journal/v1"
	// cleanupPatience fits inside the 7.5 seconds that a GitHub runner gives a cancelled step.
	cleanupPatience = 5 * time.Second
)

// journal lists what a run may leave on the host. Its processes, mounts and namespaces need no entry: the kernel
// removes those with the watchdog.
type journal struct {
	Schema  string   `json:"schema"`
	Cgroups []string `json:"cgroups"`
	// Docker is the address of a daemon in which the run makes containers.
	Docker string `json:"docker,omitempty"`
}

// Run is the folder of one sandbox, or of one piece of scratch work. It is live for as long as its lock is held.
type Run struct {
	// ID has never been used before.
	ID, Dir string
	// Lock is held by the supervisor alone.
	Lock *os.File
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
	return &Run{ID: id, Dir: dir, Lock: lock}, nil
}

// Journal records what the run is about to make. It returns the journal, locked, for the watchdog to
// hold: clean-up then waits for the watchdog, so that nothing can be made after it.
func (r *Run) Journal(ctx context.Context, cgroups []string, daemon string) (*os.File, error) {
	data, err := json.Marshal(journal{journalSchema, cgroups, daemon})
	if err == nil {
		err = atomicfile.Write(filepath.Join(r.Dir, journalName), data, 0o600)
	}
	if err != nil {
		return nil, err
	}
	return sys.LockPath(ctx, filepath.Join(r.Dir, journalName))
}

// Remove takes away all that the run made. If that fails, the folder stays, for Reconcile to try again.
func (r *Run) Remove() error {
	defer r.Lock.Close()
	ctx, cancel := context.WithTimeout(context.Background(), cleanupPatience)
	defer cancel()
	if err := r.removeJournalled(ctx); err != nil {
		return err
	}
	return os.RemoveAll(r.Dir)
}

func (r *Run) removeJournalled(ctx context.Context) error {
	file, err := sys.LockPath(ctx, filepath.Join(r.Dir, journalName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("waiting for its watchdog to end: %w", err)
	}
	defer file.Close()
	var made journal
	if err := json.NewDecoder(file).Decode(&made); err != nil || made.Schema != journalSchema {
		return fmt.Errorf("%s is damaged, or from a later release", file.Name())
	}
	for _, dir := range made.Cgroups {
		if filepath.Base(dir) != r.ID {
			return fmt.Errorf("%s names a cgroup that is not this run's", file.Name())
		}
		if err := cgroup.Remove(ctx, dir); err != nil {
			return err
		}
	}
	if made.Docker != "" {
		return docker.RemoveRun(made.Docker, r.Dir)
	}
	return nil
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
