package watchdog

import (
	"os"
	"os/signal"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stayAwake has the kernel send us SIGCONT every second. A watchdog that was stopped would keep no deadline, and would
// not notice the death of its supervisor.
func stayAwake() error {
	// The kernel may put off a timer whose signal nobody handles.
	signal.Notify(make(chan os.Signal, 1), unix.SIGCONT)
	// This is struct sigevent. Its zero for how to notify is SIGEV_SIGNAL.
	event := struct {
		_      uintptr
		signal int32
		_      [52]byte
	}{signal: int32(unix.SIGCONT)}
	var timer int32
	_, _, failure := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)),
		uintptr(unsafe.Pointer(&timer)))
	if failure == 0 {
		everySecond := unix.ItimerSpec{Interval: unix.Timespec{Sec: 1}, Value: unix.Timespec{Sec: 1}}
		_, _, failure = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), 0,
			uintptr(unsafe.Pointer(&everySecond)), 0, 0, 0)
	}
	if failure != 0 {
		return os.NewSyscallError("timer_create", failure)
	}
	return nil
}
