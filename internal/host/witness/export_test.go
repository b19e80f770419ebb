package witness

import (
	"net"
	"os"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// StandIn is a host whose files are in a folder, and whose system calls give these answers.
type StandIn struct {
	Root       string
	Interfaces []net.Interface
	// Refusal is the answer to each attempt to enter a network namespace.
	Refusal error
	Usage   sys.Usage
	Dial    func(socket string) (net.Conn, error)
}

func (s *StandIn) interfacesIn(string) ([]net.Interface, error) { return s.Interfaces, s.Refusal }
func (s *StandIn) dialIn(_, socket string) (net.Conn, error)    { return s.Dial(socket) }
func (s *StandIn) usageOf(string) (sys.Usage, error)            { return s.Usage, nil }

func (s *StandIn) host() host { return host{root: s.Root, rootUID: uint32(os.Getuid()), standIn: s} }

func (s *StandIn) Adopt(sandbox *Sandbox) { sandbox.host = s.host() }
func (s *StandIn) ReadTable() *Table      { return s.host().readTable(processAt) }

func (s *StandIn) SourcesAt(process string, paths []string) (map[string]Source, error) {
	return s.host().sourcesAt(process, paths)
}

func (s *StandIn) ProcessesUnderShim(shim, id string) []string {
	return s.host().processesUnderShim(shim, id)
}

func (s *StandIn) FindContainer(id string) *Sandbox {
	return s.ReadTable().findContainer(id, runtimes.NewDigests(nil))
}
