package serve

import (
	"time"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// The most descriptors that each thing has open, roughly. The server's own include those of a verification.
const (
	serverDescriptors = 192
	taskDescriptors   = 32
	// A call has its socket, and a spooled file for each direction.
	callDescriptors = 3
)

// mostDescriptors is changed only by tests.
var mostDescriptors = sys.MostDescriptors

// mostConnections is how many calls leave enough descriptors to watch each task, and for its broker.
func (s *server) mostConnections() int64 {
	var brokered int64
	for _, class := range s.keeper.profile().Classes {
		if class.Egress != nil {
			brokered = max(brokered, 2*class.Egress.Connections)
		}
	}
	spare, forTask := int64(mostDescriptors()-serverDescriptors), taskDescriptors+brokered
	// Under a low limit, there are no more calls than could all be tasks.
	return max((spare-int64(s.Tasks)*forTask)/callDescriptors, spare/(forTask+callDescriptors), 1)
}

// awaitDescriptors returns once there are enough for one more call, or the server drains. Until then the kernel keeps
// new clients waiting, and one that has stalled makes way.
func (s *server) awaitDescriptors() {
	for s.connections.Load() >= s.mostConnections() && s.Drain.Err() == nil {
		s.lobby.dropStalled("the server was short of file descriptors")
		time.Sleep(5 * time.Millisecond)
	}
}
