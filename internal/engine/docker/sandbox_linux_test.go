package docker

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/moby/moby/client"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestAContainerIsKilledAfterItsWaitWasLost(t *testing.T) {
	task := exec.Command("sleep", "60")
	testkit.Check(task.Start())
	daemon := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if filepath.Base(request.URL.Path) == "kill" {
			assert.Check(t, task.Process.Kill())
		}
	}))
	socket := filepath.Join(t.TempDir(), "s")
	daemon.Listener = testkit.Must(net.Listen("unix", socket))
	daemon.Start()
	defer daemon.Close()

	s := &sandbox{
		Sandbox: &local.Sandbox{}, id: "id", pid: task.Process.Pid, stopped: make(chan struct{}),
		launcher: &launcher{daemon: &Daemon{Client: testkit.Must(newClient("unix://" + socket))}},
	}
	s.Seen.Proc = fmt.Sprint("/proc/", s.pid)
	lost := make(chan error, 1)
	lost <- errors.New("the connection was reset")
	s.awaitExit(client.ContainerWaitResult{Error: lost})
	assert.NilError(t, s.killContainer())
	assert.Check(t, is.ErrorContains(task.Wait(), "killed"))
}
