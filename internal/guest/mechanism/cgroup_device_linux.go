package mechanism

import (
	"errors"
	"os"
	"path/filepath"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// HarmlessDevices stay usable where devices are denied. Their numbers are the same on every Linux.
var HarmlessDevices = map[string]int32{"/dev/null": 3, "/dev/random": 8, "/dev/urandom": 9}

// CanaryDevice is as harmless, and is denied so that a denial can be seen.
const CanaryDevice = "/dev/zero"

// OpenDevice opens a device for reading, and closes it.
func OpenDevice(path string) error { return Opens(path, unix.O_RDONLY) }

// NewDeviceCgroup makes a cgroup below our own whose members can open only HarmlessDevices, and returns its
// cgroup.procs. The caller must call RemoveCgroup, whatever it returns.
func NewDeviceCgroup(name string) (procs *os.File, err error) {
	program, err := loadDeviceProgram()
	if err != nil {
		return nil, err
	}
	defer unix.Close(program)
	err = inOwnCgroupMount(func(root string) error {
		path := filepath.Join(root, name)
		if err := unix.Mkdir(path, 0o755); err != nil {
			return Call("making a cgroup", err)
		}
		cgroup, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return Call("opening the cgroup", err)
		}
		defer unix.Close(cgroup)
		// "Multi" keeps the programs above this one in force.
		attach := [4]uint32{uint32(cgroup), uint32(program), unix.BPF_CGROUP_DEVICE, unix.BPF_F_ALLOW_MULTI}
		_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_ATTACH, uintptr(unsafe.Pointer(&attach)),
			unsafe.Sizeof(attach))
		if errno != 0 {
			return Call("bpf(BPF_PROG_ATTACH)", errno)
		}
		procs, err = os.OpenFile(filepath.Join(path, "cgroup.procs"), os.O_WRONLY, 0)
		return Call("opening cgroup.procs", err)
	})
	return procs, err
}

// JoinCgroup moves this process, and closes procs.
func JoinCgroup(procs *os.File) error {
	defer procs.Close()
	_, err := procs.WriteString("0")
	return Call("joining the cgroup", err)
}

// RemoveCgroup ends what is left in a cgroup that NewDeviceCgroup made, and removes it.
func RemoveCgroup(name string) (left error) {
	// Where the hierarchy cannot be mounted, no cgroup was made either.
	_ = inOwnCgroupMount(func(root string) error {
		path := filepath.Join(root, name)
		for deadline := time.Now().Add(Timeout); ; time.Sleep(5 * time.Millisecond) {
			if _, err := os.Stat(path); err != nil {
				return err
			}
			err := unix.Rmdir(path)
			if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
				left = Call("removing the cgroup "+name, err)
				return nil
			}
			_ = os.WriteFile(filepath.Join(path, "cgroup.kill"), []byte("1"), 0) // before Linux 5.14, we wait
		}
	})
	return left
}

// inOwnCgroupMount runs work on a thread of its own, with cgroup v2 mounted where no other process can see it.
func inOwnCgroupMount(work func(root string) error) error {
	return OnSpareThread(func() error {
		before := OwnMounts()
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return Call("unshare(CLONE_NEWNS)", err)
		}
		if err := MakePrivate(before); err != nil {
			return err
		}
		// This makes our own cgroup the root of the mount, and keeps the mount from resetting the host's cgroup
		// options. A kernel that has no such namespaces has no such options.
		if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil && !errors.Is(err, unix.EINVAL) {
			return Call("unshare(CLONE_NEWCGROUP)", err)
		}
		const root = "/sys" // any folder would do, and this thread needs nothing from that one
		if err := unix.Mount("cgroup2", root, "cgroup2", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
			return Call("mount(cgroup2)", err)
		}
		return work(root)
	})
}

// loadDeviceProgram calls bpf itself. A library would probe for features first, and hide which call failed.
func loadDeviceProgram() (int, error) {
	type instruction struct {
		code, registers uint8
		offset          int16
		constant        int32
	}
	const (
		load, keepBits        = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W, unix.BPF_ALU | unix.BPF_AND
		skipIf, skipUnless    = unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JNE
		set, exit             = unix.BPF_ALU64 | unix.BPF_MOV, unix.BPF_JMP | unix.BPF_EXIT
		r0, r2, r2FromContext = 0x00, 0x02, 0x12
		kind, major, minor    = 0, 4, 8 // offsets in bpf_cgroup_dev_ctx
		memoryDevices         = 1
	)
	deny, allow := []instruction{{set, r0, 0, 0}, {exit, 0, 0, 0}}, []instruction{{set, r0, 0, 1}, {exit, 0, 0, 0}}
	program := append([]instruction{
		{load, r2FromContext, kind, 0}, {keepBits, r2, 0, 0xffff}, {skipIf, r2, 2, unix.BPF_DEVCG_DEV_CHAR},
	}, deny...)
	program = append(append(program, instruction{load, r2FromContext, major, 0},
		instruction{skipIf, r2, 2, memoryDevices}), deny...)
	program = append(program, instruction{load, r2FromContext, minor, 0})
	for _, number := range HarmlessDevices {
		program = append(append(program, instruction{skipUnless, r2, 2, number}), allow...)
	}
	program = append(program, deny...)

	request := struct {
		kind, count      uint32
		program, licence unsafe.Pointer
		_                [56]byte
	}{
		kind: unix.BPF_PROG_TYPE_CGROUP_DEVICE, count: uint32(len(program)), program: unsafe.Pointer(&program[0]),
		licence: unsafe.Pointer(new(byte)),
	}
	for {
		// A signal, such as Go's own for preemption, makes the verifier give up with EAGAIN.
		fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_LOAD, uintptr(unsafe.Pointer(&request)),
			unsafe.Sizeof(request))
		if errno != unix.EAGAIN {
			return int(fd), Call("bpf(BPF_PROG_LOAD)", errno)
		}
	}
}

func tryCgroupDevice(t trial) verdict.Mechanism {
	return steps{
		action: "opening " + CanaryDevice, try: func() error { return OpenDevice(CanaryDevice) },
		apply: func() error {
			procs, err := NewDeviceCgroup(t.Cgroup)
			if err != nil {
				return err
			}
			return JoinCgroup(procs)
		},
		want: unix.EPERM, allowed: func() error { return OpenDevice(os.DevNull) },
	}.run(CgroupDevice)
}
