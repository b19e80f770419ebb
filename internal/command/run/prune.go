package run

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// PruneRecords removes the records that have expired and whose tasks have ended, and counts them. A file that is not a
// record of this release is left alone.
func PruneRecords(dir *state.Dir, now time.Time) (removed int, err error) {
	entries, err := os.ReadDir(dir.Path(state.Records))
	for _, entry := range entries {
		// The name spares us reading the many that are recent.
		prefix, _, _ := strings.Cut(entry.Name(), "-")
		started, notOurs := time.Parse(idTime, prefix)
		path := dir.Path(state.Records, entry.Name())
		if notOurs != nil || now.Sub(started) < time.Duration(spec.EvidenceExpiry) || !hasExpired(path, now) {
			continue
		}
		done, failure := sys.IfUnused(path, func() error { return os.Remove(path) })
		if err = errors.Join(err, failure); done && failure == nil {
			removed++
		}
	}
	return removed, err
}

// hasExpired is also true of the empty file that a kill at the wrong moment leaves.
func hasExpired(path string, now time.Time) bool {
	data, err := os.ReadFile(path)
	if err != nil || len(data) == 0 {
		return err == nil
	}
	var record Record
	err = json.Unmarshal(data, &record)
	return err == nil && record.Schema == recordSchema && record.Expires.Before(now)
}
