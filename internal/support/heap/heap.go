// Package heap has the collector wait, in a program that imports it. Libraries allocate 6 MiB as they start, and two
// collections of that would be a fifth of a short command's time.
package heap

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// This package imports no library, so it starts before them. The first collection comes at 16 MiB in place of 4, and
// brings back the usual pace.
func init() {
	usual := debug.SetGCPercent(400)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}

// MakeRoom is for work that makes much garbage, as parsers do at sixty times their input. If the work lasts, the
// collector counts some memory that is never touched, and so waits for that much more: a third less time for a merge of
// many reports.
func MakeRoom() (done func()) {
	var room atomic.Pointer[[64 << 20]byte]
	timer := time.AfterFunc(50*time.Millisecond, func() { room.Store(new([64 << 20]byte)) })
	return func() {
		timer.Stop()
		room.Store(nil)
	}
}
