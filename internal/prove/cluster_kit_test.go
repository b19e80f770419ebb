package prove_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"strings"
	"sync"
	"testing"

	"gotest.tools/v3/assert"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/sandvet/sandvet/internal/command/lock"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// cluster is a project with one Pod target, and an HTTP server that plays its API server and its nodes' agents. It
// shows what the coordinator makes of answers, and nothing of what an agent measures.
type cluster struct {
	*onfake.Project
	t *testing.T
	// nodes are ready, unless one is called "down". Each runs build.
	nodes []string
	build spec.Build
	// spoil may change a node's answer. forbidden is a resource that the user may not list.
	spoil     map[string]func(*kubernetes.Answer)
	forbidden string

	networkPolicy []byte
	mutex         sync.Mutex
	orders        []kubernetes.Order
	jobs          map[string]kubernetes.Order
}

func newCluster(t *testing.T, nodes ...string) *cluster {
	c := &cluster{
		Project: onfake.New(t), t: t, nodes: nodes,
		spoil: map[string]func(*kubernetes.Answer){}, jobs: map[string]kubernetes.Order{},
	}
	registry, server := httptest.NewServer(testkit.RegistryHandler()), httptest.NewServer(c)
	t.Cleanup(registry.Close)
	t.Cleanup(server.Close)
	reference := registry.Listener.Addr().String() + "/task:1"
	testkit.Push(reference, testkit.Image(testkit.Layer()))
	settings := []string{"image: " + reference, "kubernetes: {runtimeClass: gvisor, namespace: agents}"}
	c.Write(profile.DefaultPath, "version: 1\npolicy: test-r1\nclasses:\n"+onfake.Class("task", settings...))
	testkit.Must(lock.Update(t.Context(),
		lock.Options{Profile: profile.DefaultPath, Platform: image.HostPlatform, Insecure: true}))
	pinned := testkit.Must(lockfile.Load("sandvet.lock"))
	own := registry.Listener.Addr().String() + "/sandvet@" + spec.DigestOf(nil)
	pinned.Cluster = lockfile.Cluster{Namespace: "sandvet", Agent: own, Probe: own, PlainHTTP: true}
	testkit.Check(pinned.Save("sandvet.lock"))

	class := testkit.Must(project.ReadClass(profile.DefaultPath, ""))
	manifests := string(testkit.Must(testkit.Must(formats.As("kubernetes"))(class, false)))
	_, policy, _ := strings.Cut(manifests, "---\n")
	c.build, c.networkPolicy = class.Runtime.Builds[0], testkit.Must(yaml.YAMLToJSON([]byte(policy)))
	c.Write("pod.yaml", manifests)
	c.Write(profile.DefaultPath, c.Read(profile.DefaultPath)+"    targets: [{file: pod.yaml, waivers: ["+
		"{control: supervision, reason: the queue does it}, {control: evidence, reason: the queue does it}]}]\n")
	c.Write("kubeconfig", fmt.Sprintf("{apiVersion: v1, kind: Config, current-context: c, "+
		"contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL))
	t.Setenv("KUBECONFIG", "kubeconfig")
	return c
}

func (c *cluster) verify(edits ...func(*verify.Options)) *report.Report {
	options := c.Options()
	options.StandIn.Engine = nil // the Pod chooses
	for _, edit := range edits {
		edit(&options)
	}
	result, err := verify.Run(c.t.Context(), options)
	assert.NilError(c.t, err)
	return result
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	above, last := path.Split(r.URL.Path)
	switch {
	case last == c.forbidden:
		http.Error(w, `{"message": "this user cannot list resource"}`, http.StatusForbidden)
	case r.Method == http.MethodDelete:
		delete(c.jobs, last)
	case r.Method == http.MethodPost && last == "pods":
		assert.Check(c.t, r.URL.Query().Has("dryRun"), "the coordinator stored a Pod")
		testkit.Must(w.Write(testkit.Must(io.ReadAll(r.Body))))
	case r.Method == http.MethodPost && last == "jobs":
		var job batch.Job
		testkit.Check(json.NewDecoder(r.Body).Decode(&job))
		order := testkit.Must(kubernetes.DecodeOrder(job.Spec.Template.Spec.Containers[0].Env[0].Value))
		c.orders, c.jobs[job.Name], job.UID = append(c.orders, order), order, types.UID(job.Name)
		testkit.Check(json.NewEncoder(w).Encode(job))
	case last == "log":
		testkit.Check(c.answerTo(c.jobs[path.Base(above)]).Write(w))
	default:
		testkit.Check(json.NewEncoder(w).Encode(map[string]any{"kind": "List", "items": c.list(r)}))
	}
}

func (c *cluster) answerTo(order kubernetes.Order) *kubernetes.Answer {
	answer := onfake.GoodAnswer(order)
	answer.Results[0].Runtime = &verdict.Runtime{Path: "runsc", Files: c.build}
	if spoil := c.spoil[order.Site.Node]; spoil != nil {
		spoil(answer)
	}
	return answer
}

func (c *cluster) list(r *http.Request) []any {
	items := []any{}
	switch path.Base(r.URL.Path) {
	case "runtimeclasses":
		items = append(items, json.RawMessage(`{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", `+
			`"metadata": {"name": "gvisor"}, "handler": "runsc"}`))
	case "networkpolicies":
		if strings.Contains(r.URL.Path, "/agents/") {
			items = append(items, json.RawMessage(c.networkPolicy))
		}
	case "nodes":
		for _, name := range c.nodes {
			node := core.Node{}
			node.Name, node.Labels = name, map[string]string{"name": name}
			node.Status.NodeInfo = core.NodeSystemInfo{OperatingSystem: "linux", Architecture: runtime.GOARCH}
			if name != "down" {
				node.Status.Conditions = []core.NodeCondition{{Type: core.NodeReady, Status: core.ConditionTrue}}
			}
			items = append(items, node)
		}
	case "pods":
		// Each Job's agent has ended by the time that it is looked for.
		job, _ := strings.CutPrefix(r.URL.Query().Get("labelSelector"), batch.ControllerUidLabel+"=")
		if order, has := c.jobs[job]; has {
			pod := core.Pod{Status: core.PodStatus{Phase: core.PodSucceeded}}
			pod.Name, pod.Namespace, pod.Spec.NodeName = job, order.Site.Namespace, order.Site.Node
			items = append(items, pod)
		}
	case "jobs":
		for name := range c.jobs {
			if strings.Contains(r.URL.Query().Get("labelSelector"), name) {
				items = append(items, map[string]any{"metadata": map[string]string{"name": name}})
			}
		}
	}
	return items
}
