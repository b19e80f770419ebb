//go:build live

package e2e

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine/docker"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func testDockerCleanUp(t *testing.T, d *daemon, image string) {
	p := d.service(t, image, "runsc", pinned)
	d = d.within(t)
	ours := func() []string {
		return strings.Fields(d.docker("ps", "-aq", "--filter", "label="+docker.RunLabel).expect(0).stdout)
	}
	create := func(labels ...string) string {
		return d.docker(slices.Concat([]string{"create", "--network=none"}, labels, []string{image})...).
			expect(0).stdout[:12]
	}
	bystander := create("--label", "dev.sandvet.other=1")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		command := p.command(sandvet, "verify", "--engine", "docker", "--only", "cpu-burn,write-root,setuid")
		must(command.Start())
		p.await("several containers", func() bool { return len(ours()) > 2 })
		must(command.Process.Signal(signal))
		assert.Check(t, is.ErrorType(command.Wait(), &exec.ExitError{}))
		if signal == syscall.SIGKILL {
			assert.Check(t, len(ours()) > 0)
			p.await("the containers to end by themselves", func() bool { return d.docker("ps", "-q").stdout == "" })
			p.sandvet("reconcile").expect(0)
		}
		assert.Check(t, is.Len(ours(), 0), signal)
	}

	labelled := func(deadline time.Duration) string {
		return create("--label", docker.RunLabel+"=elsewhere", "--label",
			docker.DeadlineLabel+"="+time.Now().Add(deadline).Format(time.RFC3339))
	}
	current, _ := labelled(time.Hour), labelled(-time.Second)
	p.sandvet("reconcile", "--engine", "docker").expect(0, "removed: 1")
	assert.DeepEqual(t, ours(), []string{current})
	d.docker("rm", current, bystander).expect(0)
}

// testLateRequest kills sandvet while a request of its own is on the way, and has the daemon carry that out only after
// reconcile has looked and found nothing of it.
func testLateRequest(t *testing.T, d *daemon, image, late string) {
	p := d.service(t, image, "runsc", pinned)
	forward := d.forwarder()
	held, looked, status := make(chan struct{}), make(chan struct{}), make(chan int, 1)
	hold, look := sync.OnceFunc(func() { close(held) }), sync.OnceFunc(func() { close(looked) })
	p.reachDaemonThrough(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, late) {
			forward.ServeHTTP(w, r)
			if strings.HasSuffix(r.URL.Path, "/images/json") && isClosed(held) {
				look()
			}
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(testkit.Must(io.ReadAll(r.Body))))
		hold()
		<-looked
		answer := httptest.NewRecorder()
		forward.ServeHTTP(answer, r.WithContext(t.Context()))
		status <- answer.Code
	})
	defer look()

	command := p.command(sandvet, "verify", "--engine", "docker", "--only", "write-root")
	must(command.Start())
	p.await("the request", func() bool { return isClosed(held) })
	must(command.Process.Kill())
	assert.Check(t, is.ErrorType(command.Wait(), &exec.ExitError{}))
	p.sandvet("reconcile").expect(0)
	assert.Check(t, is.Equal(<-status, http.StatusCreated))
}

func (d *daemon) forwarder() http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "daemon" },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", d.path("sock"))
		}},
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
}

func (p *project) reachDaemonThrough(handler http.HandlerFunc) {
	between := &httptest.Server{
		Listener: testkit.Must(net.Listen("unix", p.path("between"))),
		Config:   &http.Server{ReadHeaderTimeout: time.Minute, Handler: handler},
	}
	between.Start()
	p.t.Cleanup(between.Close)
	p.env = append(p.env, "DOCKER_HOST=unix://"+p.path("between"))
}

var execRequests = map[string]*regexp.Regexp{
	"create": regexp.MustCompile(`/containers/\w+/exec$`), "attach": regexp.MustCompile(`/exec/\w+/start$`),
}

func testFailingExec(t *testing.T, d *daemon, image string, request *regexp.Regexp) {
	p, forward := d.service(t, image, "runsc", pinned), d.forwarder()
	p.reachDaemonThrough(func(w http.ResponseWriter, r *http.Request) {
		if request.MatchString(r.URL.Path) {
			http.Error(w, "out of order", http.StatusInternalServerError)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	p.sandvet("verify", "--engine", "docker", "--only", "identity").expect(1, "inconclusive", "through `docker exec`")
}

// testSilentAttach is about the one kind of request for which Docker's client heeds no context.
func testSilentAttach(t *testing.T, d *daemon, image string) {
	p, forward := d.service(t, image, "runsc", pinned), d.forwarder()
	asked := make(chan struct{})
	p.reachDaemonThrough(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/attach") {
			close(asked)
			<-t.Context().Done()
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	p.interrupted(p.command(sandvet, "verify", "--engine", "docker"), func() bool { return isClosed(asked) }).
		expect(1, "interrupted, and cleaned up")
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
