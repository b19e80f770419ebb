package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/spec"
)

// rules goes in the order of the controls.
func (p Policy) rules() []rule {
	return slices.Concat(p.runtimeRules(), privilegeRules, namespaceRules, p.networkRules(), mountRules,
		p.socketRules(), secretRules, p.limitRules())
}

// security reads a field of the container's securityContext, or else of the Pod's.
func security(field string) string {
	return "c.?securityContext.?" + field + "\n  .or(variables.pod.?securityContext.?" + field + ")"
}

func (p Policy) runtimeRules() []rule {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(spec.AllowedFlags)) {
		for _, value := range spec.AllowedFlags[name] {
			flags = append(flags, name+"="+value)
		}
	}
	var allowed []string
	for some := range slices.Chunk(flags, 4) {
		allowed = append(allowed, list(some))
	}
	_, digest := spec.SplitImage(p.Class.Image)
	return []rule{
		{checks: of(control.RuntimeNotGVisor), says: "name the class's RuntimeClass: there is no fallback",
			holds: "variables.pod.?runtimeClassName.orValue('') in " + list(p.RuntimeClasses)},
		{checks: of(control.RuntimeAnnotation), says: "no annotation may reconfigure gVisor",
			loops: over(annotations),
			holds: "!k.startsWith('dev.gvisor.') ||\n" +
				"k.replace('dev.gvisor.flag.', '', 1) + '=' + variables.annotations[k] in" +
				indent(strings.Join(allowed, " +\n"))},
		{checks: of(control.ImageUnpinned, control.ImageOtherImage),
			says:  "every container must name the class's image by digest",
			loops: over(containers),
			holds: list(append([]string{digest}, p.Class.Manifests...)) + "\n  .exists(d, c.image.endsWith('@' + d))" +
				" ||\nc.name in variables.installers"},
	}
}

var privilegeRules = []rule{
	{checks: of(control.UserRootUser, control.UserNamed), says: "runAsUser must be set, and not to 0",
		loops: over(containers), holds: security("runAsUser") + ".orValue(0) > 0"},
	{checks: of(control.UserRootGroup, control.UserNamed), says: "runAsGroup must be set, and not to 0",
		loops: over(containers), holds: security("runAsGroup") + ".orValue(0) > 0"},
	{checks: of(control.UserRootGroup), says: "neither fsGroup nor an extra group may be 0",
		holds: "variables.pod.?securityContext.?fsGroup.orValue(1) != 0 &&\n" +
			"!(0 in variables.pod.?securityContext.?supplementalGroups.orValue([]))"},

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

func annotationRule(id control.ID) rule {
	hook := format.Hooks[slices.IndexFunc(format.Hooks, func(hook format.Hook) bool { return hook.Control == id })]
	return rule{
		checks: of(control.Unmodelled.Of(id)), says: "no annotation may ask the runtime or a plugin for more",
		loops: over(annotations), excuses: is("k"),
		holds: "variables.annotations[k] in " + list(format.HooksOff) + " ||\n!k.matches(" + quote(hook.Keys.String()) +
			")",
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
		excuses: is("s.name")},
	{checks: of(control.Unmodelled.Of(control.Namespaces)), says: "procMount must be Default",
		loops: over(containers), holds: "c.?securityContext.?procMount.orValue('Default') == 'Default'",
		excuses: only("procMount")},
	annotationRule(control.Namespaces),
}

func (p Policy) networkRules() []rule {
	var governed, handlers []string
	for _, direction := range kubernetes.Directions {
		selected := selects(slices.DeleteFunc(slices.Clone(p.Governing), func(n kubernetes.NetworkPolicy) bool {
			return !slices.Contains(n.Governs, direction)
		}))
		if selected != "true" {
			governed = append(governed, "("+selected+")")
		}
	}
	closed, unopened := "true", "true"
	if governed != nil {
		closed = strings.Join(slices.Compact(governed), " &&\n")
	}
	if p.Opening != nil {
		unopened = "!(" + selects(p.Opening) + ")"
	}
	for _, keys := range kubernetes.Handlers {
		handlers = append(handlers, "c.?"+strings.Join(keys, ".?"))
	}
	return []rule{
		{checks: of(control.NetworkHost), says: "hostNetwork must be off", holds: isOff("hostNetwork")},
		{checks: of(control.NetworkPort), says: "no hostPort may be set",
			loops: each("p", "ports"), holds: "p.?hostPort.orValue(0) == 0",
			excuses: is("string(p.?hostPort.orValue(0))")},
		{checks: of(control.NetworkAttached), says: "the Pod must have the labels that its NetworkPolicy selects",
			holds: closed},
		// A Pod's own waived NetworkPolicies are not among Opening, so no finding lifts this.
		{checks: of(control.NetworkJoined),
			says:  "the Pod may not have the labels of a NetworkPolicy that allows traffic",
			holds: unopened},
		{checks: of(control.NetworkProbe), says: "no probe or hook may name a host",
			loops: over(containers, indent("["+strings.Join(handlers, ", ")+"].all(h,"),
				indent("[h.?httpGet.?host.orValue(''), h.?tcpSocket.?host.orValue('')].all(host,")),
			holds: "host == ''", excuses: is("host")},
		annotationRule(control.Network),
	}
}

// everyMountOf is true if the condition is, of each mount m of the volume v.
func everyMountOf(condition string) string {
	return "variables.containers.all(c, c.?volumeMounts.orValue([]).all(m," +
		indent("m.name != v.name || "+condition) + "))"
}

var (
	scratchMounts = append(each("m", "volumeMounts"), "variables.scratch.filter(v, v.name == m.name).all(v,")
	// The sizeLimit of an emptyDir on disk only evicts the Pod later.
	scratchSize = "(v.?emptyDir.?medium.orValue('') == 'Memory' ?" + indent(amount("v.emptyDir.?sizeLimit")+" :\n"+
		amount("v.?ephemeral.?volumeClaimTemplate.?spec.?resources.?requests.?storage")) + ")"
)

// mountedAt goes by the last name, since a mount is known by its source and then its path.
func mountedAt(names []string) string { return "m.mountPath == " + quote(names[len(names)-1]) }

var mountRules = []rule{
	{checks: of(control.MountsHostPath), says: "no hostPath volume is allowed, since it can hold keys and sockets",
		loops: over(volumes), holds: "!has(v.hostPath)",
		excuses: func(names []string) string {
			same := "v.?hostPath.?path.orValue('') == " + quote(names[0])
			if isReadOnly := len(names) > 1; isReadOnly {
				return same + " &&\n" + everyMountOf("m.?readOnly.orValue(false)")
			}
			return same
		}},
	{checks: of(control.MountsShared), says: "no persistentVolumeClaim is allowed",
		loops: over(volumes), holds: "!has(v.persistentVolumeClaim)",
		excuses: is("v.?persistentVolumeClaim.?claimName.orValue('')")},
	{checks: of(control.MountsOtherType), says: "a volume must be an emptyDir, or a new and empty claim",
		loops: over(volumes),
		holds: "variables.scratch.exists(s, s.name == v.name) ||\n" +
			"has(v.hostPath) || has(v.persistentVolumeClaim) || v.name in variables.credentials",
		like: likeVolumeAt,
		excuses: func(names []string) string {
			return "variables.containers.exists(c, c.?volumeMounts.orValue([]).exists(m, m.name == v.name)) &&\n" +
				everyMountOf(mountedAt(names))
		}},
	{checks: of(control.MountsUndeclared), says: "a volume may be mounted only where the class has one",
		loops: scratchMounts, holds: "m.mountPath in variables.sizes", excuses: mountedAt},
	{checks: of(control.Unbounded.Of(control.Mounts), control.MountsUndeclared),
		says:  "an emptyDir must be in Memory, and have a sizeLimit",
		loops: scratchMounts, holds: scratchSize + " > 0.0", excuses: mountedAt},
	{checks: of(control.MountsClaimSize), says: "a claim's size is no limit, so a volume must be an emptyDir",
		loops: scratchMounts, holds: "has(v.emptyDir)", excuses: mountedAt},
	{checks: of(control.AboveClass.Of(control.Mounts)), says: "no volume may be larger than the class's",
		loops: scratchMounts, excuses: mountedAt,
		holds: "!(m.mountPath in variables.sizes) || variables.sizes[m.mountPath] >=\n" + scratchSize},
	{checks: of(control.MountsImplicitTmp), says: "every container must mount a volume on /tmp",
		loops: over(containers), holds: "c.?volumeMounts.orValue([]).exists(m, m.mountPath == '/tmp')"},
	{checks: of(control.MountsPropagation), says: "mountPropagation must be None",
		loops: each("m", "volumeMounts"), holds: "m.?mountPropagation.orValue('None') == 'None'", excuses: mountedAt},
	{checks: of(control.MountsTerminationLog), says: "terminationMessagePath must be a file in the image's own /root",
		loops: over(containers), excuses: is("c.?terminationMessagePath.orValue('')"),
		holds: "c.?terminationMessagePath.orValue('').matches(" + quote(kubernetes.ClosedLogPattern) + ") &&\n" +
			"c.?volumeMounts.orValue([]).all(m, m.mountPath != '/root')"},
	annotationRule(control.Mounts),
}

// socketRules are needed only once a waiver lets a host path or a variable in. Until then other rules refuse those.
func (p Policy) socketRules() []rule {
	var sockets []string
	paths, variables := "true", "true"
	for _, waived := range p.Waived {
		if waived.Check == control.MountsHostPath && control.LeadsToSocket(waived.About[0]) {
			sockets = append(sockets, waived.About[0])
			paths = "!(v.?hostPath.?path.orValue('') in " + list(sockets) + ")"
		} else if waived.Check.Control() == control.Secrets {
			variables = "!e.?value.orValue('').startsWith('unix:') &&\n" +
				"!(e.name in " + list(control.SocketVariables) + ")"
		}
	}
	return []rule{
		{checks: of(control.SocketsSocket, control.SocketsFolder), says: "no engine's or agent's socket may be mounted",
			loops: over(volumes), holds: paths, excuses: is("v.?hostPath.?path.orValue('')")},
		{checks: of(control.SocketsAddress), says: "no variable may give the address of an engine or agent",
			loops: each("e", "env"), holds: variables, excuses: is("e.name")},
	}
}

var secretRules = []rule{
	{checks: of(control.SecretsToken), says: "automountServiceAccountToken must be false",
		holds: "variables.tokens == []"},
	{checks: of(control.SecretsReferenced), says: "no volume may hold a secret or a token",
		loops: over(volumes), holds: "!(v.name in variables.credentials)",
		excuses: is("v.?secret.?secretName.orValue('')"), like: likeSecretVolume},
	{checks: of(control.SecretsUndeclared, control.SecretsReferenced),
		says:  "only the class's variables are allowed, with its values",
		loops: each("e", "env"),
		holds: "!has(e.valueFrom) && e.name in variables.env &&\n" +
			"variables.env[e.name] == e.?value.orValue('').replace('$$', '$')",
		excuses: func(names []string) string {
			secret := append(slices.Clone(names), "")[1]
			return "e.name == " + quote(names[0]) + " && e.?valueFrom.?secretKeyRef.?name.orValue('') == " +
				quote(secret)
		}},
	{checks: of(control.SecretsReferenced), says: "envFrom is not allowed",
		loops: each("e", "envFrom"), holds: "false", like: likeEnvFrom,
		excuses: is("e.?secretRef.or(e.?configMapRef).?name.orValue('')")},
	{checks: of(control.SecretsServiceLinks), says: "enableServiceLinks must be false",
		holds: "!variables.pod.?enableServiceLinks.orValue(true)"},
	annotationRule(control.Secrets),
}

func (p Policy) limitRules() []rule {
	// A millionth covers the rounding of doubles, and is less than Kubernetes' least step.
	const rounding = 1e-6
	limits := p.Class.Limits
	noSwap := "true"
	if p.Swaps {
		noSwap = "!c.?resources.?requests.?memory.hasValue() ||\n" +
			amount("c.?resources.?requests.?memory") + " >=\n" + limit("c", "memory")
	}
	return slices.Concat(
		bounds(control.CPU, format.CPUs(p.Class), limits.CPU+rounding),
		bounds(control.Memory, limits.Memory.String(), float64(limits.Memory)),
		[]rule{
			{checks: of(control.MemorySwap), says: "a request may not be below its limit, or the node adds swap",
				loops: over(containers), holds: noSwap},
			{checks: of(control.Unmodelled.Of(control.Memory)), says: "huge pages are not allowed",
				loops: over("([variables.pod] + variables.containers).all(h,",
					"h.?resources.?limits.orValue({}).all(r,"),
				holds: "!r.startsWith('hugepages-') || h.resources.limits[r] == '0'", excuses: is("r")},
			{checks: of(control.Unbounded.Of(control.Supervision)), says: "the Pod must have activeDeadlineSeconds",
				holds: "has(variables.pod.activeDeadlineSeconds)"},
			{checks: of(control.AboveClass.Of(control.Supervision), control.Unbounded.Of(control.Supervision)),
				says: "activeDeadlineSeconds, and any grace period of over a second, must fit in " +
					limits.Wall.String(),
				holds: fmt.Sprintf(`!has(variables.pod.activeDeadlineSeconds) || (
  [variables.pod.?terminationGracePeriodSeconds.orValue(30)] +
  variables.containers.map(c, c.?livenessProbe.?terminationGracePeriodSeconds.orValue(0)) +
  variables.containers.map(c, c.?startupProbe.?terminationGracePeriodSeconds.orValue(0))
).all(g, (g > %d ? g : 0) <= %d - variables.pod.activeDeadlineSeconds)`,
					kubernetes.ShortestGrace, time.Duration(limits.Wall)/time.Second)},
		})
}

// bounds holds the whole Pod, since gVisor has one cgroup for all its containers.
func bounds(id control.ID, printed string, most float64) []rule {
	resource := id.String()
	return []rule{
		{checks: of(control.Unbounded.Of(id)), says: "the Pod, or else each container, must have a limit above 0",
			holds: fmt.Sprintf("variables.pod.?resources.?limits.?%s.hasValue() ?%s", resource,
				indent(limit("variables.pod", resource)+" > 0.0 :\n"+
					"(variables.pod.containers + variables.inits).all(c,"+indent(limit("c", resource))+" > 0.0)"))},
		{checks: of(control.AboveClass.Of(id)), says: "the Pod's limits and its overhead must add up to at most " +
			printed,
			loops: over("variables." + resource + ".all(total,"),
			holds: "total + " + amount("variables.pod.?overhead.?"+resource) + " <= " + double(most)},
	}
}
