package serve

import (
	"sync"
	"time"
)

// maxPerHour is the limit. Only tests change it.
var maxPerHour = 1000

// hourlyLimit counts events, and allows maxPerHour of them in each hour.
type hourlyLimit struct {
	mutex sync.Mutex
	since time.Time
	count int
}

// allow counts one event, and reports whether it is within the limit.
func (l *hourlyLimit) allow() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.since) > time.Hour {
		l.since, l.count = time.Now(), 0
	}
	l.count++
	return l.count <= maxPerHour
}
