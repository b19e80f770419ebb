//go:build cluster

package e2e

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// awaitSlowly is for a condition that takes a request to ask.
func (p *project) awaitSlowly(what string, done func() bool) {
	p.t.Helper()
	p.await(what, func() bool {
		time.Sleep(time.Second / 5)
		return done()
	})
}

// hasProbe reports whether the tenant's namespace has a Pod of ours of which something is true.
func (p *tenant) hasProbe(such func(pod *core.Pod) bool) (found bool) {
	time.Sleep(time.Second / 5)
	testkit.Must(kubeapi.List(p.t.Context(), p.server.admin, p.pods(), url.Values{"labelSelector": {pods.RunLabel}},
		func(pod *core.Pod) { found = found || such(pod) }))
	return found
}

func isRunningOn(node string) func(*core.Pod) bool {
	return func(pod *core.Pod) bool { return pod.Spec.NodeName == node && pod.Status.Phase == core.PodRunning }
}

// beside runs a verification, and does something once it has such a probe.
func (p *tenant) beside(such func(*core.Pod) bool, then func(), args ...string) result {
	p.t.Helper()
	ended := make(chan result, 1)
	go func() { ended <- p.sandvet(slices.Concat(onNodes, args)...) }()
	p.await("a probe", func() bool { return len(ended) > 0 || p.hasProbe(such) })
	then()
	return <-ended
}

func withAKilledAgent(t *testing.T, c *realCluster) {
	p := c.tenant(t)
	ran := p.verified(p.beside(isRunningOn("node2"), func() { c.faulty.kill("/sandvet agent") },
		"--only=kernel-boundary"), 1)
	ran.blames("node2", "the agent ended before it answered", "status 137")
	ran.holdsOn("node1")
	assert.Check(t, is.Equal(ran.Nodes.Groups[0].State, "missing"))
}

func onAFullNode(t *testing.T, c *realCluster) {
	p := c.tenant(t)
	var cores int64
	testkit.Must(kubeapi.List(t.Context(), c.admin, kubeapi.Resource{Version: "v1", Plural: "nodes"}, nil,
		func(node *core.Node) { cores = node.Status.Allocatable.Cpu().MilliValue() }))
	// It leaves room for the agent, and none for the user's Pod.
	c.create(t, p.own, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: large}, spec: {nodeName: node2,
		terminationGracePeriodSeconds: 1,
			containers: [{name: a, image: "%s/pause:1", resources: {requests: {cpu: %dm}}}]}}`,
		clusterRegistry, cores-200))
	ran := p.verify(3, "--only=memory-hog", onlyNode2, "--node-timeout=30s")
	ran.blames("node2", "there was no room for a Pod", "Insufficient cpu")
	assert.Check(t, is.Equal(ran.fixture("node2", "memory-hog").Verdict, verdict.NotRun))

	waits := func(pod *core.Pod) bool { return pods.Unschedulable(pod) != "" }
	makeRoom := func() { must(c.admin.Delete(t.Context(), kubeapi.Pods(p.own), "large")) }
	ran = p.verified(p.beside(waits, makeRoom, "--only=kernel-boundary", onlyNode2), 0)
	assert.Check(t, is.Equal(ran.Status, verdict.Partial))
}

func afterCtrlC(t *testing.T, c *realCluster) {
	p := c.tenant(t)
	p.interrupted(p.command(sandvet, append(onNodes, onlyNode1)...),
		func() bool { return p.hasProbe(isRunningOn("node1")) }).
		expect(1, "interrupted, and cleaned up")
	assert.Check(t, is.Len(p.objects(true), 0))
}

// Nobody of ours is left to clean up: not the coordinator, and not the agent.
func afterSIGKILL(t *testing.T, c *realCluster) {
	p := c.tenant(t)
	command := p.command(sandvet, append(onNodes, onlyNode2, "--node-timeout=1m")...)
	must(command.Start())
	defer func() { _ = command.Process.Kill() }() // if the test fails early
	p.await("a probe", func() bool { return p.hasProbe(isRunningOn("node2")) })
	must(command.Process.Kill())
	assert.ErrorContains(t, command.Wait(), "killed")
	for _, pid := range c.faulty.running("/sandvet agent") {
		home, _ := os.ReadFile(fmt.Sprintf("/proc/%d/root/var/run/secrets/kubernetes.io/serviceaccount/namespace", pid))
		if string(home) == p.own { // another test's may be there too
			must(syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	assert.Assert(t, len(p.objects(true)) >= 4, "the agent's Job and Pod, and a holder, are not there")
	p.awaitSlowly("the cluster to remove it all", func() bool {
		left := p.objects(true)
		for _, object := range left {
			assert.Check(t, object.Labels[pods.DeadlineLabel] >= fmt.Sprint(time.Now().Unix()), "%s is overdue",
				object.Name)
		}
		return left == nil || t.Failed()
	})
}
