package interrupt

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
)

func TestAHoldDelaysTheExitOnlySoLong(t *testing.T) {
	for held, want := range map[time.Duration]struct {
		after     time.Duration
		cleanedUp bool
	}{
		0: {quiet, true}, 5 * time.Second: {5*time.Second + quiet, true}, time.Hour: {CleanUpTimeout, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, signal := context.WithCancel(t.Context())
			release, exits := Hold(), make(chan bool)
			defer release()
			Enforce(ctx, func(cleanedUp bool) { exits <- cleanedUp })
			time.Sleep(time.Hour)

			began := time.Now()
			signal()
			time.AfterFunc(held, release)
			assert.Equal(t, <-exits, want.cleanedUp)
			assert.Equal(t, time.Since(began).Round(time.Second), want.after)
		})
	}
}
