// Package state owns the folder where root keeps unpacked images, receipts, task records and the journal of each run.
package state

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Default returns the folder to use when none is given.
func Default() string { return cmp.Or(os.Getenv("SANDVET_STATE"), "/var/lib/sandvet") }

// Dir is a state folder that only root can change.
type Dir struct {
	path string
	// removers are by engine.
	removers map[string]Remover
}

// The folders inside.
const (
	Images   = "images"
	Guests   = "guests"
	Receipts = "receipts"
	Records  = "records"
	// Runtimes has the releases of gVisor that were fetched.
	Runtimes = "runtimes"
	// Revocations has a file for each class that has had a receipt revoked.
	Revocations = "revocations"
	// Failures says, for each class, what last went wrong on this host.
	Failures = "failures"
	runs     = "runs"
)

// RequireRoot says why this process cannot start sandboxes, or returns nil.
func RequireRoot() error {
	if runtime.GOOS != "linux" {
		return verdict.HostCannot("gVisor runs only on Linux", "use a Linux host; `sandvet check` works here")
	}
	if os.Geteuid() != 0 {
		return verdict.HostCannot("starting sandboxes needs root", "run it again with sudo; `sandvet check` needs none")
	}
	return nil
}

// Open makes the state folder if it is missing. An empty path is Default.
func Open(path string, removers map[string]Remover) (*Dir, error) {
	if err := RequireRoot(); err != nil {
		return nil, err
	}
	return OpenAsAnyUser(path, removers)
}

// OpenAsAnyUser is Open for tests that start no real sandbox. The folder must be this user's alone.
func OpenAsAnyUser(path string, removers map[string]Remover) (*Dir, error) {
	path, err := prepare(cmp.Or(path, Default()))
	if err != nil {
		return nil, verdict.HostCannot("cannot use the state folder: "+err.Error(),
			"fix that, or choose another with --state")
	}
	return &Dir{path, removers}, nil
}

func prepare(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	} else if err := makeWayTo(path); err != nil {
		return "", err
	}
	// Runs are reached through /proc/PID/root, where an absolute link would lead back into our own mount table.
	path, err = filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	if strings.ContainsAny(path, ",:\\\n") {
		return "", fmt.Errorf("%q has a character that overlay mounts cannot take", path)
	}
	if err := requireRootOnly(path); err != nil {
		return "", err
	}
	// Anyone may pass through runs, so that only the sandbox stands between a probe and its canary.
	for name, mode := range map[string]fs.FileMode{
		Images: 0o700, Guests: 0o700, Receipts: 0o700, Records: 0o700, Revocations: 0o700, Failures: 0o700,
		runs:     0o711,
		Runtimes: 0o755, // runsc starts itself again as nobody
	} {
		folder := filepath.Join(path, name)
		if err := Mkdir(folder, mode); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		if err := requireRootOnly(folder); err != nil {
			return "", err
		}
	}
	return path, nil
}

// makeWayTo is os.MkdirAll with no regard for the umask, which could shut the user nobody out of Runtimes.
func makeWayTo(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeWayTo(filepath.Dir(path)); err != nil {
		return err
	}
	if err := Mkdir(path, 0o711); !errors.Is(err, fs.ErrExist) { // another process may be first
		return err
	}
	return nil
}

// requireRootOnly matters because whoever can write here can forge a receipt, or swap an unpacked image.
func requireRootOnly(folder string) error {
	info, err := os.Lstat(folder)
	if err == nil && (!info.IsDir() || !OnlyWeCanWrite(info)) {
		return fmt.Errorf("%s is not a folder that only root can write", folder)
	}
	return err
}

// OnlyWeCanWrite reports whether something belongs to this process's user, which Open has seen to be root, and nobody
// else may write to it.
func OnlyWeCanWrite(info fs.FileInfo) bool {
	return int(sys.InodeOf(info).UID) == os.Geteuid() && info.Mode().Perm()&0o022 == 0
}

// Path returns a path inside the state folder.
func (d *Dir) Path(names ...string) string {
	return filepath.Join(append([]string{d.path}, names...)...)
}

// Mkdir makes a folder with exactly this mode, whatever the umask.
func Mkdir(path string, mode fs.FileMode) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}
