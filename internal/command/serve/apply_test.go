package serve

import (
	"context"
	"encoding/base64"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// shell runs a script on the host. The project's own PATH has no tools.
func shell(dir, script string) {
	command := exec.Command("/bin/sh", "-c", script)
	command.Dir, command.Env = dir, []string{"PATH=" + spec.SystemPath}
	testkit.Check(command.Run())
}

// newShellServer has tasks that are shell scripts, in base64 since they need not be UTF-8.
func newShellServer(t *testing.T) *served {
	setFor(t, &filetree.Umask, 0o022)
	s := newServer(t, "limits: {output: 128KiB, fileSize: 4KiB, artifacts: 100}")
	s.Engine.Program = func(_ context.Context, p *fake.Process) int {
		shell(p.HostPath("/workspace"), string(testkit.Must(base64.StdEncoding.DecodeString(p.Args[0]))))
		if len(p.Args) > 1 {
			p.Crash = p.Args[1]
		}
		return 0
	}
	t.Cleanup(func() { shell(".", "chmod -R u+rwx .") })
	return s.start()
}

func applying(dir, script string) run.Request {
	request := task(base64.StdEncoding.EncodeToString([]byte(script)))
	request.In, request.Apply = dir, true
	return request
}

func TestRandomTreesComeBackAsWithNoSandbox(t *testing.T) {
	s := newShellServer(t)
	testkit.Property(t, func(t *rapid.T) {
		setUp, edits := testkit.RandomEdits(t, "before", false), testkit.RandomEdits(t, "task", true)
		shell(".", "chmod -R u+rwx job plain out; rm -rf job plain out; mkdir job plain")
		shell("job", setUp)
		shell("plain", setUp)
		shell("plain", edits)
		request := applying("job", edits)
		request.Out = "out"
		record := s.call(request)
		assert.Assert(t, record.Status() == 0 && *record.Applied, "%+v", record)
		want := testkit.TreeOf("plain")
		assert.DeepEqual(t, testkit.TreeOf("job"), want)
		for name := range testkit.TreeOf("out") {
			copied, original := testkit.Must(os.Lstat("out/"+name)), testkit.Must(os.Lstat("plain/"+name))
			assert.Equal(t, copied.Mode()&^original.Mode(), fs.FileMode(0), name)
		}
	})
}

func TestOnlyAWholeResultIsApplied(t *testing.T) {
	s := newShellServer(t)
	s.Write("job/input", "mine")
	before := testkit.TreeOf("job")
	crashing := applying("job", "rm input; echo half >output")
	crashing.Command = append(crashing.Command, "its gofer was killed")
	for _, test := range []struct {
		request run.Request
		cause   supervisor.Cause
	}{
		{crashing, supervisor.Crashed},
		{applying("job", "rm input; ln -s /etc/passwd link"), supervisor.Artifacts},
		{applying("job", "rm input; head -c 5000 /dev/zero >large"), supervisor.Artifacts},
		{applying("job", "rm input; mkdir .git"), supervisor.Exited},
	} {
		record := s.call(test.request)
		assert.Check(t, record.Status() == 137 && record.Cause == test.cause && !*record.Applied, "%+v", record)
		assert.Check(t, is.DeepEqual(testkit.TreeOf("job"), before))
	}
	requireRefusal(t, s.call(applying("", "true")), verdict.MalformedRequest, "--apply has no folder")
	shell("job", "mkdir -p "+strings.Repeat("d/", 200))
	requireRefusal(t, s.call(applying("job", "true")), verdict.MalformedRequest, "over 128 folders deep")
}

func TestATaskCannotForgeARecordInItsFolder(t *testing.T) {
	s := newShellServer(t)
	s.Write("job/input", "")
	for script, status := range map[string]int{"rm -rf *; echo >new": 0, "echo forged >task.json": 137} {
		request := applying("job", script)
		request.Record = "job/task.json"
		record := s.call(request)
		assert.Check(t, is.Equal(record.Status(), status), record.Error)
		assert.Check(t, is.Contains(s.Read("job/task.json"), record.ID))
	}
}

func TestACopyGivesItsGroupNothingThatAnACLWithheld(t *testing.T) {
	s := newShellServer(t)
	s.Write("job/env", "")
	testkit.GiveACL("job/env")
	request := applying("job", "echo >>env")
	request.Apply, request.Out = false, "out"
	assert.Equal(t, s.call(request).Status(), 0)
	assert.Equal(t, testkit.Must(os.Stat("out/env")).Mode(), fs.FileMode(0o600))
}
