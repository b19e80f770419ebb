//go:build live

package e2e

import (
	"archive/zip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// inSmallWorld runs a command on a host of the test's own making, linked to one server and nothing else. Its names come
// from a hosts file, and its DNS server is a closed port on its own loopback, so no guard can fail in a way that
// matters.
const inSmallWorld = `set -e
mount -t tmpfs tmpfs /run
mount --bind hosts /etc/hosts
mount --bind resolv.conf /etc/resolv.conf
ip link set lo up
ip netns add server
ip link add out type veth peer name in netns server
ip address add 203.0.113.1/24 dev out && ip link set out up
ip -n server address add 203.0.113.10/24 dev in && ip -n server link set in up
ip -n server address add 10.9.9.9/32 dev in && ip route add 10.9.9.9 dev out
ip route add local 198.51.100.0/24 dev lo
ip route > before
exec nsenter --net=/run/netns/server "$0" serve-files \
	nsenter --net=/proc/self/fd/9 sh -c '"$@" && ip route | cmp - before' sh "$@" 9< /proc/self/ns/net`

const smallWorldHosts = `203.0.113.10 pypi.org files.pythonhosted.org other.example api.example.com
10.9.9.9 private.pypi.example index.corp.internal
203.0.113.1 own.pypi.example
198.51.100.7 routed.pypi.example
`

// The test binary plays the server for as long as a command runs, and notes each request that it gets.
func init() {
	helpers["serve-files"] = func(command []string) {
		requests := testkit.Must(os.Create("requests"))
		handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(requests, r.Host+r.URL.Path)
			serveFile(w, r)
		})
		secure := &tls.Config{Certificates: []tls.Certificate{selfSigned("job/ca.pem")}}
		for _, listener := range []net.Listener{
			testkit.Must(net.Listen("tcp4", ":80")), testkit.Must(tls.Listen("tcp4", ":443", secure)),
			testkit.Must(net.Listen("tcp4", ":8080")),
		} {
			go func() { must(http.Serve(listener, handler)) }()
		}
		child := exec.Command(command[0], command[1:]...)
		child.Stdin = os.Stdin
		child.Stdout = os.Stdout
		child.Stderr = os.Stderr
		child.ExtraFiles = append(make([]*os.File, 6), os.NewFile(9, "host"))
		if err := child.Run(); err != nil {
			os.Exit(1)
		}
	}
}

const wheel, modelKey = "demo-1.0-py3-none-any.whl", "never-print-this-key"

func serveFile(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/simple/demo/":
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, `<a href="https://files.pythonhosted.org/%s">%[1]s</a>`, wheel)
	case "/private/demo/":
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, `<a href="/%s">%[1]s</a>`, wheel)
	case "/v1/messages":
		if r.Header.Get("X-Api-Key") != modelKey {
			http.Error(w, "wrong key", http.StatusUnauthorized)
			return
		}
		time.Sleep(3 * time.Second) // longer than the class's idle
		fmt.Fprint(w, "import demo\n\ndef answer():\n    return demo.ANSWER\n")
	case "/v1/whoami":
		fmt.Fprint(w, r.Header)
	case "/" + wheel:
		archive := zip.NewWriter(w)
		fmt.Fprint(testkit.Must(archive.Create("demo.py")), "ANSWER = 42\n")
		testkit.Must(archive.Create("demo-1.0.dist-info/RECORD"))
		fmt.Fprint(testkit.Must(archive.Create("demo-1.0.dist-info/METADATA")),
			"Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
		fmt.Fprint(testkit.Must(archive.Create("demo-1.0.dist-info/WHEEL")),
			"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
		must(archive.Close())
	case "/redirect":
		http.Redirect(w, r, "https://other.example/redirected", http.StatusFound)
	case "/stall":
		<-r.Context().Done()
	case "/gibibyte":
		w.Header().Set("Content-Length", fmt.Sprint(1<<30))
		block := make([]byte, 1<<20)
		for range 1 << 10 {
			_, _ = w.Write(block) // curl checks the length
		}
	case "/large":
		_, _ = io.CopyN(w, rand.Reader, 8<<20) // the broker cuts it
	default:
		fmt.Fprint(w, "served")
	}
}

func selfSigned(path string) tls.Certificate {
	key := testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		DNSNames: strings.Fields("pypi.org files.pythonhosted.org other.example api.example.com index.corp.internal"),
		IsCA:     true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	template.Subject.CommonName = "a test"
	der := testkit.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	must(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

const fetchingTask = `python3 -m pip download -q --no-cache-dir --disable-pip-version-check --cert ca.pem demo
try() { name=$1; shift; curl -fsSL --cacert ca.pem -m 60 -o /dev/null "$@" 2> /dev/null && echo "$name got through"; }
try https https://pypi.org/tunnelled?never-record-me
try http http://pypi.org/plain -H 'Host: other.example'
try name https://other.example/
try port http://pypi.org:8080/
try private https://private.pypi.example/
try own https://own.pypi.example/
try routed https://routed.pypi.example/
try literal http://203.0.113.10/
try redirect https://pypi.org/redirect
try fronted https://other.example/ --connect-to other.example:443:pypi.org:443
try direct http://203.0.113.10/ --noproxy '*'
try dns http://pypi.org/ --noproxy '*'
try stalled https://pypi.org/stall
try large https://pypi.org/large
try afterwards https://pypi.org/afterwards
true`

func TestTheBroker(t *testing.T) {
	t.Parallel()
	example := strings.NewReplacer("image: registry.example/agent-runner:1.4", debian()+"\n    runtime: {path: RUNSC}",
		"bytes: 200MiB", "bytes: 4MiB\n      idle: 3s",
		`"pypi.org:443"`, `"pypi.org:443", "pypi.org:80", "*.pypi.example:443"`).
		Replace(string(testkit.Must(os.ReadFile(module.Source() + "/suites/python-pypi/sandvet.yaml"))))
	p := liveProject(t, debian())
	p.write("sandvet.yaml", strings.Replace(example, "RUNSC", runsc(of2022), 1))
	p.sandvet("verify").expect(1, "not-admitted", "cannot use its own network stack")

	p.write("sandvet.yaml", strings.Replace(example, "RUNSC", runsc(pinned), 1))
	p.sandvet("lock").expect(0)
	verified, _ := p.verify()
	assert.Assert(t, is.Equal(verified.Status, verdict.Admitted), verified.Text(false))
	assert.Check(t, is.Equal(fixture(verified, "egress").Verdict, verdict.Enforced))

	p.write("hosts", smallWorldHosts)
	p.write("resolv.conf", "nameserver 127.0.0.1\n")
	p.write("job/task.sh", fetchingTask)
	ran := p.finish(p.command("unshare", "--net", "--mount", "sh", "-c", inSmallWorld, testkit.Must(os.Executable()),
		sandvet, "run", "python-pypi", "--in", "job", "--out", "out", "--record", "record.json", "--", "sh",
		"task.sh")).expect(0)
	assert.Check(t, is.Equal(ran.stdout, "https got through\nhttp got through\n"), ran.stderr)
	assert.Check(t, is.DeepEqual(filesIn(p.path("out")), []string{wheel}))
	assert.Check(t, is.DeepEqual(strings.Fields(p.read("requests")), []string{
		"pypi.org/simple/demo/", "files.pythonhosted.org/" + wheel, "pypi.org/tunnelled", "pypi.org/plain",
		"pypi.org/redirect", "pypi.org/stall", "pypi.org/large",
	}))

	decisions, total := map[string]bool{}, int64(0)
	for _, entry := range p.record("record.json").Network.Destinations {
		decisions[entry.Destination+" "+string(entry.Decision)], total = true, total+entry.Sent+entry.Received
	}
	for _, want := range []string{
		"files.pythonhosted.org:443 allowed", "pypi.org:80 allowed", "other.example:443 not-allowed",
		"pypi.org:8080 not-allowed", "private.pypi.example:443 not-public",
		"own.pypi.example:443 not-public", "routed.pypi.example:443 not-public",
		"203.0.113.10:80 address-literal", "pypi.org:443 other-server-name", "pypi.org:443 stalled",
		"pypi.org:443 byte-cap",
	} {
		assert.Check(t, decisions[want], "%s is not in %v", want, decisions)
	}
	assert.Check(t, total <= 4<<20 && total > 4<<20-1000, total)
	assert.Check(t, !strings.Contains(p.read("record.json"), "never-record-me") &&
		!strings.Contains(p.read("record.json"), "/simple"))
}

func TestTheEgressFixtureSeesSabotage(t *testing.T) {
	t.Parallel()
	p := liveProject(t)
	p.profile("image: oci:image:1", p.sabotaged(runsc(pinned)), `network: {allow: ["*.files.example:443"], bytes: 1}`)
	p.sandvet("verify", "--only", "egress").expect(0, "egress              enforced")
	for sabotage, problem := range map[string]string{
		"the launcher's network": "launcher's network namespace", "--network=host": "host kernel's network stack",
	} {
		p.write("sabotage", sabotage)
		p.sandvet("verify", "--only", "network").expect(1, problem)
	}
}
