package format

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// WidenEngineSeccomp are the capabilities for which an engine's default profile allows a dangerous call.
var WidenEngineSeccomp = strings.Fields("SYS_ADMIN SYS_MODULE DAC_READ_SEARCH BPF PERFMON")

// alsoWeakens lists the other controls that a Compose setting which is not modelled can undo. Each starts a command
// with a user and variables of its own.
var alsoWeakens = map[string]string{
	"post_start": "user secrets", "pre_start": "user secrets", "pre_stop": "user secrets",
	"develop": "user capabilities secrets",
}

// addConsequences marks each finding whose setting undoes a second control too. While the first finding stands, the
// second would only repeat it. Once that is waived, it must not go unseen.
func (d *Draft) addConsequences() {
	for i := range d.Remarks {
		if remark := &d.Remarks[i]; remark.Rule != "" {
			remark.Consequences = slices.Concat(remark.Consequences, d.consequencesOf(remark))
		}
	}
}

func (d *Draft) consequencesOf(remark *spec.Remark) (found []verdict.Consequence) {
	switch check := remark.Control + "/" + remark.Rule; {
	case check == "capabilities/added" && d.widensSeccomp(remark.About[0]),
		check == "capabilities/defaults" && slices.ContainsFunc(defaultCapabilities, d.widensSeccomp):
		return Consequence("seccomp/widened", verdict.Fail,
			"for a task with that capability, the seccomp profile allows dangerous calls")
	case check == "namespaces/shared" && remark.About[0] == "ipc" && (!d.IsMounted("/dev/shm") || d.EnginesShm):
		return Consequence("mounts/shared", verdict.Fail,
			"with that namespace the task also shares /dev/shm, and can write there", "/dev/shm")
	case check == "mounts/shared":
		return Consequence("sockets/unmodelled", verdict.NotShown, "one of those mounts may hold an engine's socket")
	case remark.Rule == "unmodelled":
		for control := range strings.FieldsSeq(alsoWeakens[remark.About[0]]) {
			found = append(found, Consequence(control+"/unmodelled", verdict.NotShown,
				"it can weaken this control too")...)
		}
	}
	return found
}

func (d *Draft) widensSeccomp(capability string) bool {
	widening := d.WidenOwnSeccomp
	if d.OCI.Linux.Seccomp == EngineSeccomp {
		widening = WidenEngineSeccomp
	}
	return slices.Contains(widening, capability) || capability == "ALL" && len(widening) > 0
}

// Consequence is a finding that follows from another control's, and so outlives a waiver of that one.
func Consequence(check string, result verdict.Result, message string, about ...string) []verdict.Consequence {
	control, rule, _ := strings.Cut(check, "/")
	return []verdict.Consequence{{Control: control, Finding: verdict.Finding{
		Rule: rule, Result: result, Message: message, About: about,
		Fix: "remove the setting; or, once this is reviewed too, add a waiver for " + control,
	}}}
}
