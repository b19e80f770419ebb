package witness

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// gVisor moves the task's standard streams to somewhere in this range. Under systemd they may well be sockets.
const firstStream, lastStream = 253, 258

var bootDescriptor = regexp.MustCompile(`^--[a-z-]+-fds?=([\d,]+)$`)

// handedIn reports whether the sandbox holds a socket that it was given after it booted. runsc can do that with no
// flag and no spec to show for it, as its trace and port-forward commands do, and each such socket is a way out.
func (s *Sandbox) handedIn(r *Reading) bool {
	atBoot := map[string]bool{}
	for _, argument := range r.sandbox.args {
		if numbers := bootDescriptor.FindStringSubmatch(argument); numbers != nil {
			for number := range strings.SplitSeq(numbers[1], ",") {
				atBoot[number] = true
			}
		}
	}
	if s.ownSockets == nil {
		s.ownSockets = map[string]bool{}
	}
	held := socketsOf(s.Proc)
	for descriptor, inode := range held {
		number, _ := strconv.Atoi(descriptor)
		if atBoot[descriptor] || firstStream <= number && number <= lastStream {
			s.ownSockets[inode] = true
		}
	}
	// The kernel can leave a line out of a table that changes while it is read, so none is believed alone.
	for range 3 {
		maps.DeleteFunc(held, func(descriptor, inode string) bool {
			return s.ownSockets[inode] || socketAt(s.Proc, descriptor) != inode
		})
		if len(held) == 0 {
			return false
		}
		s.noteOwnSockets(r, held)
	}
	for descriptor, inode := range held {
		if !s.ownSockets[inode] && socketAt(s.Proc, descriptor) == inode {
			return true
		}
	}
	return false
}

// noteOwnSockets finds those that the gofer made in its own empty namespace, the sandbox's ends of its interfaces, and
// connections to its control socket.
func (s *Sandbox) noteOwnSockets(r *Reading, held map[string]string) {
	const unixInode, unixPath, packetInode = 6, 7, 8
	listed := map[string]bool{}
	read := func(table string, column int, path string) {
		text, _ := sys.ReadFile(table) // one that cannot be read vouches for nothing
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if len(fields) > column && strings.Contains(strings.Join(fields[min(unixPath, len(fields)):], " "), path) {
				listed[fields[column]] = true
			}
		}
	}
	read(r.gofer+"/net/unix", unixInode, "")
	read(s.Proc+"/net/packet", packetInode, "")
	read(r.view+"/net/unix", unixInode, r.Sandbox.ID)
	// /proc/self is the main thread, which may just now be in another sandbox's network.
	read("/proc/thread-self/net/unix", unixInode, r.Sandbox.ID)
	for _, inode := range held {
		if listed[inode] {
			s.ownSockets[inode] = true
		}
	}
}

// socketsOf maps each descriptor that is a socket to its inode.
func socketsOf(process string) map[string]string {
	sockets := map[string]string{}
	descriptors, _ := sys.ReadDir(process + "/fd") // one that has gone has none
	for _, descriptor := range descriptors {
		if inode := socketAt(process, descriptor.Name()); inode != "" {
			sockets[descriptor.Name()] = inode
		}
	}
	return sockets
}

// listenersOf returns the address of each Unix socket that a process listens on. They must have been made in the
// network namespace of maker. An abstract address starts with "@".
func listenersOf(process, maker string) (addresses []string) {
	const flags, inode, path, listening = 3, 6, 7, "00010000"
	own := slices.Collect(maps.Values(socketsOf(process)))
	table, _ := sys.ReadFile(maker + "/net/unix") // one that has gone has none
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) > path && fields[flags] == listening && slices.Contains(own, fields[inode]) {
			addresses = append(addresses, strings.Join(fields[path:], " "))
		}
	}
	return addresses
}

func socketAt(process, descriptor string) string {
	target, _ := os.Readlink(process + "/fd/" + descriptor)
	if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
		return strings.TrimSuffix(inode, "]")
	}
	return ""
}
