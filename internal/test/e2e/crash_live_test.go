//go:build live

package e2e

import (
	"bufio"
	"context"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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

// breakListing puts an illegal instruction in one Sentry's own copy of the code that lists a folder, so that it panics.
func breakListing(sentry int) error {
	program := testkit.Must(elf.Open(fmt.Sprintf("/proc/%d/exe", sentry)))
	defer program.Close()
	symbols := testkit.Must(program.Symbols())
	at := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return strings.HasSuffix(s.Name, "/linux.Getdents64") })
	memory := testkit.Must(os.OpenFile(fmt.Sprintf("/proc/%d/mem", sentry), os.O_WRONLY, 0))
	defer memory.Close()
	illegal := map[string][]byte{"amd64": {0x0f, 0x0b}, "arm64": {0, 0, 0, 0}}[runtime.GOARCH]
	_, err := memory.WriteAt(illegal, int64(symbols[at].Value))
	return err
}

// crashOfGVisor has a task that has deleted an input and written half of a file, and that would exit 0 on any error.
func crashOfGVisor(t *testing.T, p *project) {
	p.write("crash/input", "mine")
	send := func(signal syscall.Signal) func(int) error {
		return func(pid int) error { return syscall.Kill(pid, signal) }
	}
	for _, test := range []struct {
		victim string
		harm   func(pid int) error
		// crash is empty for a signal that gVisor passes on to the task.
		crash string
	}{
		{"runsc-sandbox", send(syscall.SIGKILL), "its Sentry was killed by signal 9"},
		{"runsc-sandbox", breakListing, "its Sentry stopped on an error of its own"},
		{"runsc-sandbox", send(syscall.SIGSEGV), ""},
		{"runsc-gofer", send(syscall.SIGKILL), "its gofer was killed by signal 9"},
		{"runsc-gofer", send(syscall.SIGABRT), "its gofer failed with status 2"},
	} {
		task := p.command(sandvet, "run", "task", "--in", "crash", "--apply", "--record", "crash.json", "--",
			"sh", "-c", "rm input; echo half >output; echo started; while ls >/dev/null; do sleep 0.01; done; true")
		stdout := testkit.Must(task.StdoutPipe())
		must(task.Start())
		testkit.Must(bufio.NewReader(stdout).ReadString('\n'))
		for _, folder := range p.sandboxed() {
			if args := sys.ArgumentsAt(folder); len(args) > 0 && args[0] == test.victim {
				must(test.harm(testkit.Must(strconv.Atoi(filepath.Base(folder)))))
			}
		}
		assert.Check(t, is.ErrorContains(task.Wait(), "exit status 137"))
		record := p.record("crash.json")
		assert.Check(t, is.Equal(record.Crash, test.crash))
		assert.Check(t, is.Equal(record.Cause == supervisor.Crashed, test.crash != ""), record.Cause)
		assert.Check(t, is.DeepEqual(filesIn(p.path("crash")), []string{"input"}))
	}
	// A task cannot pass its own end off as a crash.
	for _, program := range []string{"os._exit(2)", "os._exit(128)", "os.abort()", "ctypes.string_at(0)"} {
		_, record := p.python("import ctypes, os; " + program)
		assert.Check(t, is.Equal(record.Cause, supervisor.Exited), program)
	}
}
