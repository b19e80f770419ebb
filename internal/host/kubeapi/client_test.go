package kubeapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const token = "never-print-the-token"

// clientOf gets its token from a plugin, so that it is in no kubeconfig.
func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	const version = "client.authentication.k8s.io/v1"
	credential := fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}`, version, token)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	testkit.Check(os.WriteFile(path, fmt.Appendf(nil, `{current-context: a,
		contexts: [{name: a, context: {cluster: a, user: a}}],
		clusters: [{name: a, cluster: {server: "%s/prefix/", insecure-skip-tls-verify: true}}],
		users: [{name: a, user: {exec: {apiVersion: %s, command: echo, args: [%q], interactiveMode: Never}}}]}`,
		server.URL, version, credential), 0o600))
	return testkit.Must(New(Options{Kubeconfig: path}))
}

var pods = Resource{Version: "v1", Plural: "pods", Namespace: "a"}

func TestATokenThatTheServerRepeatsIsTakenOut(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
		testkit.Check(json.NewEncoder(w).Encode(
			map[string]string{"message": r.URL.Path + "\nwith " + r.Header.Get("Authorization")}))
	})
	_, err := client.Get(t.Context(), pods, "", nil)
	assert.Check(t, is.ErrorContains(err, ": /prefix/api/v1/namespaces/a/pods with Bearer [redacted];"))
	assert.Check(t, is.Equal(verdict.ExitOf(err), verdict.ExitHostCannot))
}

func TestARedirectIsNotFollowed(t *testing.T) {
	var requests atomic.Int64
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Redirect(w, r, "/login", http.StatusTemporaryRedirect)
	})
	_, err := client.Get(t.Context(), pods, "", nil)
	assert.Check(t, is.ErrorContains(err, "307"))
	assert.Check(t, is.Equal(requests.Load(), int64(1)))
}

func TestAPageThatIsNoAnswer(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") })
	_, err := client.Get(t.Context(), pods, "", nil)
	assert.Check(t, is.ErrorContains(err, "not an API server's"))
}

func TestTheWaitForABusyServerEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var requests atomic.Int64
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 3 {
			cancel()
		}
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, err := client.Get(ctx, pods, "", nil)
	assert.Check(t, is.ErrorIs(err, context.Canceled))
	assert.Check(t, is.Equal(requests.Load(), int64(3)))
}
