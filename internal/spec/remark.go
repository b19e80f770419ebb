package spec

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Remarks are what a reader knows, and no field of a spec can say: that the format has no such setting, say, or that a
// value is left to a variable. They are never read from a file.
type Remarks struct {
	Findings []ReaderFinding
	Notes    []Note
	// Overrides marks the controls' own findings that say nothing true here.
	Overrides map[Override]bool
}

// ReaderFinding is a finding that a reader adds to a control.
type ReaderFinding struct {
	verdict.Consequence
	// Breaks, if set, says which classes the finding counts against. It then never counts without a class.
	Breaks func(*Class) bool
}

// Note qualifies a control's pass.
type Note struct{ Control, Text string }

// Override names a control's findings by their rule, or by a field that they are in.
type Override struct{ Control, RuleOrField string }

// Override reports whether a control's own finding is to be left out.
func (r *Remarks) Override(control, rule, field string) bool {
	for ; len(field) > 1; field = path.Dir(field) {
		if r.Overrides[Override{control, field}] {
			return true
		}
	}
	return r.Overrides[Override{control, rule}]
}

// Wording is the kind of file in whose terms fixes are given. The zero value is for a launch spec itself.
type Wording int

// The wordings.
const (
	ForProfile Wording = iota + 1
	ForDocker
	ForCompose
	ForKubernetes
	ForOCI
)

// Names returns what a waiver can call the thing at a JSON pointer: a mount's two paths, a variable's name, and so on.
func (s *Spec) Names(pointer string) []string {
	slash := max(0, strings.LastIndex(pointer, "/"))
	list, key := pointer[:slash], strings.TrimPrefix(pointer[slash:], "/")
	index, _ := strconv.Atoi(key) // the lists below are only ever pointed into by index
	nameIn := func(entries []string) []string {
		name, _, _ := strings.Cut(entries[index], "=")
		return []string{name}
	}
	switch list {
	case "/oci/mounts":
		// Where it is mounted does not say what a host path or a disk gives, so that name counts only while the task
		// cannot write there.
		mount := s.OCI.Mounts[index]
		isOutside := IsBind(mount) || mount.Source != "" && mount.Type != Tmpfs && mount.Type != Volume
		if !isOutside || slices.Contains(mount.Options, "ro") {
			return []string{mount.Source, mount.Destination}
		}
		return []string{s.OCI.Mounts[index].Source}
	case "/oci/process/env":
		return nameIn(s.Process().Env)
	case "/secrets/inherit":
		return nameIn(s.Secrets.Inherit)
	case "/secrets/references":
		return nameIn(s.Secrets.References)
	case "/ports":
		return append(strings.FieldsFunc(s.Ports[index], func(c rune) bool { return c == ':' || c == '/' }),
			s.Ports[index])
	case "/oci/linux/devices":
		return []string{s.Linux().Devices[index].Path}
	case "/oci/linux/sysctl":
		return []string{key}
	default:
		return nil
	}
}
