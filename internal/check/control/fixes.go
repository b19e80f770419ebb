package control

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
)

// Fix says how to repair some of a control's rules, in the words of each kind of file. A variable, such as
// ${memory}, is filled in from the class.
type Fix struct {
	// For lists the rules, which include those that only a format's reader raises.
	For     []AnyRule
	Profile string
	// Files is for each format below that has no words of its own.
	Files                            string
	Docker, Compose, Kubernetes, OCI string
}

func rules(all ...AnyRule) []AnyRule { return all }

// onlyALauncherShows is for a control that a format has no field for.
var onlyALauncherShows = Fix{
	For:   rules(Elsewhere),
	Files: "only a launcher can show this: `sandvet run` does; for your own, review it and waive it on a target",
}

func (f Fix) wordedFor(wording spec.Wording) string {
	switch wording {
	case spec.ForProfile:
		return f.Profile
	case spec.ForDocker:
		return cmp.Or(f.Docker, f.Files)
	case spec.ForCompose:
		return cmp.Or(f.Compose, f.Files)
	case spec.ForKubernetes:
		return cmp.Or(f.Kubernetes, f.Files)
	case spec.ForOCI:
		return cmp.Or(f.OCI, f.Files)
	default:
		return ""
	}
}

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

// fixFor returns the last fix that the rule has for the spec's kind of file, or "".
func (r *review) fixFor(rule string) string {
	isRule := func(other AnyRule) bool { return other.Name() == rule }
	for _, fix := range slices.Backward(r.fixes) {
		text := fix.wordedFor(r.spec.Wording)
		if text == "" || !slices.ContainsFunc(fix.For, isRule) {
			continue
		} else if r.class == nil {
			text = strings.TrimSuffix(text, ", within the class's size")
		}
		return os.Expand(text, func(name string) string {
			return fmt.Sprint(valueIn(cmp.Or(r.class, &suggested), name))
		})
	}
	return ""
}

func valueIn(class *spec.Class, name string) any {
	limits := class.Limits
	switch name {
	case "image":
		reference, digest := spec.SplitImage(class.Image)
		return reference + "@" + cmp.Or(digest, "sha256:DIGEST")
	case "tmp":
		if i := slices.IndexFunc(class.Writable, func(w spec.Writable) bool { return w.Path == "/tmp" }); i >= 0 {
			return int64(max(class.Writable[i].Size/spec.MiB, 1))
		}
		return 64
	default:
		return map[string]any{
			"uid": class.UID, "gid": class.GID, "cpu": strconv.FormatFloat(limits.CPU, 'f', -1, 64),
			"quota": limits.Quota(), "memory": int64(limits.Memory / spec.MiB), "bytes": int64(limits.Memory),
			"pids": limits.HostPids, "wall": int64(time.Duration(limits.Wall).Seconds()),
		}[name]
	}
}
