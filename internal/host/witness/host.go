package witness

import (
	"cmp"
	"net"
	"strings"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// host is the machine that the witness reads. The zero value is this machine, and only this package's tests make
// another: nothing that a user or a sandbox can set redirects the witness.
type host struct {
	// root is the folder that holds /proc. All other files are reached through a process's own root.
	root string
	// rootUID owns the /proc folders of root's processes.
	rootUID uint32
	// standIn answers in the kernel's place.
	standIn systemCalls
}

// systemCalls are the readings that no file shows. A namespace is given by its path.
type systemCalls interface {
	interfacesIn(namespace string) ([]net.Interface, error)
	dialIn(namespace, socket string) (net.Conn, error)
	usageOf(path string) (sys.Usage, error)
}

func (h host) calls() systemCalls { return cmp.Or[systemCalls](h.standIn, kernel{}) }

// proc returns the path of a name in /proc.
func (h host) proc(name string) string { return h.root + "/proc/" + name }

// processFolders returns the /proc folder of every process.
func (h host) processFolders() (folders []string) {
	entries, _ := sys.ReadDir(h.proc("")) // without it, no sandbox and no gofer is found
	for _, entry := range entries {
		if strings.Trim(entry.Name(), "0123456789") == "" {
			folders = append(folders, h.proc(entry.Name()))
		}
	}
	return folders
}

// kernel makes the real system calls.
type kernel struct{}

func (kernel) interfacesIn(namespace string) (interfaces []net.Interface, err error) {
	err = sys.InNetwork(namespace, func() (err error) {
		interfaces, err = net.Interfaces()
		return err
	})
	return interfaces, err
}

func (kernel) dialIn(namespace, socket string) (conn net.Conn, err error) {
	err = sys.InNetwork(namespace, func() (err error) {
		conn, err = net.DialTimeout("unix", socket, sentryTimeout)
		return err
	})
	return conn, err
}

func (kernel) usageOf(path string) (sys.Usage, error) { return sys.UsageOf(path) }
