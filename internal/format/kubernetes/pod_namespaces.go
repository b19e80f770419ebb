package kubernetes

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (d podDraft) namespaces() {
	for _, shared := range []struct {
		field string
		kind  specs.LinuxNamespaceType
	}{{"hostPID", specs.PIDNamespace}, {"hostIPC", specs.IPCNamespace}, {"hostNetwork", specs.NetworkNamespace}} {
		if d.isOn(d.pod.spec.Get(shared.field)) {
			d.ShareNamespace(shared.kind, "the host's", shared.field, d.atPod(shared.field))
		}
	}
	if d.isOn(d.pod.spec.Get("shareProcessNamespace")) {
		d.Add(control.NamespacesShared, verdict.Finding{
			Result: verdict.Fail, Position: d.atPod("shareProcessNamespace"), About: []string{"shareProcessNamespace"},
			Message: "the task shares its pid namespace with the Pod's other containers",
			Fix:     "remove `shareProcessNamespace`",
		})
	}
	for _, sysctl := range d.list(d.pod.spec.Get("securityContext", "sysctls")) {
		d.AddSysctl(sysctl.Get("name").String(), sysctl.Position)
	}
	if mount := d.security("procMount"); mount.IsSet() && mount.Text != "Default" {
		d.Unmodelled(control.Namespaces, "procMount", mount.Position)
	}
}

func (f *podFixer) namespaces() {
	for _, field := range []string{"hostPID", "hostIPC", "shareProcessNamespace"} {
		if f.Has(control.NamespacesShared) && f.isOn(f.spec.Get(field)) {
			f.set(control.Namespaces, f.atSpec.To(field), false)
		}
	}
}

func isOff(field string) string { return "!variables.pod.?" + field + ".orValue(false)" }

var namespaceRules = []rule{
	{checks: of(control.NamespacesShared), says: "hostPID must be off", holds: isOff("hostPID"), excuses: only("pid")},
	{checks: of(control.NamespacesShared), says: "hostIPC must be off", holds: isOff("hostIPC"), excuses: only("ipc")},
	{checks: of(control.NamespacesShared), says: "shareProcessNamespace must be off",
		holds: isOff("shareProcessNamespace"), excuses: only("shareProcessNamespace")},
	{checks: of(control.NamespacesSysctl), says: "no sysctl may be set",
		loops: over("variables.pod.?securityContext.?sysctls.orValue([]).all(s,"), holds: "false",
		excuses: sameName("s.name")},
	{checks: of(control.Unmodelled.Of(control.Namespaces)), says: "procMount must be Default",
		loops: over(containers), holds: "c.?securityContext.?procMount.orValue('Default') == 'Default'",
		excuses: only("procMount")},
	annotationRule(control.Namespaces),
}
