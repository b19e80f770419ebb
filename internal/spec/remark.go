package spec

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Remark is something that a reader knows about one control, and that no field of a spec can say: that the format has
// no such setting, say, or that a value is left to a variable. Remarks are never read from a file.
type Remark struct {
	Control string
	// Result is what the remark alone would give. With Pass, its message is a note; with no message either, its
	// consequences are those of the control's own findings.
	Result verdict.Result
	verdict.Finding
	// Replaces lists the control's own findings that say nothing true here, by rule or by the start of their field.
	Replaces []string
	// Breaks, if set, says which classes the remark counts against. With no class it is at most a note.
	Breaks func(*Class) bool
}

// EveryClass is for Remark.Breaks.
func EveryClass(*Class) bool { return true }

// Covers reports whether the remark stands in place of a finding.
func (r Remark) Covers(rule, field string) bool {
	return slices.ContainsFunc(r.Replaces, func(replaced string) bool {
		return replaced == rule || strings.HasPrefix(field+"/", replaced+"/")
	})
}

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
