package serve

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// prune removes the records that have expired. It removes an image or a guest if no current receipt names it, no
// sandbox is using it, and it is older than a receipt can be.
func (r *reverifier) prune(ctx context.Context) {
	host := r.Machine().Host
	if host == nil {
		return // the host is unhealthy, and each refused request says why
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	now := time.Now()
	before := now.Add(-time.Duration(spec.EvidenceExpiry))
	var images, guests int
	var imagesErr, guestsErr error
	wanted, receiptsErr := digestsInReceipts(host.State, now)
	if receiptsErr == nil {
		images, imagesErr = image.Store{Dir: host.State.Path(state.Images)}.Prune(ctx, wanted, before)
		guests, guestsErr = pruneGuests(host.State, wanted, before)
	}
	records, recordsErr := run.PruneRecords(host.State, now)
	if images+guests+records > 0 {
		r.Log(fmt.Sprintf("pruned %s, %s and %s", safetext.Count(images, "image"), safetext.Count(guests, "guest"),
			safetext.Count(records, "record")))
	}
	if err := errors.Join(receiptsErr, imagesErr, guestsErr, recordsErr); err != nil {
		r.Log("not everything was pruned: " + err.Error())
	}
}

// digestsInReceipts returns the digests of the images and guests that current receipts name. It reads every receipt,
// since other profiles may share the state folder. An unreadable receipt is an error, because it could name anything.
func digestsInReceipts(dir *state.Dir, now time.Time) (digests map[string]bool, err error) {
	entries, err := os.ReadDir(dir.Path(state.Receipts))
	digests = map[string]bool{}
	for _, entry := range entries {
		class, isReceipt := strings.CutSuffix(entry.Name(), ".json")
		if !isReceipt {
			continue
		}
		issued, err := receipt.Load(dir, class)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		if issued.Expires.After(now) {
			digests[issued.Manifest], digests[issued.Guest] = true, true
		}
	}
	return digests, err
}

// pruneGuests removes each installed guest program that is not wanted, is not in use, and is older than before.
func pruneGuests(dir *state.Dir, wanted map[string]bool, before time.Time) (removed int, err error) {
	return state.Prune(dir.Path(state.Guests), wanted, before, func(digest string) (bool, error) {
		path := guest.Installed(dir, digest).Path
		return sys.IfUnused(path, func() error { return os.Remove(path) })
	})
}
