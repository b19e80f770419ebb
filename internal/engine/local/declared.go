package local

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// IsUnedited overlooks the guest and the budgets, which every probe has.
func IsUnedited(base, launch *spec.Spec) bool {
	plain := launch.Clone()
	plain.Supervision = base.Supervision
	plain.OCI.Mounts = slices.DeleteFunc(plain.OCI.Mounts, func(m specs.Mount) bool {
		return m.Destination == spec.GuestPath
	})
	return plain.Equal(base)
}

// ProcessDifferences is for a task whose bundle somebody else wrote. It leaves a variable that was added to the
// secrets control.
func ProcessDifferences(want, has specs.Process) (found []string) {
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
		if slices.ContainsFunc(has.Rlimits, func(other specs.POSIXRlimit) bool {
			return other.Type == limit.Type && other != limit
		}) || !slices.Contains(has.Rlimits, limit) {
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
