package platform

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// widenEngineSeccomp are the capabilities for which an engine's default profile allows a dangerous call.
var widenEngineSeccomp = strings.Fields("SYS_ADMIN SYS_MODULE DAC_READ_SEARCH BPF PERFMON")

// addConsequences marks each finding whose setting undoes a second control too. While the first finding stands, the
// second would only repeat it. Once that is waived, it must not go unseen.
func (d *draft) addConsequences() {
	widening := d.widenOwnSeccomp
	if d.OCI.Linux.Seccomp == engineSeccomp {
		widening = widenEngineSeccomp
	}
	widens := func(capability string) bool {
		return slices.Contains(widening, capability) || capability == "ALL" && len(widening) > 0
	}
	for i := range d.Remarks {
		switch remark, check := &d.Remarks[i], d.Remarks[i].Control+"/"+d.Remarks[i].Rule; {
		case check == "capabilities/added" && widens(remark.About[0]), check == "capabilities/defaults" && slices.ContainsFunc(defaultCapabilities, widens):
			remark.Consequence = consequence("seccomp", "widened", verdict.Fail, "for a task with that capability, the seccomp profile allows dangerous calls")
		case check == "namespaces/shared" && remark.About[0] == "ipc" && !d.isMounted("/dev/shm"):
			remark.Consequence = consequence("mounts", "shared", verdict.Fail, "with that namespace the task also shares /dev/shm, and can write there", "/dev/shm")
		case check == "mounts/shared":
			remark.Consequence = consequence("sockets", "unmodelled", verdict.NotShown, "one of those mounts may hold an engine's socket")
		}
	}
}

func consequence(control, rule string, result verdict.Result, message string, about ...string) *verdict.Consequence {
	return &verdict.Consequence{Control: control, Finding: verdict.Finding{
		Rule: rule, Result: result, Message: message, About: about, Fix: "remove the setting; or, once this is reviewed too, add a waiver for " + control,
	}}
}
