package format

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/verdict"
)

// WidenEngineSeccomp are the capabilities for which an engine's default profile allows a dangerous call.
var WidenEngineSeccomp = strings.Fields("SYS_ADMIN SYS_MODULE DAC_READ_SEARCH BPF PERFMON")

// consequencesOf returns what the setting behind a finding does to other controls. While the first finding stands, the
// second would only repeat it. Once that is waived, it must not go unseen.
func (d *Draft) consequencesOf(found verdict.Consequence) (all []verdict.Consequence) {
	switch rule := control.RuleOf(found.Control, found.Finding); {
	case rule == control.CapabilitiesAdded && d.widensSeccomp(found.About[0]),
		rule == control.CapabilitiesDefaults && slices.ContainsFunc(defaultCapabilities, d.widensSeccomp):
		return control.SeccompWidened.Follows(verdict.Fail,
			"for a task with that capability, the seccomp profile allows dangerous calls")
	case rule == control.NamespacesShared && found.About[0] == "ipc" && (!d.IsMounted("/dev/shm") || d.EnginesShm):
		return control.MountsShared.Follows(verdict.Fail,
			"with that namespace the task also shares /dev/shm, and can write there", "/dev/shm")
	case rule == control.MountsShared:
		return control.Unmodelled.Of(control.Sockets).Follows(verdict.NotShown,
			"one of those mounts may hold an engine's socket")
	// Each of these settings of Compose starts a command with a user, rights and variables of its own.
	case rule.Name() == control.Unmodelled.Name() &&
		slices.Contains([]string{"post_start", "pre_start", "pre_stop", "develop"}, found.About[0]):
		for _, id := range []control.ID{control.User, control.Capabilities, control.Secrets} {
			if id != rule.Control() {
				all = append(all, control.Unmodelled.Of(id).Follows(verdict.NotShown,
					"it can weaken this control too")...)
			}
		}
	}
	return all
}

func (d *Draft) widensSeccomp(capability string) bool {
	widening := d.WidenOwnSeccomp
	if d.OCI.Linux.Seccomp == EngineSeccomp {
		widening = WidenEngineSeccomp
	}
	return slices.Contains(widening, capability) || capability == "ALL" && len(widening) > 0
}
