//go:build cluster

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const onlyNode1, onlyNode2 = "--nodes=kubernetes.io/hostname=node1", "--nodes=kubernetes.io/hostname=node2"

// Both nodes share the machine's cores, so a fault is looked for with just the fixtures that it should fail.
// $SANDVET_NODES_RUN picks some of the subtests.
func TestClusterOfNodes(t *testing.T) {
	if !hasOwnNodes(t, "-test.run=^"+t.Name()+"$/"+os.Getenv("SANDVET_NODES_RUN"), "-test.parallel=4") {
		return
	}
	c := startNodes(t)
	plain := newProject(t)
	plain.profile("image: " + clusterRegistry + "/task:1")
	plain.sandvet("lock").expect(2, "--insecure-registry")
	each := func(t *testing.T, tests map[string]func(*testing.T, *realCluster), sideBySide bool) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				if sideBySide {
					t.Parallel()
				}
				test(t, c)
			})
		}
	}
	// These take over a whole node, or end every agent on it.
	t.Run("alone", func(t *testing.T) {
		each(t, map[string]func(*testing.T, *realCluster){
			"killed agent": withAKilledAgent, "full node": onAFullNode, "no pids limit": withNoPidsLimit,
		}, false)
	})
	t.Run("whole", func(t *testing.T) {
		each(t, map[string]func(*testing.T, *realCluster){"hardened": withAHardenedPod, "SIGKILL": afterSIGKILL}, true)
	})
	t.Run("faults", func(t *testing.T) {
		tests := map[string]func(*testing.T, *realCluster){
			"annotation": withAForwardedAnnotation, "termination log": withAnOpenTerminationLog,
			"no enforcer": withNoEnforcer, "late enforcer": withALateEnforcer, "no agent": withNoAgent,
			"init container": withAnInitContainer, "Ctrl-C": afterCtrlC, "denials": withOwnDenials,
			"release": withAReleaseOfGVisor, "the workflow from init": withTheWorkflowFromInit,
		}
		for handler, fault := range map[string][]string{
			"impostor":    {"kernel-boundary", "kernel-boundary: no-effect", "this runtime is not gVisor"},
			"other-build": {"kernel-boundary", "build of the runtime is not approved: it differs in runsc"},
			"no-cgroups":  {"runtime-flags,memory-hog", "running with --ignore-cgroups", "memory-hog: no-effect"},
			"no-seccomp":  {"runtime-flags,blocked-syscall", "with --oci-seccomp=false", "blocked-syscall: no-effect"},
		} {
			tests[handler] = func(t *testing.T, c *realCluster) {
				ran := c.tenant(t, "runtimeClass: gvisor", "runtimeClass: "+handler).verify(1, "--only", fault[0])
				ran.blames("node2", fault[1:]...)
				ran.holdsOn("node1")
			}
		}
		each(t, tests, true)
	})
}

// This one goes through the Action and its generated suite, as a user who has no root and no sudo.
func withAHardenedPod(t *testing.T, c *realCluster) {
	p := c.tenant(t, "env:", "smoke: [[/guest, --help]]\n    env:").guarded()
	// With no owner, a probe's Pod would be adopted by this, and deleted as one too many.
	p.create(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: users}, spec: {replicas: 0,
		selector: {matchExpressions: [{key: sandvet-run, operator: Exists}]},
		template: {metadata: {labels: {sandvet-run: users}}, spec: {containers: [{name: a, image: a}]}}}}`,
		replaced(p.pod, "  restartPolicy", "  schedulingGates: [{name: example.com/never}]\n  restartPolicy"))
	p.await("the namespaces' certificates", func() bool { return len(p.objects(false)) == 3 })
	before := p.objects(false)

	p.finish(p.command("sh", "-c", "mkdir workspace && mv sandvet.* pod.yaml kubeconfig workspace")).expect(0)
	p.giveToRunnersUser()
	p.env = []string{"INPUT_KUBECONFIG=kubeconfig", "RUNNER_DEBUG=1"}
	ran := p.finish(p.asRunnersUser("", sandvet, "action")).expect(0, "node2: waived", "2 waived; 2 nodes expected",
		"--- PASS: TestFixtureConnectOut/task/Pod/task_on_node1",
		"--- PASS: TestFixtureForkBomb/task/Pod/task_on_node2")
	assert.Check(t, !strings.Contains(ran.String()+p.read("temp/summary"), "never-print"))
	assert.Check(t, is.Contains(p.read("temp/summary"), "| **waived** | 2 | node1, node2 |"))

	read := verified{t, testkit.Must(report.Load(p.path("workspace", "reports", "report.json")))}
	assert.Check(t, read.Status == verdict.Waived && read.ShowsAll() && len(read.Nodes.Groups) == 1)
	for _, node := range []string{"node1", "node2"} {
		enforced := 0
		for _, fixture := range read.on(node).Fixtures {
			if fixture.Verdict == verdict.Enforced {
				enforced++
			} else {
				assert.Check(t, !fixture.Mandatory || fixture.Control == "supervision" || fixture.Control == "evidence",
					fixture.ID)
			}
		}
		assert.Check(t, is.Equal(enforced, 22))
		assert.Check(t, is.DeepEqual(read.fixture(node, "blocked-syscall").Paths, []string{"start", "exec"}))
	}
	p.requireNothingStays()
	assert.Check(t, is.DeepEqual(p.objects(false), before))
	p.sandvet("report", "merge", "--expect", "https://"+c.address, "--profile", "workspace/sandvet.yaml",
		"workspace/reports/report.json").expect(0, "fleet: waived")
}

// Only the second node has an impostor, so the Pod is kept to that one.
func withTheWorkflowFromInit(t *testing.T, c *realCluster) {
	p := c.tenant(t, "runtimeClass: gvisor", "runtimeClass: impostor, nodes: kubernetes.io/hostname=node2")
	p.write("repository/pod.yaml", p.read("pod.yaml"))
	p.inRepository("init", "--from", "pod.yaml").expect(0, "sandvet cluster init")
	for _, reviewed := range []string{"sandvet.yaml", "sandvet.lock"} {
		p.write("repository/"+reviewed, p.read(reviewed))
	}
	p.nightly("-s", "SANDVET_KUBECONFIG="+p.read("kubeconfig")).
		expect(1, "::error ", "on node2", "this runtime is not gVisor", "sandvet: not-admitted")
}

// No dry run shows this annotation, and only the second node hands it to gVisor.
func withAForwardedAnnotation(t *testing.T, c *realCluster) {
	p := c.tenant(t, "runtimeClass: gvisor", "runtimeClass: forwarding")
	p.webhook("Mutating", func(pod *core.Pod) (patch, denial string) {
		if pod.Spec.Affinity != nil {
			patch = `[{"op": "add", "path": "/metadata/annotations", "value": {"dev.gvisor.flag.host-uds": "open"}}]`
		}
		return patch, ""
	})
	ran := p.verify(1, "--only", "runtime-flags,as-declared")
	ran.blames("node2", "running with --host-uds=open", "the annotation dev.gvisor.flag.host-uds", "pod_annotations")
	ran.holdsOn("node1")
}

// With nothing in the lock, a node is held to what was published, and never taken at its word.
func withAReleaseOfGVisor(t *testing.T, c *realCluster) {
	mirror := gVisorMirror()
	defer mirror.Close()
	p := c.tenant(t, "runtimeClass: gvisor", "runtimeClass: other-build")
	p.env = append(p.env, release.MirrorVariable+"="+mirror.URL)
	p.write("sandvet.yaml", replaced(p.read("sandvet.yaml"),
		fmt.Sprintf("path: %q", tool("gvisor-pinned", "runsc")), "release: "+packedRelease))
	ran := p.verify(1, "--only", "kernel-boundary")
	ran.blames("node2", "build of the runtime is not approved: it differs in runsc")
	ran.holdsOn("node1")
}

func withAnOpenTerminationLog(t *testing.T, c *realCluster) {
	ran := c.tenant(t, "task:1", "task:open").verify(1, "--only", "stray-mount", onlyNode1)
	ran.blames("node1", "stray-mount: no-effect", "the termination log /root/termination-log", "chmod 700 /root")
}

func withNoEnforcer(t *testing.T, c *realCluster) {
	// The waiver is for one rule, which lets nothing out.
	p := c.tenant(t)
	p.create(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: in},
		spec: {ingress: [{from: [{podSelector: {}}]}]}}`)
	p.waive("network")
	c.faulty.write("filter/"+p.name, filterNever)
	ran := p.verify(1, "--only", "connect-out")
	ran.blames("node2", "the NetworkPolicy is never enforced", "use a network plugin that does")
	ran.holdsOn("node1")
}

func withALateEnforcer(t *testing.T, c *realCluster) {
	p := c.tenant(t)
	c.faulty.write("filter/"+p.name, filterLate)
	ran := p.verify(1, "--only", "connect-out")
	ran.blames("node2", "open for the Pod's first second", "starts a Pod closed")
	ran.holdsOn("node1")
}

// refuse has the tenant's namespace refuse each Pod that a CEL expression is true of.
func (p *tenant) refuse(expression, example string) {
	p.create(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy,
		metadata: {name: %s}, spec: {validations: [{expression: %q, message: not here}],
			matchConstraints: {resourceRules:
		[{apiGroups: [""], apiVersions: [v1], operations: [CREATE],
			resources: [pods]}]}}}`, p.name, "!("+expression+")"),
		fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
		metadata: {name: %s}, spec: {policyName: %[1]s, validationActions: [Deny], matchResources: {namespaceSelector:
		{matchLabels: {kubernetes.io/metadata.name: %[1]s}}}}}`, p.name))
	p.awaitAnswer(example, "not here")
}

// The Pod also has a second container, an overhead, and a secret that is waived, which no probe may get.
func withAnInitContainer(t *testing.T, c *realCluster) {
	c.create(t, "", runtimeClass("with-overhead", "runsc", "overhead: {podFixed: {cpu: 50m, memory: 32Mi}}"))
	p := c.tenant(t, "runtimeClass: gvisor", "runtimeClass: with-overhead", "      env:\n",
		"      envFrom: [{secretRef: {name: absent}}]\n      env:\n", "0.4\"", "0.25\"",
		"768Mi", "512Mi")
	_, container, _ := strings.Cut(p.pod, "  containers:\n")
	container, _, _ = strings.Cut(container, "  volumes:\n")
	p.write("pod.yaml", replaced(p.read("pod.yaml"), "  volumes:\n",
		replaced(container, "name: task", "name: second", "0.4\"", "0.1\"", "768Mi", "128Mi")+"  volumes:\n"))
	p.waive("secrets")
	p.refuse("object.spec.?volumes.orValue([]).exists(v, has(v.image))",
		replaced(p.pod, "  volumes:\n", "  volumes:\n"+
			"    - {name: sandvet-probe, image: {reference: "+p.probeImage()+"}}\n"))
	p.guarded()
	c.faulty.write("filter/"+p.name, filterLate)

	ran := p.verify(1, "--only", "setuid,cpu-burn,memory-hog,connect-out,as-declared", onlyNode2)
	assert.Check(t, is.DeepEqual(ran.Failed(), []string{"connect-out"}), ran.Text(false))
	ran.blames("node2", "open for the Pod's first second", "An init container brought the probe in",
		"with the class's own secrets", "The others were read from the node")
	assert.Check(t, is.Equal(ran.fixture("node2", "memory-hog").Evidence["hostLimit"], float64(672<<20)))
}

func withNoAgent(t *testing.T, c *realCluster) {
	p := c.tenant(t).guarded()
	own := &space{project: p.project, server: p.server, name: p.own}
	own.patch("", `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}`)
	own.awaitAnswer("{apiVersion: v1, kind: Pod, spec: {hostPID: true, containers: [{name: a, image: a}]}}", "violates")
	p.sandvet("doctor", "--engine", "kubernetes").expect(3, "does not let the agent run")

	ran := p.verify(3, "--only", "kernel-boundary,stray-mount,ambient-secret,blocked-syscall,write-root,memory-hog",
		onlyNode1)
	ran.blames("node1", "does not let the agent run", "PodSecurity")
	for id, reason := range map[string]string{
		"stray-mount": "", "ambient-secret": "", "kernel-boundary": "needs a witness", "memory-hog": "needs a witness",
		"blocked-syscall": "refuses the probe's Pod", "write-root": "only the node's agent can",
	} {
		fixture, want := ran.fixture("node1", id), verdict.NotRun
		if reason == "" {
			want = verdict.Enforced
		}
		assert.Check(t, fixture.Verdict == want && strings.Contains(fixture.Message, reason), "%s: %s", id,
			fixture.Message)
	}
}

func withNoPidsLimit(t *testing.T, c *realCluster) {
	settings := c.faulty.read("kubelet.yaml")
	restart := func(limit string) {
		c.faulty.write("kubelet.yaml", replaced(settings, "podPidsLimit: 1024", "podPidsLimit: "+limit))
		c.faulty.kill("kubelet")
		c.awaitSlowly("the kubelet", func() bool {
			answer, err := c.admin.Do(t.Context(),
				kubeapi.Request{Method: "GET", Path: "/api/v1/nodes/node2/proxy/configz"})
			return err == nil && strings.Contains(string(answer.Body), `"podPidsLimit":`+limit)
		})
	}
	restart("-1")
	defer restart("1024")
	ran := c.tenant(t).verify(1, "--only", "fork-bomb")
	ran.blames("node2", "control pids: fail", "the host's pids limit is unlimited", "podPidsLimit")
	ran.holdsOn("node1")
	assert.Check(t, slices.Contains(ran.Failed(), "fork-bomb"))
}

func withOwnDenials(t *testing.T, c *realCluster) {
	p := c.tenant(t, "env:", `tools: {fetcher: {deny: [network]}}
    denials:
      - {id: tool, run: [/guest, confine, --deny=network, /guest, fingerprint], lift: "tool:fetcher"}
      - {id: user, run: [/guest, fingerprint], lift: user}
    env:`)
	ran := p.verify(1, "--only", "denial-tool,denial-user", onlyNode1)
	assert.Check(t, is.Equal(ran.fixture("node1", "denial-tool").Verdict, verdict.Enforced))
	assert.Check(t, is.Contains(ran.fixture("node1", "denial-user").Message, "Kubernetes cannot lift user"))
}
