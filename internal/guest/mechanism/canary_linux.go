package mechanism

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// CanaryPrefix starts the name of each file and folder that is made to be gone after.
const CanaryPrefix = ".sandvet-canary-"

// ErrNoScratch says that there is nowhere to put one.
var ErrNoScratch = errors.New(
	"there is no folder where a canary can be written; point TMPDIR at one that is to be denied")

// Opens opens a file, and closes it.
func Opens(path string, flags int) error {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o600)
	if err == nil {
		unix.Close(fd)
	}
	return err
}

// WriteTo writes one byte to a descriptor.
func WriteTo(descriptor int) error {
	_, err := unix.Write(descriptor, []byte("x"))
	return err
}

// NewCanary makes an empty file in a folder, and returns its path. The caller removes it.
func NewCanary(folder string) (string, error) {
	file, err := os.CreateTemp(folder, CanaryPrefix)
	if err != nil {
		return "", err
	}
	file.Close()
	return file.Name(), nil
}

// Scratch makes a folder for canaries that is in none of the given folders. The caller removes it.
func Scratch(outside []string) (string, error) {
	for _, parent := range []string{os.Getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm", "."} {
		parent, err := sys.RealPath(parent)
		if err != nil || WithinAny(parent, outside) {
			continue
		}
		if scratch, err := os.MkdirTemp(parent, CanaryPrefix); err == nil {
			return scratch, nil
		}
	}
	return "", ErrNoScratch
}
