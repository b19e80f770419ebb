package oci

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

const (
	// panicLog has the name that gVisor's shim gives it, which the witness knows.
	panicLog = "gvisor_panic.log"
	// goferTimeout bounds the wait for the gofer, which ends by itself once the sandbox has.
	goferTimeout = 2 * time.Second
)

// takesGVisorFlags is true for every task, since a class always has --network. It is false for a baseline under runc,
// and for a surveyed runtime that refused the launcher's flags.
func (s *sandbox) takesGVisorFlags() bool {
	_, index := s.Spec().Runtime.Flag("network")
	return index >= 0
}

// Crash asks the kernel how the Sentry and the gofer ended. The Sentry passes the task's status on as its own, and with
// no gofer it kills the task or fails its writes, so that status alone says nothing.
func (s *sandbox) Crash(ctx context.Context) string {
	const goPanic, fatalError = 2, 128
	if !s.takesGVisorFlags() {
		return "" // under runc, that process is the probe itself
	}
	status, err := s.Watchdog.Wait(ctx, s.pid)
	if err != nil {
		return ""
	} else if signal := s.Watchdog.Signal(s.pid); signal != 0 {
		return fmt.Sprintf("its Sentry was killed by signal %d", signal)
	}
	// What a panic says is left out, since it can quote the task's data.
	log, err := os.Stat(s.Watchdog.Path(s.scratch(panicLog)))
	if err == nil && log.Size() > 0 && (status == goPanic || status == fatalError) {
		return "its Sentry stopped on an error of its own"
	}
	return s.goferCrash(ctx)
}

func (s *sandbox) goferCrash(ctx context.Context) string {
	pid, err := strconv.Atoi(filepath.Base(s.Seen.GoferAtStart()))
	if err != nil {
		return "" // only a probe is started without a reading
	}
	ctx, cancel := context.WithTimeout(ctx, goferTimeout)
	defer cancel()
	switch status, err := s.Watchdog.Wait(ctx, pid); {
	case err != nil || status == 0:
		return ""
	case s.Watchdog.Signal(pid) != 0:
		return fmt.Sprintf("its gofer was killed by signal %d", s.Watchdog.Signal(pid))
	default:
		return fmt.Sprintf("its gofer failed with status %d", status)
	}
}
