package format

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Fixer makes the edits to one workload that need no decision. It acts only on findings, and is called again with those
// that its edits bring to light. It never takes out a mount, a secret or a network, nor writes over a variable.
type Fixer func(*Repair)

// Repair is what a Fixer works with.
type Repair struct {
	*Edits
	Subject *verdict.Subject
	// Class may be nil.
	Class *spec.Class
	// Pin returns the digest for an image's tag, or nothing.
	Pin func(image string) string
	// Leave lists controls whose findings are not to be acted on.
	Leave []string
}

// Has reports whether there is a finding under one of these checks. Each is CONTROL/RULE, or a whole control.
func (r *Repair) Has(checks ...string) bool {
	return slices.ContainsFunc(checks, func(check string) bool {
		id, rule, _ := strings.Cut(check, "/")
		return !slices.Contains(r.Leave, id) &&
			slices.ContainsFunc(r.Subject.Control(id).Findings, func(finding verdict.Finding) bool {
				return finding.Rule == rule || rule == "" && finding.Rule != verdict.RuleUnseen
			})
	})
}

// LacksLimit reports whether a limit is missing, or is above the class's.
func (r *Repair) LacksLimit(control string) bool {
	return r.Has(control+"/unbounded", control+"/above-class")
}

// Values returns the class, or else one with the values that a fix suggests.
func (r *Repair) Values() *spec.Class { return cmp.Or(r.Class, control.Suggested()) }

// SizeFor returns the size to give a tmpfs. It is 0 where the class declares none there.
func (r *Repair) SizeFor(target string) spec.Size {
	if r.Class == nil {
		return EngineTmpfsSize
	}
	if i := slices.IndexFunc(r.Class.Writable, func(w spec.Writable) bool { return w.Path == target }); i >= 0 {
		return r.Class.Writable[i].Size
	}
	return 0
}

// Pinned returns an image with its digest, or nothing if that is not wanted or not known.
func (r *Repair) Pinned(image string) string {
	if _, digest := spec.SplitImage(image); digest != "" || IsVariable(image) || !r.Has("image/unpinned") {
		return ""
	} else if digest := r.Pin(image); digest != "" {
		return image + "@" + digest
	}
	return ""
}

// IsOrdinaryRuntime matches what a workload gets when nobody has chosen. Any other was chosen for a reason.
func IsOrdinaryRuntime(name string) bool { return name == "" || name == "runc" || name == "crun" }
