package platform

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
)

// fix is how to mend one kind of finding, in each format's own words. Inspect output takes those of `docker run`.
type fix struct{ run, compose, kubernetes, oci string }

func everywhere(text string) fix { return fix{text, text, text, text} }

const byVerify = "only a launcher can show this: `sandvet run` does; for your own, review it and waive it on a target"

// fixTable is keyed by the checks that share a fix. Words in braces are filled in from the class.
var fixTable = map[string]fix{
	"runtime/not-gvisor fallback/allowed": {
		"write `--runtime=runsc`, and have that name lead to gVisor in daemon.json", "write `runtime: runsc`, and have that name lead to gVisor in daemon.json",
		"write `runtimeClassName: gvisor`, and give that RuntimeClass `handler: runsc`", "",
	},
	"runtime/unknown-name": {
		"write `--runtime=runsc`, or give daemon.json with --context", "write `runtime: runsc`, or give daemon.json with --context",
		"write `runtimeClassName: gvisor`, or give the RuntimeClass with --context", "",
	},
	"runtime/undefined": everywhere("add it under `runtimes` in daemon.json, as `sudo runsc install` does, and reload the daemon"),
	"runtime/elsewhere fallback/elsewhere image/elsewhere supervision/elsewhere evidence/elsewhere": everywhere(byVerify),

	"image/unpinned image/other-image": {"name it as `{image}`", "write `image: {image}`", "write `image: {image}`", ""},
	"image/built":                      everywhere("remove `build`, push the image, and write `image: {image}`"),
	"image/foreign-root":               everywhere("point root.path at the unpacked image"),

	"user/root-user user/root-group user/named": {
		"write `--user={uid}:{gid}`, and add only groups by number, not 0", "write `user: \"{uid}:{gid}\"`, and add only groups by number, not 0",
		"write `runAsUser: {uid}` and `runAsGroup: {gid}` in the securityContext, and no group 0", "write `\"user\": {\"uid\": {uid}, \"gid\": {gid}}` in process",
	},
	"capabilities/defaults":   {"add `--cap-drop=ALL`", "write `cap_drop: [ALL]`", "write `capabilities: {drop: [ALL]}` in the container's securityContext", ""},
	"capabilities/added":      {"remove this `--cap-add`", "remove it from `cap_add`", "remove it from `capabilities.add`", ""},
	"capabilities/privileged": {"remove `--privileged`", "remove `privileged: true`", "remove `privileged: true`", ""},
	"no-new-privileges/unset": {
		"add `--security-opt=no-new-privileges`", "write `security_opt: [no-new-privileges:true]`",
		"write `allowPrivilegeEscalation: false` in the container's securityContext", "write `\"noNewPrivileges\": true` in process",
	},
	"seccomp/unconfined seccomp/unread": {
		"use Docker's default profile: remove `--security-opt seccomp=...` and `--privileged`", "use Docker's default profile: remove `seccomp` from `security_opt`, and `privileged`",
		"write `seccompProfile: {type: RuntimeDefault}` in the Pod's securityContext, and not `privileged`", "add linux.seccomp as `sandvet render --as oci` prints it",
	},
	"namespaces/shared": {"remove this flag", "remove this line", "remove this line", ""},

	"network/attached network/host": {
		"write `--network=none`, and no other network", "write `network_mode: none`, and no `networks`",
		"remove any `hostNetwork`, and add a NetworkPolicy for the Pod with `policyTypes: [Ingress, Egress]` and no rules; give one that exists with --context", "",
	},
	"network/port":     {"remove this `--publish`", "remove `ports`", "remove `hostPort`", ""},
	"network/rule":     everywhere("remove the rule"),
	"network/template": everywhere("write `networkPolicy: {ingress: [], egress: []}` in the template's spec"),
	"network/hook":     everywhere("remove the hooks"),

	"rootfs/writable": {
		"add `--read-only`", "write `read_only: true`", "write `readOnlyRootFilesystem: true` in the container's securityContext", "write `\"readonly\": true` in root",
	},
	"mounts/host-path mounts/shared mounts/other-type": {
		"remove it, and copy what the task needs into a `--tmpfs` with a size", "remove it, and copy what the task needs into a `tmpfs` with a size",
		"remove it, and copy what the task needs into an `emptyDir: {medium: Memory, sizeLimit: 64Mi}`", "remove it, and copy what the task needs into a tmpfs with a size",
	},
	"mounts/unbounded mounts/above-class mounts/image-volume": {
		"mount it as `--tmpfs=PATH:size=SIZE`, within the class's size", "mount it as `tmpfs: [\"PATH:size=SIZE\"]`, within the class's size",
		"mount it as `emptyDir: {medium: Memory, sizeLimit: SIZE}`, within the class's size", "give it an option such as `size=64m`, within the class's size",
	},
	"mounts/implicit-tmp": {
		"add `--tmpfs=/tmp:size={tmp}m`", "write `tmpfs: [\"/tmp:size={tmp}m\"]`", "mount an `emptyDir: {medium: Memory, sizeLimit: {tmp}Mi}` on /tmp", "",
	},
	"mounts/masked":      everywhere("keep what must be hidden out of the sandbox, and remove this path"),
	"mounts/propagation": {kubernetes: "remove `mountPropagation`"},

	"secrets/inherited secrets/referenced": everywhere("remove it, and keep credentials outside the sandbox"),
	"secrets/token":                        everywhere("write `automountServiceAccountToken: false` in the Pod's spec"),

	"cpu/unbounded cpu/above-class": {
		"write `--cpus={cpu}`", "write `cpus: {cpu}`", "give every container `resources: {limits: {cpu: ...}}`, adding up to no more than {cpu}",
		"write `\"cpu\": {\"quota\": {quota}, \"period\": 100000}` in linux.resources",
	},
	"cpu/cgroups-ignored memory/cgroups-ignored pids/cgroups-ignored": everywhere("remove that setting"),
	"memory/unbounded memory/above-class": {
		"write `--memory={memory}m --memory-swap={memory}m`", "write `mem_limit: {memory}m` and `memswap_limit: {memory}m`",
		"give every container `resources: {limits: {memory: ...}}`, adding up to no more than {memory}Mi",
		"write `\"memory\": {\"limit\": {bytes}, \"swap\": {bytes}}` in linux.resources",
	},
	"memory/swap": {
		"give `--memory-swap` the same value as `--memory`", "give `memswap_limit` the same value as the memory limit",
		"give `requests.memory` the same value as `limits.memory`", "",
	},
	"pids/unbounded pids/above-class": {
		"write `--pids-limit={pids}`", "write `pids_limit: {pids}`", "write `podPidsLimit: {pids}` in the kubelet's settings", "write `\"pids\": {\"limit\": {pids}}` in linux.resources",
	},
	"pids/elsewhere": everywhere("write `podPidsLimit: {pids}` in the kubelet's settings, and give them with --context"),
	"supervision/unbounded supervision/above-class": everywhere("write `activeDeadlineSeconds: {wall}` on a Pod or Job, or `shutdownTime` on a Sandbox"),
}

// With no class, fixes suggest the values that a class has by default.
var suggested = spec.Class{
	Image: "NAME", UID: 10001, GID: 10001,
	Limits: spec.Limits{CPU: 1, Memory: 768 * spec.MiB, HostPids: 1024, Supervision: spec.Supervision{Wall: spec.Duration(120 * time.Second)}},
}

type fixesKey struct {
	format string
	class  *spec.Class
}

var fixesMade sync.Map

// fixesFor maps each "control/rule" to its fix. A rule that is left out keeps its control's own words.
func fixesFor(format string, class *spec.Class) map[string]string {
	if made, ok := fixesMade.Load(fixesKey{format, class}); ok {
		return made.(map[string]string)
	}
	fill, fixes := placeholders(*cmp.Or(class, &suggested)), map[string]string{}
	for checks, each := range fixTable {
		text := map[string]string{DockerRun: each.run, Inspect: each.run, Compose: each.compose, Kubernetes: each.kubernetes, OCI: each.oci}[format]
		for check := range strings.FieldsSeq(checks) {
			if fixes[check] = fill.Replace(text); class == nil {
				fixes[check] = strings.TrimSuffix(fixes[check], ", within the class's size")
			}
		}
	}
	fixesMade.Store(fixesKey{format, class}, fixes)
	return fixes
}

func placeholders(class spec.Class) *strings.Replacer {
	tmp, limits := engineTmpfsSize, class.Limits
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
		"image": class.Image, "uid": class.UID, "gid": class.GID, "cpu": strconv.FormatFloat(limits.CPU, 'f', -1, 64), "quota": limits.Quota(),
		"memory": int64(limits.Memory / spec.MiB), "bytes": int64(limits.Memory), "pids": limits.HostPids, "tmp": int64(max(tmp/spec.MiB, 1)),
		"wall": int64(time.Duration(limits.Wall).Seconds()),
	} {
		pairs = append(pairs, "{"+name+"}", fmt.Sprint(value))
	}
	return strings.NewReplacer(pairs...)
}
