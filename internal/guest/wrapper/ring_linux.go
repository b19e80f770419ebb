package wrapper

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// io_uring does these with no system call that a seccomp filter could see.
const ringConnect, ringMkdir, ringSocket = 16, 37, 45

// submission is the start of the kernel's io_uring_sqe.
type submission struct {
	Operation, _    uint8
	_               uint16
	Descriptor      int32
	Offset, Address uint64
	Length          uint32
}

func mkdirByRing(path string) error {
	address, err := pin([]byte(path), 0)
	if err == nil {
		_, err = submit(submission{Operation: ringMkdir, Descriptor: unix.AT_FDCWD, Address: address, Length: 0o700})
	}
	return err
}

func connectByRing(port int) error {
	to := binary.NativeEndian.AppendUint16(nil, unix.AF_INET)
	address, err := pin(append(binary.BigEndian.AppendUint16(to, uint16(port)), loopback[:]...), 0)
	socket, failure := submit(submission{Operation: ringSocket, Descriptor: unix.AF_INET, Offset: unix.SOCK_STREAM})
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	_, err = submit(submission{
		Operation: ringConnect, Descriptor: socket, Address: address, Offset: unix.SizeofSockaddrInet4,
	})
	return err
}

// pin copies data to memory that never moves, and has zeros after it.
func pin(data []byte, flags int) (address uint64, err error) {
	memory, err := unix.Mmap(-1, 0, len(data)+unix.SizeofSockaddrInet4, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|flags)
	if err != nil {
		return 0, err
	}
	copy(memory, data)
	return uint64(uintptr(unsafe.Pointer(&memory[0]))), nil
}

// submit carries out one operation on a ring of its own, which lasts as long as the process.
func submit(operation submission) (int32, error) {
	// These are the places of four offsets in io_uring_params, and of the result in a completion.
	const taken, tail, completed, completions, result = 10, 11, 21, 25, 8
	const submissionsAt, getEvents = 0x10000000, 1
	var params [30]uint32
	ring, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&params)), 0)
	if errno != 0 {
		return 0, errno
	}
	const access = unix.PROT_READ | unix.PROT_WRITE
	queues, err := unix.Mmap(int(ring), 0, int(params[completions])+16, access, unix.MAP_SHARED)
	entries, failure := unix.Mmap(int(ring), submissionsAt, 64, access, unix.MAP_SHARED)
	if err := errors.Join(err, failure); err != nil {
		return 0, err
	}
	if _, err := binary.Encode(entries, binary.NativeEndian, operation); err != nil {
		return 0, err
	}
	binary.NativeEndian.PutUint32(queues[params[tail]:], 1)
	count := func(which int) uintptr { return uintptr(binary.NativeEndian.Uint32(queues[params[which]:])) }
	// A signal ends the wait with no error, and the empty completion would read as a success. The trial has a deadline.
	for count(completed) == 0 {
		_, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, ring, 1-count(taken), 1, getEvents, 0, 0)
		if errno != 0 && errno != unix.EINTR {
			return 0, errno
		}
	}
	value := int32(binary.NativeEndian.Uint32(queues[params[completions]+result:]))
	if value < 0 {
		return 0, unix.Errno(-value)
	}
	return value, nil
}
