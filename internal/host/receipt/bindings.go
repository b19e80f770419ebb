package receipt

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/guest/fingerprint"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/module"
)

// Bindings are the things that a verification was true of, each under the name that `sandvet status` calls it.
type Bindings map[string]string

// Host is what a receipt needs to know of the machine and the launcher.
type Host struct {
	Engine, CgroupMode string
	// Guest is the path of the installed guest.
	Guest   string
	Digests *runtimes.Digests
}

// Bind measures them now.
func Bind(host Host, class *profile.Class, launch *spec.Spec, runtime *runtimes.Installed) Bindings {
	bindings := Bindings{
		"kernel":            strings.TrimSpace(Kernel() + " " + procLine("version")),
		"boot":              procLine("random/boot_id"),
		"cgroup mode":       host.CgroupMode,
		"engine":            host.Engine,
		"sandvet version":   module.Release(),
		"guest source":      "sha256:" + fingerprint.OfSource(),
		"image":             launch.Image,
		"runtime path":      runtime.Executable,
		"runtime flag list": strings.Join(launch.Runtime.Flags, " "),
		"mount list":        spec.DigestOfJSON(launch.OCI.Mounts),
		"profile":           spec.DigestOfJSON(restOf(class, launch)),
		// A host that was admitted before a check existed has not shown it.
		"revision of the checks": strconv.Itoa(check.Revision),
	}
	// A guest that is missing or was edited shows as a change.
	bindings["guest"], _ = host.Digests.Of(host.Guest)
	for name, digest := range runtime.Build {
		bindings["runtime file "+name] = digest
	}
	return bindings
}

// restOf is all of the class that has no binding of its own. The list of approved builds is left out, so that approving
// one for another host does not cost this one its receipt; each launch checks the installed build against it.
func restOf(class *profile.Class, launch *spec.Spec) any {
	rest := launch.Clone()
	rest.Image, rest.Runtime, rest.OCI.Mounts = "", spec.Runtime{}, nil
	var edits [][]mutation.Edit
	var deniedBy [][]string
	for _, own := range class.Mutations {
		edits, deniedBy = append(edits, own.Edits(launch)), append(deniedBy, own.DeniedBy)
	}
	parts := []any{rest, class.Smoke, class.Mandatory, edits, deniedBy, class.Tools}
	for _, denial := range class.Denials {
		parts = append(parts, denial)
	}
	return parts
}

// Kernel returns the host kernel's release.
func Kernel() string { return procLine("osrelease") }

func procLine(name string) string {
	text, _ := os.ReadFile("/proc/sys/kernel/" + name) // with no /proc, no sandbox starts
	return strings.TrimSpace(string(text))
}

func abbreviate(value string) string {
	if reference, digest := spec.SplitImage(value); digest != "" {
		return reference + "@" + spec.ShortDigest(digest)
	}
	if spec.IsDigest(value) {
		return spec.ShortDigest(value)
	}
	return fmt.Sprintf("%q", value)
}
