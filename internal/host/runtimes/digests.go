package runtimes

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"sync"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// settleTime is longer than any file system's timestamp step. A file that changed more recently than this could change
// again without its ctime moving, so its digest is not remembered.
const settleTime = 2 * time.Second

// Digests hashes files, and remembers each digest for as long as the file is untouched.
type Digests struct {
	mutex   sync.Mutex
	byStamp map[string]string
}

// NewDigests starts from what Remembered returned earlier in this boot, or from nil.
func NewDigests(remembered map[string]string) *Digests {
	digests := &Digests{byStamp: map[string]string{}}
	maps.Copy(digests.byStamp, remembered)
	return digests
}

// Remembered returns the digests by stamp.
func (d *Digests) Remembered() map[string]string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return maps.Clone(d.byStamp)
}

// Of returns a file's SHA-256 digest.
func (d *Digests) Of(path string) (string, error) {
	file, err := sys.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}

	d.mutex.Lock()
	defer d.mutex.Unlock()
	if digest, known := d.byStamp[stamp(info)]; known {
		return digest, nil
	}
	changed := sys.InodeOf(info).Changed
	settled := changed != 0 && time.Since(time.Unix(0, changed)) > settleTime
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	digest := spec.Digest(hash)
	if settled {
		d.byStamp[stamp(info)] = digest
	}
	return digest, nil
}

// stamp changes when a file is replaced, through its inode, and when it is edited in place, through its ctime.
func stamp(info fs.FileInfo) string {
	inode := sys.InodeOf(info)
	return fmt.Sprintf("%d:%d:%d:%d", inode.Device, inode.Number, info.Size(), inode.Changed)
}
