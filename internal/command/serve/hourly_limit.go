package serve

import (
	"sync"
	"time"
)

// hourlyAllowance is changed only by tests.
var hourlyAllowance = 1000

// allowance lets something happen only so often in an hour.
type allowance struct {
	mutex sync.Mutex
	since time.Time
	taken int
}

func (a *allowance) take() bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if time.Since(a.since) > time.Hour {
		a.since, a.taken = time.Now(), 0
	}
	a.taken++
	return a.taken <= hourlyAllowance
}
