package sys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// TryLock takes an exclusive lock if nobody holds one.
func TryLock(file *os.File) (bool, error) {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}

// Share takes a lock that many can hold, and that says to TryLock that the file is in use. It does not wait.
func Share(file *os.File) error {
	return os.NewSyscallError("flock", unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB))
}

// PeerOf returns who is at the other end of a Unix socket, as they were when they connected or listened.
func PeerOf(socket syscall.Conn) (peer Peer, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return peer, err
	}
	failure := raw.Control(func(fd uintptr) {
		var found *unix.Ucred
		if found, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			peer = Peer{UID: found.Uid, GID: found.Gid, PID: found.Pid}
		}
	})
	return peer, errors.Join(failure, err)
}

// InodeOf returns the inode behind the result of a stat.
func InodeOf(info fs.FileInfo) Inode {
	stat := info.Sys().(*syscall.Stat_t)
	return Inode{
		Device: stat.Dev, Number: stat.Ino, UID: stat.Uid, GID: stat.Gid, Links: uint32(stat.Nlink),
		Changed: stat.Ctim.Nano(),
	}
}

// FreeBytes returns the space left on the file system that holds path.
func FreeBytes(path string) (uint64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return stat.Bavail * uint64(stat.Bsize), nil
}

// SyncAll writes to the disk all that is pending on the file system that holds an open file.
func SyncAll(file *os.File) error { return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd()))) }

// SetTimes sets when an open file was last read and modified. It takes half the time of doing so by the file's name.
func SetTimes(file *os.File, at time.Time) error {
	both, err := unix.TimeToTimespec(at)
	if err != nil {
		return err
	}
	times := [2]unix.Timespec{both, both}
	_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, file.Fd(), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("utimensat", errno)
	}
	return nil
}

const aclAttribute = "system.posix_acl_access"

// HasACL reports whether a file or a folder has one. The group's bits of its mode are then only a ceiling.
func HasACL(path string) bool {
	_, err := unix.Lgetxattr(path, aclAttribute, nil)
	return err == nil
}

// CopyACL gives one open file the ACL of another, or none if that has none.
func CopyACL(from, to *os.File) error {
	size, err := unix.Fgetxattr(int(from.Fd()), aclAttribute, nil)
	if err == nil {
		acl := make([]byte, size)
		if _, err = unix.Fgetxattr(int(from.Fd()), aclAttribute, acl); err == nil {
			return unix.Fsetxattr(int(to.Fd()), aclAttribute, acl, 0)
		}
	} else if errors.Is(err, unix.ENODATA) {
		err = unix.Fremovexattr(int(to.Fd()), aclAttribute)
	}
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	return err
}

// UsageOf returns that of the file system that holds path.
func UsageOf(path string) (Usage, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	return Usage{stat.Blocks - stat.Bfree, stat.Files - stat.Ffree}, os.NewSyscallError("statfs", err)
}

// NewNamespaces starts a process as pid 1 with a mount table and a network of its own. It also gets its own
// session, so that Ctrl-C reaches only the parent, which then cleans up in order.
func NewNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET, Setsid: true}
}

// InNetwork runs work on a thread that is in the network namespace at path. Sockets that it makes stay there.
func InNetwork(path string, work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open("/proc/thread-self/ns/net")
		if err != nil {
			done <- err
			return
		}
		defer home.Close()
		if err := joinNetwork(path); err != nil {
			done <- err
			return
		}
		err = work()
		// A thread that cannot go home stays locked, and Go discards it.
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

func joinNetwork(path string) error {
	target, err := Namespace(path, os.Open)
	if err != nil {
		return err
	}
	defer target.Close()
	return os.NewSyscallError("setns", unix.Setns(int(target.Fd()), unix.CLONE_NEWNET))
}

// LoopbackUp brings up lo in the calling thread's network namespace.
func LoopbackUp() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
		err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	}
	if err != nil {
		return fmt.Errorf("bringing up lo: %w", err)
	}
	return nil
}

// Pending reports whether a connection or a datagram is waiting at a socket.
func Pending(socket syscall.Conn) (pending bool, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false, err
	}
	control := raw.Control(func(fd uintptr) {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(ready, 0)
		}
		pending = ready[0].Revents&unix.POLLIN != 0
	})
	return pending, errors.Join(control, err)
}

// OnExit calls then as soon as a process, which need not be our child, has ended.
func OnExit(pid int, then func()) error {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	go func() {
		defer unix.Close(process)
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, -1)
		}
		then()
	}()
	return nil
}

// OnChange calls then each time that the kernel changes one of a cgroup's files, until the cgroup is removed.
func OnChange(path string, then func()) error {
	file, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	go func() {
		defer unix.Close(file)
		for {
			// Reading is what makes the next change a new one.
			if _, err := unix.Pread(file, make([]byte, 1), 0); err != nil {
				return
			}
			then()
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(file), Events: unix.POLLPRI}}, -1) // at worst it reads again
		}
	}()
	return nil
}
