//go:build cluster

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestClusterCoordinator(t *testing.T) {
	t.Parallel()
	s := startStandIns(t)
	s.spoil = func(node string, answer *kubernetes.Answer) bool {
		if spoil := spoiledAnswers[node]; spoil != nil {
			spoil(answer)
		}
		return node != "silent"
	}
	inPool := func(pool string) func(*core.Node) {
		return func(node *core.Node) {
			node.Labels = map[string]string{"pool": pool, "name": node.Name}
			if edit := oddNodes[node.Name]; edit != nil {
				edit(node)
			}
		}
	}
	s.addNodes(append(numbered("good", 30), "cordoned", "dedicated"), inPool("good"))
	s.addNodes(slices.AppendSeq([]string{"fine", "down", "silent"}, maps.Keys(spoiledAnswers)), inPool("odd"))
	t.Run("many alike", func(t *testing.T) { withManyAlike(t, s) }) // first, since it counts every Job
	for name, test := range map[string]func(*testing.T, *standIns){
		"odd nodes": withOddNodes, "samples": withSamples, "rights": withMissingRights,
		"not set up": withNoSetUp, "reconcile": reconcileACluster, "the probe's image": withTheProbeAllowed,
		"images": imagesAreReproducible, "waivers": withWaiversOnNodes, "a webhook": withAWebhookAgainstProbes,
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

var oddNodes = map[string]func(*core.Node){
	"down": func(node *core.Node) { node.Status.Conditions[0].Status = core.ConditionUnknown },
	"cordoned": func(node *core.Node) {
		node.Spec.Taints = []core.Taint{{Key: core.TaintNodeUnschedulable, Effect: core.TaintEffectNoSchedule}}
	},
	"dedicated": func(node *core.Node) {
		node.Spec.Taints = []core.Taint{{Key: "gpu",
			Effect: core.TaintEffectNoSchedule}}
	},
}

var spoiledAnswers = map[string]func(*kubernetes.Answer){
	"older":       func(a *kubernetes.Answer) { a.Version = "sandvet.agent/v0" },
	"foreign":     func(a *kubernetes.Answer) { a.Run = "another" },
	"forgetful":   func(a *kubernetes.Answer) { a.Results[0].Fixtures = slices.Delete(a.Results[0].Fixtures, 4, 5) },
	"other-build": func(a *kubernetes.Answer) { a.Results[0].Runtime.Files = spec.Build{"runsc": spec.DigestOf(nil)} },
	"untruthful": func(a *kubernetes.Answer) {
		isWriteRoot := func(f kubernetes.Fixture) bool { return f.ID == "write-root" }
		last := a.Results[len(a.Results)-1].Fixtures
		last[slices.IndexFunc(last, isWriteRoot)].Evidence["write"] = "ok"
	},
	"many-pids": func(a *kubernetes.Answer) { a.Results[0].Pids = 4096 },
}

func inPool(pool string) []string {
	return []string{"runtimeClass: gvisor", "runtimeClass: gvisor, nodes: pool=" + pool}
}

func withManyAlike(t *testing.T, s *standIns) {
	p := s.tenant(t, inPool("good")...)
	ran := p.verify(0, "--parallel=3")
	assert.Check(t, ran.Status == verdict.Waived && ran.ShowsAll())
	assert.Check(t, is.Equal(s.most.Load(), int64(3)))
	assert.Assert(t, is.Len(ran.Nodes.Groups, 1))
	assert.Check(t, is.DeepEqual(ran.Nodes.Groups[0].Names, append([]string{"cordoned"}, numbered("good", 30)...)))
	assert.Check(t, is.Len(ran.Subjects, 10))
	text := ran.Text(false)
	assert.Check(t, is.Contains(text, "cluster: waived: 31 waived; 31 nodes expected; 10 more cannot take the Pod"))
	assert.Check(t, strings.Count(text, "\n") < 60 && strings.Contains(text, "and 28 more"), text)

	ran.Nodes.Groups[0].Names = ran.Nodes.Groups[0].Names[1:]
	assert.Check(t, !ran.ShowsAll(), "a report that lacks a node was believed")
}

func withOddNodes(t *testing.T, s *standIns) {
	ran := s.tenant(t, inPool("odd")...).verify(1, "--node-timeout=10s")
	ran.holdsOn("fine")
	for node, cause := range map[string]string{
		"down": "the node is not ready", "silent": "the agent gave no answer within 10s",
		"older": "from another version of sandvet", "foreign": "not to the order that it was given",
		"forgetful": "the node's agent gave no result for identity", "other-build": "is not approved",
		"many-pids": "control pids: fail", "untruthful": "by its own evidence write is ok",
	} {
		ran.blames(node, cause)
	}

	// Of two Pods, the one whose evidence is at fault is the one that fails, in a sample too.
	p := s.tenant(t)
	p.write("pod.yaml", p.read("pod.yaml")+"---\n"+replaced(p.pod, `name: "task"`, "name: second"))
	subjects := p.verify(1, "--nodes=name=untruthful").Subjects
	assert.Check(t, subjects[0].ClusterProblem == nil && subjects[1].ClusterProblem != nil)
}

func withSamples(t *testing.T, s *standIns) {
	p := s.tenant(t)
	ran := p.verify(0, "--nodes=name in (fine, good-0001)")
	assert.Check(t, ran.Status == verdict.Partial && ran.Nodes.LeftOut == 38 && !ran.ShowsAll(), ran.Text(false))
	assert.Check(t, is.Contains(p.verify(1, "--nodes=name=none").Text(false),
		"no node that was asked for can take this Pod"))
	p.sandvet(append(onNodes, "--nodes=a=b=c")...).expect(2, "not a label selector")
	p.sandvet("verify", "-q", "--nodes=name=fine").expect(0, "partial") // the Pod chooses the engine
	p.sandvet("verify", "--engine=oci", "--nodes=a=b").expect(2, "choose the engine kubernetes")

	// The class names its nodes, and the user's own Pod is free to go to any other.
	p = s.tenant(t, "runtimeClass: gvisor", "runtimeClass: gvisor, nodes: name=fine",
		`"name","operator":"In","values":["fine"]`, `"name","operator":"In","values":["fine","down"]`)
	p.verify(1).blames("down", "not ready")
}

func withMissingRights(t *testing.T, s *standIns) {
	p := s.tenant(t)
	doctor := []string{"doctor", "--engine", "kubernetes"}
	p.sandvet(doctor...).expect(0, "the agent has all that it needs in the namespace "+p.name)
	for _, role := range []kubeapi.Resource{{Plural: "roles", Namespace: p.name}, {Plural: "clusterroles"}} {
		role.Version = "rbac.authorization.k8s.io/v1"
		account := map[string]string{"roles": kubernetes.AgentAccount,
			"clusterroles": kubernetes.VerifierAccount}[role.Plural]
		must(s.server.admin.Delete(t.Context(), role, account+"."+p.own))
	}
	p.await("the rights to go", func() bool {
		return strings.Contains(p.sandvet(doctor...).stdout,
			"may not list nodes")
	})
	p.sandvet(doctor...).expect(3, "this user may not list nodes across the cluster", "may not list runtimeclasses",
		"the agent may not create pods/exec in the namespace "+p.name, "the agent may not delete jobs")
	assert.Check(t, is.Contains(p.verify(3).Text(false), "may not list runtimeclasses"))
}

func withNoSetUp(t *testing.T, s *standIns) {
	p := s.tenant(t)
	p.env = []string{"KUBECONFIG=" + s.server.path("admin")}
	p.write("sandvet.lock", strings.ReplaceAll(p.read("sandvet.lock"), p.own, "never-applied"))
	p.sandvet(onNodes...).expect(3, "the cluster is not set up for the agent",
		"apply what `sandvet cluster init` prints")
	p.write("sandvet.lock", strings.ReplaceAll(p.read("sandvet.lock"), "never-applied", p.own))
	s.server.create(t, p.own, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: own-only}, "+
		"spec: {ingress: [{from: [{podSelector: {}}]}]}}")
	p.verify(0, "--nodes=name=fine")
	policies := kubeapi.Resource{Version: "networking.k8s.io/v1", Plural: "networkpolicies", Namespace: p.own}
	must(s.server.admin.Delete(t.Context(), policies, "sandvet-listener"))
	p.sandvet(onNodes...).expect(3, "may shield the listener")
	lock := testkit.Must(lockfile.Load(p.path("sandvet.lock")))
	lock.Cluster = lockfile.Cluster{}
	must(lock.Save(p.path("sandvet.lock")))
	p.sandvet(onNodes...).expect(3, "the lock pins no agent")
	p.sandvet("verify", "--kubeconfig=/dev/zero/unread").expect(3, "this Pod was not launched", "sandvet cluster init")
	p.sandvet("doctor", "--engine", "kubernetes").expect(3, "sandvet cluster init --registry")
	for args, message := range map[string]string{
		"": "must be a repository", "--registry=example.test/a:1": "with no tag",
		"--registry=example.test/a --platform=linux/s390x":      "does not run on",
		"--registry=example.test/a --agent-namespace=" + p.name: "is sandvet's own",
		"--registry=example.test/a --agent-namespace=default":   "opened to privileged Pods",
	} {
		p.sandvet(append([]string{"cluster", "init"}, strings.Fields(args)...)...).expect(2, message)
	}
}

func reconcileACluster(t *testing.T, s *standIns) {
	p := s.tenant(t)
	for name, labels := range map[string]string{
		"sandvet-overdue": "sandvet-run: overdue, sandvet-deadline: '1'", "users": "sandvet-deadline: '1'",
		"sandvet-live": fmt.Sprintf("sandvet-run: live, sandvet-deadline: '%d'", time.Now().Add(time.Hour).Unix()),
	} {
		p.create(replaced(p.pod, `name: "task"`, "name: "+name, `  labels:`+"\n"+`    sandvet-class: "task"`,
			"  labels: {"+labels+"}"))
	}
	p.sandvet("reconcile", "--engine", "kubernetes", "--format", "json").expect(0, `"overdue"`)
	assert.Check(t, len(p.objects(true)) == 1 && p.objects(true)[0].Name == "sandvet-live" &&
		len(p.objects(false)) == 1)
}

func withTheProbeAllowed(t *testing.T, s *standIns) {
	p := s.tenant(t).guarded()
	probe := p.probeImage()
	mounted := replaced(p.pod, "      volumeMounts:\n",
		"      volumeMounts:\n        - {name: sandvet-probe, mountPath: /.sandvet, readOnly: true}\n")
	byVolume := mounted + "    - {name: sandvet-probe, image: {reference: " + probe + "}}\n"
	byInit := mounted + `    - {name: sandvet-probe, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
  initContainers:
    - {name: sandvet-probe, image: ` + probe + `, command: [/guest, install, /.sandvet],
      terminationMessagePath: /root/log, resources: {limits: {cpu: 100m, memory: 64Mi}},
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}},
      volumeMounts: [{name: writable-1, mountPath: /tmp}, {name: sandvet-probe, mountPath: /.sandvet}]}
`
	for _, pod := range []string{byVolume, byInit} {
		assert.Check(t, p.dryRun(pod).OK(), p.dryRun(pod).Status.Message)
	}
	other := s.registry + "/other@" + spec.DigestOf(nil)
	_, task, _ := strings.Cut(p.pod, "      image: ")
	task, _, _ = strings.Cut(task, "\n")
	for name, pod := range map[string]string{
		"another image as the volume":   replaced(byVolume, probe, other),
		"the volume somewhere else":     replaced(byVolume, "/.sandvet", "/usr"),
		"the probe as the task's image": replaced(p.pod, task, probe),
		"another image to install":      replaced(byInit, probe, other),
		"another command":               replaced(byInit, "install", "confine"),
		"a sidecar":                     replaced(byInit, "command:", "restartPolicy: Always, command:"),
		"an installer with no limits":   replaced(byInit, "{cpu: 100m, memory: 64Mi}", "{}"),
		"a volume that the task writes": replaced(byInit, ", readOnly: true", ""),
		"a larger volume":               replaced(byInit, "sizeLimit: 16Mi", "sizeLimit: 17Mi"),
		"a volume on disk":              replaced(byInit, "medium: Memory, sizeLimit: 16Mi", "sizeLimit: 16Mi"),
	} {
		said := p.dryRun(pod).Status.Message
		assert.Check(t, strings.Contains(said, "sandvet-task."+p.name) && !strings.Contains(said, "error"), "%s: %s",
			name, said)
	}
}

func imagesAreReproducible(t *testing.T, s *standIns) {
	p := s.tenant(t)
	first := testkit.Must(lockfile.Load(p.path("sandvet.lock"))).Cluster
	p.env = append(p.env, "TZ=Asia/Tokyo", "GOFLAGS=-tags=other", "TMPDIR="+p.dir)
	p.sandvet("cluster", "init", "--registry", s.registry+"/again").expect(0, "name: "+p.own)
	second := testkit.Must(lockfile.Load(p.path("sandvet.lock"))).Cluster
	for _, pair := range [][2]string{{first.Agent, second.Agent}, {first.Probe, second.Probe}} {
		var digests [2]map[string]string
		for i, reference := range pair {
			digests[i] = map[string]string{}
			index := testkit.Must(remote.Index(testkit.Must(name.ParseReference(reference))))
			for _, each := range testkit.Must(index.IndexManifest()).Manifests {
				digests[i][each.Platform.Architecture] = each.Digest.String()
			}
		}
		assert.Check(t, len(digests[1]) == 2 && digests[1]["amd64"] != "" && digests[1]["arm64"] != "")
		for architecture, digest := range digests[0] {
			assert.Check(t, is.Equal(digests[1][architecture], digest))
		}
	}
}

func withAWebhookAgainstProbes(t *testing.T, s *standIns) {
	p := s.tenant(t)
	p.webhook("Mutating", func(pod *core.Pod) (patch, denial string) {
		if pod.Labels[pods.RunLabel] != "" {
			patch = `[{"op": "remove", "path": "/spec/runtimeClassName"}]`
		}
		return patch, ""
	})
	p.sandvet(onNodes...).expect(3, "takes the RuntimeClass off the probes")
}

func withWaiversOnNodes(t *testing.T, s *standIns) {
	p := s.tenant(t, "  volumes:\n", "  volumes:\n    - {name: keys, secret: {secretName: never-given}}\n",
		"      volumeMounts:\n", "      volumeMounts:\n        - {name: keys, mountPath: /keys}\n")
	for _, control := range []string{"mounts", "secrets"} {
		p.waive(control)
	}
	p.verify(0, "--nodes=name=fine")
	plan := s.lastOrder.Load().Work[0].Plan
	assert.Check(t, !strings.Contains(fmt.Sprint(plan.Pod, plan.Returned), "never-given"))
	assert.Check(t, is.DeepEqual(plan.Untested, []string{"secrets", "supervision", "evidence"}))

	p.webhook("Mutating", func(*core.Pod) (patch, denial string) {
		return `[{"op": "add", "path": "/spec/containers/0/envFrom", "value": [{"secretRef": {"name": "injected"}}]}]`,
			""
	})
	assert.Check(t, is.Contains(p.verify(3).Text(false), "the cluster gives back what is waived"))
}
