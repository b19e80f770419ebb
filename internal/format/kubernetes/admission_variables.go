package kubernetes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
)

// variables holds the class's own variables too, since the message for an error repeats the validation that had it.
func (p Admission) variables() []named {
	var env, sizes, filled []string
	for _, name := range slices.Sorted(maps.Keys(p.Class.Env)) {
		env = append(env, quote(name)+": "+quote(p.Class.Env[name]))
	}
	for _, place := range p.Class.Writable {
		sizes = append(sizes, quote(place.Path)+": "+double(float64(place.Size)))
	}
	for _, key := range claimSources {
		filled = append(filled, "has(s."+key+")")
	}
	return []named{
		{"pod", "dyn(object.spec)"},
		{"labels", "dyn(object.metadata).?labels.orValue({})"},
		{"annotations", "dyn(object.metadata).?annotations.orValue({})"},
		{"inits", "variables.pod.?initContainers.orValue([])"},
		{"sidecars", "variables.inits.filter(c, c.?restartPolicy.orValue('') == 'Always')"},
		{"containers", "variables.pod.containers + variables.inits + variables.pod.?ephemeralContainers.orValue([])"},
		{"tokens", fmt.Sprintf(`variables.pod.?volumes.orValue([]).filter(v,
  v.name.startsWith(%s) && has(v.projected) && v.projected.?sources.orValue([]).all(s,
    has(s.serviceAccountToken) || has(s.configMap) || has(s.downwardAPI))).map(v, v.name)`,
			quote(tokenVolumePrefix))},
		{"installers", p.installers()},
		{"probes", p.probes()},
		{"volumes", "variables.pod.?volumes.orValue([]).filter(v, !(v.name in variables.tokens + variables.probes))"},
		{"credentials", `variables.volumes.filter(v, has(v.secret) || v.?projected.?sources.orValue([]).exists(s,
  has(s.secret) || has(s.serviceAccountToken) || has(s.podCertificate))).map(v, v.name)`},
		{"scratch", `variables.volumes.filter(v, has(v.emptyDir) || has(v.ephemeral) &&
  ![v.ephemeral.volumeClaimTemplate.spec].exists(s,
    ` + strings.Join(filled, " || ") + "))"},
		{"cpu", totals("cpu")},
		{"memory", totals("memory")},
		{"sizes", "dyn({" + strings.Join(sizes, ", ") + "})"},
		{"env", "dyn({" + strings.Join(env, ", ") + "})"},
	}
}

// installers names the one init container that may have the probe's image. Every other rule holds for it.
func (p Admission) installers() string {
	if p.Class.Probe == "" {
		return "dyn([])"
	}
	return fmt.Sprintf(`variables.inits.filter(c, c.name == %s && !has(c.restartPolicy) &&
  c.image == %s &&
  c.?command.orValue([]) == %s).map(c, c.name)`,
		quote(ProbeName), quote(p.Class.Probe), list(ProbeInstall))
}

// probes names the one volume that brings the probe in. Only that init container may write to it.
func (p Admission) probes() string {
	if p.Class.Probe == "" {
		return "dyn([])"
	}
	return fmt.Sprintf(`variables.pod.?volumes.orValue([]).filter(v, v.name == %s && (
  v.?image.?reference.orValue('') == %s ||
  variables.installers != [] && v.?emptyDir.?medium.orValue('') == 'Memory' && %s == %s) &&
  variables.containers.all(c, c.?volumeMounts.orValue([]).all(m, m.name != v.name ||
    m.mountPath == %s && m.?mountPropagation.orValue('None') == 'None' &&
    (m.?readOnly.orValue(false) || c.name in variables.installers)))).map(v, v.name)`,
		quote(ProbeName), quote(p.Class.Probe), amount("v.emptyDir.?sizeLimit"),
		double(float64(ProbeSize)), quote(spec.ScaffoldDir))
}

func limit(holder, resource string) string {
	return amount(holder + ".?resources.?limits.?" + resource)
}

// totals lists the sandbox's limit at each stage: while its containers run, and while each init container does beside
// the sidecars before it. The Pod's own limit overrides them all.
func totals(resource string) string {
	return fmt.Sprintf(`variables.pod.?resources.?limits.?%[1]s.hasValue() ?
  [%[2]s] :
  [(variables.pod.containers + variables.sidecars).map(c,
    %[3]s).sum()] +
  variables.inits.map(i, variables.inits.filter(c, c.name == i.name || c.?restartPolicy.orValue('') == 'Always' &&
    variables.inits.map(n, n.name).indexOf(c.name) < variables.inits.map(n, n.name).indexOf(i.name)).map(c,
    %[3]s).sum())`, resource, limit("variables.pod", resource), limit("c", resource))
}
