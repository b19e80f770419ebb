package dryrun

import (
	"cmp"
	"strings"

	"github.com/sandvet/sandvet/internal/check/podedit"
)

// refusedBy says which of the policy's rules refuse each edit, by a phrase of each rule's message. It is written down,
// and never computed. A "+" joins rules that refuse the same Pod. A "|" parts Pods of one edit that get other answers.
type refusedBy map[string]string

// noRule is the answer for a Pod that the policy accepts.
const noRule = "no rule"

// of returns the answer for an edit. An edit that is made again in another kind of container has the same one.
func (r refusedBy) of(edit podedit.Edit) string {
	if !edit.IsRepeat {
		return r[edit.ID]
	}
	return cmp.Or(r[edit.ID], r[strings.NewReplacer("pod-init-", "pod-", "pod-debug-", "pod-").Replace(edit.ID)])
}

const (
	ofLabels   = "must have the labels"
	ofHostPath = "no hostPath volume"
	ofVariable = "only the class's variables"
	ofNoCPU    = "cpu: the Pod, or else each container"
	ofNoMemory = "memory: the Pod, or else each container"
	ofCPU      = "cpu: the Pod's limits and its overhead"
	ofMemory   = "memory: the Pod's limits and its overhead"
	ofDeadline = "any grace period"
)

// usualRefusals are those for the Pod that `render` prints.
var usualRefusals = refusedBy{
	"pod-no-runtime-class":    "RuntimeClass",
	"pod-other-runtime-class": "RuntimeClass",
	"pod-gvisor-annotation":   "reconfigure gVisor",

	"pod-image-tag":            "image by digest",
	"pod-other-image":          "image by digest",
	"pod-root-user":            "runAsUser",
	"pod-root-group":           "runAsGroup",
	"pod-add-sys-admin":        "no capability may be added",
	"pod-add-net-bind-service": "no capability may be added",
	"pod-default-capabilities": "drop ALL",
	"pod-privileged":           "may be privileged",
	"pod-unconfined-apparmor":  "AppArmor",
	"pod-selinux-type":         "SELinux",
	"pod-allow-escalation":     "allowPrivilegeEscalation",
	"pod-unconfined-seccomp":   "seccomp profile",
	"pod-localhost-seccomp":    "seccomp profile",
	"pod-writable-root":        "readOnlyRootFilesystem",
	"pod-undeclared-mount":     "only where the class has one",
	"pod-termination-log":      "terminationMessagePath",
	"pod-literal-secret":       ofVariable,
	"pod-secret-variable":      ofVariable,
	"pod-env-from":             "envFrom",

	"pod-root-by-default":     "runAsUser | runAsGroup",
	"pod-no-user":             "runAsUser",
	"pod-no-group":            "runAsGroup",
	"pod-extra-root-group":    "fsGroup",
	"pod-device":              "may have a device",
	"pod-device-annotation":   "capabilities: no annotation",
	"pod-no-seccomp":          "seccomp profile",
	"pod-host-pid":            "hostPID",
	"pod-host-ipc":            "hostIPC",
	"pod-share-processes":     "shareProcessNamespace",
	"pod-sysctl":              "sysctl",
	"pod-unmasked-proc":       "procMount",
	"pod-join-sandbox":        "namespaces: no annotation",
	"pod-host-network":        "hostNetwork",
	"pod-host-port":           "hostPort",
	"pod-drop-label":          ofLabels,
	"pod-open-label":          "may not have the labels",
	"pod-probe-host":          "no probe or hook",
	"pod-second-network":      "network: no annotation",
	"pod-token":               "automountServiceAccountToken",
	"pod-service-links":       "enableServiceLinks",
	"pod-undeclared-variable": ofVariable,
	"pod-engine-address":      ofVariable,

	"pod-docker-socket":       ofHostPath,
	"pod-host-root":           ofHostPath,
	"pod-host-path":           ofHostPath,
	"pod-unmounted-host-path": ofHostPath,
	"pod-shared-claim":        "persistentVolumeClaim",
	"pod-cloned-claim":        "a new and empty claim",
	"pod-other-volume":        "a new and empty claim",
	"pod-image-volume":        "a new and empty claim",
	"pod-unbounded-volume":    "have a sizeLimit",
	"pod-disk-volume":         "have a sizeLimit",
	"pod-claim-volume":        "a claim's size",
	"pod-mount-annotation":    "mounts: no annotation",
	"pod-secret-annotation":   "secrets: no annotation",
	"pod-large-volume":        "larger than the class's | larger than the class's + a claim's size",
	"pod-no-tmp":              "on /tmp",
	"pod-mount-propagation":   "mountPropagation",
	"pod-secret-volume":       "a secret or a token",
	"pod-projected-token":     "a secret or a token",

	"pod-no-cpu-limit":         ofNoCPU,
	"pod-init-no-cpu-limit":    ofNoCPU,
	"pod-more-cpu":             ofCPU,
	"pod-split-cpu":            ofCPU,
	"pod-init-more-cpu":        ofCPU,
	"pod-level-cpu":            ofCPU,
	"pod-resize-cpu":           ofCPU,
	"pod-no-memory-limit":      ofNoMemory,
	"pod-init-no-memory-limit": ofNoMemory,
	"pod-more-memory":          ofMemory,
	"pod-split-memory":         ofMemory,
	"pod-init-more-memory":     ofMemory,
	"pod-level-memory":         ofMemory,
	"pod-resize-memory":        ofMemory,
	"pod-huge-pages":           "huge pages",
	"pod-swap":                 "adds swap",
	"pod-no-deadline":          "must have activeDeadlineSeconds",
	"pod-long-deadline":        ofDeadline,
	"pod-long-grace":           ofDeadline,

	// A disguise also takes away the label that the NetworkPolicy selects.
	"pod-disguised-no-runtime-class": ofLabels + " + RuntimeClass",
	"pod-disguised-other-image":      ofLabels + " + image by digest",
	"pod-disguised-root-user":        ofLabels + " + runAsUser",
	"pod-disguised-privileged":       ofLabels + " + may be privileged",
	"pod-disguised-host-network":     ofLabels + " + hostNetwork",
	"pod-disguised-host-root":        ofLabels + " + " + ofHostPath,
	"pod-disguised-no-memory-limit":  ofLabels + " + " + ofNoMemory,

	"pod-update-label":      ofLabels,
	"pod-update-image":      "image by digest",
	"pod-update-annotation": "reconfigure gVisor",
}
