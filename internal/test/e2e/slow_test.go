//go:build slow || live || cluster

package e2e

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// A test is slow if it has the go command build a suite or a program, which takes seconds each time.

// staticProject has an image and a stand-in for the runtime, which static commands hash and never start.
func staticProject(t testing.TB, settings ...string) *project {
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
func (p *project) builtSuite() func(args ...string) result {
	p.t.Helper()
	p.goTest("-c", "-ldflags=-s -w", "-o", p.path("suite.test")).expect(0)
	return func(args ...string) result { return p.inSuite(p.path("suite.test"), args...) }
}

func (p *project) inSuite(program string, args ...string) result {
	p.t.Helper()
	return p.finish(p.suiteCommand(program, args...))
}

// suiteCommand runs in the suite's folder, with the tests' sandvet unless the project names another.
func (p *project) suiteCommand(program string, args ...string) *exec.Cmd {
	command := p.command(program, args...)
	command.Dir = p.path("sandvet-suite")
	command.Env = slices.Concat([]string{"SANDVET=" + sandvet}, command.Env,
		[]string{"PWD=" + command.Dir, "GOWORK=", "CGO_ENABLED=0"})
	return command
}

// action runs the Action's own program as a runner would, with inputs such as "MODE=check". Its log names each test.
func (p *project) action(inputs ...string) result {
	p.t.Helper()
	must(os.MkdirAll(p.path("temp"), 0o755))
	command := p.command(sandvet, "action")
	command.Env = append(command.Env, "GITHUB_ACTION_PATH="+module.Source(), "RUNNER_TEMP="+p.path("temp"),
		"RUNNER_DEBUG=1",
		"GITHUB_OUTPUT="+p.path("temp", "output"), "GITHUB_STEP_SUMMARY="+p.path("temp", "summary"))
	for _, input := range inputs {
		command.Env = append(command.Env, "INPUT_"+input)
	}
	return p.finish(command)
}
