package serve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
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
		idlest := slices.MinFunc(slices.Collect(maps.Keys(l.calls)), func(a, b *call) int {
			return cmp.Compare(a.lastProgress.Load(), b.lastProgress.Load())
		})
		delete(l.calls, idlest)
		idlest.end(busy(fmt.Sprintf("the server was waiting for %d clients, and this one was idle longest", lobbySize),
			"ask again"))
	}
	l.calls[c] = true
}

func (l *lobby) leave(c *call) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.calls, c)
}
