//go:build cluster

package e2e

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// This reader has labels of their own, a registry, and no gVisor.
func followTheManual(t *testing.T, server *apiServer) {
	registry := httptest.NewServer(testkit.RegistryHandler())
	defer registry.Close()
	image := testkit.Image(testkit.Layer(testkit.Entry{Name: "file"}))
	reference := registry.Listener.Addr().String() + "/agent:1"
	testkit.Push(reference, image)

	made := server.space(t)
	p := &space{project: newProject(t), server: server, name: made.name}
	p.env = append([]string{"PATH=/nonexistent"}, made.env...)
	own := strings.NewReplacer("sandvet-class", "app", `name: "task"`, "name: agent", podImage,
		reference+"@"+testkit.Must(image.Digest()).String(), `  namespace: "`+p.name+"\"\n", "",
		`- {name: "MODE", value: "`+podValue+`"}`, "[]")
	p.write("pod.yaml", own.Replace(made.pod+"---\n"+made.networkPolicy))
	p.sandvet("init", "--from", "pod.yaml").expect(0, "check --cluster")
	assert.Check(t, is.Contains(p.read(".github/workflows/sandvet-nightly.yml"), "kubeconfig: "))
	p.sandvet("lock").expect(0)

	check := []string{"check", "--cluster", "--namespace", p.name}
	p.sandvet(check...).expect(1, "no NetworkPolicy in the cluster's namespace")
	p.create(own.Replace(made.networkPolicy))
	p.sandvet(check...).expect(1, "accepted  pod-no-runtime-class", "accepted  pod-drop-label")
	p.create(p.policy("--namespace", p.name))
	p.awaitAnswer(barePod("none"), "sandvet-agent")
	p.sandvet(check...).expect(0, "Pod/agent: passed: the cluster accepts this Pod and no hostile edit of it")
}

func inASuiteAndTheAction(t *testing.T, server *apiServer) {
	p := server.space(t, "runtime: {path: ./runsc}", "targets: [{file: pod.yaml}]")
	p.write("pod.yaml", p.pod) // its NetworkPolicy is only in the cluster
	p.write("runsc", "#!/bin/sh\nexit 1\n")
	p.write("sandvet.lock", `{"schema": "sandvet.lock/v1", "images": {}, "runtimes": {"./runsc": [{"./runsc": "sha256:`+
		strings.Repeat("a", 64)+`"}]}}`)
	p.sandvet("gen").expect(0)
	suite := p.builtSuite()
	suite("-test.v").expect(1, "--- SKIP: TestClusterPodHostPid/task", "--- FAIL: TestTargetPodYaml")
	suite("-sandvet.cluster").expect(1, "--- FAIL: TestClusterPodHostPid/task/Pod/task", "Pod/task: failed")
	suite("-sandvet.namespace=a").expect(2, "add -sandvet.cluster")
	suite("-sandvet.cluster", "-sandvet.live").expect(2, "once for the cluster")
	suite("-sandvet.cluster", "-sandvet.kube-context=other").expect(2, `no context "other"`)

	p.write("kubeconfig", server.read("checker"))
	p.env = []string{"KUBECONFIG=kubeconfig"}
	p.action("MODE=check", "CLUSTER=true").expect(1, "::error", "pod-no-runtime-class",
		"apply the class's policy: `sandvet render --as admission-policy --class task")
	assert.Check(t, is.Contains(p.read("temp/output"), "pod-drop-label"))

	p.enforce(p.policy())
	p.env = nil
	suite("-test.v", "-sandvet.cluster", "-sandvet.kubeconfig=../kubeconfig").expect(0,
		"--- PASS: TestClusterPodHostPid/task/Pod/task", "--- PASS: TestTargetPodYaml", "Pod/task: passed")

	// Somebody with a managed cluster has no build of gVisor to pin.
	must(os.Remove(p.path("sandvet.lock")))
	ran := p.action("MODE=check", "KUBECONFIG=kubeconfig").expect(0, "Pod/task: passed",
		"--- SKIP: TestControlRuntime/")
	assert.Check(t, is.Contains(p.read("temp/output"), `{"task":"`+podImage+`"}`))
	assert.Check(t, !strings.Contains(ran.String()+p.read("temp/summary")+p.read("temp/output"), "never-print"))
	p.action("MODE=check", "CLUSTER=true").expect(3, "there is no kubeconfig")
	p.action("KUBECONFIG=kubeconfig", "ENGINE=oci").expect(2, "mean nothing to mode: verify")
	ran = p.action("MODE=check", "KUBECONFIG="+server.read("checker")).expect(2, "given as its text")
	assert.Check(t, !strings.Contains(ran.String(), "never-print"))
}
