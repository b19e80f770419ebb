package control

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
)

// Fix says how to repair some of a control's rules, in the words of each kind of file. A word in braces, such as
// {memory}, is filled in from the class.
type Fix struct {
	// For lists the rules, which include those that only a format's reader raises.
	For     []string
	Profile string
	// Files is for each format below that has no words of its own.
	Files                            string
	Docker, Compose, Kubernetes, OCI string
}

func rules(names ...string) []string { return names }

// onlyALauncherShows is for a control that a format has no field for.
var onlyALauncherShows = Fix{
	For:   rules("elsewhere"),
	Files: "only a launcher can show this: `sandvet run` does; for your own, review it and waive it on a target",
}

// Wording picks one kind of file's words from a Fix.
type Wording func(Fix) string

// ForProfile is the Wording for sandvet.yaml.
func ForProfile(fix Fix) string { return fix.Profile }

// With no class, fixes suggest the values that a class has by default.
var suggested = spec.Class{
	Image: "NAME", UID: 10001, GID: 10001,
	Limits: spec.Limits{
		CPU: 1, Memory: 768 * spec.MiB, HostPids: 1024,
		Supervision: spec.Supervision{Wall: spec.Duration(120 * time.Second)},
	},
}

// Suggested returns those values.
func Suggested() *spec.Class { return new(suggested) }

// Fixes maps each "control/rule" to its fix, for spec.Spec.Fixes. The class may be nil.
func Fixes(wording Wording, class *spec.Class) map[string]string {
	fill, fixes := placeholders(*cmp.Or(class, &suggested)), map[string]string{}
	for _, control := range All {
		for _, fix := range control.Fixes {
			text := fill.Replace(wording(fix))
			if class == nil {
				text = strings.TrimSuffix(text, ", within the class's size")
			}
			for _, rule := range fix.For {
				key := control.ID + "/" + rule
				fixes[key] = cmp.Or(text, fixes[key])
			}
		}
	}
	return fixes
}

func placeholders(class spec.Class) *strings.Replacer {
	tmp, limits := 64*spec.MiB, class.Limits
	for _, place := range class.Writable {
		if place.Path == "/tmp" {
			tmp = place.Size
		}
	}
	if _, digest := spec.SplitImage(class.Image); digest == "" {
		class.Image += "@sha256:DIGEST"
	}
	var pairs []string
	for name, value := range map[string]any{
		"image": class.Image, "uid": class.UID, "gid": class.GID, "cpu": strconv.FormatFloat(limits.CPU, 'f', -1, 64),
		"quota":  limits.Quota(),
		"memory": int64(limits.Memory / spec.MiB), "bytes": int64(limits.Memory), "pids": limits.HostPids,
		"tmp":  int64(max(tmp/spec.MiB, 1)),
		"wall": int64(time.Duration(limits.Wall).Seconds()),
	} {
		pairs = append(pairs, "{"+name+"}", fmt.Sprint(value))
	}
	return strings.NewReplacer(pairs...)
}
