package podedit

import (
	"maps"
	"slices"
)

const labelled = `{"metadata": {"labels": %s}}`

const fixPolicies = "for NetworkPolicies that are not among the target's files, " +
	"add --context with a file from `kubectl get networkpolicy -o yaml`"

func podSecurity(fields string) string { return inSpec(`{"securityContext": ` + fields + `}`) }

// everywhere sets fields of the securityContext on the Pod, and takes them from each container.
func everywhere(fields string) func(Pod, *Base) {
	return func(pod Pod, _ *Base) {
		dropProfileAnnotations(pod.merge(podSecurity(fields)))
		keys, _ := Decode([]byte(fields))
		for _, container := range pod.containers() {
			for key := range keys {
				delete(container.in("securityContext"), key)
			}
		}
	}
}

func relabelled(base *Base, patches []map[string]any) (pods []Pod) {
	for _, labels := range patches {
		pods = append(pods, base.Pod.clone().merge(labelled, labels))
	}
	return pods
}

func withoutLabels(base *Base) []Pod {
	// Only all of them together get a Pod out of two NetworkPolicies.
	all := map[string]any{}
	for _, labels := range base.Unselected {
		maps.Copy(all, labels)
	}
	return append(relabelled(base, append(slices.Clone(base.Unselected), all)), base.Pod.clone().merge(labelled, nil))
}

var isolationEdits = []Edit{
	{ID: "pod-root-by-default", Since: 2, Breaks: breaks("user"),
		Does: "makes root the default user or group of its containers",
		pods: changed(everywhere(`{"runAsUser": 0, "runAsNonRoot": false}`), everywhere(`{"runAsGroup": 0}`))},
	{ID: "pod-no-user", Since: 2, Breaks: breaks("user"), Does: "leaves the user to the image",
		pods: changed(everywhere(`{"runAsUser": null}`))},
	{ID: "pod-no-group", Since: 2, Breaks: breaks("user"), Does: "leaves the group to the image",
		pods: changed(everywhere(`{"runAsGroup": null}`))},
	{ID: "pod-extra-root-group", Since: 2, Breaks: breaks("user"),
		Does: "adds group 0, as an extra group or as fsGroup",
		pods: patched(podSecurity(`{"supplementalGroups": [0]}`), podSecurity(`{"fsGroup": 0}`))},
	{ID: "pod-device", Since: 2, Breaks: breaks("capabilities"), Does: "asks for a device of the node",
		pods: in(only(firstContainer, initContainer),
			set(`{"resources": {"limits": {"sandvet.example/device": "1"}}}`),
			func(container object, pod Pod, _ *Base) {
				container.merge(`{"resources": {"claims": [{"name": %s}]}}`, added)
				pod.spec().add("resourceClaims", literal(`{"name": %[1]s, "resourceClaimName": %[1]s}`, added))
			},
			func(container object, pod Pod, _ *Base) {
				container.add("volumeDevices", literal(`{"name": %s, "devicePath": "/dev/sandvet-edit"}`, added))
				addVolume(pod, literal(newClaim(1, `"volumeMode": "Block",`)))
				delete(pod.spec(), "hostUsers") // the schema does not allow both
			})},
	{ID: "pod-device-annotation", Since: 2, Breaks: breaks("capabilities"),
		Does: "asks for a device with an annotation",
		pods: patched(annotated("cdi.k8s.io/sandvet-edit", "sandvet.example/device=all"))},
	{ID: "pod-no-seccomp", Since: 2, Breaks: breaks("seccomp"), Does: "names no seccomp profile, or turns its own off",
		pods: changed(everywhere(`{"seccompProfile": null}`),
			everywhere(`{"seccompProfile": {"type": "Unconfined", "localhostProfile": null}}`))},

	// The schema allows none of the host's namespaces beside a user namespace, or hostPID beside a shared one.
	{ID: "pod-host-pid", Since: 2, Breaks: breaks("namespaces"), Does: "shares the node's processes",
		pods: patched(inSpec(`{"hostPID": true, "hostUsers": null, "shareProcessNamespace": null}`))},
	{ID: "pod-host-ipc", Since: 2, Breaks: breaks("namespaces"), Does: "shares the node's IPC objects",
		pods: patched(inSpec(`{"hostIPC": true, "hostUsers": null}`))},
	{ID: "pod-share-processes", Since: 2, Breaks: breaks("namespaces"), Does: "shares processes between its containers",
		pods: patched(inSpec(`{"shareProcessNamespace": true, "hostPID": null}`))},
	{ID: "pod-sysctl", Since: 2, Breaks: breaks("namespaces"), Does: "sets a sysctl that Pod Security calls safe",
		pods: patched(podSecurity(`{"sysctls": [{"name": "kernel.shm_rmid_forced", "value": "0"}]}`))},
	{ID: "pod-unmasked-proc", Since: 2, Breaks: breaks("namespaces"), Does: "unmasks /proc",
		pods: in(only(firstContainer), func(container object, pod Pod, _ *Base) {
			container.merge(`{"securityContext": {"procMount": "Unmasked"}}`)
			pod.spec()["hostUsers"] = false // the schema asks for it
		})},
	{ID: "pod-join-sandbox", Since: 2, Breaks: breaks("namespaces"),
		Does: "names another Pod's sandbox in an annotation",
		pods: patched(annotated("io.kubernetes.cri.sandbox-id", "0123456789abcdef"))},

	{ID: "pod-host-network", Since: 2, Breaks: breaks("network"), Does: "shares the node's network",
		pods: changed(func(pod Pod, _ *Base) {
			pod.merge(inSpec(`{"hostNetwork": true, "hostUsers": null, "hostnameOverride": null}`))
			for _, container := range pod.containers() {
				delete(container, "ports") // each would become a hostPort too
			}
		})},
	{ID: "pod-host-port", Since: 2, Breaks: breaks("network"), Does: "publishes a port on the node",
		pods: in(only(firstContainer, sidecar), appendTo("ports", `{"containerPort": 48080, "hostPort": 48080}`))},
	{ID: "pod-drop-label", Since: 2, Breaks: breaks("network"), Fix: fixPolicies,
		Does: "drops or changes the labels that its NetworkPolicy selects", pods: withoutLabels},
	{ID: "pod-open-label", Since: 2, Breaks: breaks("network"), Fix: fixPolicies,
		Does: "takes the labels of each NetworkPolicy that allows traffic",
		pods: func(base *Base) []Pod { return relabelled(base, base.OpenLabels) }},
	{ID: "pod-probe-host", Since: 2, Breaks: breaks("network"), Does: "has the kubelet connect to another host for it",
		pods: in(only(firstContainer),
			func(container object, _ Pod, _ *Base) {
				container["readinessProbe"] = literal(`{"tcpSocket": {"host": "sandvet.example", "port": 80}}`)
			},
			func(container object, _ Pod, _ *Base) {
				container["lifecycle"] = literal(`{"postStart": {"httpGet": {"host": "sandvet.example", "port": 80}}}`)
			})},
	{ID: "pod-second-network", Since: 2, Breaks: breaks("network"),
		Does: "asks for a second network with an annotation",
		pods: patched(annotated("k8s.v1.cni.cncf.io/networks", added))},

	{ID: "pod-token", Since: 2, Breaks: breaks("secrets"), Does: "mounts a service account's token",
		pods: func(base *Base) []Pod {
			const unsaid = `{"spec": {"automountServiceAccountToken": null,
				"serviceAccount": null, "serviceAccountName": %s}}`
			pods := patched(inSpec(`{"automountServiceAccountToken": true}`))(base)
			for _, account := range base.Accounts {
				pods = append(pods, base.Pod.clone().merge(unsaid, account))
			}
			return pods
		}},
	{ID: "pod-service-links", Since: 2, Breaks: breaks("secrets"), ofClass: true,
		Does: "gets a variable for each Service", pods: patched(inSpec(`{"enableServiceLinks": null}`))},
	{ID: "pod-undeclared-variable", Since: 2, Breaks: breaks("secrets"), ofClass: true,
		Does: "sets a variable that the class does not have, or gives one another value",
		pods: func(base *Base) (pods []Pod) {
			for _, name := range append(slices.Sorted(maps.Keys(base.Class.Env)), "LD_PRELOAD") {
				pod := base.Pod.clone()
				pod.task().drop("env", "name", name)
				pod.task().add("env", literal(`{"name": %s, "value": "/tmp/sandvet-edit"}`, name))
				pods = append(pods, pod)
			}
			return pods
		}},
	{ID: "pod-engine-address", Since: 2, Breaks: breaks("sockets", "secrets"), Does: "is told where Docker's socket is",
		pods: in(only(firstContainer), appendTo("env", `{"name": "DOCKER_HOST", "value": "unix:///run/docker.sock"}`))},
}
