package state

import (
	"errors"
	"os"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
)

// Prune goes through a folder whose entries are named after digests. It offers remove each one that is not wanted and
// was last changed before a time, and counts those that went.
func Prune(
	folder string, wanted map[string]bool, before time.Time, remove func(digest string) (bool, error),
) (removed int, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		digest := "sha256:" + entry.Name()
		info, gone := entry.Info()
		if gone != nil || !spec.IsDigest(digest) || wanted[digest] || !info.ModTime().Before(before) {
			continue
		}
		done, failure := remove(digest)
		if err = errors.Join(err, failure); done && failure == nil {
			removed++
		}
	}
	return removed, err
}
