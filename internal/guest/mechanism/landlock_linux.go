package mechanism

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// LandlockTruncateABI is the first that covers truncating a file.
const LandlockTruncateABI = 3

// LandlockABI asks the kernel which version of Landlock it has.
func LandlockABI() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno == 0 {
		return int(abi), nil
	}
	// Asking needs no privilege. Some sandboxes answer EPERM to every call that they do not know, so compare with one.
	const noSuchCall = 9999
	if _, _, unknown := unix.Syscall(noSuchCall, 0, 0, 0); errno == unix.EPERM && unknown == unix.EPERM {
		return 0, fmt.Errorf("%w, %w", Call("landlock_create_ruleset", errno), errUnknownCall)
	}
	return 0, Call("landlock_create_ruleset", errno)
}

// RestrictWrites has Landlock keep this thread from writing, except below dirs and to those of files that exist.
func RestrictWrites(dirs, files []string) error {
	abi, err := LandlockABI()
	if err != nil {
		return err
	}
	const makeDevices = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	onFiles := uint64(unix.LANDLOCK_ACCESS_FS_WRITE_FILE)
	if abi >= LandlockTruncateABI {
		onFiles |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	onDirs := onFiles | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SYM
	if abi >= 2 { // the first version refuses every move between folders
		onDirs |= unix.LANDLOCK_ACCESS_FS_REFER
	}
	handled := onDirs | makeDevices
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)),
		unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return Call("landlock_create_ruleset", errno)
	}
	defer unix.Close(int(ruleset))
	for _, dir := range dirs {
		if err := allowBeneath(ruleset, dir, onDirs); err != nil {
			return err
		}
	}
	for _, file := range files {
		_ = allowBeneath(ruleset, file, onFiles) // one that is missing, or is a pipe, needs no rule
	}
	if err := setNoNewPrivileges(); err != nil {
		return err
	}
	_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0)
	return Call("landlock_restrict_self", errno)
}

func allowBeneath(ruleset uintptr, path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return Call("open "+path, err)
	}
	defer unix.Close(fd)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	return Call("landlock_add_rule", errno)
}

func tryLandlock(t trial) verdict.Mechanism {
	result := t.writeSteps(func() error { return RestrictWrites([]string{t.open()}, nil) }, unix.EACCES).run(Landlock)
	result.ABI, _ = LandlockABI()
	if result.ABI > 0 {
		result.Message += fmt.Sprintf(" (ABI %d)", result.ABI)
	}
	return result
}
