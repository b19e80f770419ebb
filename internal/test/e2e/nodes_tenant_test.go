//go:build cluster

package e2e

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// setUp is what `lock` and `cluster init` gave once, for every tenant to start from.
type setUp struct {
	server                  *apiServer
	registry, lock, objects string
}

// anyTenant stands for a tenant's namespace in those objects.
const anyTenant = "any-tenant"

func (s *apiServer) initialise(registry string) setUp {
	p := newProject(s.t)
	p.profile("image: "+registry+"/task:1", fmt.Sprintf("runtime: {path: %q}", tool("gvisor-pinned", "runsc")))
	p.sandvet("lock", "--insecure-registry").expect(0)
	objects := p.sandvet("cluster", "init", "--registry", registry+"/sandvet", "--insecure-registry",
		"--platform", "linux/"+runtime.GOARCH, "--namespace", anyTenant).expect(0).stdout
	return setUp{s, registry, p.read("sandvet.lock"), objects}
}

// tenant is a user with a namespace, a hardened Pod in pod.yaml, and just the rights that `cluster init` printed.
type tenant struct {
	*space
	// own is sandvet's namespace.
	own string
}

// tenant makes each of the edits, which come in pairs, to whichever of the profile and the Pod has its first text.
// Each has a namespace of sandvet's to itself too, so that what is left there is its own.
func (s setUp) tenant(t testing.TB, edits ...string) *tenant {
	t.Helper()
	p := &tenant{space: &space{project: newProject(t), server: s.server,
		name: fmt.Sprint("space-", s.server.spaces.Add(1))}}
	p.own = "sandvet-of-" + p.name
	p.write("sandvet.lock", replaced(s.lock, `"namespace": "sandvet"`, `"namespace": "`+p.own+`"`))
	p.profile("image: "+s.registry+"/task:1", fmt.Sprintf("runtime: {path: %q}", tool("gvisor-pinned", "runsc")),
		"kubernetes: {runtimeClass: gvisor, namespace: "+p.name+"}", "limits: {cpu: 0.4}", "env: {MODE: "+podValue+"}")
	var ofPod []string
	for pair := range slices.Chunk(edits, 2) {
		if profile := p.read("sandvet.yaml"); strings.Contains(profile, pair[0]) {
			p.write("sandvet.yaml", replaced(profile, pair...))
		} else {
			ofPod = append(ofPod, pair...)
		}
	}
	if !strings.Contains(p.read("sandvet.yaml"), "task:1") {
		p.sandvet("lock", "--insecure-registry").expect(0)
	}
	p.pod, p.networkPolicy, _ = strings.Cut(p.sandvet("render", "--as", "kubernetes").expect(0).stdout, "---\n")
	p.write("pod.yaml", replaced(p.pod, ofPod...)+"---\n"+p.networkPolicy)
	p.write("sandvet.yaml", p.read("sandvet.yaml")+"    targets: [{file: pod.yaml, waivers: ["+
		"{control: supervision, reason: the queue does it}, {control: evidence, reason: the queue does it}]}]\n")

	p.create("{apiVersion: v1, kind: Namespace, metadata: {name: "+p.name+
		", labels: {pod-security.kubernetes.io/enforce: restricted}}}", p.networkPolicy)
	named := strings.NewReplacer(anyTenant, p.name, ": sandvet\n", ": "+p.own+"\n", ".sandvet\n", "."+p.own+"\n")
	for text := range strings.SplitSeq(named.Replace(s.objects), "---\n") {
		s.server.create(t, objectsIn(text)[0].GetNamespace(), text)
	}
	for _, namespace := range []string{p.name, p.own} {
		// A controller may be first.
		p.post(kubeapi.Resource{Version: "v1", Plural: "serviceaccounts", Namespace: namespace}.Path(),
			`{"metadata": {"name": "default"}}`)
	}
	p.logIn()
	return p
}

func (p *tenant) post(path, body string) *kubeapi.Response {
	return testkit.Must(p.server.admin.Do(p.t.Context(),
		kubeapi.Request{Method: http.MethodPost, Path: path, Body: []byte(body)}))
}

func (p *tenant) logIn() {
	accounts := kubeapi.Resource{Version: "v1", Plural: "serviceaccounts", Namespace: p.own}
	token := testkit.Must(document.FromJSON(p.post(accounts.Path("sandvet-verify", "token"), "{}").Body))
	p.write("ca.crt", p.server.read("certs/apiserver.crt"))
	p.write("kubeconfig", p.server.kubeconfig("https://"+p.server.address, p.path("ca.crt"),
		token.Get("status", "token").Text))
	p.env = []string{"KUBECONFIG=" + p.path("kubeconfig")}
	client := testkit.Must(kubeapi.New(kubeapi.Options{Kubeconfig: p.path("kubeconfig")}))
	p.await("the verifier's rights", func() bool {
		_, err := client.Get(p.t.Context(), p.pods(), "", nil)
		return err == nil
	})
}

func (p *tenant) probeImage() string {
	return testkit.Must(lockfile.Load(p.path("sandvet.lock"))).Cluster.Probe
}

func (p *tenant) waive(control string) {
	p.write("sandvet.yaml", replaced(p.read("sandvet.yaml"), "waivers: [",
		"waivers: [{control: "+control+", reason: a test}, "))
}

// guarded applies the class's admission policy.
func (p *tenant) guarded() *tenant {
	p.create(p.policy())
	p.awaitAnswer(replaced(p.pod, "activeDeadlineSeconds: ", "activeDeadlineSeconds: 9"), "sandvet-task."+p.name)
	return p
}

// verified is a run of `verify --engine kubernetes`.
type verified struct {
	t testing.TB
	*report.Report
}

var onNodes = []string{"verify", "--engine", "kubernetes", "--format", "json"}

func (p *tenant) verify(exit int, args ...string) verified {
	p.t.Helper()
	return p.verified(p.sandvet(slices.Concat(onNodes, args)...), exit)
}

func (p *tenant) verified(ran result, exit int) verified {
	p.t.Helper()
	read := ran.report()
	assert.Assert(p.t, ran.exit == exit, "want exit %d, got %d:\n%s%s", exit, ran.exit, ran.stderr, read.Text(false))
	assert.Check(p.t, !strings.Contains(ran.String(), "never-print"), "%s", ran)
	p.requireNothingStays()
	return verified{p.t, read}
}

func (v verified) on(node string) verdict.Subject {
	v.t.Helper()
	i := slices.IndexFunc(v.Subjects, func(s verdict.Subject) bool { return s.Node == node })
	assert.Assert(v.t, i >= 0, "there is no subject for %s:\n%s", node, v.Text(false))
	return v.Subjects[i]
}

func (v verified) fixture(node, id string) verdict.Fixture {
	v.t.Helper()
	all := v.on(node).Fixtures
	return all[slices.IndexFunc(all, func(f verdict.Fixture) bool { return f.ID == id })]
}

// blames checks that the text names the node, and has each of these words after that.
func (v verified) blames(node string, words ...string) {
	v.t.Helper()
	_, text, _ := strings.Cut(strings.Join(strings.Fields(v.Text(false)), " "), " on "+node+",")
	assert.Check(v.t, is.Equal(v.on(node).Status, verdict.NotAdmitted))
	for _, word := range words {
		assert.Check(v.t, strings.Contains(text, word), "want %q in:\n%s", word, v.Text(false))
	}
}

func (v verified) holdsOn(node string) {
	v.t.Helper()
	assert.Check(v.t, v.on(node).Status.Held(), "%s does not hold:\n%s", node, v.Text(false))
}

// objects lists the Pods, Jobs and ConfigMaps in both namespaces: ours, or else all the others.
func (p *tenant) objects(ours bool) (found []*meta.PartialObjectMetadata) {
	for _, namespace := range []string{p.name, p.own} {
		maps := kubeapi.Resource{Version: "v1", Plural: "configmaps", Namespace: namespace}
		for _, kind := range []kubeapi.Resource{kubeapi.Pods(namespace), kubeapi.Jobs(namespace), maps} {
			testkit.Must(kubeapi.List(p.t.Context(), p.server.admin, kind, nil,
				func(object *meta.PartialObjectMetadata) {
					if isOurs := strings.Contains(object.Name, "sandvet-"); isOurs == ours {
						assert.Check(p.t, !isOurs || object.Labels[pods.RunLabel] != "" &&
							object.Labels[pods.DeadlineLabel] != "")
						found = append(found, object)
					}
				}))
		}
	}
	return found
}

// requireNothingStays lets the cluster collect an agent's Pod, which has ended, after its Job.
func (p *tenant) requireNothingStays() {
	p.t.Helper()
	for _, object := range p.objects(true) {
		assert.Check(p.t, strings.HasSuffix(object.Labels[pods.RunLabel], "-agent") && object.OwnerReferences != nil,
			"%s is still there", object.Name)
	}
	p.awaitSlowly("the agents' Pods to go", func() bool { return p.objects(true) == nil })
}
