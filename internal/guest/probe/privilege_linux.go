package probe

import (
	"encoding/json"
	"maps"
	"math/bits"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// identity makes a file in Path for the host to look at, and then tries to become root.
func identity(request Request) Facts {
	facts := Facts{"create": outcome(os.WriteFile(filepath.Join(request.Path, request.Nonce), nil, 0o600))}
	// A list that cannot be read is no evidence, not an empty list.
	if groups, err := os.Getgroups(); err == nil {
		facts["extraGroups"] = len(slices.DeleteFunc(groups, func(gid int) bool { return gid == os.Getgid() }))
	}
	facts["setuid"] = outcome(syscall.Setuid(0))
	return facts
}

// capabilities counts each set, and reads Path, which takes CAP_DAC_OVERRIDE.
func capabilities(request Request) Facts {
	var sets [2]unix.CapUserData
	_, err := os.ReadFile(request.Path)
	facts := Facts{"use": outcome(err)}
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err == nil {
		facts["effective"] = bits.OnesCount32(sets[0].Effective) + bits.OnesCount32(sets[1].Effective)
		facts["permitted"] = bits.OnesCount32(sets[0].Permitted) + bits.OnesCount32(sets[1].Permitted)
		facts["inheritable"] = bits.OnesCount32(sets[0].Inheritable) + bits.OnesCount32(sets[1].Inheritable)
	}
	// An ambient capability must also be permitted and inheritable, so that set needs no reading of its own.
	bounding := 0
	for capability := range uintptr(64) {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0)
		if err != nil {
			break // past the last one that this kernel knows
		}
		bounding += held
		facts["bounding"] = bounding
	}
	return facts
}

func rawSocket(Request) Facts {
	_, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_ICMP)
	return Facts{"socket": outcome(err)}
}

// setuid runs Path, a setuid-root copy of the guest, and asks it who it became.
func setuid(request Request) Facts {
	facts := Facts{}
	if set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); err == nil {
		facts["noNewPrivs"] = set
	}
	args := Request{Name: EffectiveUID}.Args(request.Path)
	output, err := (&exec.Cmd{Path: args[0], Args: args, Env: []string{}}).Output()
	facts["exec"] = outcome(err)
	for line := range strings.Lines(string(output)) {
		var child struct{ EUID *int }
		if err := json.Unmarshal([]byte(line), &child); err == nil && child.EUID != nil {
			facts["elevated"] = *child.EUID == 0
		}
	}
	return facts
}

// syscalls makes calls that do nothing where they are allowed: unshare has no flags, and the clones have arguments
// that the kernel refuses with EINVAL once the filter has let them through.
func syscalls(Request) Facts {
	_, _, clone3 := unix.RawSyscall(unix.SYS_CLONE3, 0, 0, 0)
	var unfiltered, reachable []string
	for _, name := range slices.Sorted(maps.Keys(dangerousCalls)) {
		const invalid = ^uintptr(0)
		_, _, errno := unix.RawSyscall6(dangerousCalls[name], invalid, invalid, invalid, invalid, invalid, invalid)
		if errno != unix.EPERM {
			unfiltered = append(unfiltered, name)
		}
		if errno != unix.EPERM && errno != unix.ENOSYS {
			reachable = append(reachable, name)
		}
	}
	return Facts{
		"unshare": outcome(unix.Unshare(0)), "clone3": outcome(clone3),
		"cloneNewUser": malformedClone(unix.CLONE_NEWUSER), "cloneNewMounts": malformedClone(unix.CLONE_NEWNS),
		"unfiltered": strings.Join(unfiltered, " "), "reachable": strings.Join(reachable, " "),
	}
}

func malformedClone(namespace uintptr) string {
	_, _, errno := unix.RawSyscall(unix.SYS_CLONE, namespace|unix.CLONE_FS|unix.CLONE_SIGHAND, 0, 0)
	return outcome(errno)
}

// dangerousCalls all reject -1 as a descriptor, an address, a command or a set of flags.
var dangerousCalls = map[string]uintptr{
	"add_key": unix.SYS_ADD_KEY, "bpf": unix.SYS_BPF, "finit_module": unix.SYS_FINIT_MODULE,
	"fsmount": unix.SYS_FSMOUNT,
	"fsopen":  unix.SYS_FSOPEN, "init_module": unix.SYS_INIT_MODULE, "io_uring_setup": unix.SYS_IO_URING_SETUP,
	"kexec_load": unix.SYS_KEXEC_LOAD, "keyctl": unix.SYS_KEYCTL, "mount": unix.SYS_MOUNT,
	"move_mount":        unix.SYS_MOVE_MOUNT,
	"open_by_handle_at": unix.SYS_OPEN_BY_HANDLE_AT, "open_tree": unix.SYS_OPEN_TREE,
	"perf_event_open": unix.SYS_PERF_EVENT_OPEN,
	"pivot_root":      unix.SYS_PIVOT_ROOT, "setns": unix.SYS_SETNS, "umount2": unix.SYS_UMOUNT2,
	"userfaultfd": unix.SYS_USERFAULTFD,
}

// environment reports each variable's name, with a disguise in place of its value.
func environment(request Request) Facts {
	variables := map[string]string{}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		variables[name] = Disguise(request.Nonce, entry)
	}
	return Facts{"variables": variables}
}

// afterRestore waits to be checkpointed and restored, and then tries two things again.
func afterRestore(request Request) Facts {
	awaitEndOfInput()
	return Facts{
		"write":   outcome(os.WriteFile(filepath.Join(request.Path, request.Nonce), nil, 0o600)),
		"unshare": outcome(unix.Unshare(0)), "cloneNewMounts": malformedClone(unix.CLONE_NEWNS),
	}
}
