package oci

import "github.com/sandvet/sandvet/internal/engine"

// Traits has them all: this is the launcher that a class is written for.
func (Engine) Traits() engine.Traits {
	traits := engine.Complete()
	traits.Words.Title = "sandvet's own launcher"
	return traits
}

// Traits has HostTmpfs where a task can make mounts read-only. In gVisor's own tmpfs, that stops neither truncate nor
// a change of mode, so no wrapper that relies on it would hold.
func (l *launcher) Traits() engine.Traits {
	traits := Engine{}.Traits()
	if l.base != nil && l.base.HasUserNamespaces() {
		traits.Quirks = engine.HostTmpfs
	}
	return traits
}
