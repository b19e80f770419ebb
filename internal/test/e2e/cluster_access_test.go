//go:build cluster

package e2e

import (
	"crypto"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// accountToken is one that the server itself could have issued to the namespace's default account.
func (p *space) accountToken(expires time.Time) string {
	accounts := kubeapi.Resource{Version: "v1", Plural: "serviceaccounts", Namespace: p.name}
	uid := testkit.Must(p.server.admin.Get(p.t.Context(), accounts, "default", nil)).Get("metadata", "uid").Text
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(fmt.Appendf(nil,
		`{"iss": "test", "aud": ["test"], "exp": %d, "sub": "system:serviceaccount:%s:default",
		"kubernetes.io": {"namespace": %[2]q, "serviceaccount": {"name": "default", "uid": %q}}}`,
		expires.Unix(), p.name, uid))
	digest := sha256.Sum256([]byte(signed))
	return signed + "." + encode(testkit.Must(p.server.key.Sign(nil, digest[:], crypto.SHA256)))
}

func whenItCannotAsk(t *testing.T, server *apiServer) {
	p := server.space(t)
	authority, address := server.path("certs", "apiserver.crt"), "https://"+server.address
	expired := p.accountToken(time.Now().Add(-time.Hour))
	p.write("expired", server.kubeconfig(address, authority, expired))
	p.write("current", server.kubeconfig(address, authority, p.accountToken(time.Now().Add(time.Hour))))
	p.write("closed", server.kubeconfig("https://user:never-print-it@"+freeAddress(), authority, tokenOf("admin")))
	p.write("untrusted", server.kubeconfig(address, "", tokenOf("admin")))
	for _, each := range []struct {
		exit int
		says string
		args []string
	}{
		{3, "refused the credentials, which may have expired", []string{"--kubeconfig", "expired"}},
		{3, "this user may not create pods in the namespace " + p.name, []string{"--kubeconfig", "current"}},
		{3, "connection refused", []string{"--kubeconfig", "closed"}},
		{3, "certificate", []string{"--kubeconfig", "untrusted"}},
		{2, "has no namespace absent", []string{"--kubeconfig", server.path("admin"), "--namespace", "absent"}},
		{3, "may not create pods in the namespace absent, or it does not exist", []string{"--namespace", "absent"}},
	} {
		ran := p.sandvet(append([]string{"check", "--cluster"}, each.args...)...).expect(each.exit, each.says)
		assert.Check(t, ran.stdout == "" && strings.Count(ran.stderr, "\n") == 1, "%s", ran)
		assert.Check(t, !strings.Contains(ran.stderr, "never-print") && !strings.Contains(ran.stderr, expired))
	}
}

// Each right that is missing is named, until the user has just enough.
func withFewerRights(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.enforce(p.policy()).create(p.pod)
	p.env = []string{"KUBECONFIG=" + server.path("stranger")}
	grant := func(kind, verb, group, resources, missing string) {
		assert.Check(t, is.Contains(p.sandvet("check", "--cluster", "--format", "json").String(), missing))
		name := verb + "-" + strings.Fields(resources)[0]
		name = strings.TrimSuffix(name, ",")
		p.create(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %s},
			rules: [{apiGroups: [%q], resources: [%s], verbs: [%s]}]}`, kind, name, group, resources, verb),
			binding(kind, name, "stranger"))
		p.await("the right to "+name, func() bool {
			return !strings.Contains(p.sandvet("check", "--cluster", "--format", "json").String(), missing)
		})
	}
	grant("Role", "create", "", "pods", "may not create pods in the namespace")
	grant("ClusterRole", "list", "node.k8s.io", "runtimeclasses", "may not list runtimeclasses across the cluster")
	grant("Role", "list", "networking.k8s.io", "networkpolicies", "may not list networkpolicies in the namespace")
	grant("Role", "list", "", "serviceaccounts", "may not list serviceaccounts in the namespace")
	grant("Role", "list", "", "pods", "may not list pods in the namespace")

	// RBAC refuses this user's resize, and that is no refusal by admission.
	resize := p.check(1).edit("pod-resize-memory")
	assert.Check(t, resize.Cluster == verdict.Undecided && strings.Contains(resize.Message, "patch pods/resize"))
	grant("ClusterRole", "get", "admissionregistration.k8s.io",
		"validatingadmissionpolicies, validatingadmissionpolicybindings", "may not get validatingadmissionpolicies")
	assert.Check(t, p.check(0).edit("pod-resize-memory").Unsent)
}

// A proxy turns away every twentieth request, and sees that each one which could change something is a dry run.
func withABusyServer(t *testing.T, server *apiServer) {
	p := server.space(t)
	p.enforce(p.policy()).create(p.pod)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(server.read("certs/apiserver.crt")))
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: server.address})
	forward.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}
	var requests atomic.Int64
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Check(t, r.Method == http.MethodGet || r.URL.Query().Get("dryRun") == "All", "%s %s", r.Method, r.URL)
		if requests.Add(1)%20 == 1 {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	p.write("proxy.crt", string(certificateOf(proxy)))
	p.write("proxied", server.kubeconfig(proxy.URL, p.path("proxy.crt"), tokenOf("checker")))
	p.env = []string{"KUBECONFIG=" + p.path("proxied")}

	p.sandvet("check").expect(1, "no build of the runtime is approved")
	p.sandvet("render", "--as", "admission-policy").expect(0)
	assert.Check(t, is.Equal(requests.Load(), int64(0)), "only --cluster may connect")
	checked := p.check(0)
	assert.Check(t, requests.Load() > int64(len(checked.Mutations)))
}
