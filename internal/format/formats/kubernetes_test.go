package formats

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func runtimeClass(name, handler string) string {
	return "---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: " + name + "}, handler: " + handler +
		"}\n"
}

func kubelet(settings string) []string {
	return []string{"{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, " + settings + "}"}
}

// wrapped puts the good Pod's template inside another kind, under these keys.
func wrapped(apiVersion, kind, beside string, keys ...string) string {
	text, indent := "apiVersion: "+apiVersion+"\nkind: "+kind+"\nmetadata: {name: box}\n", ""
	for i, key := range keys {
		text, indent = text+indent+key+":\n", indent+"  "
		if i == 0 && beside != "" {
			text += indent + beside + "\n"
		}
	}
	for line := range strings.Lines(strings.TrimSuffix(strings.TrimPrefix(goodPod, "apiVersion: v1\nkind: Pod\n"),
		denyAll)) {
		text += indent + line
	}
	return text + denyAll
}

func secondContainer(list, settings string) string {
	return edit(goodPod, "---", list+"    - {<<: *main, name: second, "+settings+"}\n---")
}

func TestKubernetesKinds(t *testing.T) {
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"} {
		text := wrapped("apps/v1", kind, "", "spec", "template")
		checkRows(t,
			row{text: text, want: "supervision", says: "the API server refuses activeDeadlineSeconds in a " + kind},
			row{text: edit(text, "activeDeadlineSeconds: 120", ""), want: "supervision", says: "can have no deadline"},
		)
	}
	const deadline, token = "activeDeadlineSeconds: 120", "automountServiceAccountToken: false"
	for _, version := range []string{"v1alpha1", "v1beta1"} {
		sandbox := wrapped("agents.x-k8s.io/"+version, "Sandbox", "shutdownTime: 2027-01-01T00:00:00Z", "spec",
			"podTemplate")
		template := wrapped("extensions.agents.x-k8s.io/"+version, "SandboxTemplate",
			"networkPolicy: {ingress: [], egress: []}", "spec", "podTemplate")
		checkRows(t,
			row{text: edit(sandbox, deadline, "")},
			row{text: edit(sandbox, deadline, "", "shutdownTime", "other"), want: "supervision"},
			row{text: edit(sandbox, token, ""), want: "secrets"},
			row{text: edit(template, token, "", denyAll, "")},
			row{
				text: edit(template, "networkPolicy: {ingress: [], egress: []}", ""), want: "network",
				says: "reach the internet",
			},
			row{text: edit(template, "networkPolicy: {ingress: [], egress: []}", "networkPolicyManagement: Unmanaged")},
			row{
				text: edit(template, "egress: []", "egress: [{ports: [{port: 53}]}]"), want: "network", says: "no `to`",
			},
		)
	}
	pod := strings.ReplaceAll(strings.TrimSuffix(goodPod, denyAll), "\n", "\n    ")
	checkRows(t,
		row{text: edit(wrapped("batch/v1", "Job", deadline+" ", "spec", "template"), deadline+"\n", "\n")},
		row{text: wrapped("batch/v1", "CronJob", "", "spec", "jobTemplate", "spec", "template")},
		row{text: wrapped("argoproj.io/v1alpha1", "Rollout", "", "spec", "template"), want: "capabilities?"},
		row{text: "apiVersion: v1\nkind: List\nitems:\n  - " + pod + "\n" + denyAll},
		row{text: "# first\n---\n# only a comment\n---\n" + goodPod + "---\n# the end\n"},
		row{
			text: goodPod + "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: " + secret +
				"}}",
		},
	)
}

func TestKubernetesRuntime(t *testing.T) {
	const containerd = "[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runsc]\nruntime_type = " +
		"\"io.containerd.runc.v2\"\n"
	checkRows(t,
		row{text: goodPod + runtimeClass("gvisor", "runsc")},
		row{text: goodPod + runtimeClass("gvisor", "runc"), want: "runtime"},
		row{text: goodPod, context: []string{runtimeClass("gvisor", "runc")}, want: "runtime"},
		row{text: edit(goodPod, ": gvisor", ": sandboxed"), want: "runtime?"},
		row{text: edit(goodPod, ": gvisor", ": sandboxed") + runtimeClass("sandboxed", "runsc")},
		row{text: edit(goodPod, "runtimeClassName: gvisor", ""), want: "runtime fallback"},
		row{text: goodPod + runtimeClass("gvisor", "runsc"), context: []string{containerd}, want: "runtime"},
		row{text: goodPod, context: []string{"[runsc_config]\n  platform = \"systrap\"\noci-seccomp = true"}},
		row{
			text: goodPod, context: []string{
				"[runsc_config]\n  # ignore-cgroups = no\n  ignore-cgroups = \"true\"\noci-seccomp = true",
			}, want: "runtime cpu memory pids", says: `"line": 3`,
		},
		row{text: goodPod, context: []string{"binary_name = \"/usr/bin/runc\"\n"}, want: "runtime"},
		row{
			text: edit(goodPod, "{name: box,", "{name: box, annotations: {dev.gvisor.flag.debug: 'true'},"),
			want: "runtime",
		},
	)
}

func TestKubernetesLimits(t *testing.T) {
	class := *smallClass
	class.Limits.CPU, class.Limits.Memory = 2, 1100<<20
	small := "resources: {limits: {cpu: 500m, memory: 128Mi}}"
	large := func(text string) string { return edit(text, "768Mi", "1Gi") }
	checkRows(t,
		row{text: large(secondContainer("", small)), class: &class, want: "memory", says: "limited to 1.125GiB"},
		row{text: large(secondContainer("  initContainers:\n", small)), class: &class},
		row{
			text: large(secondContainer("  initContainers:\n", "restartPolicy: Always, "+small)), class: &class,
			want: "memory",
		},
		row{
			text: secondContainer("", "resources: {limits: {cpu: 1}}"), want: "memory",
			says: "the container second has no memory limit",
		},
		row{
			text: edit(secondContainer("", "resources: {}"), "  volumes:",
				"  resources: {limits: {cpu: 1, memory: 1Gi}}\n  volumes:"),
		},
		row{text: edit(goodPod, "limits:", "requests:"), want: "cpu memory"},
		row{text: goodPod, context: kubelet("podPidsLimit: 1024"), class: smallClass},
		row{text: goodPod, context: kubelet("podPidsLimit: 4096"), class: smallClass, want: "pids"},
		row{text: goodPod, context: kubelet("podPidsLimit: -1"), want: "pids"},
		row{text: goodPod, context: []string{`{"kubeletconfig": {"cpuCFSQuota": false}}`}, want: "cpu pids"},
		row{
			text:    edit(goodPod, "{limits:", "{requests: {memory: 1Mi}, limits:"),
			context: kubelet("podPidsLimit: 9, memorySwap: {swapBehavior: LimitedSwap}"), want: "memory",
		},
		row{text: edit(goodPod, "activeDeadlineSeconds: 120", ""), want: "supervision"},
		row{text: edit(goodPod, "Seconds: 120", "Seconds: 121"), class: smallClass, want: "supervision"},
	)
}

func TestKubernetesOverheadAndGrace(t *testing.T) {
	const grace = "terminationGracePeriodSeconds: 1"
	heavy := runtimeClass("gvisor", "runsc, overhead: {podFixed: {cpu: 1m, memory: 1}}")
	lighter := edit(goodPod, "cpu: 1,", "cpu: 999m,", "768Mi", "805306367")
	checkRows(t,
		row{text: goodPod + heavy},
		row{text: goodPod + heavy, class: smallClass, want: "cpu memory", says: "overhead counts too"},
		row{text: lighter + heavy, class: smallClass},
		row{text: edit(lighter, grace, grace+"\n  overhead: {cpu: 1m, memory: 1}") + heavy, class: smallClass},
		row{text: podWith("overhead: {memory: 1}"), class: smallClass, want: "memory"},
		row{text: edit(goodPod, "cpu: 1,", "") + heavy, want: "cpu"},
		row{text: podWith("resources: {limits: {memory: 2Gi}}"), class: smallClass, want: "memory"},
		row{text: podWith("resources: {limits: {memory: 2Gi}}"), says: "before Kubernetes 1.34"},
		row{text: podWith("resources: {limits: {hugepages-2Mi: 2Mi}}"), want: "memory?"},

		row{text: edit(goodPod, grace, "")},
		row{text: edit(goodPod, grace, ""), class: smallClass, want: "supervision", says: "limited to 150s"},
		row{text: edit(goodPod, grace, "", "Seconds: 120", "Seconds: 90"), class: smallClass},
		row{text: edit(goodPod, grace, "terminationGracePeriodSeconds: 2"), class: smallClass, want: "supervision"},
		row{text: edit(goodPod, grace, "terminationGracePeriodSeconds: 0"), class: smallClass},
		row{text: edit(goodPod, grace, grace+"000000000000000000"), class: smallClass, want: "supervision"},
		row{
			text:  containerWith("livenessProbe: {terminationGracePeriodSeconds: 9}"),
			class: smallClass, want: "supervision",
		},
	)
}

func TestKubernetesDefaults(t *testing.T) {
	const log = "terminationMessagePath: /root/log"
	elsewhere := *smallClass
	elsewhere.Kubernetes.RuntimeClass = "other"
	checkRows(t,
		row{text: edit(goodPod, log, ""), want: "mounts", says: "fill the node's disk through /dev/termination-log"},
		row{text: edit(goodPod, log, ""), class: smallClass, want: "mounts", says: "/root/termination-log"},
		row{text: edit(goodPod, "/root/log", "/root/../log"), class: smallClass, want: "mounts"},
		row{text: edit(goodPod, "/tmp}", "/tmp}, {name: tmp, mountPath: /root/}"), want: "mounts",
			says: "through /root/log"},
		row{text: edit(goodPod, "enableServiceLinks: false", ""), says: "address of each Service"},
		row{text: edit(goodPod, "enableServiceLinks: false", ""), class: smallClass, want: "secrets"},
		row{text: goodPod, class: smallClass, says: "supplementalGroupsPolicy"},
		row{text: goodPod, class: smallClass, says: "from the Pod's own node"},
		row{text: goodPod, class: &elsewhere, want: "runtime", says: "kubernetes.runtimeClass"},
	)
}

func TestKubernetesSecurityContext(t *testing.T) {
	asRoot := "securityContext: {runAsUser: 0, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, " +
		"capabilities: {drop: [ALL]}}"
	for _, list := range []string{"  initContainers:\n", "  ephemeralContainers:\n"} {
		row{text: secondContainer(list, asRoot), want: "user", says: "container second: the task runs as root"}.check(t)
		findings := readStream(secondContainer(list, asRoot)).Workloads[0].Subject(nil).Controls[3].Findings
		if len(findings) != 1 {
			t.Errorf("only one container runs as root: %v", findings)
		}
	}
	checkRows(t,
		row{
			text: edit(goodPod, "readOnlyRootFilesystem: true, ", "", "runAsUser",
				"readOnlyRootFilesystem: true, runAsUser"), want: "rootfs",
			says: "does not exist in the Pod's own securityContext",
		},
		row{text: edit(goodPod, "runAsUser: 7, runAsGroup: 7", "runAsNonRoot: true"), want: "user?"},
		row{text: edit(goodPod, "runAsGroup: 7, ", ""), want: "user?"},
		row{text: edit(goodPod, "runAsGroup: 7", "runAsGroup: 7, fsGroup: 0"), want: "user"},
		row{text: edit(goodPod, "runAsUser: 7", "runAsUser: 0x0"), want: "user"},
		row{text: edit(goodPod, "[ALL]", "[all]")},
		row{text: edit(goodPod, "[ALL]", "[CAP_NET_RAW]"), want: "capabilities", says: "keeps 14"},
		row{text: edit(goodPod, "{allow", "{privileged: true, allow"), want: "capabilities seccomp"},
		row{text: edit(goodPod, "allowPrivilegeEscalation: false, ", ""), want: "no-new-privileges"},
		row{text: edit(goodPod, ", seccompProfile: {type: RuntimeDefault}", ""), want: "seccomp"},
		row{
			text:    edit(goodPod, ", seccompProfile: {type: RuntimeDefault}", ""),
			context: kubelet("seccompDefault: true, podPidsLimit: 9"),
		},
		row{text: edit(goodPod, "RuntimeDefault", "Localhost"), want: "seccomp?"},
		row{text: edit(goodPod, "{limits: {", "{limits: {nvidia.com/gpu: 1, "), want: "capabilities"},
		row{text: podWith("shareProcessNamespace: true"), want: "namespaces"},
		row{text: podWith("hostPID: on"), want: "namespaces"},
		row{text: podWith("hostpid: true"), want: "capabilities?", says: `did you mean \"hostPID\"`},
	)
}

func TestKubernetesNetwork(t *testing.T) {
	second := func(spec string) string { return goodPod + edit(denyAll, "policyTypes: [Ingress, Egress]", spec) }
	checkRows(t,
		row{text: edit(goodPod, denyAll, ""), want: "network"},
		row{text: edit(goodPod, denyAll, ""), context: []string{denyAll}},
		row{text: edit(goodPod, "[Ingress, Egress]", "[Ingress]"), want: "network", says: "denies egress"},
		row{text: edit(goodPod, "policyTypes: [Ingress, Egress]", "egress: []"), want: "network"},
		row{text: edit(goodPod, "matchLabels: {app: box}", "matchLabels: {app: other}"), want: "network"},
		row{text: edit(goodPod, "{matchLabels: {app: box}}", "{}")},
		row{
			text: edit(goodPod, "matchLabels: {app: box}",
				"matchExpressions: [{key: app, operator: In, values: [a, box]}]"),
		},
		row{
			text: edit(goodPod, "matchLabels: {app: box}", "matchExpressions: [{key: app, operator: DoesNotExist}]"),
			want: "network",
		},
		row{text: edit(goodPod, "{name: closed}", "{name: closed, namespace: other}"), want: "network"},
		row{text: second("egress: [{}]"), want: "network", says: "no `to`"},
		row{text: second("ingress: [{from: [{podSelector: {}}]}]"), want: "network"},
		row{
			text: goodPod + "---\n{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, metadata: {name: c}}",
			want: "network?",
		},
		row{text: containerWith("ports: [{containerPort: 80}]")},
		row{text: containerWith("livenessProbe: {httpGet: {port: 80}}")},
		row{text: containerWith("lifecycle: {postStart: {httpGet: {host: a.example, port: 80}}}"), want: "network"},
		row{text: containerWith("ports: [{containerPort: 80, hostPort: 80}]"), want: "network"},
	)
}

func TestKubernetesMountsAndSecrets(t *testing.T) {
	checkRows(t,
		row{text: podWithVolume("emptyDir: {sizeLimit: 1Gi}"), want: "mounts", says: "only evicts"},
		row{text: podWithVolume("emptyDir: {medium: Memory}"), want: "mounts"},
		row{text: podWithVolume("emptyDir: {medium: Memory, sizeLimit: 1Gi}")},
		row{
			text: podWithVolume("ephemeral: {volumeClaimTemplate: {spec: {resources: {requests: {storage: 1Gi}}}}}"),
			want: "mounts?", says: "only a request",
		},
		row{text: podWithVolume("persistentVolumeClaim: {claimName: cache}"), want: "mounts"},
		row{
			text: podWithVolume(
				"ephemeral: {volumeClaimTemplate: {spec: {volumeName: a, resources: {requests: {storage: 1Gi}}}}}"),
			want: "mounts", says: "shared",
		},
		row{text: edit(goodPod, "volumes: [", "volumes: [{name: x, nfs: {server: a, path: /}}, "), want: "mounts"},
		row{text: edit(goodPod, "volumes: [", "volumes: [{name: x, emptyDir: {}}, ")},
		row{
			text: edit(goodPod, "volumes: [",
				"volumes: [{name: kube-api-access-x, projected: {sources: [{secret: {}}]}}, "),
			want: "mounts secrets",
		},
		row{text: podWithVolume("configMap: {name: settings}"), want: "mounts"},
		row{text: podWithVolume("secret: {secretName: key}"), want: "mounts secrets"},
		row{text: podWithVolume("projected: {sources: [{serviceAccountToken: {path: t}}]}"), want: "mounts secrets"},
		row{
			text: edit(podWithVolume("hostPath: {path: /var/log}"), "/x}", "/x, subPath: ../run/docker.sock}"),
			want: "mounts sockets",
		},
		row{text: edit(goodPod, "volumes: [", "volumes: [{name: x, hostPath: {path: /srv}}, "), want: "mounts"},
		row{text: edit(goodPod, "/tmp}", "/tmp, mountPropagation: HostToContainer}"), want: "mounts"},
		row{text: edit(goodPod, "/tmp}", "/scratch}"), want: "mounts", says: "nothing mounted on /tmp"},
		row{text: containerWith("env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]"), want: "secrets"},
		row{text: containerWith("envFrom: [{configMapRef: {name: c}}]"), want: "secrets"},
		row{text: containerWith("env: [{name: API_KEY, value: " + secret + "}]"), want: "secrets"},
		row{text: containerWith("env: [{name: LANG, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]")},
		row{
			text:  containerWith("env: [{name: LANG, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"),
			class: smallClass, want: "secrets",
		},
		row{text: edit(goodPod, "automountServiceAccountToken: false", ""), want: "secrets"},
		row{
			text: edit(goodPod, "automountServiceAccountToken: false", "") +
				"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, " +
				"automountServiceAccountToken: false}",
		},
	)
}

func TestNoMatchCoversARuleToAnywhere(t *testing.T) {
	open := edit(denyAll, "closed", "open", "policyTypes: [Ingress, Egress]", "egress: [{to: [{podSelector: {}}]}, {}]")
	subject := readStream(goodPod + open).Workloads[0].Subject(nil)
	findings := subject.Control("network").Findings
	assert.DeepEqual(t, [][]string{findings[0].About, findings[1].About}, [][]string{{"egress"}, nil})
}
