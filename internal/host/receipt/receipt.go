// Package receipt keeps root's note that this host was admitted for a class, and tells what has changed since.
package receipt

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
)

// Schema names the version of the file format.
const Schema = "sandvet.receipt/v1"

// Receipt says that a class was admitted on this host, as both were then.
type Receipt struct {
	Schema   string    `json:"schema"`
	Class    string    `json:"class"`
	Policy   string    `json:"policy"`
	Issued   time.Time `json:"issued"`
	Expires  time.Time `json:"expires"`
	Bindings Bindings  `json:"bindings"`
	// Guest and Manifest name the installed guest and the unpacked image that were verified, which tasks then use.
	Guest    string `json:"guest"`
	Manifest string `json:"manifest"`
	// Digests spares a launch from hashing the files that are untouched.
	Digests map[string]string `json:"digests"`
}

func path(dir *state.Dir, class string) string { return dir.Path(state.Receipts, class+".json") }

// Save writes the receipt whole, or not at all.
func (r *Receipt) Save(dir *state.Dir) error {
	data, err := document.JSON(r)
	if err != nil {
		return err
	}
	return atomicfile.Write(path(dir, r.Class), data, 0o600)
}

// Load reads a class's receipt. The error wraps fs.ErrNotExist if there is none.
func Load(dir *state.Dir, class string) (*Receipt, error) {
	info, err := os.Lstat(path(dir, class))
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || !state.OnlyWeCanWrite(info) {
		return nil, errors.New("the receipt is not a file that only root can write")
	}
	data, err := os.ReadFile(path(dir, class))
	if err != nil {
		return nil, err
	}
	var receipt Receipt
	if err := json.Unmarshal(data, &receipt); err != nil || receipt.Schema != Schema || receipt.Class != class {
		return nil, errors.New("the receipt is damaged, or from a later release")
	}
	return &receipt, nil
}

// Changes names everything that keeps the receipt from standing for the host as it is now.
func (r *Receipt) Changes(current Bindings, now time.Time) []string {
	var changes []string
	if !now.Before(r.Expires) {
		changes = append(changes, "the receipt expired at "+r.Expires.Format(time.RFC3339))
	}
	// Setting the clock back must not make a receipt last longer.
	if now.Before(r.Issued.Add(-time.Minute)) {
		changes = append(changes, "the clock was set back")
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(r.Bindings)), maps.Keys(current))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		switch then, is := r.Bindings[name], current[name]; {
		case then == is:
		case is == "":
			changes = append(changes, fmt.Sprintf("the %s is gone", name))
		case then == "":
			changes = append(changes, fmt.Sprintf("the %s is new", name))
		default:
			changes = append(changes,
				fmt.Sprintf("the %s changed from %s to %s", name, abbreviate(then), abbreviate(is)))
		}
	}
	return changes
}
