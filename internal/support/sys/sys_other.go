//go:build !linux

package sys

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// TryLock needs Linux.
func TryLock(*os.File) (bool, error) { return false, errors.ErrUnsupported }

// Share needs Linux.
func Share(*os.File) error { return errors.ErrUnsupported }

// PeerOf needs Linux.
func PeerOf(syscall.Conn) (Peer, error) { return Peer{}, errors.ErrUnsupported }

// InodeOf returns only the owner and the number of links.
func InodeOf(info fs.FileInfo) Inode {
	stat := info.Sys().(*syscall.Stat_t)
	return Inode{UID: stat.Uid, GID: stat.Gid, Links: uint32(stat.Nlink)}
}

// FreeBytes needs Linux.
func FreeBytes(string) (uint64, error) { return 0, errors.ErrUnsupported }

// SyncAll needs Linux.
func SyncAll(*os.File) error { return errors.ErrUnsupported }

// SetTimes needs Linux.
func SetTimes(*os.File, time.Time) error { return errors.ErrUnsupported }

// HasACL needs Linux.
func HasACL(string) bool { return false }

// CopyACL needs Linux.
func CopyACL(_, _ *os.File) error { return errors.ErrUnsupported }

// UsageOf needs Linux.
func UsageOf(string) (Usage, error) { return Usage{}, errors.ErrUnsupported }

// NewNamespaces needs Linux.
func NewNamespaces() *syscall.SysProcAttr { return nil }

// InNetwork needs Linux.
func InNetwork(string, func() error) error { return errors.ErrUnsupported }

// LoopbackUp needs Linux.
func LoopbackUp() error { return errors.ErrUnsupported }

// Pending needs Linux.
func Pending(syscall.Conn) (bool, error) { return false, errors.ErrUnsupported }

// OnExit needs Linux.
func OnExit(int, func()) error { return errors.ErrUnsupported }

// OnChange needs Linux.
func OnChange(string, func()) error { return errors.ErrUnsupported }
