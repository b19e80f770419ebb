package report

import (
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Loosening is a setting of a class that gives its tasks more than the defaults do. Every report says so.
type Loosening struct{ Key, Control, Says string }

func (l Loosening) String() string { return l.Key + ": " + l.Says }

// Loosened lists those of a subject.
func Loosened(subject *verdict.Subject) (all []Loosening) {
	if subject.UserNamespaces {
		all = append(all, Loosening{"userNamespaces", "seccomp", "a task may make namespaces and mounts inside gVisor"})
	}
	if names := subject.PrivateNames; len(names) > 0 {
		all = append(all, Loosening{"network.private", "network", "a task may reach " + strings.Join(names, "; ")})
	}
	if names := subject.Services; len(names) > 0 {
		all = append(all,
			Loosening{"network.services", "network", "a task may use the key of " + strings.Join(names, "; ")})
	}
	return all
}
