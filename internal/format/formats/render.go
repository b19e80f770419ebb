package formats

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/compose"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/format/oci"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Form prints a class. With asJSON, one that can be JSON is.
type Form func(class *spec.Class, asJSON bool) ([]byte, error)

var forms = map[string]Form{
	"spec": specForm, "oci": oci.Render, "docker": docker.Render, "compose": compose.Render,
	"kubernetes": kubernetes.Render, "seccomp": seccompForm,
}

// AdmissionPolicy is printed from a class's targets and neighbours too, so it is no Form.
const AdmissionPolicy = "admission-policy"

// As returns the form with this name.
func As(name string) (Form, error) {
	if form, ok := forms[name]; ok {
		return form, nil
	}
	names := slices.AppendSeq([]string{AdmissionPolicy}, maps.Keys(forms))
	return nil, verdict.BadUsage(fmt.Sprintf("a class cannot be rendered as %q", name),
		document.Suggest(name, slices.Sorted(slices.Values(names))))
}

func specForm(class *spec.Class, _ bool) ([]byte, error) { return document.JSON(class.Spec()) }

// seccompForm is a profile as Docker, Podman and the kubelet take it.
func seccompForm(class *spec.Class, _ bool) ([]byte, error) {
	profile := class.Spec().Linux().Seccomp
	if profile == nil {
		return nil, verdict.BadUsage("the class has no seccomp profile", "take `seccomp` out of the class")
	}
	return document.JSON(profile)
}

// Warnings says what must be done before an engine can launch what was printed.
func Warnings(name string, class *spec.Class) (warnings []string) {
	if name == "seccomp" {
		return nil
	}
	if name != "spec" && class.Egress != nil {
		warnings = append(warnings, "only `sandvet run` has the broker, so this has no network")
	}
	if name == "spec" || name == "oci" {
		return warnings
	}
	if class.UserNamespaces && name == "kubernetes" {
		warnings = append(warnings, "RuntimeDefault allows no user namespace, so this Pod has none")
	} else if class.UserNamespaces && name != AdmissionPolicy {
		warnings = append(warnings, "Docker's default seccomp profile allows no user namespace; "+
			"for userNamespaces, give it the one that `sandvet render --as seccomp` prints")
	}
	if _, digest := spec.SplitImage(class.Image); digest == "" {
		warnings = append(warnings, "the image is not pinned; run `sandvet lock`, and render again")
	}
	if format.IsLocal(class.Image) {
		warnings = append(warnings,
			"the class's image is a local file; push it to a registry, and put its name before the digest")
	}
	return warnings
}
