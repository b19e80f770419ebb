package receipt

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
)

// Kind says what failed. A class keeps its last failure of each kind, until the same thing succeeds.
type Kind string

// The kinds.
const (
	Verification Kind = "verification"
	// Launch is a task that was refused, although the class had a current receipt.
	Launch Kind = "launch"
	// Test is one of the user's own, in a suite. No receipt is issued while it stands.
	Test Kind = "test"
)

// FixTest says how a failure of that kind is cleared.
const FixTest = "make the whole suite pass with `go test -sandvet.live`; or, to go on without that test, " +
	"run `sudo sandvet verify --engine oci --clear-failed-test`"

// Failure is why a class is not launched on this host.
type Failure struct {
	Kind    Kind      `json:"kind"`
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
	Fix     string    `json:"fix"`
}

// No class has an "@" in its name.
func (k Kind) path(dir *state.Dir, class string) string {
	return dir.Path(state.Failures, class+"@"+string(k)+".json")
}

// Note keeps a failure, in place of the last one of its kind.
func (k Kind) Note(dir *state.Dir, class, message, fix string) error {
	data, _ := json.Marshal(Failure{k, time.Now().UTC().Truncate(time.Second), message, fix}) // plain data
	return atomicfile.Write(k.path(dir, class), data, 0o600)
}

// Last returns nil if there is none. A file that cannot be read still stands for a failure.
func (k Kind) Last(dir *state.Dir, class string) *Failure {
	data, err := os.ReadFile(k.path(dir, class))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	failure := Failure{Kind: k, Message: "its record cannot be read"}
	_ = json.Unmarshal(data, &failure) // the message above says so
	return &failure
}

// Clear forgets it.
func (k Kind) Clear(dir *state.Dir, class string) error { return removeIfThere(k.path(dir, class)) }

// Summary says what failed, and when.
func (f *Failure) Summary() string {
	what := map[Kind]string{
		Verification: "its last verification failed", Launch: "its last launch was refused",
		Test: "a test of its suite failed",
	}[f.Kind]
	return what + " at " + f.Time.Format(time.RFC3339)
}
