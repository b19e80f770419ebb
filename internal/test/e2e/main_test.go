package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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

func runTests(m *testing.M) int {
	shared = testkit.Must(os.MkdirTemp("", "sandvet-e2e-"))
	defer os.RemoveAll(shared)
	must(os.Chmod(shared, 0o755))
	resetEnvironment()

	bin := os.Getenv("SANDVET_E2E_BIN") // the virtual machine has no Go
	if bin == "" {
		bin = filepath.Join(shared, "bin")
		must(module.Go(context.Background(), module.Source(), nil, "build", "-o", bin+"/", "./cmd/..."))
	}
	sandvet = filepath.Join(bin, "sandvet")
	return m.Run()
}

// resetEnvironment keeps every test from finding a real engine, a real credential, or this machine's own state.
func resetEnvironment() {
	must(os.Setenv("DOCKER_HOST", "unix:///nonexistent"))
	must(os.Setenv("DOCKER_CONFIG", filepath.Join(shared, "no-docker-config")))
	must(os.Setenv("SANDVET_STATE", filepath.Join(shared, "state")))
	must(os.Setenv("GOPROXY", "off"))
	must(os.Unsetenv("SANDVET_GUEST"))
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

// staticProject has an image and a stand-in for the runtime, which static commands hash and never start.
func staticProject(t *testing.T, settings ...string) *project {
	t.Helper()
	p := newProject(t)
	testkit.WriteLayout(p.path("image"), "1", testkit.Image(testkit.Layer(testkit.Entry{Name: "one"})))
	p.write("runsc", "#!/bin/sh\nexit 1\n")
	p.profile(append([]string{"image: oci:image:1", "runtime: {path: ./runsc}"}, settings...)...)
	p.sandvet("lock").expect(0)
	return p
}

func (p *project) goTest(args ...string) result {
	p.t.Helper()
	return p.inSuite("go", append([]string{"test", "-vet=off"}, args...)...)
}

// builtSuite links the suite once, for a test that runs it again with no change to its files.
func (p *project) builtSuite(buildFlags ...string) func(args ...string) result {
	p.t.Helper()
	p.goTest(append([]string{"-c", "-ldflags=-s -w", "-o", p.path("suite.test")}, buildFlags...)...).expect(0)
	return func(args ...string) result { return p.inSuite(p.path("suite.test"), args...) }
}

func (p *project) inSuite(program string, args ...string) result {
	p.t.Helper()
	command := p.command(program, args...)
	command.Dir = p.path("sandvet-suite")
	command.Env = append(command.Env, "PWD="+command.Dir, "GOWORK=", "CGO_ENABLED=0")
	return p.finish(command)
}

// action runs the Action's own program as a runner would, with inputs such as "MODE=check".
func (p *project) action(inputs ...string) result {
	p.t.Helper()
	must(os.MkdirAll(p.path("temp"), 0o755))
	command := p.command(sandvet, "action")
	command.Env = append(command.Env, "GITHUB_ACTION_PATH="+module.Source(), "RUNNER_TEMP="+p.path("temp"),
		"GITHUB_OUTPUT="+p.path("temp", "output"), "GITHUB_STEP_SUMMARY="+p.path("temp", "summary"))
	for _, input := range inputs {
		command.Env = append(command.Env, "INPUT_"+input)
	}
	return p.finish(command)
}
