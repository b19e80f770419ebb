package kubernetes

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// values reads typed values out of a manifest, and keeps the first that has the wrong form. Its errors never repeat
// one.
type values struct{ err error }

func (v *values) wrong(node *document.Node, want string) {
	if v.err == nil {
		v.err = node.Errorf("make it "+want, "this value has the wrong form")
	}
}

// flag returns whether a switch is on, and whether it is set at all.
func (v *values) flag(node *document.Node) (on, isSet bool) {
	if !node.IsSet() {
		return false, false
	}
	on, ok := format.ParseBool(node.Text)
	if !ok {
		v.wrong(node, "true or false")
	}
	return on, true
}

func (v *values) isOn(node *document.Node) bool {
	on, _ := v.flag(node)
	return on
}

func (v *values) integer(node *document.Node) int64 {
	number, err := format.Option{Value: node.String()}.Integer()
	if node.IsSet() && (err != nil || node.Kind != document.Scalar) {
		v.wrong(node, "a whole number")
	}
	return number
}

// ParseQuantity takes minutes over an exponent such as 1e999999999.
var hugeExponent = regexp.MustCompile(`[eE][+-]?\d{3}`)

// quantity reads a limit as Kubernetes does, in units of 1/scale. One that is missing or absurd is 0.
func (v *values) quantity(node *document.Node, scale float64) int64 {
	if !node.IsSet() {
		return 0
	} else if len(node.Text) > 40 || strings.ContainsAny(node.Text, "eE") && hugeExponent.MatchString(node.Text) {
		v.wrong(node, "a quantity such as 768Mi or 500m")
		return 0
	}
	quantity, err := resource.ParseQuantity(strings.TrimSpace(node.Text))
	if err != nil {
		v.wrong(node, "a quantity such as 768Mi or 500m")
	}
	if scaled := math.Ceil(quantity.AsApproximateFloat64()*scale - 1e-6); scaled > 0 && scaled < 1<<52 {
		return int64(scaled)
	}
	return 0
}

func (v *values) list(node *document.Node) []*document.Node {
	if node.IsSet() && node.Kind != document.List {
		v.wrong(node, "a list")
	}
	return node.Elements()
}

func (v *values) section(node *document.Node) *document.Node {
	if node.IsSet() && node.Kind != document.Map {
		v.wrong(node, "a map of keys and values")
	}
	return node
}

// positionIn returns where the first of these that is there was written.
func positionIn(nodes ...*document.Node) verdict.Position {
	if node := format.FirstSet(nodes...); node != nil {
		return node.Position
	}
	return verdict.Position{}
}

// The fields that each part of a Pod has.
var (
	podFields = strings.Fields(
		`activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
		enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers hostname
		hostnameOverride imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy
		priority priorityClassName readinessGates resourceClaims resources restartPolicy runtimeClassName
		schedulerName schedulingGates schedulingGroup securityContext serviceAccount serviceAccountName
		setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations
		topologySpreadConstraints volumes workloadRef`)
	containerFields = strings.Fields(
		`args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe
		resizePolicy resources restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce
		targetContainerName terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts
		workingDir`)
	sharedSecurityFields = strings.Fields(
		`appArmorProfile runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile windowsOptions`)
	podSecurityFields = append(
		strings.Fields(
			`fsGroup fsGroupChangePolicy seLinuxChangePolicy supplementalGroups supplementalGroupsPolicy sysctls`),
		sharedSecurityFields...)
	containerSecurityFields = append(
		strings.Fields(`allowPrivilegeEscalation capabilities privileged procMount readOnlyRootFilesystem`),
		sharedSecurityFields...)
)

// controlOfField is for a field that is written where it does nothing.
var controlOfField = map[string]control.ID{
	"readOnlyRootFilesystem": control.Rootfs, "allowPrivilegeEscalation": control.NoNewPrivileges,
	"fsGroup": control.User, "supplementalGroups": control.User, "runAsUser": control.User, "runAsGroup": control.User,
	"runAsNonRoot": control.User, "seccompProfile": control.Seccomp, "automountServiceAccountToken": control.Secrets,
	"sysctls": control.Namespaces,
}

// checkFields speaks up about a field that Kubernetes would drop, or that is newer than we are.
func (d podDraft) checkFields(section *document.Node, known []string, where string) {
	for _, entry := range section.Fields() {
		name := entry.Key.Text
		if slices.Contains(known, name) {
			continue
		}
		fix := "remove it, or " + document.Suggest(name, known)
		if slices.Contains(containerSecurityFields, name) {
			fix = "move it into each container's securityContext"
		} else if slices.Contains(podSecurityFields, name) {
			fix = "move it into the Pod's own securityContext"
		}
		d.Add(control.NoSuchField.Of(cmp.Or(controlOfField[name], control.Capabilities)), verdict.Finding{
			Result: verdict.NotShown, Position: entry.Key.Position, Fix: fix, About: []string{name},
			Message: fmt.Sprintf("the field %s does not exist in %s, so it gets no credit", name, where),
		})
	}
}
