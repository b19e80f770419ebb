package docker

import (
	"slices"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
)

// Traits leaves out /dev/shm, which not every container has.
func (*Engine) Traits() engine.Traits {
	return engine.Traits{
		Paths:  []engine.Path{engine.StartPath, engine.ExecPath},
		Quirks: engine.UserSettings | engine.OwnProcesses | engine.FixedFlags,
		Lifts:  engine.UsualLifts(engine.LiftNetworkStack),
		// What is written to a writable root goes to the host's disk, with no bound.
		CommandLifts: slices.DeleteFunc(slices.Clone(spec.Lifts),
			func(lift spec.Lift) bool { return lift == spec.LiftRootfs }),
		// The controls have ruled out a mount of the user's on any of these.
		OwnMounts: []string{
			"/dev", "/dev/mqueue", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf",
			"/sbin/docker-init", "/usr/sbin/docker-init",
		},
		OwnVariables: []string{"HOSTNAME", "HOME", "PATH"},
		Words: engine.Words{
			Title: "Docker", Exec: "`docker exec`", GoodSeccomp: "Docker's default from release 25",
		},
	}
}

// Traits adds what this container has.
func (l *launcher) Traits() engine.Traits {
	traits := new(Engine).Traits()
	if l.settings.Last("ipc").Value != "none" {
		traits.OwnMounts = append(traits.OwnMounts, shmPath)
	}
	if l.settings.Last("tty").IsOn() {
		traits.OwnMounts = append(traits.OwnMounts, "/dev/console")
		traits.OwnVariables = append(traits.OwnVariables, "TERM")
	}
	return traits
}
