// Package sys holds the few system calls that only Linux has, so that everything else also builds on other systems.
package sys

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Inode is what stat says about a file beyond fs.FileInfo.
type Inode struct {
	Device, Number  uint64
	UID, GID, Links uint32
	// Changed is the ctime in nanoseconds. Unlike the mtime, no program can set it back.
	Changed int64
}

// Peer is a process at the other end of a socket.
type Peer struct {
	UID, GID uint32
	PID      int32
}

// Lock waits for an exclusive lock on an open file or folder. Closing it, or dying, gives the lock up.
func Lock(ctx context.Context, file *os.File) error {
	for {
		if locked, err := TryLock(file); locked || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// LockPath is Lock for a folder or file that exists. The caller closes what it returns.
func LockPath(ctx context.Context, path string) (*os.File, error) {
	return openLocked(path, 0, func(file *os.File) error { return Lock(ctx, file) })
}

// SharePath is Share for a folder or file that exists. The caller closes what it returns.
func SharePath(path string) (*os.File, error) { return openLocked(path, 0, Share) }

func openLocked(path string, flags int, lock func(*os.File) error) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|flags, 0)
	if err != nil {
		return nil, err
	}
	if err := lock(file); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// IfUnused calls work with an exclusive lock on a folder or file, unless somebody holds a lock on it or it is gone.
func IfUnused(path string, work func() error) (called bool, err error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer file.Close()
	if locked, err := TryLock(file); !locked || !stillNames(path, file) {
		return false, err
	}
	return true, work()
}

// stillNames reports whether a path leads to an open file, which somebody may have removed before we had its lock.
func stillNames(path string, file *os.File) bool {
	opened, openedErr := file.Stat()
	named, namedErr := os.Stat(path)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// RealPath returns an absolute path with no links in it. Unlike filepath.Abs, it takes ".." as the kernel does, also
// when the working folder was reached through a link.
func RealPath(path string) (string, error) {
	if path == "" {
		return "", os.ErrNotExist
	}
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + "/" + path // Join would resolve ".." before the links
	}
	return filepath.EvalSymlinks(path)
}

// Usage is how much of a file system is taken.
type Usage struct{ Blocks, Files uint64 }

// ClaimFolder makes a folder if it is missing, and waits for its lock. Whoever holds that may remove the folder. So it
// is either new, or has what a killed process left. The caller closes what it returns.
func ClaimFolder(ctx context.Context, path string, mode fs.FileMode) (*os.File, error) {
	for ctx.Err() == nil {
		if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		folder, err := openLocked(path, syscall.O_DIRECTORY|syscall.O_NOFOLLOW,
			func(folder *os.File) error { return Lock(ctx, folder) })
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if stillNames(path, folder) {
			return folder, nil
		}
		folder.Close()
	}
	return nil, context.Cause(ctx)
}
