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

// longestSocketPath is what fits in a sockaddr_un.
const longestSocketPath = 107

// listen makes a socket that only root and the group can use, at no moment anybody else.
func listen(path, group string) (*net.UnixListener, error) {
	gid, err := groupID(group)
	if err != nil {
		return nil, err
	}
	if path, err = placeFor(path); err != nil {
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
	// The file is made with the mode that the socket has before it is bound.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		failure := raw.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) })
		return errors.Join(failure, err)
	}}
	listener, err := private.Listen(ctx, "unix", path)
	if err == nil {
		if err = errors.Join(os.Lchown(path, -1, gid), os.Chmod(path, 0o660)); err == nil {
			return listener.(*net.UnixListener), nil
		}
		listener.Close()
	}
	return nil, verdict.HostCannot("cannot make the socket: "+err.Error(), "name another path with --socket")
}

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

// placeFor returns the path with no link in its folder. Being absolute, it cannot be that of an abstract socket, which
// has no permissions.
func placeFor(path string) (string, error) {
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
	if open := openToOthers(folder); open != "" {
		return "", verdict.BadUsage("another user can change "+open+", and so could replace the socket", fix)
	}
	path = filepath.Join(folder, filepath.Base(path))
	if len(path) > longestSocketPath {
		return "", verdict.BadUsage(fmt.Sprintf("the socket's path is over %d bytes long", longestSocketPath), fix)
	}
	return path, nil
}

// removeStale takes away only the socket of a server that was killed.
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
