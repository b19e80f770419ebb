package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
	"github.com/sandvet/sandvet/internal/support/sys"
)

const (
	journalName   = "journal.json"
	journalSchema = "sandvet.journal/v1"
)

// journal lists what a run may leave behind. Its processes, mounts and namespaces need no entry: the kernel removes
// those with the watchdog. In the file, each other key is the name of an engine, with the address of a service in which
// the run makes things.
type journal struct {
	Schema  string   `json:"schema"`
	Cgroups []string `json:"cgroups"`
}

// Remover takes away what the run with this folder made in an engine's service.
type Remover func(address, runDir string) error

// Journal records what the run is about to make. It returns the journal, locked, for the watchdog to hold: clean-up
// then waits for the watchdog, so that nothing can be made after it.
func (r *Run) Journal(ctx context.Context, cgroups []string, services map[string]string) (*os.File, error) {
	entries := map[string]any{"schema": journalSchema, "cgroups": cgroups}
	for name, address := range services {
		entries[name] = address
	}
	data, _ := json.Marshal(entries) // plain data
	if err := atomicfile.Write(filepath.Join(r.Dir, journalName), data, 0o600); err != nil {
		return nil, err
	}
	return sys.LockPath(ctx, filepath.Join(r.Dir, journalName))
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
	var services map[string]any
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	} else if !json.Valid(data) {
		return r.removeUnlisted(ctx)
	}
	err = errors.Join(json.Unmarshal(data, &made), json.Unmarshal(data, &services))
	if err != nil || made.Schema != journalSchema {
		return fmt.Errorf("%s is from a later release", file.Name())
	}
	for _, dir := range made.Cgroups {
		if filepath.Base(dir) != r.ID {
			return fmt.Errorf("%s names a cgroup that is not this run's", file.Name())
		}
		if err := cgroup.Remove(ctx, dir); err != nil {
			return err
		}
	}
	delete(services, "schema")
	delete(services, "cgroups")
	for name, entry := range services {
		address, isText := entry.(string)
		if !isText || r.removers[name] == nil {
			return fmt.Errorf("%s names the engine %q, which only a later release has", file.Name(), name)
		}
		if err := r.removers[name](address, r.Dir); err != nil {
			return err
		}
	}
	return nil
}

// removeUnlisted is for a journal that a loss of power has emptied or cut short. The restart took the run's cgroups,
// and an engine's Sweep finds its containers by their labels. In case there was no restart, it removes the cgroups that
// the run would have had under this process.
func (r *Run) removeUnlisted(ctx context.Context) error {
	cgroups, err := cgroup.Detect()
	if err != nil {
		return nil //nolint:nilerr // then no run had any
	}
	for _, dir := range cgroups.Folders(r.ID) {
		err = errors.Join(err, cgroup.Remove(ctx, dir))
	}
	return err
}
