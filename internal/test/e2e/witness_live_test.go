//go:build live

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Flags change which descriptors, mounts and processes a sandbox has, and none of that is a difference.
func TestNoAllowedFlagLooksLikeSabotage(t *testing.T) {
	t.Parallel()
	// The default overlay cannot go with shared files.
	needs := map[string]string{"--file-access=shared": ", --overlay2=none"}
	for _, build := range builds {
		p := liveProject(t)
		path := runsc(build)
		if build == pinned {
			path = p.copyOfGVisor() // without directfs, the sandbox runs its files as nobody
		}
		known := p.finish(p.command(path, "flags"))
		for name, values := range spec.AllowedFlags {
			for _, value := range values {
				flag := "--" + name + "=" + value
				// KVM needs a device, and the other two came after 2022.
				cannot := value == "kvm" || build == of2022 && (value == "root:self" || value == "systrap")
				// 2024 hands this one on in a spelling that it does not take itself.
				cannot = cannot || build == of2024 && flag == "--watchdog-action=log"
				if len(values) == 1 || cannot || !strings.Contains(known.stdout+known.stderr, "-"+name) {
					continue
				}
				t.Run(build+" "+flag, func(t *testing.T) {
					p := p.in(t)
					runtime := fmt.Sprintf("runtime: {path: %q, flags: [%s]}", path, flag+needs[flag])
					p.profile("image: oci:image:1", runtime)
					p.sandvet("lock").expect(0)
					verified, ran := p.verify("--only", fixtures.AsDeclaredID)
					assert.Check(t, is.Equal(fixture(verified, fixtures.AsDeclaredID).Verdict, verdict.Enforced),
						"%s", ran)
				})
			}
		}
	}
}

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
