package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

func (d podDraft) privileges() {
	for _, field := range []string{format.CapsField, format.ReadOnlyField, format.EscalateField} {
		d.Place(field, positionIn(d.container.Get("securityContext")))
	}
	if privileged := d.security("privileged"); d.isOn(privileged) {
		d.SetPrivileged(privileged.Position)
	}
	// containerd ignores a name that starts with CAP_, and CRI-O does not: so it drops nothing, and may add.
	var added, dropped []format.Option
	for _, name := range d.list(d.section(d.security("capabilities")).Get("add")) {
		added = append(added, format.NewOption("add", strings.TrimPrefix(strings.ToUpper(name.Text), "CAP_"),
			name.Position))
	}
	for _, name := range d.list(d.security("capabilities").Get("drop")) {
		dropped = append(dropped, format.NewOption("drop", strings.ToUpper(name.Text), name.Position))
	}
	d.SetCapabilities(added, dropped)

	escalates, isSet := d.flag(d.security("allowPrivilegeEscalation"))
	d.OCI.Process.NoNewPrivileges = isSet && !escalates
	d.OCI.Root.Readonly = d.isOn(d.security("readOnlyRootFilesystem"))
	d.Place(format.EscalateField, positionIn(d.security("allowPrivilegeEscalation")))
	d.Place(format.ReadOnlyField, positionIn(d.security("readOnlyRootFilesystem")))

	if profile := d.security("appArmorProfile").Get("type"); profile.IsSet() && profile.Text != "RuntimeDefault" {
		d.Unmodelled(control.Capabilities, "appArmorProfile", profile.Position)
	}
	for _, keys := range [][2]string{{"seLinuxOptions", "type"}, {"windowsOptions", "hostProcess"}} {
		if option := d.security(keys[0]).Get(keys[1]); !option.IsZero() {
			// The second name is the one that released waivers match.
			d.Unmodelled(control.Capabilities, keys[0], option.Position, "this option of the securityContext")
		}
	}
	d.devices()
}

func (d podDraft) devices() {
	for _, device := range d.list(d.container.Get("volumeDevices")) {
		d.AddDevice(device.Get("devicePath").String(), device.Position)
	}
	for _, claim := range d.list(d.container.Get("resources", "claims")) {
		d.AddDevice("of the claim "+claim.Get("name").String(), claim.Position)
	}
	// A resource with a vendor's prefix, such as nvidia.com/gpu, is handed out by a device plugin.
	for _, limit := range d.container.Get("resources", "limits").Fields() {
		if strings.Contains(limit.Key.Text, "/") && !limit.Value.IsZero() {
			d.AddDevice(limit.Key.Text, limit.Key.Position)
		}
	}
}

func (d podDraft) seccomp() {
	kind := d.security("seccompProfile").Get("type")
	if !d.Privileged {
		d.Place(format.SeccompField, cmp.Or(positionIn(kind), d.atPod("securityContext")))
	}
	switch {
	case kind.String() == "RuntimeDefault", kind == nil && d.cluster.everyKubelet("seccompDefault"):
		d.OCI.Linux.Seccomp = format.EngineSeccomp
	case kind.String() == "Localhost":
		d.OCI.Linux.Seccomp = format.EngineSeccomp
		d.NotShown(control.Unread.Of(control.Seccomp), kind.Position,
			"this seccomp profile is a file on the node, which cannot be read from here")
	}
}

func (f *podFixer) privileges(c container) {
	own, at := c.Get("securityContext"), c.at.To("securityContext")
	// The API server takes such a mount only in a privileged container.
	if format.Named(c.Get("volumeMounts").Elements(), "Bidirectional", "mountPropagation") != nil {
		return
	}
	mayEscalate := f.isOn(own.Get("privileged"))
	if mayEscalate && f.Has(control.CapabilitiesPrivileged) {
		mayEscalate = !f.set(control.Capabilities, at.To("privileged"), false)
	}
	isAll := func(name *document.Node) bool { return name.Text == "ALL" || name.Text == "all" }
	if f.Has(control.CapabilitiesDefaults) && f.MayAdd(control.Capabilities) &&
		!slices.ContainsFunc(own.Get("capabilities", "drop").Elements(), isAll) {
		f.file.Append(at.To("capabilities", "drop"), "ALL")
	}
	if added := at.To("capabilities", "add"); len(own.Get("capabilities", "add").Elements()) > 0 {
		mayEscalate = !f.Has(control.CapabilitiesAdded) || !f.may(control.Capabilities, added) ||
			!f.file.Remove(added) ||
			mayEscalate
	}
	// It also refuses this beside either of those.
	if escalates, isSet := f.flag(own.Get("allowPrivilegeEscalation")); f.Has(control.NoNewPrivilegesUnset) &&
		(escalates || !isSet) && !mayEscalate {
		f.set(control.NoNewPrivileges, at.To("allowPrivilegeEscalation"), false)
	}
	if f.Has(control.RootfsWritable) && !f.isOn(own.Get("readOnlyRootFilesystem")) {
		f.set(control.Rootfs, at.To("readOnlyRootFilesystem"), true)
	}
}

func (f *podFixer) seccomp() {
	if f.Has(control.SeccompUnconfined) {
		isUnconfined := func(kind *document.Node) bool { return kind.Text == "Unconfined" }
		f.setSecurity(control.Seccomp, "RuntimeDefault", isUnconfined, "seccompProfile", "type")
	}
}

var privilegeRules = []rule{
	{checks: of(control.CapabilitiesDefaults), says: "every container must drop ALL",
		loops: over(containers),
		holds: "c.?securityContext.?capabilities.?drop.orValue([]).exists(n, n.upperAscii() == 'ALL')"},
	{checks: of(control.CapabilitiesAdded), says: "no capability may be added",
		loops: each("n", "securityContext.?capabilities.?add"), holds: "false",
		excuses: func(names []string) string { return "n.upperAscii() in " + list(names) }},
	{checks: of(control.CapabilitiesPrivileged), says: "no container may be privileged",
		loops: over(containers), holds: "!c.?securityContext.?privileged.orValue(false)"},
	{checks: of(control.CapabilitiesDevice), says: "no container may have a device",
		loops: over(containers),
		holds: `c.?volumeDevices.orValue([]) == [] && c.?resources.?claims.orValue([]) == [] &&
c.?resources.?limits.orValue({}).all(r, !r.contains('/') || c.resources.limits[r] == '0')`,
		excuses: func(names []string) string {
			return "!has(c.volumeDevices) && !has(c.resources.claims) &&" +
				indent("c.?resources.?limits.orValue({}).all(r, !r.contains('/') || r == "+quote(names[0])+")")
		}},
	{checks: of(control.Unmodelled.Of(control.Capabilities)), says: "AppArmor must have the runtime's own profile",
		loops: over(containers), holds: security("appArmorProfile") +
			".?type.orValue('RuntimeDefault') == 'RuntimeDefault'",
		excuses: only("appArmorProfile")},
	{checks: of(control.Unmodelled.Of(control.Capabilities)),
		says:  "no SELinux type may be chosen, and no Windows host process",
		loops: over(containers),
		holds: security("seLinuxOptions") + ".?type.orValue('') == '' &&\n" +
			"!" + security("windowsOptions") + ".?hostProcess.orValue(false)",
		excuses: only("seLinuxOptions")},
	annotationRule(control.Capabilities),

	// The API server does not let a privileged container turn this off, and the rule above refuses those.
	{checks: of(control.NoNewPrivilegesUnset), says: "allowPrivilegeEscalation must be false",
		loops: over(containers),
		holds: "!c.?securityContext.?allowPrivilegeEscalation.orValue(true) ||\n" +
			"c.?securityContext.?privileged.orValue(false)"},
	{checks: of(control.SeccompUnconfined, control.Unread.Of(control.Seccomp)),
		says:  "the seccomp profile must be RuntimeDefault",
		loops: over(containers), holds: security("seccompProfile") + ".?type.orValue('') == 'RuntimeDefault'"},
	{checks: of(control.RootfsWritable), says: "readOnlyRootFilesystem must be true",
		loops: over(containers), holds: "c.?securityContext.?readOnlyRootFilesystem.orValue(false)"},
}
