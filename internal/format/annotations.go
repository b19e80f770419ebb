package format

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Hook is a runtime, a plugin or a webhook that gives a task more when an annotation or a label asks it to.
type Hook struct {
	Control control.ID
	// Keys is in the syntax that Go and CEL share.
	Keys *regexp.Regexp
}

func hook(id control.ID, starts string) Hook {
	return Hook{id, regexp.MustCompile("^(" + strings.ReplaceAll(strings.Join(strings.Fields(starts), "|"), ".",
		"[.]") + ")")}
}

// Hooks are those that we know. Any program may read an annotation, so there can be no list of the harmless ones.
var Hooks = []Hook{
	// A sidecar is a container that the file does not show.
	hook(control.Capabilities, `cdi.k8s.io/ io.kubernetes.cri-o. container.apparmor.security.beta.kubernetes.io/
		(cdi-)?devices.(nri.io|noderesource.dev)/ ulimits.nri.containerd.io/
		sidecar.istio.io/inject inject.istio.io/ istio-injection$ istio.io/rev$ linkerd.io/inject dapr.io/enabled
		consul.hashicorp.com/connect-inject$ kuma.io/sidecar-injection
		(sidecar|instrumentation).opentelemetry.io/inject`),
	hook(control.Namespaces, `io.kubernetes.cri.sandbox-id`),
	hook(control.Network, `k8s.v1.cni.cncf.io/ v1.multus-cni.io/ networking.gke.io/
		cni.projectcalico.org/allowedSourcePrefixes`),
	hook(control.Mounts, `mounts.(nri.io|noderesource.dev)/ gke-gcsfuse/volumes`),
	hook(control.Secrets, `vault.hashicorp.com/agent-inject$ vault.security.banzaicloud.io/ conjur.org/ akeyless/enabled
		org.infisical.com/inject$ operator.1password.io/inject eks.amazonaws.com/role-arn iam.amazonaws.com/role
		iam.gke.io/gcp-service-account azure.workload.identity/use aadpodidbinding$`),
}

// HooksOff are the values with which a key asks for nothing.
var HooksOff = []string{"runtime/default", "false", "disabled"}

// HookedBy returns the controls that an annotation or a label can weaken.
func HookedBy(key, value string) (ids []control.ID) {
	for _, each := range Hooks {
		if each.Keys.MatchString(key) && !slices.Contains(HooksOff, value) {
			ids = append(ids, each.Control)
		}
	}
	return ids
}

// Annotate adds an annotation that reaches the runtime, and checks it.
func (d *Draft) Annotate(key, value string, at verdict.Position) {
	d.OCI.Annotations[key] = value
	d.Place(document.Pointer("oci", "annotations", key), at)
	d.CheckAnnotation(key, value, at)
}

// CheckAnnotation remarks on an annotation that can weaken a control.
func (d *Draft) CheckAnnotation(key, value string, at verdict.Position) {
	if IsVariable(key) {
		d.Variable(control.Runtime, "an annotation", at)
	}
	for _, id := range HookedBy(key, value) {
		d.Unmodelled(id, key, at)
	}
}
