// Package interrupt makes sure that a signal ends the process, and that clean-up comes first.
//
// A signal cancels a context, which most work heeds. A read from a pipe or a terminal does not, so the process is also
// ended by force, as soon as nothing has a Hold on it.
package interrupt

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// quiet is how long a process with no hold gets to end by itself.
	quiet = time.Second
	// CleanUpTimeout is how long the holds get.
	CleanUpTimeout = 30 * time.Second
)

var holds atomic.Int64

// Hold says that there is something to clean up, until release is called. That may be done more than once.
func Hold() (release func()) {
	holds.Add(1)
	return sync.OnceFunc(func() { holds.Add(-1) })
}

// Enforce calls exit, some time after the context has ended. cleanedUp is false if a hold outlasted its time.
func Enforce(ctx context.Context, exit func(cleanedUp bool)) {
	context.AfterFunc(ctx, func() {
		began := time.Now()
		for lastHeld := began; time.Since(lastHeld) < quiet; time.Sleep(quiet / 100) {
			if holds.Load() == 0 {
				continue
			}
			lastHeld = time.Now()
			if time.Since(began) > CleanUpTimeout {
				exit(false)
				return
			}
		}
		exit(true)
	})
}
