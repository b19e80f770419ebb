package receipt

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"

	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
)

// Remove withdraws a class's admission.
func Remove(dir *state.Dir, class string) error { return removeIfThere(path(dir, class)) }

func removeIfThere(file string) error {
	if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Revoke is Remove for a restriction that was seen to do nothing. It also changes LastRevocation, so that a
// verification that is already past that fixture does not put a receipt back.
func Revoke(dir *state.Dir, class string) error {
	marked := atomicfile.Write(dir.Path(state.Revocations, class), []byte(rand.Text()), 0o600)
	return errors.Join(marked, Remove(dir, class))
}

// LastRevocation returns text that means nothing, and is new after each Revoke.
func LastRevocation(dir *state.Dir, class string) string {
	mark, _ := os.ReadFile(dir.Path(state.Revocations, class)) // most classes have none
	return string(mark)
}
