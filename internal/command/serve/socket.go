package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// maxSocketPath is what fits in a sockaddr_un.
const maxSocketPath = 107

// listen makes a socket that only root and the group can use. Nobody else can connect, even while it is being set up.
func listen(path, group string) (*net.UnixListener, error) {
	gid, err := groupID(group)
	if err != nil {
		return nil, err
	}
	if path, err = resolveSocketPath(path); err != nil {
		return nil, err
	}
	// The lock keeps two servers that start at once from each taking the other's socket for a stale one.
	ctx, cancel := context.WithTimeoutCause(context.Background(), time.Minute,
		verdict.HostCannot("another process keeps a lock on the socket's folder", "give it a folder of its own"))
	defer cancel()
	lock, err := sys.LockPath(ctx, filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// The file gets the mode that the socket has when it is bound, so set that mode first.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		failure := raw.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) })
		return errors.Join(failure, err)
	}}
	listener, err := private.Listen(ctx, "unix", path)
	if err != nil {
		return nil, cannotMakeSocket(err)
	}
	if err := errors.Join(os.Lchown(path, -1, gid), os.Chmod(path, 0o660)); err != nil {
		listener.Close()
		return nil, cannotMakeSocket(err)
	}
	return listener.(*net.UnixListener), nil
}

func cannotMakeSocket(err error) error {
	return verdict.HostCannot("cannot make the socket: "+err.Error(), "name another path with --socket")
}

// groupID returns the ID of a group that is given by name or by number.
func groupID(group string) (int, error) {
	if found, err := user.LookupGroup(group); err == nil {
		group = found.Gid
	}
	id, err := strconv.ParseUint(group, 10, 31)
	if err != nil {
		return 0, verdict.BadUsage(fmt.Sprintf("there is no group %q", group),
			"make it with `groupadd --system`, or give --group a name or a number")
	}
	return int(id), nil
}

// resolveSocketPath makes the socket's folder, checks that no other user can change it, and returns the socket's path
// with no links in it. The path is absolute, so it cannot name an abstract socket, which has no permissions.
func resolveSocketPath(path string) (string, error) {
	const fix = "give --socket a file in a folder that only root can write, such as /run/sandvet/sandvet.sock"
	folder := filepath.Dir(path)
	if path == "" || strings.HasSuffix(path, "/") {
		return "", verdict.BadUsage("--socket does not name a file", fix)
	}
	if err := state.Mkdir(folder, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", verdict.BadUsage("cannot make the socket's folder: "+err.Error(), fix)
	}
	folder, err := sys.RealPath(folder)
	if err != nil {
		return "", verdict.BadUsage("cannot use the socket's folder: "+err.Error(), fix)
	}
	if untrusted := firstUntrustedPath(folder); untrusted != "" {
		return "", verdict.BadUsage("another user can change "+untrusted+", and so could replace the socket", fix)
	}
	path = filepath.Join(folder, filepath.Base(path))
	if len(path) > maxSocketPath {
		return "", verdict.BadUsage(fmt.Sprintf("the socket's path is over %d bytes long", maxSocketPath), fix)
	}
	return path, nil
}

// removeStale removes the socket that a killed server left at path. Anything else at that path is an error.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket || int(sys.InodeOf(info).UID) != os.Geteuid() {
		return verdict.BadUsage(path+" is there already, and is no socket of ours", "name another path with --socket")
	}
	other, err := net.DialTimeout("unix", path, time.Second)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	} else if err == nil {
		other.Close()
	}
	return verdict.BadUsage("a server is already listening on "+path, "stop it, or name another path with --socket")
}
