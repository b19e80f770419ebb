package oci

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
)

// largestNameFile bounds what is read from an image, and so what the overlay holds.
const largestNameFile = 1 << 20

// supplyNames lays the files over an image's /etc that a container engine would: without them `localhost` does not
// resolve, and the task's user has no name. They are part of the read-only root, so the class gains no mount. They
// keep all that the image has in them, and hold nothing of the host's.
func supplyNames(imageRoot, upper string, launch *spec.Spec, env []string) error {
	mode := fs.FileMode(0o755)
	switch info, err := os.Lstat(filepath.Join(imageRoot, "etc")); {
	case err == nil && !info.IsDir():
		return nil // a folder of ours would hide whatever that leads to
	case err == nil:
		mode = info.Mode()
	}
	if err := state.Mkdir(filepath.Join(upper, "etc"), mode); err != nil {
		return err
	}
	user, hostname := launch.Process().User, launch.OCI.Hostname
	edit := func(name string, change func(old []byte) []byte) error {
		old, canEdit := readFromImage(imageRoot, name)
		changed := change(old)
		if !canEdit || bytes.Equal(old, changed) {
			return nil
		}
		path := filepath.Join(upper, name)
		return errors.Join(os.WriteFile(path, changed, 0o600), os.Chmod(path, 0o644))
	}
	return errors.Join(
		edit("etc/hostname", func([]byte) []byte { return []byte(hostname + "\n") }),
		edit("etc/hosts", func(old []byte) []byte {
			return append(fmt.Appendf(nil, "127.0.0.1 localhost\n127.0.0.1 %s\n::1 localhost\n", hostname), old...)
		}),
		edit("etc/passwd", func(old []byte) []byte {
			return withName(old, user.UID, fmt.Sprintf("%d::%s:/bin/sh", user.GID, homeIn(env)))
		}),
		edit("etc/group", func(old []byte) []byte { return withName(old, user.GID, "") }))
}

// readFromImage follows links as the sandbox would. A file that is missing is empty. One that is odd, or that not
// everybody may read, is best left as it is.
func readFromImage(imageRoot, name string) (content []byte, canEdit bool) {
	path, err := securejoin.SecureJoin(imageRoot, name)
	if err != nil {
		return nil, false
	}
	info, err := os.Lstat(path)
	if err != nil {
		return nil, errors.Is(err, fs.ErrNotExist)
	}
	if !info.Mode().IsRegular() || info.Mode()&0o004 == 0 || info.Size() > largestNameFile {
		return nil, false
	}
	content, err = os.ReadFile(path)
	return content, err == nil
}

// withName adds a line to a passwd or group file that has none for the id. Its password can never be matched.
func withName(file []byte, id uint32, rest string) []byte {
	has := func(pattern string) bool { return regexp.MustCompile("(?m)^" + pattern).Match(file) }
	if has(fmt.Sprintf(`[^:#\n]+:[^:\n]*:%d:`, id)) {
		return file
	}
	name := "sandbox"
	if has(name + ":") {
		name = fmt.Sprint(name, id)
	}
	if len(file) > 0 && !bytes.HasSuffix(file, []byte("\n")) {
		file = append(file, '\n')
	}
	return fmt.Appendf(file, "%s:*:%d:%s\n", name, id, rest)
}

// homeIn returns the task's HOME, unless that could not stand as one field.
func homeIn(env []string) string {
	for _, entry := range slices.Backward(env) {
		if home, isHome := strings.CutPrefix(entry, "HOME="); isHome && !strings.ContainsAny(home, ":\n") {
			return home
		}
	}
	return "/tmp"
}
