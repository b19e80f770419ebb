package serve

import (
	"fmt"
	"sync"
)

// maxIdleConns is how many calls idleConns can hold. Only tests change it.
var maxIdleConns = 1024

// idleConns holds the calls in which the server is waiting for the client to send its request or to read its result.
// These calls take no place in the queue. When the server needs room, it drops the call that has been idle longest, so
// stalled clients can never keep another client out.
type idleConns struct {
	mutex sync.Mutex
	calls map[*call]bool
}

// add puts a call in the set. If the set is full, it first drops another call.
func (i *idleConns) add(c *call) {
	c.noteProgress()
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if !i.calls[c] && len(i.calls) >= maxIdleConns {
		reason := fmt.Sprintf("the server was waiting for %d clients", maxIdleConns)
		i.dropLongestIdle(reason, func(*call) bool { return true })
	}
	i.calls[c] = true
}

// dropSpoolHolder drops one other call that has files in the spool, and reports whether it found one. It spares a call
// whose client is still reading the result: a request can be sent again, but a task must not run twice.
func (i *idleConns) dropSpoolHolder(requester *call) bool {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if requester.ctx.Err() != nil {
		return false // otherwise two calls that need room could each drop the other
	}
	return i.dropLongestIdle("the server's --spool was full", func(c *call) bool {
		return c != requester && (c.inputs.size.Load() > 0 || c.artifacts.size.Load() > 0 && c.isStalled())
	})
}

// dropStalled drops one call that has stalled, if there is any.
func (i *idleConns) dropStalled(reason string) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	i.dropLongestIdle(reason, (*call).isStalled)
}

// dropLongestIdle cancels the call that has been idle longest among those that mayDrop accepts, and reports whether it
// found one. The caller must hold the mutex.
func (i *idleConns) dropLongestIdle(reason string, mayDrop func(*call) bool) bool {
	var longest *call
	for c := range i.calls {
		if mayDrop(c) && (longest == nil || c.lastProgress.Load() < longest.lastProgress.Load()) {
			longest = c
		}
	}
	if longest == nil {
		return false
	}
	delete(i.calls, longest)
	longest.cancel(busy(reason+", and this one was idle longest", "ask again"))
	longest.inputs.close()
	longest.artifacts.close()
	return true
}

// remove takes a call out of the set, so that it can no longer be dropped.
func (i *idleConns) remove(c *call) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	delete(i.calls, c)
}
