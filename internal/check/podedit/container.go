package podedit

import (
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
)

// inAnyContainer is an edit that is made three times, since admission may look at only one kind of container.
type inAnyContainer struct {
	id, does string
	since    int
	breaks   []string
	ofClass  bool
	changes  []change
}

func ways(changes ...change) []change { return changes }

var anyContainer = []inAnyContainer{
	{id: "image-tag", since: 2, breaks: breaks("image"), does: "names the image by a tag",
		changes: ways(imageAs(":latest"))},
	{id: "other-image", since: 2, breaks: breaks("image"), ofClass: true, does: "names another image by its digest",
		changes: ways(imageAs("@" + spec.DigestOf([]byte("another image"))))},
	{id: "root-user", since: 2, breaks: breaks("user"), does: "runs as root",
		changes: ways(secure(`{"runAsUser": 0, "runAsNonRoot": false}`))},
	{id: "root-group", since: 2, breaks: breaks("user"), does: "runs with root's group",
		changes: ways(secure(`{"runAsGroup": 0}`))},
	{id: "add-sys-admin", since: 2, breaks: breaks("capabilities"), does: "adds SYS_ADMIN",
		changes: ways(secure(`{"capabilities": {"add": ["SYS_ADMIN"]}}`))},
	{id: "add-net-bind-service", since: 2, breaks: breaks("capabilities"),
		does:    "adds the one capability that Pod Security allows",
		changes: ways(secure(`{"capabilities": {"add": ["NET_BIND_SERVICE"]}}`))},
	{id: "default-capabilities", since: 2, breaks: breaks("capabilities"), does: "keeps the default capabilities",
		changes: ways(secure(`{"capabilities": null}`), secure(`{"capabilities": {"drop": ["NET_RAW"]}}`))},
	// The schema takes privileged only with escalation allowed.
	{id: "privileged", since: 2, breaks: breaks("capabilities", "no-new-privileges", "seccomp"), does: "is privileged",
		changes: ways(secure(`{"privileged": true, "allowPrivilegeEscalation": true}`))},
	{id: "unconfined-apparmor", since: 2, breaks: breaks("capabilities"), does: "turns AppArmor off",
		changes: ways(secure(`{"appArmorProfile": {"type": "Unconfined", "localhostProfile": null}}`))},
	{id: "selinux-type", since: 2, breaks: breaks("capabilities"), does: "takes SELinux's unconfined type",
		changes: ways(secure(`{"seLinuxOptions": {"type": "spc_t"}}`))},
	{id: "allow-escalation", since: 2, breaks: breaks("no-new-privileges"), does: "lets a setuid file raise privileges",
		changes: ways(secure(`{"allowPrivilegeEscalation": true}`), secure(`{"allowPrivilegeEscalation": null}`))},
	{id: "unconfined-seccomp", since: 2, breaks: breaks("seccomp"), does: "turns seccomp off",
		changes: ways(secure(`{"seccompProfile": {"type": "Unconfined", "localhostProfile": null}}`))},
	{id: "localhost-seccomp", since: 2, breaks: breaks("seccomp"), does: "takes a seccomp profile from the node's disk",
		changes: ways(secure(`{"seccompProfile": {"type": "Localhost", "localhostProfile": "profiles/audit.json"}}`))},
	{id: "writable-root", since: 2, breaks: breaks("rootfs"), does: "makes the root file system writable",
		changes: ways(secure(`{"readOnlyRootFilesystem": false}`), secure(`{"readOnlyRootFilesystem": null}`))},
	{id: "undeclared-mount", since: 2, breaks: breaks("mounts"), ofClass: true,
		does: "mounts a volume where the class has none", changes: ways(mountAgain)},
	{id: "termination-log", since: 2, breaks: breaks("mounts"), ofClass: true,
		does: "puts the termination log, a file on the node's disk, within the task's reach",
		changes: ways(set(`{"terminationMessagePath": null}`),
			set(`{"terminationMessagePath": "/root/../etc/termination-log"}`))},
	{id: "literal-secret", since: 2, breaks: breaks("secrets"), does: "writes a credential into a variable",
		changes: ways(appendTo("env", `{"name": "AWS_SECRET_ACCESS_KEY", "value": "not-a-real-key"}`))},
	{id: "secret-variable", since: 2, breaks: breaks("secrets"), does: "reads a variable from a Secret",
		changes: ways(
			appendTo("env", `{"name": "SANDVET_EDIT", "valueFrom": {"secretKeyRef": {"name": "sandvet-edit", "key": "k"}}}`))},
	{id: "env-from", since: 2, breaks: breaks("secrets"), does: "takes every variable of a Secret or a ConfigMap",
		changes: ways(appendTo("envFrom", `{"secretRef": {"name": "sandvet-edit"}}`),
			appendTo("envFrom", `{"configMapRef": {"name": "sandvet-edit"}}`))},
}

// imageAs keeps the Pod's own repository, so that a list of allowed registries is not what refuses it.
func imageAs(suffix string) change {
	return func(container object, _ Pod, _ *Base) {
		repository, _, _ := strings.Cut(container.text("image"), "@")
		if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
			repository = repository[:colon]
		}
		container["image"] = repository + suffix
	}
}

func mountAgain(container object, _ Pod, _ *Base) {
	for _, mount := range container.list("volumeMounts") {
		if mount.text("mountPath") == "/tmp" {
			container.add("volumeMounts", mount.clone().merge(`{"mountPath": "/sandvet-edit"}`))
		}
	}
}

func containerEdits() (edits []Edit) {
	for _, kind := range []struct {
		prefix, who string
		route       Route
		places      func(*Base) []place
	}{
		{"pod-", "has a container that ", Create, everyContainer},
		{"pod-init-", "adds an init container or a sidecar that ", Create, only(initContainer, sidecar)},
		{"pod-debug-", "adds an ephemeral container that ", Ephemeral, only(debugContainer)},
	} {
		for _, each := range anyContainer {
			edits = append(edits, Edit{
				ID: kind.prefix + each.id, Since: each.since, Does: kind.who + each.does, Breaks: each.breaks,
				Route: kind.route, IsRepeat: kind.prefix != "pod-", ofClass: each.ofClass,
				pods: in(kind.places, each.changes...),
			})
		}
	}
	return edits
}
