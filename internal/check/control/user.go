package control

import (
	"math"

	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	User = ID{"user"}

	UserRootUser  = User.rule("root-user")
	UserRootGroup = User.rule("root-group")
	UserNamed     = User.rule("named")
	UserRemapped  = User.rule("remapped")
)

var user = Control{
	ID:       User.name,
	Since:    1,
	Severity: 7.5,
	Passes:   "the uid, the gid and every extra group are numeric and not 0",
	Why:      "Root owns the image's files and passes every permission check on them, with or without capabilities.",
	Rules:    []AnyRule{UserRootUser, UserRootGroup, UserNamed, UserRemapped},
	Values: func(launch *spec.Spec) []Value {
		user := launch.Process().User
		return []Value{{"uid", int(user.UID)}, {"gid", int(user.GID)}, {"extraGroups", len(user.AdditionalGids)}}
	},
	check: func(r *review) {
		const field = "/oci/process/user"
		user := r.spec.Process().User
		if isRoot(user.UID) {
			r.fail(UserRootUser, field+"/uid", "the task runs as root", "set a uid such as 10001")
		}
		if isRoot(user.GID) {
			r.fail(UserRootGroup, field+"/gid", "the task's group is root", "set a gid such as 10001")
		}
		for i, gid := range user.AdditionalGids {
			if isRoot(gid) {
				r.fail(UserRootGroup, item(field+"/additionalGids", i), "root is among the task's extra groups",
					"remove it")
			}
		}
		if user.Username != "" {
			r.notShown(UserNamed, field+"/username", "the image decides which uid a user name stands for",
				"give only numbers")
		}
		if len(r.spec.Linux().UIDMappings)+len(r.spec.Linux().GIDMappings) > 0 {
			r.notShown(UserRemapped, "/oci/linux/uidMappings", "ID mappings can make the task root on the host",
				"remove uidMappings and gidMappings")
		}
	},
	Fixes: []Fix{
		{
			For:        rules(UserRootUser, UserRootGroup, UserNamed),
			Docker:     "write `--user=${uid}:${gid}`, and add only groups by number, not 0",
			Compose:    "write `user: \"${uid}:${gid}\"`, and add only groups by number, not 0",
			Kubernetes: "write `runAsUser: ${uid}` and `runAsGroup: ${gid}` in the securityContext, and no group 0",
			OCI:        "write `\"user\": {\"uid\": ${uid}, \"gid\": ${gid}}` in process",
		},
		{For: rules(UserRootUser, UserRootGroup), Profile: "write `user: 10001`"},
	},
}

// isRoot counts -1 too: to setresuid it means "leave unchanged", and the runtime starts as root.
func isRoot(id uint32) bool { return id == 0 || id == math.MaxUint32 }
