// Package render prints a class in a platform's own form, for people who keep their own launcher.
package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Form prints a class. With asJSON, one that can be JSON is.
type Form func(class *spec.Class, asJSON bool) ([]byte, error)

var forms = map[string]Form{"spec": specForm, "oci": oci, "docker": docker, "compose": compose, "kubernetes": kubernetes}

// As returns the form with this name.
func As(name string) (Form, error) {
	if form, ok := forms[name]; ok {
		return form, nil
	}
	return nil, verdict.BadUsage(fmt.Sprintf("a class cannot be rendered as %q", name), document.Suggest(name, slices.Sorted(maps.Keys(forms))))
}

func specForm(class *spec.Class, _ bool) ([]byte, error) { return document.JSON(class.Spec()) }

// Warnings says what must be done before an engine can launch what was printed.
func Warnings(name string, class *spec.Class) (warnings []string) {
	if name != "spec" && class.Egress != nil {
		warnings = append(warnings, "only `sandvet run` has the broker, so this has no network")
	}
	if name == "spec" || name == "oci" {
		return warnings
	}
	if _, digest := spec.SplitImage(class.Image); digest == "" {
		warnings = append(warnings, "the image is not pinned; run `sandvet lock`, and render again")
	}
	if isLocal(class.Image) {
		warnings = append(warnings, "the class's image is a local file; push it to a registry, and put its name before the digest")
	}
	return warnings
}

func isLocal(image string) bool {
	return strings.HasPrefix(image, "oci:") || strings.HasPrefix(image, "docker-archive:")
}

// imageOf stands a name that no registry has in for a local file.
func imageOf(class *spec.Class) string {
	if !isLocal(class.Image) {
		return class.Image
	}
	_, digest := spec.SplitImage(class.Image)
	return strings.TrimSuffix("registry.example/"+nameOf(class)+"@"+digest, "@")
}

// IsStandIn reports whether a reference is the one that was printed in place of the class's local file.
func IsStandIn(reference string, class *spec.Class) bool {
	return isLocal(class.Image) && reference == imageOf(class)
}

// nameOf returns a name that Compose and Kubernetes both take.
func nameOf(class *spec.Class) string {
	return strings.TrimRight(strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(class.Name)), "-")
}

// comments says what the form cannot.
func comments(class *spec.Class, runtimeIs string) string {
	flags := slices.DeleteFunc(spec.WithLauncherFlags(class.Runtime.Flags, spec.NoNetwork), func(flag string) bool { return spec.ParseFlag(flag).Name == "network" })
	return fmt.Sprintf("# The class %s, policy %s.\n# %s must lead to gVisor, with %s.\n# Your launcher must bound wall time (%s), output, file size and artifacts, and keep a record.\n",
		class.Name, safetext.Line(class.Policy), runtimeIs, safetext.Line(strings.Join(flags, " ")), class.Limits.Wall)
}

// size prefers a unit, where that loses nothing.
func size(bytes spec.Size, mebibytes string) string {
	if bytes > 0 && bytes%spec.MiB == 0 {
		return fmt.Sprint(int64(bytes/spec.MiB), mebibytes)
	}
	return fmt.Sprint(int64(bytes))
}

func cpus(class *spec.Class) string { return strconv.FormatFloat(class.Limits.CPU, 'f', -1, 64) }

func workingDir(class *spec.Class) string { return class.Spec().Process().Cwd }
