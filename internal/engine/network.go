package engine

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// NetworkMismatch says why the sandbox's network namespace is not an empty one of its own, or returns nil.
// It looks from outside and sends nothing.
func (s *Sandbox) NetworkMismatch() error {
	path := s.network()
	namespace, err := os.Readlink(path)
	if err != nil {
		return fmt.Errorf("the sandbox's network namespace cannot be read: %w", err)
	}
	if err := s.driver.sharedNetwork(namespace); err != nil {
		return err
	}
	return sys.InNetwork(path, func() error {
		interfaces, err := net.Interfaces()
		for _, device := range interfaces {
			// Tunnel drivers put a device that is down in every namespace.
			if device.Flags&net.FlagLoopback == 0 && device.Flags&net.FlagUp != 0 && (!s.linked || device.Name != linkName) {
				return errors.New("the sandbox's network namespace has the interface " + device.Name)
			}
		}
		return err
	})
}

// LauncherNetwork returns the path of the private namespace that the runtime is started in. To the runtime, that is
// the host's network.
func (s *Sandbox) LauncherNetwork() string { return s.driver.launcherNetwork() }

// InLauncherNetwork reports whether the sandbox shares that namespace.
func (s *Sandbox) InLauncherNetwork() bool {
	return sameNamespace(s.LauncherNetwork(), s.network())
}

func sameNamespace(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
