package serve

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// requireTrusted refuses a profile or a lock that another user could change, since they name programs that run as root.
func requireTrusted(profilePath string) error {
	for _, file := range []string{profilePath, lockfile.Beside(profilePath)} {
		if open := openToOthers(file); open != "" {
			return verdict.BadUsage("another user can change "+open+", and so could have any program run as root",
				"keep the profile and its lock where only root can write, as `sudo install -D -m 644 -t /etc/sandvet "+
					"sandvet.yaml sandvet.lock` does")
		}
	}
	return nil
}

// openToOthers returns the first step on the way to a file that somebody other than root and us can change, or "". It
// looks at each link on the way, and at where that leads.
func openToOthers(path string) string {
	if !filepath.IsAbs(path) {
		here, _ := sys.RealPath(".") // with no working folder, the file cannot be read either
		path = here + "/" + path
	}
	var steps trustedSteps
	_, _ = steps.Lstat("/")
	if _, err := securejoin.SecureJoinVFS("/", path, &steps); err != nil {
		return cmp.Or(steps.open, path)
	}
	return steps.open
}

// trustedSteps is the real file system. It notes the first step through it that is open to others.
type trustedSteps struct{ open string }

func (*trustedSteps) Readlink(name string) (string, error) { return os.Readlink(name) }

func (t *trustedSteps) Lstat(name string) (fs.FileInfo, error) {
	name = filepath.Clean(name)
	info, err := os.Lstat(name)
	if err != nil {
		// Even in a sticky folder, anybody who can write there can make a file that is missing.
		if folder, err := os.Lstat(filepath.Dir(name)); err == nil && folder.Mode()&0o022 != 0 {
			t.open = cmp.Or(t.open, filepath.Dir(name))
		}
		return nil, err
	}
	owner := int(sys.InodeOf(info).UID)
	// In a sticky folder, only its owner can replace a file. A link's own mode means nothing.
	isGuarded := info.IsDir() && info.Mode()&fs.ModeSticky != 0 || info.Mode().Type() == fs.ModeSymlink
	if owner != 0 && owner != os.Geteuid() || info.Mode()&0o022 != 0 && !isGuarded {
		t.open = cmp.Or(t.open, name)
	}
	return info, nil
}

// claimState keeps a second server off a state folder, where each would withdraw and replace the other's receipts.
// Closing what it returns gives the folder up.
func claimState(dir *state.Dir) (*os.File, error) {
	file, err := os.OpenFile(dir.Path("server.lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, noRoom(err)
	}
	// A child that a killed server had just started holds the lock for a moment.
	ctx, cancel := context.WithTimeoutCause(context.Background(), time.Second, verdict.BadUsage(
		"another server is using the state folder "+dir.Path(), "stop it, or give this one its own --state"))
	defer cancel()
	if err := sys.Lock(ctx, file); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
