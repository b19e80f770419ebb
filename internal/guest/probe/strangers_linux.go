package probe

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// strangers counts the process IDs that went to others, at first and again once its input has ended. A process that
// is started in the sandbox from outside leaves no trace on the host when it ends, but its ID stays used.
func strangers(Request) Facts {
	if err := blockSignals(); err != nil {
		return Facts{}
	}
	facts := Facts{}
	if count, known := usedByOthers(0); known {
		facts["atFirst"] = count
	}
	report(Facts{Counted: true})
	// This wait is long. In awaitEndOfInput, Go's scheduler would wake a hundred times a second to interrupt it.
	_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
	if count, known := usedByOthers(1); known {
		facts["atLast"] = count
	}
	return facts
}

// usedByOthers takes the next ID with a child that exits at once. IDs are given out in order, and the guest never ends
// a thread, so each lower one is a thread of its own, one of its earlier children, or a stranger's.
func usedByOthers(earlierChildren int) (count int, known bool) {
	if children, _ := forkBlocked(1, -1, -1); children != 1 {
		return 0, false
	}
	next, err := unix.Wait4(-1, nil, 0, nil)
	for id := 1; id < next; id++ {
		if err := unix.Tgkill(os.Getpid(), id, 0); err != nil {
			count++
		}
	}
	return count - earlierChildren, err == nil
}
