package sys

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"sync/atomic"
	"syscall"
)

// ErrNoDescriptors means that something could not be read because this process, or the host, has too many files open.
var ErrNoDescriptors = errors.New("sandvet has run out of file descriptors")

var shortages atomic.Int64

// Shortages counts the times that ReadFile, ReadDir and Open have failed for lack of a descriptor. Much of what reads
// /proc takes a failure to mean that a process or a limit is not there. That is true only if this count stood still.
func Shortages() int64 { return shortages.Load() }

func counted[T any](value T, err error) (T, error) {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		shortages.Add(1)
	}
	return value, err
}

// ReadFile is os.ReadFile, and counts towards Shortages.
func ReadFile(path string) ([]byte, error) { return counted(os.ReadFile(path)) }

// ReadDir is os.ReadDir, and counts towards Shortages.
func ReadDir(path string) ([]fs.DirEntry, error) { return counted(os.ReadDir(path)) }

// Open opens a file for reading, even a FIFO without blocking, and counts towards Shortages.
func Open(path string) (*os.File, error) {
	return counted(os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0))
}

// MostDescriptors returns how many files this process may have open.
func MostDescriptors() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only for a bad argument
	return int(min(limit.Cur, math.MaxInt32))
}
