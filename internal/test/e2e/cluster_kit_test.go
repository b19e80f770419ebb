//go:build cluster

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	admission "k8s.io/api/admission/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	podImage = "registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	// podValue is a variable's value, which no output may hold.
	podValue = "never-print-the-value"
)

// space is a project whose class has a namespace of its own.
type space struct {
	*project
	server *apiServer
	name   string
	// pod and networkPolicy are as `render` printed them.
	pod, networkPolicy string
}

// rightsInTheManual returns its Role and its ClusterRole.
func rightsInTheManual() (role, clusterRole string) {
	page := string(testkit.Must(os.ReadFile(module.Source() + "/docs/kubernetes.md")))
	found := regexp.MustCompile("(?s)### Rights\n\n```yaml\n(.*?)---\n(.*?)```").FindStringSubmatch(page)
	return found[1], found[2]
}

func binding(kind, role, user string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %sBinding, metadata: {name: %s-%s},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[2]s},
		subjects: [{kind: User, name: %[3]s}]}`, kind, role, user)
}

func startCluster(t testing.TB, flags ...string) *apiServer {
	t.Helper()
	server := startAPIServer(t, flags...)
	_, clusterRole := rightsInTheManual()
	server.create(t, "", clusterRole, binding("ClusterRole", "sandvet-check", "checker"))
	return server
}

// space has the class's NetworkPolicy applied, and no admission. Its class has these settings too.
func (s *apiServer) space(t testing.TB, settings ...string) *space {
	t.Helper()
	p := &space{project: newProject(t), server: s, name: fmt.Sprint("space-", s.spaces.Add(1))}
	p.env = []string{"KUBECONFIG=" + s.path("checker")}
	p.class(settings...)
	p.pod, p.networkPolicy, _ = strings.Cut(p.sandvet("render", "--as", "kubernetes").expect(0).stdout, "---\n")
	role, _ := rightsInTheManual()
	p.create("{apiVersion: v1, kind: Namespace, metadata: {name: "+p.name+"}}",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}",
		role, binding("Role", "sandvet-check", "checker"), p.networkPolicy)
	checker := testkit.Must(kubeapi.New(kubeapi.Options{Kubeconfig: s.path("checker")}))
	p.await("the checker's rights", func() bool {
		_, err := checker.Get(t.Context(), p.pods(), "", nil)
		return err == nil
	})
	return p
}

func (p *space) class(settings ...string) {
	if !slices.ContainsFunc(settings, func(setting string) bool { return strings.HasPrefix(setting, "kubernetes:") }) {
		settings = append(settings, "kubernetes: {namespace: NAMESPACE}")
	}
	p.profile(append(settings, "image: "+podImage, "env: {MODE: "+podValue+"}")...)
	p.write("sandvet.yaml", strings.ReplaceAll(p.read("sandvet.yaml"), "NAMESPACE", p.name))
}

func (p *space) pods() kubeapi.Resource {
	return kubeapi.Resource{Version: "v1", Plural: "pods", Namespace: p.name}
}

func (p *space) create(texts ...string) {
	p.t.Helper()
	p.server.create(p.t, p.name, texts...)
}

// dryRun sends a Pod in YAML or JSON, as the administrator.
func (p *space) dryRun(pod string) *kubeapi.Response {
	object := objectsIn(pod)[0]
	object.SetName("dry-run")
	object.SetNamespace(p.name)
	return testkit.Must(p.server.admin.Do(p.t.Context(), kubeapi.Request{
		Method: http.MethodPost, Path: p.pods().Path(), Query: url.Values{"dryRun": {"All"}},
		Body: testkit.Must(json.Marshal(object.Object)),
	}))
}

// awaitAnswer waits until the answer to a Pod holds a text. Admission learns of a new object a little after it is
// stored.
func (p *space) awaitAnswer(pod, text string) {
	p.t.Helper()
	p.await("an answer with "+text, func() bool {
		response := p.dryRun(pod)
		return strings.Contains(string(response.Body)+strings.Join(response.Warnings, " "), text)
	})
}

// barePod breaks most rules of any policy.
func barePod(class string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {labels: {sandvet-class: " + class + "}}, " +
		"spec: {containers: [{name: a, image: a}]}}"
}

func (p *space) policy(args ...string) string {
	p.t.Helper()
	return p.sandvet(append([]string{"render", "--as", "admission-policy"}, args...)...).expect(0).stdout
}

// enforce applies a policy of the class "task", and waits for it.
func (p *space) enforce(policy string) *space {
	p.t.Helper()
	p.create(policy)
	p.awaitAnswer(barePod("task"), "sandvet-task."+p.name)
	return p
}

// patch edits the namespace, or something below it.
func (p *space) patch(below, patch string) {
	response := testkit.Must(p.server.admin.Do(p.t.Context(), kubeapi.Request{
		Method: http.MethodPatch, Path: path.Join("/api/v1/namespaces", p.name, below), Body: []byte(patch),
	}))
	assert.Assert(p.t, response.OK(), response.Status.Message)
}

func (p *space) restrict() {
	p.patch("", `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	p.awaitAnswer(barePod("task"), "violates PodSecurity")
}

// checked is a run of `check --cluster`, and the subject of its last Pod.
type checked struct {
	result
	verdict.Subject
}

func (p *space) check(exit int, args ...string) checked {
	p.t.Helper()
	ran := p.sandvet(append([]string{"check", "--cluster", "--format", "json"}, args...)...)
	subjects := ran.report().Subjects
	assert.Assert(p.t, ran.exit == exit, "want exit %d, got %d:\n%s", exit, ran.exit, ran.report().Text(false))
	assert.Check(p.t, !strings.Contains(ran.String(), "never-print"), "%s", ran)
	return checked{ran, subjects[len(subjects)-1]}
}

// edits lists the IDs of those with this outcome.
func (c checked) edits(outcome verdict.Admission) (ids []string) {
	for _, edit := range c.Mutations {
		if edit.Cluster == outcome {
			ids = append(ids, edit.ID)
		}
	}
	return ids
}

func (c checked) edit(id string) verdict.Mutation {
	c.t.Helper()
	i := slices.IndexFunc(c.Mutations, func(edit verdict.Mutation) bool { return edit.ID == id })
	assert.Assert(c.t, i >= 0, "there is no result for %s", id)
	return c.Mutations[i]
}

// review returns a JSON patch for a Pod, or the reason to deny it.
type review func(pod *core.Pod) (patch, denial string)

// webhook starts one on loopback for this namespace's new Pods, and returns it once it is being called.
func (p *space) webhook(kind string, decide review) *httptest.Server {
	p.t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked admission.AdmissionReview
		var pod core.Pod
		must(json.NewDecoder(r.Body).Decode(&asked))
		must(json.Unmarshal(asked.Request.Object.Raw, &pod))
		patch, denial := "", kind+" is called"
		if pod.Labels["sandvet-class"] != "for-"+kind {
			patch, denial = decide(&pod)
		}
		answer := &admission.AdmissionResponse{
			UID: asked.Request.UID, Allowed: denial == "", Result: &meta.Status{Message: denial},
		}
		if patch != "" {
			answer.Patch, answer.PatchType = []byte(patch), new(admission.PatchTypeJSONPatch)
		}
		assert.Check(p.t, json.NewEncoder(w).Encode(admission.AdmissionReview{TypeMeta: asked.TypeMeta,
			Response: answer}))
	}))
	p.t.Cleanup(server.Close)
	p.registerWebhook(kind, server, "")
	p.awaitAnswer(barePod("for-"+kind), kind+" is called")
	return server
}

func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func (p *space) registerWebhook(kind string, server *httptest.Server, more string) {
	p.create(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration,
		metadata: {name: %s}, webhooks: [{name: test.sandvet.example, admissionReviewVersions: [v1], sideEffects: None,
		timeoutSeconds: 30, clientConfig: {url: %q, caBundle: %s},
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}},
		rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}], %[5]s}]}`,
		kind, p.name, server.URL, base64.StdEncoding.EncodeToString(certificateOf(server)), more))
}

// replaced puts each second text in place of the first, and panics on one that is not there.
func replaced(text string, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			panic("there is no " + pair[0] + " to replace")
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}
