package witness

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// gVisor moves the task's standard streams to somewhere in this range. Under systemd they may well be sockets.
const firstStream, lastStream = 253, 258

// These are columns of /proc/net/unix and /proc/net/packet.
const unixFlags, unixInode, unixPath, packetInode = 3, 6, 7, 8

var bootDescriptors = regexp.MustCompile(`^--[a-z-]+-fds?=([\d,]+)$`)

// checkSockets notes a socket that the sandbox was given after it booted. runsc can do that with no flag and no spec to
// show for it, as its trace and port-forward commands do, and each such socket is a way out.
func (s *Sandbox) checkSockets(r *Reading) error {
	var atBoot []string
	for _, argument := range r.sandbox.args {
		if numbers := bootDescriptors.FindStringSubmatch(argument); numbers != nil {
			atBoot = append(atBoot, strings.Split(numbers[1], ",")...)
		}
	}
	if s.ownSockets == nil {
		s.ownSockets = map[string]bool{}
	}
	open, err := socketsOf(s.Proc)
	for descriptor, inode := range open {
		number, _ := strconv.Atoi(descriptor)
		if slices.Contains(atBoot, descriptor) || firstStream <= number && number <= lastStream {
			s.ownSockets[inode] = true
		}
	}
	isOwnOrClosed := func(descriptor, inode string) bool {
		return s.ownSockets[inode] || socketAt(s.Proc, descriptor) != inode
	}
	maps.DeleteFunc(open, isOwnOrClosed)
	// The kernel can leave a line out of a table that changes while it is read, so no single reading is believed.
	for try := 0; try < 3 && len(open) > 0; try++ {
		expected := r.expectedSockets()
		for _, inode := range open {
			s.ownSockets[inode] = slices.Contains(expected, inode)
		}
		maps.DeleteFunc(open, isOwnOrClosed)
	}
	// A process that has gone takes its table with it.
	if len(open) > 0 && !isGone(r.Gofer) && !isGone(r.view) {
		r.note(control.NetworkSocket, "the sandbox has been handed a socket of the host's since it was made")
	}
	return unlessGone(s.Proc, "the sandbox's descriptors", err)
}

// expectedSockets returns the inodes of the sockets that the gofer made in its own empty namespace, of the sandbox's
// ends of its interfaces, and of the connections to its control socket.
func (r *Reading) expectedSockets() (inodes []string) {
	add := func(table string, column int, inPath string) {
		for _, row := range rowsOf(table) {
			if len(row) > column && strings.Contains(strings.Join(row[unixPath:], " "), inPath) {
				inodes = append(inodes, row[column])
			}
		}
	}
	add(r.Gofer+"/net/unix", unixInode, "")
	add(r.sandbox.folder+"/net/packet", packetInode, "")
	add(r.view+"/net/unix", unixInode, r.Sandbox.ID)
	// /proc/self is the main thread, which may just now be in another sandbox's network.
	add(r.host.proc("thread-self/net/unix"), unixInode, r.Sandbox.ID)
	return inodes
}

// socketsOf maps each descriptor of a process that is a socket to its inode.
func socketsOf(process string) (map[string]string, error) {
	sockets := map[string]string{}
	descriptors, err := sys.ReadDir(process + "/fd")
	for _, descriptor := range descriptors {
		if inode := socketAt(process, descriptor.Name()); inode != "" {
			sockets[descriptor.Name()] = inode
		}
	}
	return sockets, err
}

// socketAt returns the inode of the socket that a process has on a descriptor, or "".
func socketAt(process, descriptor string) string {
	target, _ := os.Readlink(process + "/fd/" + descriptor)
	if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
		return strings.TrimSuffix(inode, "]")
	}
	return ""
}

// listenersOf returns the address of each Unix socket that a process listens on. The sockets must have been made in the
// network namespace of maker. An abstract address starts with "@".
func listenersOf(process, maker string) (addresses []string) {
	const listening = "00010000"
	sockets, _ := socketsOf(process) // one that has gone has none
	own := slices.Collect(maps.Values(sockets))
	for _, row := range rowsOf(maker + "/net/unix") {
		if len(row) > unixPath && row[unixFlags] == listening && slices.Contains(own, row[unixInode]) {
			addresses = append(addresses, strings.Join(row[unixPath:], " "))
		}
	}
	return addresses
}
