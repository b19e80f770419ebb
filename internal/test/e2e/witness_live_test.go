//go:build live

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// givenConfig is the saboteur's side of anyOneField.
func givenConfig(project string) func([]byte) []byte {
	return func(written []byte) []byte {
		var config specs.Spec
		var change testkit.FieldChange
		must(json.Unmarshal(written, &config))
		must(json.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(project, "change"))), &change))
		must(os.WriteFile(filepath.Join(project, "field"), []byte(change.Apply(&config)), 0o600))
		return testkit.Must(json.Marshal(config))
	}
}

func anyOneField(t *testing.T, p *project) {
	p.write("sabotage", "any one field")
	fields, byWitness := map[string]bool{}, 0
	testkit.Property(t, func(drawn *rapid.T) {
		p.write("change", string(testkit.Must(json.Marshal(testkit.AnyFieldChange(drawn)))))
		ran := p.sandvet("run", "task", "--", "/guest", "fingerprint")
		if ran.exit != 125 || ran.stdout != "" {
			drawn.Fatalf("with %s changed: %s", p.read("field"), ran)
		}
		fields[p.read("field")] = true
		if strings.Contains(ran.stderr, "spec differs at") {
			byWitness++
		}
	})
	// runsc itself refuses some changes, which shows nothing of ours.
	assert.Check(t, len(fields) >= 50 && byWitness >= 50, "%d fields, and %d refusals by the witness", len(fields),
		byWitness)
}

func changeWhileRunning(t *testing.T, p *project) {
	p.write("sabotage", "nothing")
	for says, change := range map[string]func(id string){
		"a memory limit of 2147483648": func(id string) { assert.Assert(t, raiseMemory(id) > 0) },
		"is outside the cgroup":        func(id string) { moveOut(id, goferOf(id)) },
	} {
		// The task would end by itself, and so fail the test, well within its deadline.
		linger := probe.Request{Name: probe.Linger, Duration: time.Minute}.Args("/guest")
		command := p.command(sandvet, append([]string{"run", "task", "--record", "record.json", "--"}, linger...)...)
		var stderr bytes.Buffer
		command.Stderr = &stderr
		output := testkit.Must(command.StdoutPipe())
		must(command.Start())
		assert.Assert(t, bufio.NewScanner(output).Scan(), "the task did not start")
		change(testkit.Must(os.ReadDir(p.path("state", "runs")))[0].Name())
		assert.Check(t, is.ErrorContains(command.Wait(), "exit status 137"))
		assert.Check(t, is.Contains(stderr.String(), says))
		record := p.record("record.json")
		assert.Check(t, is.Equal(record.Cause, supervisor.Changed))
		assert.Check(t, is.Contains(record.Change, says))
	}
}

// goferOf returns the pid of the gofer whose command line has this text.
func goferOf(text string) (pid int) {
	for _, file := range testkit.Must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		command, _ := os.ReadFile(file) // it may have ended
		if bytes.HasPrefix(command, []byte("runsc-gofer")) && bytes.Contains(command, []byte(text)) {
			must(json.Unmarshal([]byte(filepath.Base(filepath.Dir(file))), &pid))
		}
	}
	if pid == 0 {
		panic("there is no gofer for " + text)
	}
	return pid
}
