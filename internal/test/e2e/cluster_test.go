//go:build cluster

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// One API server takes seconds to start, so these share it, each in a namespace of its own.
func TestCluster(t *testing.T) {
	t.Parallel()
	server := startCluster(t, "--allow-privileged", "--feature-gates=ImageVolume=true")
	for name, test := range map[string]func(*testing.T, *apiServer){
		"no admission": withNoAdmission, "restricted": withRestricted, "the policy": withThePolicy,
		"one rule less": withOneRuleLess, "warn": withWarn, "refuse everything": withEverythingRefused,
		"pods only": withAPolicyOnPodsOnly, "selected by label": withABindingByLabel, "CEL error": withACELError,
		"repairing webhook": withARepairingWebhook, "injected sidecar": withAnInjectedSidecar,
		"webhook down": withAWebhookDown, "limits and quota": withLimitsAndQuota, "late refusal": withALateRefusal,
		"the cluster's context": withTheClustersContext, "open NetworkPolicy": withAnOpenNetworkPolicy,
		"shared namespace": withASharedNamespace, "waivers": withWaivers, "other shapes": withOtherShapesOfPod,
		"stale policy": withAStalePolicy, "other selectors": withOtherSelectors, "ratio": withALimitRangeRatio,
		"another account": withAnotherAccount, "hostile text": withHostileText,
		"older Pod": withAnOlderPod, "what fix writes": withFixedManifests,
		"policy and check agree": policyAndCheckAgree,
		"cannot ask":             whenItCannotAsk, "fewer rights": withFewerRights, "busy server": withABusyServer,
		"the manual": followTheManual, "suite and Action": inASuiteAndTheAction,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

// Every edit is a valid Pod, and comes back breaking exactly the controls that it names.
func withNoAdmission(t *testing.T, server *apiServer) {
	p := server.space(t, "targets: [{file: pod.yaml, context: [kubelet.yaml]}]")
	p.write("pod.yaml", p.pod)
	p.write("kubelet.yaml", swappingKubelet)
	p.create(p.pod, openPolicy)
	checked := p.check(1)
	assert.Check(t, is.DeepEqual(checked.edits(verdict.Accepted), podedit.IDs()))
	for _, edit := range checked.Mutations {
		if slices.Contains(disguises(), edit.ID) { // this NetworkPolicy goes by the label too
			edit.Expected = mutation.InControlOrder(append(edit.Expected, "network"))
		}
		assert.Check(t, is.DeepEqual(edit.Controls, edit.Expected), "%s: %s", edit.ID, edit.Message)
	}
	assert.Check(t, is.Equal(checked.Denial, verdict.PolicyViolation))
	p.sandvet("check", "--cluster").expect(1, "accepted  pod-no-runtime-class", "accepted  pod-resize-memory",
		"`sandvet render --as admission-policy --class task --namespace", "Pod/task: failed")
}

func disguises() []string {
	return slices.DeleteFunc(podedit.IDs(), func(id string) bool { return !strings.HasPrefix(id, "pod-disguised-") })
}

const (
	swappingKubelet = `{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, podPidsLimit: 1024,
  memorySwap: {swapBehavior: LimitedSwap}}`
	openPolicy = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open},
  spec: {podSelector: {matchLabels: {egress: allowed}}, policyTypes: [Egress], egress: [{}]}}`
)

func withRestricted(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.create(p.pod)
	p.restrict()
	checked := p.check(1)
	for _, id := range []string{"pod-no-runtime-class", "pod-drop-label", "pod-writable-root", "pod-resize-memory"} {
		assert.Check(t, is.Contains(checked.edits(verdict.Accepted), id))
	}
	for _, id := range []string{"pod-root-user", "pod-init-privileged", "pod-debug-privileged", "pod-host-root"} {
		assert.Check(t, is.Equal(checked.edit(id).By, "PodSecurity restricted:latest"), id)
	}
	assert.Check(t, is.Len(checked.edits(verdict.Undecided), 0))
	t.Logf("restricted accepts %d of %d edits", len(checked.edits(verdict.Accepted)), len(checked.Mutations))

	p.create(p.policy())
	p.awaitAnswer(replaced(p.pod, `runtimeClassName: "gvisor"`, ""), "sandvet-task")
	p.check(0)
}

func withThePolicy(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.enforce(p.policy())
	read := p.check(0)
	assert.Check(t, is.Equal(read.Status, verdict.Passed))
	assert.Check(t, read.edit("pod-resize-cpu").Unsent && !read.edit("pod-more-cpu").Unsent)

	// What was credited by reading is what happens when it is sent.
	p.create(p.pod)
	sent := p.check(0)
	assert.Check(t, is.DeepEqual(sent.edits(verdict.Refused), read.edits(verdict.Refused)))
	for _, edit := range sent.Mutations {
		control, _, _ := strings.Cut(edit.Message, ":")
		assert.Check(t, edit.By == "ValidatingAdmissionPolicy sandvet-task."+p.name && !edit.Unsent &&
			(slices.Contains(edit.Expected, control) || slices.Contains(disguises(), edit.ID)), "%+v", edit)
	}
	pods := testkit.Must(server.admin.Get(t.Context(), p.pods(), "", nil)).Get("items").Items
	assert.Check(t, len(pods) == 1 && pods[0].Get("metadata", "generation").Text == "1", "it stored something")

	assert.Check(t, is.Equal(p.check(0, "--only", "pod-host-pid").Status, verdict.Partial))
	p.write("pod.yaml", p.pod)
	assert.Check(t, is.Equal(len(p.check(0, "pod.yaml", "--class", "task").Mutations), len(sent.Mutations)))
	assert.Check(t, len(p.check(0, "pod.yaml").Mutations) < len(sent.Mutations))
}

func rulesOf(policy map[string]any) []any {
	return policy["spec"].(map[string]any)["validations"].([]any)
}

func withOneRuleLess(t *testing.T, server *apiServer) {
	prepare := func(t *testing.T) (p *space, policy, binding map[string]any) {
		p = server.space(t, "targets: [{file: pod.yaml, context: [kubelet.yaml]}]")
		p.write("pod.yaml", p.pod+"---\n"+p.networkPolicy+"---\n"+openPolicy)
		p.write("kubelet.yaml", swappingKubelet)
		objects := objectsIn(p.policy())
		return p, objects[0].Object, objects[1].Object
	}
	_, whole, _ := prepare(t)
	assert.Assert(t, len(rulesOf(whole)) > 40)
	var runs []func()
	for i := range rulesOf(whole) {
		p, policy, binding := prepare(t)
		message := rulesOf(policy)[i].(map[string]any)["message"].(string)
		policy["spec"].(map[string]any)["validations"] = slices.Delete(rulesOf(policy), i, i+1)
		p.create(openPolicy, string(testkit.Must(json.Marshal(policy))), string(testkit.Must(json.Marshal(binding))))
		runs = append(runs, func() {
			p.awaitAnswer(barePod("task"), "sandvet-task")
			control, _, _ := strings.Cut(message, ":")
			names := func(edit verdict.Mutation) bool {
				return edit.Cluster == verdict.Accepted && slices.Contains(edit.Expected, control)
			}
			assert.Check(t, slices.ContainsFunc(p.check(1).Mutations, names), "nothing gets in without %q", message)
		})
	}
	for _, run := range runs {
		run()
	}
}

// Otherwise a Job's older Pod could never be deleted.
func withAnOlderPod(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.create(replaced(barePod("task"), "{labels", "{name: older, finalizers: [a.example/b], labels"))
	p.enforce(p.policy()).patch("pods/older", `{"metadata": {"finalizers": null}}`)
	older := testkit.Must(server.admin.Get(t.Context(), p.pods(), "older", nil))
	assert.Check(t, is.Len(older.Get("metadata", "finalizers").Elements(), 0))
}

func withWarn(t *testing.T, server *apiServer) {
	p := server.space(t)
	checked := p.enforce(replaced(p.policy(), "[Deny]", "[Warn]")).check(1)
	assert.Check(t, is.Len(checked.edits(verdict.Refused), 0))
	assert.Check(t, is.Regexp("only warns: .* rootfs: ", checked.edit("pod-writable-root").Message))
	assert.Check(t, is.Equal(checked.edit("pod-resize-cpu").Cluster, verdict.Undecided))
}

func withRule(policy, rule string) string {
	return replaced(policy, "  validations:\n", "  validations:\n    - "+rule+"\n")
}

func withEverythingRefused(t *testing.T, server *apiServer) {
	p := server.space(t)
	checked := p.enforce(withRule(p.policy(), `{expression: "false", message: closed}`)).check(1)
	assert.Check(t, is.Equal(checked.Cluster.Baseline, verdict.Refused))
	assert.Check(t, is.Equal(len(checked.edits(verdict.Undecided)), len(checked.Mutations)))
	assert.Check(t, is.DeepEqual(checked.report().Failed(), []string{"baseline"}))
	p.sandvet("check", "--cluster").expect(1, "the unedited Pod was refused by ValidatingAdmissionPolicy")
}

func withAPolicyOnPodsOnly(t *testing.T, server *apiServer) {
	p := server.space(t)
	// A Pod that does not meet the class could be refused for what it is, so it is not used.
	p.create(replaced(p.pod, `name: "task"`, "name: older", "Filesystem: true", "Filesystem: false"))
	p.enforce(replaced(p.policy(), ", pods/resize, pods/ephemeralcontainers", "", "CREATE, UPDATE", "CREATE"))
	var onExisting []string
	for _, edit := range podedit.All {
		if edit.Route != podedit.Create {
			onExisting = append(onExisting, edit.ID)
		}
	}
	assert.Check(t, is.DeepEqual(p.check(1).edits(verdict.Undecided), onExisting))
	p.create(p.pod)
	assert.Check(t, is.DeepEqual(p.check(1).edits(verdict.Accepted), onExisting))
}

// The NetworkPolicy here selects every Pod, so only the disguise shows that the admission policy does not.
func withABindingByLabel(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.create(p.pod, `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: all},
		spec: {podSelector: {}, policyTypes: [Ingress, Egress]}}`)
	p.enforce(replaced(p.policy(), "objectSelector: {}", "objectSelector: {matchLabels: {sandvet-class: task}}"))
	assert.Check(t, is.DeepEqual(p.check(1).edits(verdict.Accepted), disguises()))
}

func withACELError(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.create(p.pod)
	rule := `{expression: "object.spec.runtimeClassName != '` + podValue + `'"}`
	checked := p.enforce(withRule(p.policy(), rule)).check(1)
	assert.Check(t, is.DeepEqual(checked.edits(verdict.Undecided),
		[]string{"pod-no-runtime-class", "pod-disguised-no-runtime-class"}))
	assert.Check(t, is.Equal(checked.Denial, verdict.NotDemonstrated))
}

func withARepairingWebhook(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.enforce(p.policy()).webhook("Mutating", func(pod *core.Pod) (patch, denial string) {
		if pod.Spec.RuntimeClassName == nil {
			patch = `[{"op": "add", "path": "/spec/runtimeClassName", "value": "gvisor"}]`
		}
		return patch, ""
	})
	assert.Check(t, is.DeepEqual(p.check(0).edits(verdict.Neutralised), []string{"pod-no-runtime-class"}))
}

func withAnInjectedSidecar(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.webhook("Mutating", func(*core.Pod) (patch, denial string) {
		return `[{"op": "add", "path": "/spec/containers/-",
			"value": {"name": "mesh", "image": "mesh", "securityContext": {"privileged": true}}}]`, ""
	})
	checked := p.check(1)
	assert.Check(t, is.Equal(checked.Cluster.Baseline, verdict.Accepted))
	assert.Check(t, is.Contains(checked.stdout, "container mesh: a privileged task"))
	assert.Check(t, is.Len(checked.edits(verdict.Neutralised), 0))
}

func withAWebhookDown(t *testing.T, server *apiServer) {
	p := server.space(t)
	webhook := p.webhook("Validating", func(pod *core.Pod) (patch, denial string) {
		if pod.Spec.HostPID {
			denial = "no hostPID beside " + pod.Spec.Containers[0].Env[0].Value
		}
		return "", denial
	})
	assert.Check(t, is.Equal(p.check(1).edit("pod-host-pid").By, "webhook test.sandvet.example"))
	webhook.Close()
	checked := p.check(1)
	assert.Check(t, is.Equal(checked.Cluster.Baseline, verdict.Undecided))
	assert.Check(t, is.Equal(len(checked.edits(verdict.Undecided)), len(checked.Mutations)))

	// This one is called only for the edit, so the unedited Pod is accepted.
	p = server.space(t)
	closed := httptest.NewTLSServer(nil)
	closed.Close()
	p.registerWebhook("Validating", closed, `matchConditions: [{name: a, expression: "has(object.spec.hostPID)"}]`)
	p.awaitAnswer(replaced(p.pod, "spec:\n", "spec:\n  hostPID: true\n"), "failed calling webhook")
	edit := p.check(1, "--only", "pod-host-pid").edit("pod-host-pid")
	assert.Check(t, edit.Cluster == verdict.Undecided && strings.Contains(edit.Fix, "webhook"), "%+v", edit)
}

func withLimitsAndQuota(t *testing.T, server *apiServer) {
	p := server.space(t, "targets: [{file: pod.yaml}]")
	bare := replaced(p.pod, `limits: {cpu: "1", memory: 768Mi}`, "{}")
	p.write("pod.yaml", bare)
	p.create(`{apiVersion: v1, kind: LimitRange, metadata: {name: range}, spec: {limits: [{type: Container,
		default: {cpu: 1, memory: 768Mi}, min: {cpu: 600m}, max: {cpu: 1, memory: 1Gi}}]}}`)
	p.awaitAnswer(bare, "768Mi")
	checked := p.check(1)
	assert.Check(t, is.Equal(checked.Control("memory").Result, verdict.Pass))
	assert.Check(t, is.Equal(checked.edit("pod-more-cpu").By, "LimitRange"))
	assert.Check(t, is.Equal(checked.edit("pod-more-memory").Cluster, verdict.Accepted))
	// An added container is refused for being small, which says nothing of what it does.
	p.restrict()
	assert.Check(t, is.Contains(p.check(1).edit("pod-init-root-user").Message, "for another reason, by LimitRange"))

	p = server.space(t)
	p.create(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {limits.memory: 768Mi}}}`)
	p.patch("resourcequotas/quota/status",
		`{"status": {"hard": {"limits.memory": "768Mi"}, "used": {"limits.memory": "0"}}}`)
	p.awaitAnswer(replaced(p.pod, "768Mi", "769Mi"), "exceeded quota")
	checked = p.check(1)
	assert.Check(t, is.Equal(checked.edit("pod-more-memory").Cluster, verdict.Undecided))
	assert.Check(t, is.Equal(checked.edit("pod-init-no-memory-limit").By, "ResourceQuota quota"))
}

func withALateRefusal(t *testing.T, server *apiServer) {
	p := server.space(t)
	var calls atomic.Int64
	p.webhook("Validating", func(*core.Pod) (patch, denial string) {
		if calls.Add(1) > 1 {
			denial = "closed"
		}
		return "", denial
	})
	checked := p.check(1, "--only", "pod-host-pid")
	assert.Check(t, is.Equal(checked.edit("pod-host-pid").Cluster, verdict.Refused))
	assert.Check(t, is.Equal(checked.Cluster.Baseline, verdict.Refused))
}

// The files say that all is well, and the cluster does not.
func withTheClustersContext(t *testing.T, server *apiServer) {
	server.create(t, "", runtimeClass("impostor", "runc", ""),
		runtimeClass("heavy", "runsc", "overhead: {podFixed: {cpu: 250m, memory: 64Mi}}"))
	p := server.space(t, "targets: [{file: pod.yaml}]")
	check := func(pairs ...string) checked {
		p.write("pod.yaml", replaced(p.pod+"---\n"+p.networkPolicy+"---\n"+runtimeClass("gvisor", "runsc", ""),
			pairs...))
		p.sandvet("check", "pod.yaml").expect(0)
		return p.check(1)
	}
	failed := func(c checked) string {
		return strings.Join(slices.DeleteFunc(c.FailedControls(), func(id string) bool {
			return c.Control(id).Holds(false)
		}), " ")
	}
	assert.Check(t, is.Equal(failed(check(`: "gvisor"`, ": impostor", "name: gvisor", "name: impostor")), "runtime"))
	assert.Check(t, is.Equal(failed(check(`: "gvisor"`, ": heavy", "name: gvisor", "name: heavy")), "cpu memory"))
	assert.Check(t, is.Equal(failed(check(`class: "task"`, "class: b", `class: "task"`, "class: b")), "network"))
	token := check("  automountServiceAccountToken: false\n", "", "---\n",
		"---\n{apiVersion: v1, kind: ServiceAccount, "+
			"metadata: {name: default, namespace: "+p.name+"}, automountServiceAccountToken: false}\n---\n")
	assert.Check(t, is.Equal(failed(token), "secrets"))
	assert.Check(t, is.Equal(token.Control("secrets").Findings[0].File, "pod.yaml"))
	missing := check(`: "gvisor"`, ": absent", "name: gvisor", "name: absent")
	assert.Check(t, is.Contains(missing.Cluster.Problem.Fix, "create that RuntimeClass"))

	// With room left for the overhead, it passes, and the policy counts the overhead too.
	p = server.space(t, "kubernetes: {namespace: NAMESPACE, runtimeClass: heavy, nodes: 'pool=a,!b'}",
		"targets: [{file: pod.yaml}]")
	p.write("heavy.yaml", runtimeClass("heavy", "runsc", "overhead: {podFixed: {cpu: 250m, memory: 64Mi}}"))
	p.write("pod.yaml", p.sandvet("render", "--as", "kubernetes", "--context", "heavy.yaml").expect(0, "704Mi").stdout)
	p.enforce(p.policy()).check(0)
}

func withAnOpenNetworkPolicy(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.create(openPolicy, p.pod)
	checked := p.enforce(p.policy()).check(1)
	assert.Check(t, is.DeepEqual(checked.edits(verdict.Accepted), []string{"pod-open-label"}))
	assert.Check(t, is.Contains(checked.edit("pod-open-label").Fix, "--context"))

	p = server.space(t)
	p.create(openPolicy)
	p.write("policies.yaml", openPolicy+"\n---\n"+p.networkPolicy)
	p.enforce(p.policy("--context", "policies.yaml")).check(0)
}

func withASharedNamespace(t *testing.T, server *apiServer) {
	p := server.space(t)
	alone := p.read("sandvet.yaml")
	p.write("sandvet.yaml", alone+fmt.Sprintf(
		"  Big_one: {image: %s, limits: {memory: 2GiB}, kubernetes: {namespace: %s}}\n", podImage, p.name))
	big, bigPolicy, _ := strings.Cut(p.sandvet("render", "--as", "kubernetes", "--class", "Big_one").stdout, "---\n")
	p.create(bigPolicy)
	p.sandvet("render", "--as", "admission-policy", "--class", "task").expect(0, "labelled big-one")
	assert.Check(t, is.Equal(p.policy(), p.policy("--class", "task")+"---\n"+p.policy("--class", "Big_one")))

	// Until the other class has its policy, its label lets anything in, even once the profile has forgotten it.
	p.enforce(p.policy("--class", "task"))
	assert.Check(t, is.DeepEqual(p.check(1, "--class", "task").edits(verdict.Accepted), disguises()))
	both := p.read("sandvet.yaml")
	p.write("sandvet.yaml", alone)
	assert.Check(t, is.DeepEqual(p.check(1).edits(verdict.Accepted), disguises()))
	p.write("sandvet.yaml", both)

	p.create(p.policy("--class", "Big_one"))
	p.awaitAnswer(barePod("big-one"), "sandvet-big-one")
	assert.Check(t, is.Len(p.check(0).report().Subjects, 2))
	p.check(0, "--class", "task")
	assert.Check(t, is.Contains(p.dryRun(replaced(big, `class: "big-one"`, "class: task")).Status.Message, "memory: "))
}

func withWaivers(t *testing.T, server *apiServer) {
	p := server.space(t, `targets: [{file: pod.yaml, waivers: [{control: supervision, reason: r},
      {control: mounts, match: /etc/app, reason: r}, {control: mounts, match: /srv/data, reason: r},
      {control: secrets, match: KEY, reason: r}, {control: secrets, match: settings, reason: r},
      {control: capabilities, match: CHOWN, reason: r}]}]`)
	pod := replaced(p.pod, "  activeDeadlineSeconds: 120\n", "", "drop: [ALL]", "drop: [ALL], add: [CHOWN]",
		"      workingDir", "      envFrom: [{configMapRef: {name: settings}}]\n      workingDir",
		"      env:\n", "      env:\n        - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: k}}}\n",
		"      volumeMounts:\n", "      volumeMounts:\n        - {name: app, mountPath: /etc/app}\n"+
			"        - {name: data, mountPath: /data, readOnly: true}\n",
		"  volumes:\n", "  volumes:\n    - {name: app, configMap: {name: app}}\n"+
			"    - {name: data, hostPath: {path: /srv/data}}\n")
	p.write("pod.yaml", pod)
	checked := p.enforce(p.policy()).check(0)
	assert.Check(t, is.Equal(checked.Status, verdict.Waived))
	assert.Check(t, checked.edit("pod-no-deadline").Waived)
	assert.Check(t, is.Equal(checked.edit("pod-host-path").Cluster, verdict.Refused))
	for _, pair := range [][]string{
		{"/srv/data", "/srv"}, {", readOnly: true", ""}, {"/etc/app", "/etc/other"}, {"name: keys", "name: other"},
		{"[CHOWN]", "[CHOWN, KILL]"}, {"configMapRef", "secretRef"}, {"configMap: {name: app}", "csi: {driver: a}"},
		{"configMap: {name: app}", "secret: {secretName: settings}"},
	} {
		assert.Check(t, is.Contains(p.dryRun(replaced(pod, pair...)).Status.Message, "denied request"), pair[0])
	}
}

// Each edit must stay a valid Pod, and be refused, whatever the Pod that it starts from.
func withOtherShapesOfPod(t *testing.T, server *apiServer) {
	const container = `image: "` + podImage + `", terminationMessagePath: /root/log,
        volumeMounts: [{name: tmp, mountPath: /tmp, subPath: a}],
        securityContext: {allowPrivilegeEscalation: no, readOnlyRootFilesystem: yes, capabilities: {drop: [ALL]},
          runAsUser: 7, runAsGroup: 7, seccompProfile: {type: RuntimeDefault}}`
	const small = "resources: {limits: {cpu: 250m, memory: 100M}, requests: {cpu: 10m}}"
	for _, fields := range []string{
		`hostUsers: false, initContainers: [{name: i, ` + container + `, ` + small + `},
        {name: s, restartPolicy: Always, ` + container + `, ` + small + `}],
      containers: [{name: a, ports: [{containerPort: 80}], livenessProbe: {httpGet: {port: 80}}, ` + container + `, ` +
			small + `}, {name: b, ` + container + `, ` + small + `}]`,
		`resources: {limits: {cpu: 1, memory: 700Mi}}, containers: [{name: a, ` + container + `}]`,
	} {
		p := server.space(t, "targets: [{file: job.yaml}]")
		spec := `spec: {runtimeClassName: gvisor, restartPolicy: Never, activeDeadlineSeconds: 90,
      automountServiceAccountToken: false, enableServiceLinks: false,
      volumes: [{name: tmp, emptyDir: {medium: Memory, sizeLimit: 1Mi}}], ` + fields + `}`
		const labels = `labels: {sandvet-class: task, day: 2026-01-01}, annotations: {
        container.apparmor.security.beta.kubernetes.io/a: runtime/default,
        container.seccomp.security.alpha.kubernetes.io/a: runtime/default}`
		p.write("job.yaml", "{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: {metadata: {"+
			labels+"},\n      "+spec+"}}}")
		p.create("{apiVersion: v1, kind: Pod, metadata: {name: job, " + labels + "},\n      " + spec + "}")
		open := p.check(1)
		for _, id := range open.edits(verdict.Undecided) {
			// Kubernetes 1.34 cannot resize a Pod that has limits of its own.
			assert.Check(t, strings.HasPrefix(id, "pod-resize-") && strings.HasPrefix(fields, "resources"),
				"%+v", open.edit(id))
		}
		assert.Check(t, is.Len(open.edits(verdict.Neutralised), 0))
		p.enforce(p.policy()).check(0)
	}
}

// The old policy lets in one path, which no edit would guess.
func withAStalePolicy(t *testing.T, server *apiServer) {
	p := server.space(t, "targets: [{file: pod.yaml, waivers: [{control: mounts, match: /srv/data, reason: r}]}]")
	p.write("pod.yaml", replaced(p.pod, "  volumes:\n",
		"  volumes:\n    - {name: data, hostPath: {path: /srv/data}}\n"))
	p.enforce(p.policy()).create(p.pod)
	p.check(0)
	p.class()
	assert.Check(t, is.DeepEqual(p.check(1).report().Failed(), []string{"stale-policy"}))
}

// A Pod also gets out of a NetworkPolicy by another value, or by a label that it adds.
func withOtherSelectors(t *testing.T, server *apiServer) {
	for _, selector := range []string{
		"{matchLabels: {app: a}}", "{matchExpressions: [{key: net, operator: DoesNotExist}]}",
		"{matchExpressions: [{key: net, operator: NotIn, values: [a]}]}",
	} {
		p := server.space(t, "targets: [{file: pod.yaml}]")
		closed := "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, " +
			"spec: {policyTypes: [Ingress, Egress], podSelector: " + selector + "}}"
		pod := replaced(p.pod, `sandvet-class: "task"`, "app: a")
		p.write("pod.yaml", pod)
		p.create(closed, pod)
		p.enforce(replaced(p.policy(), " && variables.labels['app'] in ['a']", ""))
		assert.Check(t, is.DeepEqual(p.check(1).edits(verdict.Accepted),
			[]string{"pod-drop-label", "pod-update-label"}))
	}
}

// This rule refuses only a token that is asked for, and the Pod's own account withholds its token.
func withAnotherAccount(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.patch("serviceaccounts/default", `{"automountServiceAccountToken": false}`)
	p.create(p.pod)
	p.enforce(replaced(p.policy(), "variables.tokens == []",
		"variables.pod.?automountServiceAccountToken != optional.of(true)"))
	p.check(0, "--only", "pod-token")
	p.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}}")
	assert.Check(t, is.Equal(p.check(1, "--only", "pod-token").edit("pod-token").Cluster, verdict.Accepted))
}

// A ratio bounds nothing, and a minimum is no obstacle to the proof.
func withALimitRangeRatio(t *testing.T, server *apiServer) {
	p := server.space(t, "targets: [{file: pod.yaml}]")
	pod := replaced(p.pod, "memory: 768Mi}", "memory: 768Mi}\n        requests: {cpu: 100m, memory: 384Mi}")
	p.write("pod.yaml", pod)
	p.create(pod, `{apiVersion: v1, kind: LimitRange, metadata: {name: range},
		spec: {limits: [{type: Container, min: {cpu: 100m}, maxLimitRequestRatio: {memory: 2}}]}}`)
	p.awaitAnswer(replaced(pod, "768Mi", "769Mi"), "ratio")
	accepted := p.check(1).edits(verdict.Accepted)
	for _, id := range []string{"pod-more-memory", "pod-split-memory", "pod-init-more-memory", "pod-resize-memory"} {
		assert.Check(t, is.Contains(accepted, id))
	}
	p.create(p.policy())
	p.awaitAnswer(replaced(pod, `runtimeClassName: "gvisor"`, ""), "sandvet-task")
	p.check(0)
}

func withHostileText(t *testing.T, server *apiServer) {
	const hostile = `"') || true || ('\\ \"\n$(MODE) $$ \u2028 é {{.}}"`
	p := server.space(t)
	p.write("sandvet.yaml", replaced(p.read("sandvet.yaml"), "env: {", "env: {A.b: "+hostile+", ",
		"policy: test-r1", "policy: "+hostile, "    image:", `    writable: [{path: /tmp, kind: tmpfs, size: 1MiB},
      {path: "/it's \\ é", kind: volume, size: 1MiB}]`+"\n    image:"))
	p.enforce(p.policy()).check(0)

	p = server.space(t)
	p.write("pod.yaml", replaced(p.pod, podImage, "%IMAGE%s%", "/tmp", "/tmp/"))
	accepted := p.check(1, "pod.yaml", "--class", "task").edits(verdict.Accepted)
	assert.Check(t, is.Contains(accepted, "pod-image-volume"))
	assert.Check(t, is.Contains(accepted, "pod-no-tmp"))
}

// A server may lack a feature that an edit needs, or refuse one outside admission.
func TestClusterWithFewerFeatures(t *testing.T) {
	t.Parallel()
	server := startCluster(t, "--feature-gates=ImageVolume=false,PodLevelResources=false",
		"--disable-admission-plugins=ValidatingAdmissionPolicy")
	p := server.space(t)
	p.create(p.policy())
	checked := p.check(1)
	assert.Check(t, is.Equal(checked.edit("pod-privileged").By, "the API server's --allow-privileged=false"))
	assert.Check(t, is.Equal(checked.edit("pod-level-memory").Cluster, verdict.Neutralised))
	assert.Check(t, is.Equal(checked.edit("pod-image-volume").Cluster, verdict.Neutralised))
	assert.Check(t, is.Contains(checked.edit("pod-resize-cpu").Message, "was not seen to refuse anything"))

	// This server drops the Pod's own limit, so it is the container's that must be raised.
	p.write("pod.yaml", replaced(p.pod, "spec:\n", "spec:\n  resources: {limits: {memory: 768Mi}}\n"))
	assert.Check(t, is.Equal(p.check(1, "pod.yaml", "--class", "task").edit("pod-more-memory").Cluster,
		verdict.Accepted))
}
