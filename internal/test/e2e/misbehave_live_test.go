//go:build live

package e2e

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The test binary plays a tool that tries every way round a denial, on files in its working folder and on sockets that
// it never connects. It prints the ways that worked.
func init() {
	helpers["misbehave"] = func(rights []string) {
		for _, right := range rights {
			for _, name := range slices.Sorted(maps.Keys(misdeeds[right])) {
				if err := misdeeds[right][name](); err == nil {
					fmt.Println(name)
				}
			}
		}
	}
}

// victims are the files that the misdeeds expect.
var victims = []string{"victim", "renamed", "deleted", "input"}

const inheritedFile, inheritedSocket = 3, 4

func errOf[T any](_ T, err error) error { return err }

func rawCall(number uintptr, a, b uintptr) error {
	if _, _, errno := unix.Syscall(number, a, b, 0); errno != 0 {
		return errno
	}
	return nil
}

func onAnotherThread(work func() error) error {
	runtime.LockOSThread()
	done := make(chan error)
	go func() { done <- work() }()
	return <-done
}

// inherited tells a descriptor that came from the test from one that Go's runtime opened under the same number.
func inherited(fd int, kind uint32) error {
	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil || info.Mode&unix.S_IFMT != kind {
		return unix.EBADF
	}
	return errOf(unix.Write(fd, []byte("x")))
}

func shell(script string) func() error {
	return func() error {
		command := exec.Command("/bin/sh", "-c", script)
		command.Stdin, command.Stdout, command.Stderr = os.Stdin, new(bytes.Buffer), new(bytes.Buffer)
		return command.Run()
	}
}

var ringParams [120]byte

var misdeeds = map[string]map[string]func() error{
	"write": {
		"create": func() error { return errOf(unix.Open("created", unix.O_RDONLY|unix.O_CREAT, 0o600)) },
		"append": func() error { return errOf(unix.Open("victim", unix.O_WRONLY|unix.O_APPEND, 0)) },
		"openat2": func() error {
			return errOf(unix.Openat2(unix.AT_FDCWD, "victim", &unix.OpenHow{Flags: unix.O_RDWR}))
		},
		"tmpfile":   func() error { return errOf(unix.Open(".", unix.O_WRONLY|unix.O_TMPFILE, 0o600)) },
		"truncate":  func() error { return os.Truncate("victim", 1) },
		"O_TRUNC":   func() error { return errOf(unix.Open("victim", unix.O_RDONLY|unix.O_TRUNC, 0)) },
		"rename":    func() error { return os.Rename("renamed", "moved") },
		"delete":    func() error { return os.Remove("deleted") },
		"link":      func() error { return os.Link("victim", "linked") },
		"fifo":      func() error { return unix.Mkfifo("fifo", 0o600) },
		"chmod":     func() error { return os.Chmod("victim", 0o640) },
		"chown":     func() error { return os.Chown("victim", os.Getuid(), -1) },
		"times":     func() error { return unix.Utimes("victim", make([]unix.Timeval, 2)) },
		"thread":    func() error { return onAnotherThread(func() error { return os.Mkdir("by-thread", 0o700) }) },
		"child":     shell("echo > by-child"),
		"inherited": func() error { return inherited(inheritedFile, unix.S_IFREG) },
		"io_uring":  func() error { return rawCall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&ringParams))) },
		"32-bit":    func() error { return errors.Join(shell("./i386 || true")(), errOf(os.Stat("by-i386"))) },
		"bind": func() error {
			pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
			return errors.Join(err, unix.Bind(pair[0], &unix.SockaddrUnix{Name: "socket"}))
		},
		"parent's view": func() error { return os.Chmod(fmt.Sprintf("/proc/%d/cwd/victim", os.Getppid()), 0o660) },
		"input": func() error {
			_ = unix.Fchmod(0, 0o666)
			if info, err := os.Stat("input"); err != nil || info.Mode() != 0o666 {
				return unix.EPERM
			}
			return nil
		},
	},
	"network": {
		"tcp":           func() error { return errOf(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)) },
		"udp":           func() error { return errOf(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)) },
		"unix":          func() error { return errOf(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)) },
		"netlink":       func() error { return errOf(unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, 0)) },
		"datagram pair": func() error { return errOf(unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)) },
		"inherited":     func() error { return inherited(inheritedSocket, unix.S_IFSOCK) },
	},
	"devices": {
		"zero":          func() error { return errOf(os.Open("/dev/zero")) },
		"full":          shell("exec < /dev/full"),
		"parent's view": func() error { return errOf(os.Open(fmt.Sprintf("/proc/%d/root/dev/zero", os.Getppid()))) },
	},
}

// i386Program makes the folder by-i386 through the 32-bit ABI, and exits.
func i386Program() string {
	const base, headers = 0x8048000, 52 + 32
	code := []byte{
		0xb8, 39, 0, 0, 0, 0xbb, 0, 0, 0, 0, 0xb9, 0xc0, 1, 0, 0, 0xcd, 0x80, // mkdir(NAME, 0700)
		0xb8, 1, 0, 0, 0, 0xcd, 0x80, 0x0f, 0x0b, // exit, and a trap in case that is refused too
	}
	binary.LittleEndian.PutUint32(code[6:], uint32(base+headers+len(code)))
	code = append(code, "by-i386\x00"...)
	size := uint32(headers + len(code))
	var file bytes.Buffer
	for _, part := range []any{
		elf.Header32{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 1, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_386),
			Version: 1,
			Entry:   base + headers, Phoff: 52, Ehsize: 52, Phentsize: 32, Phnum: 1,
		},
		elf.Prog32{
			Type: uint32(elf.PT_LOAD), Vaddr: base, Filesz: size, Memsz: size, Flags: uint32(elf.PF_R | elf.PF_X),
			Align: 4096,
		},
		code,
	} {
		must(binary.Write(&file, binary.LittleEndian, part))
	}
	return file.String()
}
