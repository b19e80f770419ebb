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
		if untrusted := firstUntrustedPath(file); untrusted != "" {
			return verdict.BadUsage(
				"another user can change "+untrusted+", and so could have any program run as root",
				"keep the profile and its lock where only root can write, as `sudo install -D -m 644 -t /etc/sandvet "+
					"sandvet.yaml sandvet.lock` does")
		}
	}
	return nil
}

// firstUntrustedPath returns the first file or folder on the way to path that a user other than root and us can change,
// or "" if there is none. It checks each link on the way, and where that link leads.
func firstUntrustedPath(path string) string {
	if !filepath.IsAbs(path) {
		here, _ := sys.RealPath(".") // with no working folder, the file cannot be read either
		path = here + "/" + path
	}
	var checker trustChecker
	_, _ = checker.Lstat("/")
	if _, err := securejoin.SecureJoinVFS("/", path, &checker); err != nil {
		return cmp.Or(checker.untrusted, path)
	}
	return checker.untrusted
}

// trustChecker is the real file system, as securejoin walks it. It records the first path that another user can change.
type trustChecker struct{ untrusted string }

func (*trustChecker) Readlink(name string) (string, error) { return os.Readlink(name) }

// Lstat is os.Lstat, and also checks who can change the file.
func (t *trustChecker) Lstat(name string) (fs.FileInfo, error) {
	name = filepath.Clean(name)
	info, err := os.Lstat(name)
	if err != nil {
		// Even in a sticky folder, anybody who can write there can make a file that is missing.
		if folder, err := os.Lstat(filepath.Dir(name)); err == nil && folder.Mode()&0o022 != 0 {
			t.untrusted = cmp.Or(t.untrusted, filepath.Dir(name))
		}
		return nil, err
	}
	owner := int(sys.InodeOf(info).UID)
	// In a sticky folder, only its owner can replace a file. A link's own mode means nothing.
	isGuarded := info.IsDir() && info.Mode()&fs.ModeSticky != 0 || info.Mode().Type() == fs.ModeSymlink
	if owner != 0 && owner != os.Geteuid() || info.Mode()&0o022 != 0 && !isGuarded {
		t.untrusted = cmp.Or(t.untrusted, name)
	}
	return info, nil
}

// lockStateFolder locks a state folder until the returned file is closed. Two servers in one folder would withdraw and
// replace each other's receipts.
func lockStateFolder(dir *state.Dir) (*os.File, error) {
	file, err := os.OpenFile(dir.Path("server.lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, cannotWriteState(err)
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
