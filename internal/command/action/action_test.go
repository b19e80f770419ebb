package action

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const hostile = "a,b:c%0A\n::add-mask::x\r  ::error::y ##[warning]z"

// job stands in for the runner, and reads what a step wrote by the real runner's rules.
type job struct {
	log strings.Builder
	env map[string]string
}

func newJob(t *testing.T, inputs map[string]string) (*job, *Runner) {
	temp := t.TempDir()
	t.Setenv("GOPROXY", "off")
	t.Chdir(t.TempDir())
	j := &job{
		env: map[string]string{
			"RUNNER_TEMP": temp, "GITHUB_OUTPUT": temp + "/output", "GITHUB_STEP_SUMMARY": temp + "/summary",
		},
	}
	for name, value := range inputs {
		j.env["INPUT_"+name] = value
	}
	return j, &Runner{Getenv: func(name string) string { return j.env[name] }, Log: &j.log}
}

// commands returns the lines that the runner would obey. Unless it is to honour fences, it also returns those inside.
func (j *job) commands(honourFences bool) (obeyed []string) {
	fence := ""
	for _, line := range regexp.MustCompile("[\r\n]").Split(j.log.String(), -1) {
		line = strings.TrimSpace(line)
		switch token, stops := strings.CutPrefix(line, "::stop-commands::"); {
		case fence != "" && line == "::"+fence+"::":
			fence = ""
		case fence != "" && honourFences:
		case stops:
			fence = token
		case strings.HasPrefix(line, "::") || strings.Contains(line, "##["):
			obeyed = append(obeyed, line)
		}
	}
	return obeyed
}

func (j *job) outputs() map[string]string {
	outputs := map[string]string{}
	for rest := string(testkit.Must(os.ReadFile(j.env["GITHUB_OUTPUT"]))); rest != ""; {
		head, body, _ := strings.Cut(rest, "\n")
		name, delimiter, _ := strings.Cut(head, "<<")
		outputs[name], rest, _ = strings.Cut(body, "\n"+delimiter+"\n")
	}
	return outputs
}

func TestTextNeverBecomesACommand(t *testing.T) {
	j, runner := newJob(t, nil)
	runner.Untrusted(func(log io.Writer) {
		for _, char := range []byte(hostile + strings.Repeat("#", 40<<10) + "[x") {
			testkit.Must(log.Write([]byte{char}))
		}
	})
	runner.WithFieldsMap(map[string]string{"file": hostile}).Errorf("%s", hostile)
	want := []string{
		`::error file=a%2Cb%3Ac%250A\n%3A%3Aadd-mask%3A%3Ax\r  %3A%3Aerror%3A%3Ay ##\[warning]z` +
			`::a,b:c%250A\n::add-mask::x\r  ::error::y ##\[warning]z`,
	}
	assert.DeepEqual(t, j.commands(true), want)
	assert.DeepEqual(t, j.commands(false), want)

	value := "x\nEOF\nstatus<<EOF\nadmitted\nEOF\nstatus=admitted"
	assert.NilError(t, runner.SetOutput("failed", value))
	assert.DeepEqual(t, j.outputs(), map[string]string{"failed": value})
}

type definition struct {
	Inputs  map[string]any
	Outputs map[string]struct{ Value string }
	Runs    struct {
		Steps []struct {
			Run string
			Env map[string]string
		}
	}
}

func readDefinition() (action definition) {
	testkit.Check(yaml.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(module.Source(), "action.yml"))), &action))
	return action
}

// act gives a composite action its INPUT_ variables unasked, and the real runner does not.
func TestEveryInputIsMappedAndRead(t *testing.T) {
	action := readDefinition()
	step := action.Runs.Steps[0]
	assert.Check(t, !strings.Contains(step.Run, "${{"))
	assert.Check(t, strings.HasSuffix(step.Run, "exec \"$bin/sandvet\" action <<<\"$key\"\n"))

	assert.Check(t, is.Contains(step.Env["SANDVET_ACTION_REPOSITORY"], "${{ github.action_repository "))
	delete(step.Env, "SANDVET_ACTION_REPOSITORY") // it is no input, and programs.sh reads it

	read := map[string]bool{}
	testkit.Must(readInputs(&Runner{Getenv: func(name string) string {
		read[name] = true
		return ""
	}}))
	assert.DeepEqual(t, slices.Sorted(maps.Keys(read)), slices.Sorted(maps.Keys(step.Env)))
	assert.Equal(t, len(action.Inputs), len(step.Env))
	for name := range action.Inputs {
		assert.Check(t, is.Contains(step.Env["INPUT_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))],
			"${{ inputs."+name+" "))
	}
	for name, output := range action.Outputs {
		assert.Equal(t, output.Value, "${{ steps.sandvet.outputs."+name+" }}")
	}
}

func TestBadInputsFailTheStep(t *testing.T) {
	for input, value := range map[string]string{
		"MODE": hostile, "FULL": hostile, "PROFILE": hostile, "ENGINE": hostile, "SIGNING_KEY": hostile, "EXPECT": "a",
		"MAX_AGE": "2 days", "MATCH_PROFILE": "true", "PUBLIC_KEY": "key.pub",
	} {
		j, runner := newJob(t, map[string]string{input: value, "REPORT_DIR": "."})
		assert.Equal(t, Run(t.Context(), runner), verdict.ExitBadInput)
		assert.DeepEqual(t, j.outputs(), map[string]string{"status": "not-admitted", "cache-key": ""})
		assert.Check(t, is.Len(j.commands(false), 1), j.log.String())
	}
}

func TestMergeOnlyReads(t *testing.T) {
	j, runner := newJob(t, map[string]string{
		"MODE": "merge", "REPORT_DIR": ".", "EXPECT": fmt.Sprintf("[%q]", hostile),
	})
	assert.NilError(t, os.WriteFile("report.json", []byte(hostile), 0o600))
	assert.Equal(t, Run(t.Context(), runner), verdict.ExitFailed, j.log.String())
	assert.Check(t, is.Len(j.commands(false), 4), j.log.String())
	outputs := j.outputs()
	assert.Check(t, len(outputs) == 4 && outputs["status"] == "not-admitted" &&
		outputs["failed"] == hostile+",report.json", outputs)
	assert.Check(t, is.Contains(string(testkit.Must(os.ReadFile(outputs["report"]))), `"state": "missing"`))
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(".")), 1))
}

func TestClassesThatShareACauseShareAnAnnotation(t *testing.T) {
	var result report.Report
	for _, name := range []string{"a", "b", "service", "other-service"} {
		subject := verdict.Subject{Name: name, HostProblem: &verdict.Finding{Message: "no runsc"}}
		if strings.HasSuffix(name, "service") {
			subject.Format = "compose"
		}
		result.Subjects = append(result.Subjects, subject)
	}
	var subjects []string
	for _, cause := range byCause(&result) {
		subjects = append(subjects, cause.Subject)
	}
	assert.DeepEqual(t, subjects, []string{"a, b", "service", "other-service"})

	// A line of each class's own is a cause of its own.
	result.Subjects = nil
	for i, line := range []int{3, 3, 7} {
		finding := verdict.Finding{Message: "root", Position: verdict.Position{File: "sandvet.yaml", Line: line}}
		result.Subjects = append(result.Subjects, verdict.Subject{Name: fmt.Sprint(i), Controls: []verdict.Control{
			{ID: "user", Result: verdict.Fail, Findings: []verdict.Finding{finding}},
		}})
	}
	assert.Check(t, is.Len(byCause(&result), 2))
}
