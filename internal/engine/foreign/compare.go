package foreign

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Comparison holds a sandbox to what was asked for. It cannot go field by field, since the other program wrote the
// bundle. It runs the controls on what the witness read, and then looks at the settings that no control covers.
type Comparison struct {
	// Base is the launcher's spec, and Class has the ceilings for the controls.
	Base  *spec.Spec
	Class *spec.Class
	Facts witness.EngineFacts
	// OwnVariables are set by the other program, to values that only it knows.
	OwnVariables []string
	// Unwaived returns the Objections to a subject that the user has not waived.
	Unwaived func(seen verdict.Subject) []verdict.Consequence
	// IsBaseline says that the sandbox has an edit which no spec shows. EditsKeepImage says that a baseline may run the
	// image's code.
	IsBaseline, EditsKeepImage bool
	// Settings returns how the bundle of a sandbox with no edit differs in what no control covers.
	Settings func(has specs.Spec) []string
}

// hostControls are those that keep a task from the host, and that no lift of a user's denial breaks.
var hostControls = []string{"namespaces", "network", "mounts", "sockets"}

// Differences is the Compare of a witness.Sandbox.
func (c Comparison) Differences(reading *witness.Reading, launch *spec.Spec) (found []string) {
	// A baseline fails a control on purpose. One that may run the image's code must still get nothing of the host.
	isEdited := c.IsBaseline || !IsUnedited(c.Base, launch)
	if !reading.HasConfig() || reading.Unread != nil || isEdited && (!c.EditsKeepImage || !onlyLifts(c.Base, launch)) {
		return nil
	}
	for _, entry := range reading.Config.Process.Env {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains(c.OwnVariables, name) {
			c.Facts.ImageEnv = append(slices.Clip(c.Facts.ImageEnv), entry)
		}
	}
	for _, each := range c.Unwaived(reading.Judge(c.Class, c.Facts)) {
		// The witness has held the programs to this host's own build.
		if each.Rule != verdict.RuleUnapproved && (!isEdited || slices.Contains(hostControls, each.Control)) {
			found = append(found, each.Message)
		}
	}
	if isEdited {
		return found
	}
	return append(found, c.Settings(reading.Config)...)
}

// IsUnedited reports whether launch is base, apart from the guest and the budgets, which every probe has.
func IsUnedited(base, launch *spec.Spec) bool {
	plain := launch.Clone()
	plain.Supervision = base.Supervision
	plain.OCI.Mounts = slices.DeleteFunc(plain.OCI.Mounts, func(m specs.Mount) bool {
		return m.Destination == spec.GuestPath
	})
	return plain.Equal(base)
}

// onlyLifts reports whether all that was edited is the task's own rights and limits.
func onlyLifts(base, launch *spec.Spec) bool {
	rest := launch.Clone()
	rest.OCI.Process, rest.OCI.Linux.Seccomp = base.OCI.Process, base.Linux().Seccomp
	rest.OCI.Linux.Resources = base.Linux().Resources
	rest.Runtime.Flags = slices.DeleteFunc(rest.Runtime.Flags, func(flag string) bool { return flag == "--allow-suid" })
	if len(rest.Runtime.Flags) == 0 {
		rest.Runtime.Flags = base.Runtime.Flags
	}
	return IsUnedited(base, rest)
}

// ProcessDifferences says how the sandbox's first process differs from want, with the gate's command and the image's
// variables. It leaves a variable that was added to the secrets control.
func (g *Gate) ProcessDifferences(want, has specs.Process) (found []string) {
	guest, args := g.Command()
	want.Args, want.Env = slices.Concat(guest, args), slices.Concat(g.Task.Env, want.Env)
	if has.User.UID != want.User.UID || has.User.GID != want.User.GID {
		found = append(found, fmt.Sprintf("the task runs as %d:%d, not %d:%d", has.User.UID, has.User.GID,
			want.User.UID, want.User.GID))
	}
	for _, group := range has.User.AdditionalGids {
		if group != want.User.GID && !slices.Contains(want.User.AdditionalGids, group) {
			found = append(found, fmt.Sprint("the task is also in the group ", group))
		}
	}
	if !slices.Equal(has.Args, want.Args) {
		found = append(found, "the task's command is not the one that was asked for")
	}
	for _, limit := range want.Rlimits {
		contradicts := func(other specs.POSIXRlimit) bool { return other.Type == limit.Type && other != limit }
		if !slices.Contains(has.Rlimits, limit) || slices.ContainsFunc(has.Rlimits, contradicts) {
			found = append(found, limit.Type+" is not the one that was asked for")
		}
	}
	seen := map[string]bool{}
	for _, entry := range slices.Backward(want.Env) {
		name, _, hasValue := strings.Cut(entry, "=")
		if hasValue && !seen[name] && !slices.Contains(has.Env, entry) {
			found = append(found, "the variable "+name+" is missing, or has another value")
		}
		seen[name] = true
	}
	return found
}
