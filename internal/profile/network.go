package profile

import (
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

// writtenEgress has no default for its bytes: how much may leave is for the reviewer to say.
type writtenEgress struct{ spec.Egress }

func (w *writtenEgress) SetDefaults() { w.Connections, w.Idle = 32, spec.Duration(30*time.Second) }

const (
	mostConnections = 1024
	fixNetwork      = "write `network: none`, or `network: {allow: [\"pypi.org:443\"], bytes: 200MiB}`"
)

func (c *Class) setNetwork(w *writtenClass) error {
	switch {
	case w.Network == nil || w.Network.Text == "none":
		return nil
	case w.Network.Text == "host":
		c.HostNetwork = true
		return nil
	case w.Network.Kind != document.Map:
		return c.errorf("/network", fixNetwork, "this is not a kind of network")
	}
	var written writtenEgress
	switch err := document.DecodeNamed(w.Network, &written, "network"); {
	case err != nil:
		return err
	case len(written.Allow) == 0:
		return c.errorf("/network", fixNetwork, "this network allows nothing")
	case written.Connections > mostConnections:
		return c.errorf("/network/connections", "write a number up to 1024", "connections is out of range")
	}
	c.Egress = &written.Egress
	return nil
}
