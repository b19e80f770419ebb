//go:build cluster

package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// apiServer is a real kube-apiserver and its etcd. It has no node, so no Pod ever runs.
type apiServer struct {
	*project
	address string
	admin   *kubeapi.Client
	key     *rsa.PrivateKey
	spaces  atomic.Int64
}

// The user "checker" gets the rights that the manual lists, and "stranger" only those that a test gives it.
var users = []string{"admin", "checker", "stranger"}

func tokenOf(user string) string { return "never-print-the-token-of-" + user }

var portsGiven atomic.Int64

// freeAddress returns one that nothing else in the tests' network gets. A port that the kernel had chosen could be
// chosen again before its server has started, so these are below the kernel's range.
func freeAddress() string { return fmt.Sprint("127.0.0.1:", 21000+portsGiven.Add(1)) }

func startAPIServer(t testing.TB, flags ...string) *apiServer {
	t.Helper()
	assert.Assert(t, beganWithOnlyLoopback,
		"these tests need a network namespace of their own; run them with `make test-cluster`")
	s := &apiServer{project: newProject(t), address: freeAddress()}
	s.key = testkit.Must(rsa.GenerateKey(rand.Reader, 2048))
	s.write("accounts.key",
		string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(s.key)})))
	tokens := tokenOf("admin") + ",admin,admin,system:masters\n"
	for _, user := range users[1:] {
		tokens += fmt.Sprintf("%s,%s,%[2]s\n", tokenOf(user), user)
	}
	s.write("tokens.csv", tokens)

	etcd, peers := "http://"+freeAddress(), "http://"+freeAddress()
	s.serve("etcd", "--data-dir=etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peers, "--unsafe-no-fsync")
	_, port, _ := net.SplitHostPort(s.address)
	s.serve("kube-apiserver", append([]string{
		"--etcd-servers=" + etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--cert-dir=certs", "--token-auth-file=tokens.csv",
		"--authorization-mode=RBAC", "--service-account-issuer=test", "--service-account-key-file=accounts.key",
		"--service-account-signing-key-file=accounts.key", "--service-cluster-ip-range=127.1.0.0/24",
	}, flags...)...)
	s.await("the API server's certificate", func() bool {
		_, err := os.Stat(s.path("certs", "apiserver.key"))
		return err == nil
	})
	for _, user := range users {
		s.write(user, s.kubeconfig("https://"+s.address, s.path("certs", "apiserver.crt"), tokenOf(user)))
	}
	s.admin = testkit.Must(kubeapi.New(kubeapi.Options{Kubeconfig: s.path("admin")}))
	s.await("the API server", func() bool {
		response, err := s.admin.Do(t.Context(), kubeapi.Request{Method: http.MethodGet, Path: "/readyz"})
		return err == nil && response.OK()
	})
	s.create(t, "", runtimeClass("gvisor", "runsc", ""), runtimeClass("native", "runc", ""))
	return s
}

func (s *apiServer) serve(program string, args ...string) {
	command := s.command(tool("kubernetes", "bin", program), args...)
	log := testkit.Must(os.Create(s.path(program + ".log")))
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(command.Start())
	s.t.Cleanup(func() {
		_ = command.Process.Kill() // Wait says so if it had ended by itself
		assert.Check(s.t, strings.Contains(fmt.Sprint(command.Wait()), "killed"), "%s ended early:\n%s", program,
			s.read(program+".log"))
		assert.Check(s.t, log.Close())
	})
}

func (s *apiServer) kubeconfig(server, authority, token string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, server, authority, token)
}

func runtimeClass(name, handler, more string) string {
	return fmt.Sprintf("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: %s, %s}",
		name, handler, more)
}

func objectsIn(texts ...string) (objects []*unstructured.Unstructured) {
	for _, text := range texts {
		decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
		for {
			var fields map[string]any
			err := decoder.Decode(&fields)
			if errors.Is(err, io.EOF) {
				break
			}
			must(err)
			objects = append(objects, &unstructured.Unstructured{Object: fields})
		}
	}
	return objects
}

func resourceOf(object *unstructured.Unstructured, namespace string) kubeapi.Resource {
	kind := strings.ToLower(object.GetKind())
	resource := kubeapi.Resource{
		Version: object.GetAPIVersion(),
		Plural:  strings.NewReplacer("policys", "policies", "classs", "classes").Replace(kind + "s"),
	}
	namespaced := strings.Fields(`pod networkpolicy serviceaccount role rolebinding limitrange resourcequota
		job replicaset cronjob deployment`)
	if slices.Contains(namespaced, kind) {
		resource.Namespace = namespace
	}
	return resource
}

// create stores objects as the administrator. Those that need a namespace go in this one.
func (s *apiServer) create(t testing.TB, namespace string, texts ...string) {
	t.Helper()
	for _, object := range objectsIn(texts...) {
		resource := resourceOf(object, namespace)
		object.SetNamespace(resource.Namespace)
		response := testkit.Must(s.admin.Do(t.Context(), kubeapi.Request{
			Method: http.MethodPost, Path: resource.Path(), Body: testkit.Must(json.Marshal(object.Object)),
			Query: url.Values{"fieldValidation": {"Strict"}},
		}))
		assert.Assert(t, response.OK(), "%s: %s", resource.Path(), bytes.TrimSpace(response.Body))
	}
}
