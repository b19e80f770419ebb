package format

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// IsLocal reports whether an image is a file, and in no registry.
func IsLocal(image string) bool {
	return strings.HasPrefix(image, "oci:") || strings.HasPrefix(image, "docker-archive:")
}

// ImageOf returns the class's image. In place of a local file, it gives a name that no registry has.
func ImageOf(class *spec.Class) string {
	if !IsLocal(class.Image) {
		return spec.JoinImage(spec.SplitImage(class.Image))
	}
	_, digest := spec.SplitImage(class.Image)
	return strings.TrimSuffix("registry.example/"+NameOf(class)+"@"+digest, "@")
}

// IsStandIn reports whether a reference is the one that was printed in place of the class's local file.
func IsStandIn(reference string, class *spec.Class) bool {
	return IsLocal(class.Image) && reference == ImageOf(class)
}

// NameOf returns a name that Compose and Kubernetes both take.
func NameOf(class *spec.Class) string {
	return strings.TrimRight(strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(class.Name)), "-")
}

// Comments says what the form cannot.
func Comments(class *spec.Class, runtimeIs string) string {
	flags := slices.DeleteFunc(spec.WithLauncherFlags(class.Runtime.Flags, spec.NoNetwork), func(flag string) bool {
		return spec.ParseFlag(flag).Name == "network"
	})
	return fmt.Sprintf(
		"# The class %s, policy %s.\n# %s must lead to gVisor, with %s.\n# Your launcher must bound wall time (%s), "+
			"output, file size and artifacts, and keep a record.\n",
		class.Name, safetext.Line(class.Policy), runtimeIs, safetext.Line(strings.Join(flags, " ")), class.Limits.Wall)
}

// Size prefers a unit, where that loses nothing.
func Size(bytes spec.Size, mebibytes string) string {
	if bytes > 0 && bytes%spec.MiB == 0 {
		return fmt.Sprint(int64(bytes/spec.MiB), mebibytes)
	}
	return fmt.Sprint(int64(bytes))
}

// CPUs is the CPU limit as a decimal.
func CPUs(class *spec.Class) string { return strconv.FormatFloat(class.Limits.CPU, 'f', -1, 64) }

// WorkingDir is where the task starts.
func WorkingDir(class *spec.Class) string { return class.Spec().Process().Cwd }

// YAMLForm returns the way to print a class through a template. A profile's text must reach YAML only through the
// functions quote and literal: a JSON string is a YAML one too.
func YAMLForm(text string, more template.FuncMap) func(*spec.Class, bool) ([]byte, error) {
	return func(class *spec.Class, _ bool) ([]byte, error) {
		parsed, err := template.New("").Funcs(templateFuncs).Funcs(more).Parse(text)
		if err != nil {
			return nil, err
		}
		var printed bytes.Buffer
		err = parsed.Execute(&printed, class)
		return printed.Bytes(), err
	}
}

var templateFuncs = template.FuncMap{
	"quote": document.Quote, "size": Size, "cpus": CPUs, "image": ImageOf, "name": NameOf,
	"workingDir": WorkingDir, "comments": Comments,
	// Compose and Kubernetes both fill variables in after a dollar sign, unless it is doubled.
	"literal": func(text string) string { return document.Quote(strings.ReplaceAll(text, "$", "$$")) },
	"seconds": func(wall spec.Duration) int64 { return int64(max(time.Duration(wall).Seconds(), 1)) },
}
