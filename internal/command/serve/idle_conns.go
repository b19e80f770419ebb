package serve

import (
	"fmt"
	"sync"
	"time"
)

// lobbySize is changed only by tests.
var lobbySize = 1024

// lobby has the calls in which the server is waiting for the client: to send its request, or to take its result. They
// hold no place in the queue. When it is full, the one that has been idle longest goes, so that clients which stall
// can never keep another out.
type lobby struct {
	mutex sync.Mutex
	calls map[*call]bool
}

func newLobby() *lobby { return &lobby{calls: map[*call]bool{}} }

func (l *lobby) enter(c *call) {
	c.noteProgress()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.calls[c] && len(l.calls) >= lobbySize {
		l.dropIdlest(fmt.Sprintf("the server was waiting for %d clients", lobbySize), func(*call) bool { return true })
	}
	l.calls[c] = true
}

// freeSpool drops one other call that has files there, and reports whether there was any. A result that is being taken
// is spared, since its task cannot be sent again as a request can.
func (l *lobby) freeSpool(needy *call) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if needy.ctx.Err() != nil {
		return false // or two that needed room at once could each drop the other
	}
	return l.dropIdlest("the server's --spool was full", func(c *call) bool {
		return c != needy && (c.inputs.size.Load() > 0 || c.artifacts.size.Load() > 0 && c.isStalled())
	})
}

// dropStalled drops one call that has stalled, if there is any.
func (l *lobby) dropStalled(reason string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.dropIdlest(reason, (*call).isStalled)
}

func (c *call) isStalled() bool { return time.Since(time.Unix(0, c.lastProgress.Load())) > farewell }

func (l *lobby) dropIdlest(reason string, among func(*call) bool) bool {
	var idlest *call
	for c := range l.calls {
		if among(c) && (idlest == nil || c.lastProgress.Load() < idlest.lastProgress.Load()) {
			idlest = c
		}
	}
	if idlest == nil {
		return false
	}
	delete(l.calls, idlest)
	idlest.end(busy(reason+", and this one was idle longest", "ask again"))
	idlest.inputs.close()
	idlest.artifacts.close()
	return true
}

func (l *lobby) leave(c *call) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.calls, c)
}
