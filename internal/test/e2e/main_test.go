package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

var (
	// shared is removed when the tests end. Anyone may read it, since some tests give up root.
	shared, sandvet string
	// helpers are roles that the test binary plays when a script starts it with their name.
	helpers = map[string]func(args []string){}

	must = testkit.Check
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && helpers[os.Args[1]] != nil {
		helpers[os.Args[1]](os.Args[2:])
		return
	}
	os.Exit(runTests(m))
}

// beganWithOnlyLoopback is settled before any test runs, since a test's daemon may bring up a bridge of its own.
var beganWithOnlyLoopback bool

func runTests(m *testing.M) int {
	beganWithOnlyLoopback = !slices.ContainsFunc(testkit.Must(net.Interfaces()), func(link net.Interface) bool {
		return link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0
	})
	shared = testkit.Must(os.MkdirTemp("", "sandvet-e2e-"))
	defer os.RemoveAll(shared)
	must(os.Chmod(shared, 0o755))
	resetEnvironment()

	bin := os.Getenv("SANDVET_E2E_BIN") // the virtual machine has no Go
	if bin == "" {
		bin = filepath.Join(shared, "bin")
		must(module.Go(context.Background(), module.Source(), nil, "build", "-ldflags=-s -w", "-o", bin+"/",
			"./cmd/..."))
	}
	sandvet = filepath.Join(bin, "sandvet")
	return m.Run()
}

// Go caches a pass until a file changes that the tests opened, and it does not see what the go command opened for them.
// It only starts to look after TestMain has built the programs, so the first project does this.
var dependOnSource = sync.OnceFunc(func() {
	if os.Getenv("SANDVET_E2E_BIN") != "" {
		return // the virtual machine has no source
	}
	for _, folder := range []string{"cmd", "fixtures", "gen", "internal", "suites"} {
		must(filepath.Walk(filepath.Join(module.Source(), folder),
			func(_ string, _ fs.FileInfo, err error) error { return err }))
	}
})

// resetEnvironment keeps every test from finding a real engine, a real credential, or this machine's own state.
func resetEnvironment() {
	must(os.Setenv("DOCKER_HOST", "unix:///nonexistent"))
	must(os.Setenv("DOCKER_CONFIG", filepath.Join(shared, "no-docker-config")))
	must(os.Setenv("SANDVET_STATE", filepath.Join(shared, "state")))
	must(os.Setenv("GOPROXY", "off"))
	must(os.Setenv("SANDVET_RELEASE_MIRROR", "file:///nonexistent"))
	must(os.Setenv("SANDVET_GVISOR_MIRROR", "nowhere"))
	must(os.Unsetenv("SANDVET_GUEST"))
	must(os.Unsetenv("SANDVET"))
	must(os.Setenv("KUBECONFIG", "/nonexistent"))
}

// project is a user's folder.
type project struct {
	t   testing.TB
	dir string
	env []string
	// runs gives the ID of every run that a live project has had.
	runs func() map[string]bool
}

func newProject(t testing.TB) *project {
	t.Helper()
	dependOnSource()
	dir := testkit.Must(os.MkdirTemp(shared, "project-"))
	must(os.Chmod(dir, 0o755))
	t.Cleanup(func() { assert.Check(t, os.RemoveAll(dir)) })
	return &project{t: t, dir: dir}
}

// in returns the same project for use in a subtest.
func (p *project) in(t *testing.T) *project {
	return &project{t: t, dir: p.dir, env: p.env, runs: p.runs}
}

func (p *project) path(names ...string) string {
	return filepath.Join(append([]string{p.dir}, names...)...)
}

func (p *project) write(name, content string) {
	must(os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	// A child that another test forks just now would hold the file open, and it could then not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(os.WriteFile(p.path(name), []byte(content), 0o755))
}

func (p *project) read(name string) string { return string(testkit.Must(os.ReadFile(p.path(name)))) }

// profile writes one class, "task", whose settings are these lines of YAML.
func (p *project) profile(settings ...string) {
	p.write("sandvet.yaml",
		"version: 1\npolicy: test-r1\nclasses:\n  task:\n    "+strings.Join(settings, "\n    ")+"\n")
}

func (p *project) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir = p.dir
	command.Env = append(command.Environ(), p.env...)
	return command
}

type result struct {
	t              testing.TB
	exit           int
	stdout, stderr string
}

func (p *project) finish(command *exec.Cmd) result {
	p.t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	assert.Assert(p.t, command.ProcessState != nil, "%v", err)
	return result{p.t, command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (p *project) sandvet(args ...string) result {
	p.t.Helper()
	return p.finish(p.command(sandvet, args...))
}

func (r result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.exit, r.stdout, r.stderr) }

// expect checks the exit status, and that each text is somewhere in the output.
func (r result) expect(exit int, texts ...string) result {
	r.t.Helper()
	assert.Assert(r.t, r.exit == exit, "want exit %d, got %s", exit, r)
	for _, text := range texts {
		assert.Assert(r.t, strings.Contains(r.stdout+r.stderr, text), "want %q in %s", text, r)
	}
	return r
}

func (r result) report() *report.Report {
	r.t.Helper()
	var parsed report.Report
	assert.NilError(r.t, json.Unmarshal([]byte(r.stdout), &parsed), "%s", r)
	return &parsed
}
