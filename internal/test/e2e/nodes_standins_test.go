//go:build cluster

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// standIns are nodes that exist only in a real API server. They play the Job controller, the scheduler, each kubelet
// and each agent, so they show how answers are gathered and merged, and nothing of what an agent measures.
type standIns struct {
	setUp
	kubelet *httptest.Server
	// spoil may change a node's answer. With false, the node's agent never ends.
	spoil func(node string, answer *kubernetes.Answer) bool
	// logs has each agent's, by its Pod's name.
	logs sync.Map
	// most is how many Jobs there have been at once.
	most      atomic.Int64
	lastOrder atomic.Pointer[kubernetes.Order]
}

func startStandIns(t testing.TB) *standIns {
	server := startAPIServer(t, "--allow-privileged", "--feature-gates=ImageVolume=true")
	registry := httptest.NewServer(testkit.RegistryHandler())
	t.Cleanup(registry.Close)
	testkit.Push(registry.Listener.Addr().String()+"/task:1", testkit.Image(testkit.Layer(testkit.Entry{Name: "file"})))
	s := &standIns{setUp: server.initialise(registry.Listener.Addr().String())}
	s.kubelet = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		log, _ := s.logs.LoadAndDelete(strings.Split(r.URL.Path, "/")[3]) // /containerLogs/NAMESPACE/POD/CONTAINER
		fmt.Fprint(w, log)
	}))
	t.Cleanup(s.kubelet.Close)
	go s.runJobs()
	return s
}

// addNodes takes each one's name, and may edit it.
func (s *standIns) addNodes(names []string, edit func(node *core.Node)) {
	var workers sync.WaitGroup
	for first := range 4 {
		workers.Go(func() {
			for i := first; i < len(names); i += 4 {
				node := &core.Node{Status: core.NodeStatus{
					Conditions: []core.NodeCondition{{Type: core.NodeReady, Status: core.ConditionTrue}},
					Addresses:  []core.NodeAddress{{Type: core.NodeInternalIP, Address: "127.0.0.1"}},
					NodeInfo: core.NodeSystemInfo{KernelVersion: "6.1.0", OperatingSystem: "linux",
						Architecture: "amd64"},
				}}
				node.Name = names[i]
				node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(s.kubelet.Listener.Addr().(*net.TCPAddr).Port)
				edit(node)
				testkit.Must(kubeapi.Create(s.server.t.Context(), s.server.admin,
					kubeapi.Resource{Version: "v1", Plural: "nodes"}, node, nil))
			}
		})
	}
	workers.Wait()
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("%s-%04d", prefix, i))
	}
	return names
}

// runJobs ends with the test. It lists, since the server drops a watcher that falls behind.
func (s *standIns) runJobs() {
	ctx, known := s.server.t.Context(), map[string]*batch.Job{}
	for ; ctx.Err() == nil; time.Sleep(time.Second / 20) {
		listed := map[string]*batch.Job{}
		_, err := kubeapi.List(ctx, s.server.admin, kubeapi.Jobs(""), nil,
			func(job *batch.Job) { listed[job.Name] = job })
		if err != nil {
			continue
		}
		s.most.Store(max(s.most.Load(), int64(len(listed))))
		for name, job := range listed {
			if known[name] == nil {
				go s.runAgent(job)
			}
		}
		for name, job := range known {
			if listed[name] == nil {
				go s.call(http.MethodDelete, kubeapi.Pods(job.Namespace).Path(name), "")
			}
		}
		known = listed
	}
}

// call lets the test end under it.
func (s *standIns) call(method, path, body string) {
	_, _ = s.server.admin.Do(s.server.t.Context(), kubeapi.Request{
		Method: method, Path: path, Body: []byte(body), Query: url.Values{"gracePeriodSeconds": {"0"}},
	})
}

func (s *standIns) runAgent(job *batch.Job) {
	pod := &core.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
	order := testkit.Must(kubernetes.DecodeOrder(pod.Spec.Containers[0].Env[0].Value))
	pod.Name, pod.Spec.NodeName = job.Name, order.Site.Node
	pod.OwnerReferences = []meta.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job.Name, UID: job.UID}}
	if _, err := kubeapi.Create(s.server.t.Context(), s.server.admin, kubeapi.Pods(job.Namespace), pod,
		nil); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	s.lastOrder.Store(&order)
	answer := onfake.GoodAnswer(order)
	if s.spoil != nil && !s.spoil(order.Site.Node, answer) {
		return
	}
	var log strings.Builder
	assert.Check(s.server.t, answer.Write(&log))
	s.logs.Store(pod.Name, log.String())
	s.call(http.MethodPatch, kubeapi.Pods(job.Namespace).Path(pod.Name, "status"), `{"status": {"phase": "Succeeded"}}`)
}
