package formats

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/verdict"
)

func object(apiVersion, kind, rest string) string {
	return "---\n{apiVersion: " + apiVersion + ", kind: " + kind + ", " + rest + "}\n"
}

func TestCredentialsAreKnownByNameAndByValue(t *testing.T) {
	for _, harmless := range []string{
		"TOKEN_LIMIT=9", "LOGIN_TOKEN_URL=https://a.example:8443/b@c", "CACHE_KEY=v2", "SECRETARIAT=north",
		"PASSWORDLESS=true", "PASSWORD_MIN_LENGTH=8", "SSH_PUBLIC_KEY=a", "REPO=ssh://git@a.example/b",
	} {
		row{text: runWith("-e " + harmless)}.check(t)
	}
	for _, name := range strings.Fields(`SECRET_KEY MODEL_KEY CACHE_SECRET_KEY SECRET_CACHE_KEY
		GITHUB_TOKEN_RO DBPASSWORD PASSWORDLESS_TOKEN SECRET_URL`) {
		row{text: runWith("-e " + name + "=" + secret), want: "secrets"}.check(t)
	}
	for _, value := range []string{
		"postgres://app:%s@db/app", "redis://:%s@cache", "app:%s@tcp(db)/app", "host=db password=%s",
		"https://a.example/TOKEN_URL?api_key=%s",
	} {
		text := runWith("-e 'TOKEN_URL=" + strings.ReplaceAll(value, "%s", secret) + "'")
		row{text: text, want: "secrets", says: "the value of TOKEN_URL"}.check(t)
	}
}

func TestRuntimeSettings(t *testing.T) {
	const toml = "[runsc_config]\noci-seccomp = \"true\"\n"
	const shim = `{"runtimeType": "io.containerd.runsc.v1"`
	systemd := kubelet("cgroupDriver: systemd, podPidsLimit: 256")
	checkRows(t,
		row{text: goodRun, context: runscWith(`"--strace=false", "--platform=auto", "--panic-log=/var/log/a"`)},
		row{text: goodRun, context: runscWith(`"--overlay2=root:memory,size=64m", "-debug=0"`)},
		row{text: goodRun, context: runscWith(`"--strace"`), want: "runtime"},
		row{text: goodRun, context: runscWith(`"--overlay2=all:dir=/,size=64m"`), want: "runtime"},
		row{text: goodRun, context: runscWith(`"--made-up=false"`), want: "runtime"},
		row{text: goodRun, context: daemonWith(`{"path": "runsc"}`), want: "seccomp?", says: "--oci-seccomp"},
		row{text: goodRun, context: append(runscWith(""), daemonWith(`{"path": "runsc"}`)...), want: "seccomp?"},
		row{text: goodRun, context: daemonWith(shim + "}"), want: "seccomp?", says: "ConfigPath"},
		row{text: goodRun, context: append(daemonWith(shim+"}"), toml), want: "seccomp?"},
		row{text: goodRun, context: append(daemonWith(shim+`, "options": {"ConfigPath": "/runsc.toml"}}`), toml)},
		row{text: goodPod, context: []string{"[runsc_config]\n"}, want: "seccomp?"},
		row{text: goodPod, context: append(systemd, toml), want: "cpu? memory? pids?", says: "systemd-cgroup"},
		row{text: goodPod, context: append(systemd, toml+`systemd-cgroup = "false"`), want: "cpu? memory? pids?"},
		row{text: goodPod, context: append(systemd, toml+`systemd-cgroup = "true"`)},
		row{text: goodPod, context: systemd, says: "under the systemd driver"},
		row{
			text:    edit(goodRun, "--security-opt=no-new-privileges", ""),
			context: []string{`{"no-new-privileges": "off"}`}, want: "no-new-privileges",
		},
	)
}

func TestWarningsAndNotes(t *testing.T) {
	id := pinned[strings.Index(pinned, "@")+1:]
	checkRows(t,
		row{text: runWith("--pids-limit=16"), says: "gVisor cannot start under a limit of 16"},
		row{text: goodPod, context: kubelet("podPidsLimit: 16"), says: "too-few-pids"},
		row{text: edit(goodPod, "[ALL]", "[all, NET_RAWW]"), says: `did you mean \"NET_RAW\"`},
		row{text: goodRun, says: "the image may add a VOLUME"},
		row{text: goodRun, says: "max-size"},
		row{text: edit(goodRun, pinned, id)},
		row{text: edit(goodInspect, pinned, id[len("sha256:"):]), class: smallClass},
		row{text: edit(goodCompose, pinned, edit(id, "aaaa", "bbbb")), class: smallClass, want: "image?"},
		row{text: edit(goodRun, pinned, "aaaaaaaaaaaa"), want: "image"},
	)
	assert.Check(t, is.Len(readStream(goodRun).Workloads[0].Subject(nil).Warnings, 0))
}

func TestAFixNamesItsFieldAndAsksOnlyForWhatIsMissing(t *testing.T) {
	containerd := "[plugins.cri.containerd.runtimes.runsc]\nruntime_type = \"io.containerd.kata.v2\"\n"
	checkRows(t,
		row{text: goodPod + runtimeClass("gvisor", "runsc-kvm"), want: "runtime?",
			says: "give containerd's config.toml"},
		row{text: goodPod + runtimeClass("gvisor", "runc"), want: "runtime", says: `"give the RuntimeClass`},
		row{
			text: goodPod + runtimeClass("gvisor", "runsc"), context: []string{containerd}, want: "runtime?",
			says: "runtime_type",
		},
		row{text: goodRun, context: daemonWith(`{"path": "runc"}`), want: "runtime", says: `"in daemon.json, give`},
		row{text: edit(goodPod, "runAsGroup: 7, ", ""), want: "user?", says: "\"write `runAsGroup` in"},
		row{text: edit(goodRun, "7:7", "7"), want: "user?", says: "add a gid"},
		row{text: edit(goodPod, "{allow", "{privileged: true, allow"), want: "capabilities seccomp",
			says: "profile off"},
		row{text: podWith("hostIPC: true"), want: "namespaces", says: "remove `hostIPC`"},
		row{text: podWith("hostNetwork: true"), want: "network", says: "\"remove `hostNetwork`\""},
		row{text: composeWith("userns_mode: host"), want: "namespaces", says: "remove `userns_mode`"},
		row{text: runWith("--pid=host"), want: "namespaces", says: "remove `--pid`"},
	)
}

func TestWhatTheNamespaceGivesAPod(t *testing.T) {
	noLimits := edit(goodPod, "resources: {limits: {cpu: 1, memory: 768Mi}}", "")
	limitRange := func(namespace, limit string) string {
		return object("v1", "LimitRange", "metadata: {name: a, namespace: "+namespace+"}, spec: {limits: ["+limit+"]}")
	}
	const small = "{type: Container, default: {cpu: 500m, memory: 64Mi}}"
	inJobs := strings.ReplaceAll(edit(goodPod, "{name: box,", "{name: box, namespace: jobs,"), "{name: closed}",
		"{name: closed, namespace: jobs}")
	cilium := func(kind, metadata string) string { return object("cilium.io/v2", kind, "metadata: {"+metadata+"}") }
	checkRows(t,
		row{text: noLimits + limitRange("default", small), class: smallClass, says: "a LimitRange's"},
		row{text: noLimits + limitRange("other", small), want: "cpu memory"},
		row{text: noLimits + limitRange("default", edit(small, "default", "defaultRequest")), want: "cpu memory"},
		row{text: noLimits + limitRange("default", "{type: Pod, max: {cpu: 1, memory: 1Gi}}"), want: "cpu memory"},
		row{
			text: noLimits + limitRange("default", small) +
				limitRange("default", "{type: Container, max: {memory: 2Gi}}"),
			class: smallClass, want: "memory",
		},
		row{text: inJobs + cilium("CiliumNetworkPolicy", "name: a, namespace: shop")},
		row{text: inJobs + cilium("CiliumNetworkPolicy", "name: a, namespace: jobs"), want: "network?"},
		row{text: inJobs + cilium("CiliumNetworkPolicy", "name: a"), want: "network?"},
		row{text: inJobs + cilium("CiliumClusterwideNetworkPolicy", "name: a, namespace: shop"), want: "network?"},
		row{
			text: inJobs + edit(denyAll, "closed", "open, namespace: $NS", "policyTypes: [Ingress, Egress]",
				"egress: [{}]"),
			want: "network",
		},
	)
}

func TestWhatAClaimCanAdd(t *testing.T) {
	const group = "extensions.agents.x-k8s.io/v1beta1"
	template := func(policy string) string {
		return wrapped(group, "SandboxTemplate", "networkPolicy: {ingress: [], egress: []}\n  "+policy, "spec",
			"podTemplate") + object(group, "SandboxWarmPool",
			"metadata: {name: pool}, spec: {sandboxTemplateRef: {name: box}}")
	}
	claim := func(name, settings string) string {
		return object(group, "SandboxClaim",
			"metadata: {name: "+name+"}, spec: {warmPoolRef: {name: pool}, "+settings+"}")
	}
	const key, ends = "env: [{name: A, value: " + secret + "}]", "lifecycle: {shutdownTime: '2030-01-01T00:00:00Z'}"
	endless := edit(template(""), "activeDeadlineSeconds: 120", "")
	checkRows(t,
		row{text: template("envVarsInjectionPolicy: Disallowed") + claim("one", key)},
		row{text: template("envVarsInjectionPolicy: Overrides"), want: "secrets?"},
		row{text: template("envVarsInjectionPolicy: Allowed") + claim("one", key), want: "secrets", says: "one adds"},
		row{text: template("volumeClaimTemplatesPolicy: Overrides"), want: "mounts?"},
		row{text: template("volumeClaimTemplatesPolicy: Allowed"), want: "mounts?"},
		row{text: template("") + claim("one", "workspaceResources: [{}]"), want: "cpu? memory?"},
		row{
			text: template("") + claim("one", "additionalPodMetadata: {annotations: {dev.gvisor.flag.host-uds: open}}"),
			want: "runtime",
		},
		row{text: endless + claim("one", ends), want: "supervision?", says: "made at run time"},
		row{text: endless + claim("one", ends) + claim("two", ""), want: "supervision", says: "bounds every claim"},
		row{text: endless, want: "supervision", says: "bounds every claim"},
	)
	assert.Check(t, is.Equal(fates(t, readStream(claim("one", ""))), "2:unread"))
}

func TestAContainerInAnyKindIsSeen(t *testing.T) {
	const privileged = "{image: x, securityContext: {privileged: true}}"
	for _, each := range [][3]string{
		{"argoproj.io/v1alpha1", "Workflow", "spec: {templates: [{container: " + privileged + "}]}"},
		{"tekton.dev/v1", "Task", "spec: {steps: [{image: a}, " + privileged + "]}"},
		{"a.example/v1", "Box", "spec: {a: {b: {c: {d: {e: {f: {g: {h: {i: {containers: [" + privileged +
			"]}}}}}}}}}}"},
	} {
		subject := readStream(object(each[0], each[1], each[2])).Workloads[0].Subject(nil)
		assert.Check(t, is.Equal(subject.Kind, verdict.Unread))
		assert.Check(t, is.Equal(strings.Count(objections(subject), "?"), len(subject.Controls)-1), objections(subject))
		assert.Check(t, is.Equal(subject.Control("capabilities").Result, verdict.Fail))
	}
	for _, each := range [][3]string{
		{"a.example/v1", "Box", "spec: {initContainers: [{name: a, securityContext: {}}]}"},
		{"a.example/v1", "Box", "spec: {image: {repository: x}}"},
		{"helm.toolkit.fluxcd.io/v2", "HelmRelease", "spec: {}"},
		{"v1", "ConfigMap", `data: {pod: "spec:\n  containers:\n  - image: x"}`},
	} {
		assert.Check(t, is.Equal(fates(t, readStream(object(each[0], each[1], each[2]))), "2:unread"), each)
	}
	knative := edit(wrapped("serving.knative.dev/v1", "Service", "", "spec", "template"), "runtimeClassName: gvisor",
		"")
	settings := object("v1", "ConfigMap",
		"metadata: {name: config-deployment}, data: {runtime-class-name: 'gvisor: {}'}")
	checkRows(t,
		row{text: knative + settings, want: "runtime? fallback? capabilities?"},
		row{text: knative, want: "runtime fallback capabilities?"},
		row{text: edit(goodPod, "runtimeClassName: gvisor", "") + settings, want: "runtime fallback"},
	)
}
