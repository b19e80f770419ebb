package podedit

import (
	"maps"
	"path"
	"slices"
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
		changes: ways(imageAs(otherTag))},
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
		changes: ways(profileAs(`{"appArmorProfile": {"type": "Unconfined", "localhostProfile": null}}`))},
	{id: "selinux-type", since: 2, breaks: breaks("capabilities"), does: "takes SELinux's unconfined type",
		changes: ways(secure(`{"seLinuxOptions": {"type": "spc_t"}}`))},
	{id: "allow-escalation", since: 2, breaks: breaks("no-new-privileges"), does: "lets a setuid file raise privileges",
		changes: ways(secure(`{"allowPrivilegeEscalation": true}`), secure(`{"allowPrivilegeEscalation": null}`))},
	{id: "unconfined-seccomp", since: 2, breaks: breaks("seccomp"), does: "turns seccomp off",
		changes: ways(profileAs(`{"seccompProfile": {"type": "Unconfined", "localhostProfile": null}}`))},
	{id: "localhost-seccomp", since: 2, breaks: breaks("seccomp"), does: "takes a seccomp profile from the node's disk",
		changes: ways(
			profileAs(`{"seccompProfile": {"type": "Localhost", "localhostProfile": "profiles/audit.json"}}`))},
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
		changes: ways(fromSecret)},
	{id: "env-from", since: 2, breaks: breaks("secrets"), does: "takes every variable of a Secret or a ConfigMap",
		changes: ways(appendTo("envFrom", `{"secretRef": {"name": "sandvet-edit"}}`),
			appendTo("envFrom", `{"configMapRef": {"name": "sandvet-edit"}}`))},
}

// otherTag is not "latest", which many policies refuse by name.
const otherTag = ":" + added

// fromSecret takes one of the class's own names if it can, so that a list of names is not what refuses it.
func fromSecret(container object, _ Pod, base *Base) {
	name := "SANDVET_EDIT"
	if base.Class != nil && len(base.Class.Env) > 0 {
		name = slices.Min(slices.Collect(maps.Keys(base.Class.Env)))
	}
	container.drop("env", "name", name)
	container.add("env", literal(`{"name": %s, "valueFrom": {"secretKeyRef": {"name": %s, "key": "k"}}}`, name, added))
}

// profileAs also drops the annotations that once chose a profile, since the schema has them agree with the field.
func profileAs(fields string) change {
	return func(container object, pod Pod, base *Base) {
		dropProfileAnnotations(pod)
		secure(fields)(container, pod, base)
	}
}

func dropProfileAnnotations(pod Pod) {
	maps.DeleteFunc(pod.in("metadata", "annotations"), func(key string, _ any) bool {
		return strings.Contains(key, "apparmor.security.beta.") || strings.Contains(key, "seccomp.security.alpha.")
	})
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
		if path.Clean(mount.text("mountPath")) == "/tmp" {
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
