//go:build live

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// startTask returns once a task is running that would outlast every test, if nothing ended it.
func (p *project) startTask() *exec.Cmd {
	p.t.Helper()
	task := p.command(sandvet, "run", "task", "--record", "started.json", "--", "sh", "-c", "echo started; sleep 600")
	stdout := testkit.Must(task.StdoutPipe())
	must(task.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	assert.Assert(p.t, line == "started\n", "%q, %v", line, err)
	return task
}

// sandboxed lists the processes in this project's cgroups.
func (p *project) sandboxed() (found []string) {
	for _, run := range testkit.Must(os.ReadDir(p.path("state", "runs"))) {
		for _, file := range testkit.Must(filepath.Glob("/proc/[0-9]*/cgroup")) {
			if text, _ := os.ReadFile(file); strings.Contains(string(text), run.Name()) {
				found = append(found, filepath.Dir(file))
			}
		}
	}
	return found
}

// watchdogOf returns the pid of the one child that `run` has.
func watchdogOf(task *exec.Cmd) int {
	var children []byte
	for _, file := range testkit.Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", task.Process.Pid))) {
		children = append(children, testkit.Must(os.ReadFile(file))...)
	}
	return testkit.Must(strconv.Atoi(strings.TrimSpace(string(children))))
}

func killedAtRandom(t *testing.T, p *project) {
	moments := rand.New(rand.NewPCG(2026, 12))
	for i := range 30 {
		// A partial verify leaves the receipt alone.
		victim := p.command(sandvet, "verify", "--only", "identity,cpu-burn,fill-disk,cleanup")
		within := 1500 * time.Millisecond
		if i%3 != 0 {
			victim, within = p.command(sandvet, "run", "task", "--", "sleep", "600"), 250*time.Millisecond
		}
		must(victim.Start())
		time.Sleep(time.Duration(moments.Int64N(int64(within))))
		must(victim.Process.Kill())
		assert.ErrorContains(t, victim.Wait(), "killed")
		if i%2 == 0 {
			p.await("the tasks to die with no help from reconcile", func() bool {
				return len(p.processes())+len(p.sandboxed()) == 0
			})
		}
		p.sandvet("reconcile").expect(0)
		p.requireNothingLeft()
	}

	// With the watchdog killed too, it is the kernel that ends the task.
	task := p.startTask()
	must(task.Process.Signal(syscall.SIGSTOP))
	must(syscall.Kill(watchdogOf(task), syscall.SIGKILL))
	p.await("the task to die with its watchdog", func() bool { return len(p.processes()) == 0 })
	must(task.Process.Kill())
	assert.ErrorContains(t, task.Wait(), "killed")
	p.sandvet("reconcile").expect(0, "removed: 1")
	killed := p.record("started.json")
	assert.Check(t, killed.Cause == supervisor.Cancelled && killed.Cleanup == "pending", "%+v", killed)

	records := filesIn(p.path("state", "records"))
	pending := 0
	for _, name := range records {
		if p.read("state/records/"+name) != "" && p.record("state/records/"+name).Cleanup == "pending" {
			pending++
		}
	}
	assert.Check(t, pending > 0, "a killed run must still have a record")
}

// freeze stops a process in a way that no signal undoes, until thaw is called.
func (p *project) freeze(pid int) (thaw func()) {
	group, file, frozen, thawed := "/sys/fs/cgroup/freezer/", "freezer.state", "FROZEN", "THAWED"
	if testkit.Must(cgroup.Detect()).V2 {
		group, file, frozen, thawed = "/sys/fs/cgroup/", "cgroup.freeze", "1", "0"
	}
	group += "frozen-" + filepath.Base(p.dir)
	must(os.Mkdir(group, 0o755))
	set := func(name, value string) { must(os.WriteFile(filepath.Join(group, name), []byte(value), 0)) }
	thaw = func() { set(file, thawed) }
	p.t.Cleanup(func() {
		thaw()
		assert.Check(p.t, cgroup.Remove(context.Background(), group))
	})
	set("cgroup.procs", strconv.Itoa(pid))
	set(file, frozen)
	return thaw
}

// stoppedSupervisor has a second task wait out the same deadline, with its watchdog frozen and its supervisor awake.
func stoppedSupervisor(t *testing.T, p *project) {
	other := p.startTask()
	must(os.Rename(p.path("started.json"), p.path("other.json")))
	thaw := p.freeze(watchdogOf(other))
	task := p.startTask()
	assert.Assert(t, len(p.sandboxed()) > 0)
	must(task.Process.Signal(syscall.SIGSTOP))
	must(syscall.Kill(watchdogOf(task), syscall.SIGSTOP)) // as `pkill -STOP sandvet` would
	p.await("both tasks to be ended", func() bool {
		return !slices.ContainsFunc(p.sandboxed(), func(folder string) bool { return !sys.ProcessAt(folder).Gone })
	})
	thaw()
	assert.ErrorContains(t, other.Wait(), "exit status 137")
	assert.Equal(t, p.record("other.json").Cause, supervisor.Timeout)
	p.sandvet("reconcile").expect(0, "removed: 0")
	must(task.Process.Signal(syscall.SIGCONT))
	assert.ErrorContains(t, task.Wait(), "exit status 137")
	assert.Equal(t, p.record("started.json").Cause, supervisor.Timeout)
}

func manyAtOnce(t *testing.T, p *project) {
	var done atomic.Bool
	var tasks, reconciler sync.WaitGroup
	reconciler.Go(func() {
		for !done.Load() {
			output, err := p.command(sandvet, "reconcile").CombinedOutput()
			assert.Check(t, err, "%s", output)
		}
	})
	for i := range 30 {
		tasks.Go(func() {
			out := fmt.Sprintf("out-%d", i)
			output, err := p.command(sandvet, "run", "task", "--out", out, "--", "sh", "-c", "echo "+out+" >"+out).
				CombinedOutput()
			if assert.Check(t, err, "%s", output) &&
				assert.Check(t, is.DeepEqual(filesIn(p.path(out)), []string{out})) {
				assert.Check(t, is.Equal(p.read(out+"/"+out), out+"\n"))
			}
		})
	}
	tasks.Wait()
	done.Store(true)
	reconciler.Wait()
}
