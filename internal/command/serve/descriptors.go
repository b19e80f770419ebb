package serve

import (
	"time"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// These estimate the most file descriptors that each thing has open. The server's count includes a verification.
const (
	serverDescriptors = 192
	taskDescriptors   = 32
	// A call has its socket, and a spooled file for each direction.
	callDescriptors = 3
)

// descriptorLimit returns how many descriptors this process may open. Only tests change it.
var descriptorLimit = sys.MostDescriptors

// maxConnections returns how many calls may be open, so that enough descriptors are left for each task and its broker.
func (s *server) maxConnections() int64 {
	var forBroker int64
	for _, class := range s.reverifier.profile().Classes {
		if class.Egress != nil {
			forBroker = max(forBroker, 2*class.Egress.Connections)
		}
	}
	spare, forTask := int64(descriptorLimit()-serverDescriptors), taskDescriptors+forBroker
	// Under a low limit, allow only as many calls as could all run as tasks at once.
	return max((spare-int64(s.Tasks)*forTask)/callDescriptors, spare/(forTask+callDescriptors), 1)
}

// awaitDescriptors waits until there are enough descriptors for one more call, or the server drains. Meanwhile it drops
// stalled calls, and the kernel keeps new clients waiting.
func (s *server) awaitDescriptors() {
	for s.connections.Load() >= s.maxConnections() && s.Drain.Err() == nil {
		s.idle.dropStalled("the server was short of file descriptors")
		time.Sleep(5 * time.Millisecond)
	}
}
