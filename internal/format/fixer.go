package format

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document/yamledit"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Fixer makes the edits to one workload that need no decision.
type Fixer struct {
	// Sites name the places where its settings are written, which other workloads may have too. Homes are those that
	// can take a new setting.
	Sites, Homes []string
	Needs        func(mayReplace bool) Needs
	// Edit acts only on findings, and is called again with those that its edits bring to light. It never takes out a
	// mount, a secret or a network, nor writes over a variable.
	Edit func(*Repair)
}

// Needs is what a workload's own settings show that it would not work without.
type Needs struct {
	// Service says why it is one, if it is. A service is left as it is.
	Service string
	// Controls lists those for which nothing is added, and NotInherited those for which it is added only to itself.
	Controls, NotInherited []control.ID
}

// The reasons for which a workload is a service.
const (
	KeepsData = "it keeps data"
	Serves    = "it serves"
)

var (
	// IsDataFolder matches where databases keep their files.
	IsDataFolder = regexp.MustCompile(`^/(var/lib/|bitnami/|data/db$)`).MatchString
	// RootsWork is needed by a task that someone gave a right of root's, most often to install packages.
	RootsWork = []control.ID{control.User, control.Capabilities, control.Rootfs, control.Network}
	// OwnFiles is needed by a task that writes to a host folder, whose files belong to the user that it has now.
	OwnFiles = []control.ID{control.User, control.Capabilities}
)

// Repair is what a Fixer works with.
type Repair struct {
	*yamledit.Files
	Subject *verdict.Subject
	// Class may be nil.
	Class *spec.Class
	// Pin returns the digest for an image's tag, or nothing.
	Pin func(image string) string
	// Leave lists controls whose findings are not acted on, and Needed those for which nothing is added.
	Leave, Needed []control.ID
	// Home is where new settings go. Claim reports whether a site may be edited, and notes that it has been.
	Home  string
	Claim func(site string) bool
	// MayChange reports whether a value that someone wrote may be changed. If not, it lists the value.
	MayChange func(setting string, at verdict.Position) bool
}

// Has reports whether there is a finding to act on under one of these rules.
func (r *Repair) Has(rules ...control.Rule) bool {
	return slices.ContainsFunc(rules, func(rule control.Rule) bool {
		return !slices.Contains(r.Leave, rule.Control()) && rule.BrokenIn(r.Subject)
	})
}

// MayAdd reports whether a setting that is absent may be added for a control.
func (r *Repair) MayAdd(id control.ID) bool { return !slices.Contains(r.Needed, id) }

// LacksLimit reports whether a limit is missing, or is above the class's.
func (r *Repair) LacksLimit(id control.ID) bool {
	return r.Has(control.Unbounded.Of(id), control.AboveClass.Of(id))
}

// MayBeRoot reports whether the task is not shown to be another user.
func (r *Repair) MayBeRoot() bool {
	return r.Has(control.UserRootUser, control.UserRootGroup, control.UserNamed)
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
	if _, digest := spec.SplitImage(image); digest != "" || IsVariable(image) || !r.Has(control.ImageUnpinned) {
		return ""
	} else if digest := r.Pin(image); digest != "" {
		return image + "@" + digest
	}
	return ""
}

// IsOrdinaryRuntime matches what a workload gets when nobody has chosen. Any other was chosen for a reason.
func IsOrdinaryRuntime(name string) bool { return name == "" || name == "runc" || name == "crun" }
