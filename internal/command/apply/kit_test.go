package apply

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// job is a user's folder, whose tasks are shell scripts that the fake engine runs on the host.
type job struct {
	t         testing.TB
	dir, home string
	skip      []string
	// meanwhile is a script that runs in the user's folder while the task does.
	meanwhile string
}

func newJob(t testing.TB, script string) *job {
	home := testkit.Must(sys.RealPath(testkit.Must(os.MkdirTemp("", "sandvet-apply-"))))
	j := &job{t: t, dir: home + "/job", home: home}
	t.Cleanup(func() { j.shell(home, "chmod -R u+rwx .; rm -r \"$PWD\"") })
	t.Setenv("HOME", home)
	umask := filetree.Umask
	filetree.Umask = 0o022
	t.Cleanup(func() { filetree.Umask = umask })
	j.shell(home, "mkdir -p job image/bin; touch image/bin/python image/data; chmod +x image/bin/python")
	testkit.Check(os.WriteFile(home+"/.gitconfig", []byte("[safe]\ndirectory = *\n"), 0o600)) // a volume is the task's
	j.shell(j.dir, script)
	return j
}

func (j *job) shell(dir, script string) {
	command := exec.Command("sh", "-ec", "umask 022; "+script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	assert.Check(j.t, err, "%s: %s", script, output)
}

// stage runs a task, and returns the folder, ready for its commit.
func (j *job) stage(script string) (*Folder, *supervisor.Outcome) {
	folder, engine := testkit.Must(Open(j.dir)), fake.New()
	engine.Program = func(_ context.Context, p *fake.Process) int {
		j.shell(p.HostPath("/workspace"), script)
		j.shell(j.dir, j.meanwhile)
		return 0
	}
	launch := profile.Defaults().Spec()
	launch.OCI.Process.User = fake.User()
	outcome, err := supervisor.Run(j.t.Context(), engine.Launcher(testkit.Must(fake.NewHost(j.home+"/state")), launch),
		supervisor.Task{
			Spec: launch, Args: []string{"task"}, Skip: j.skip, In: folder.Inputs,
			Out: func(from filetree.Source) error { return folder.Stage(j.t.Context(), from) },
			Runtime: func() (*runtimes.Installed, error) {
				return &runtimes.Installed{Build: spec.Build{"runsc": "x"}}, nil
			},
			Image: func(context.Context) (*image.Unpacked, error) {
				return &image.Unpacked{Root: j.home + "/image"}, nil
			},
		})
	assert.NilError(j.t, err)
	return folder, outcome
}

// run runs a task and applies its result. What was left behind is an error too.
func (j *job) run(script string) error {
	folder, outcome := j.stage(script)
	defer func() { assert.Check(j.t, folder.Close()) }()
	if outcome.Cause != supervisor.Exited {
		return fmt.Errorf("%s: %v", outcome.Cause, outcome.Skipped)
	}
	return folder.Commit(j.t.Context(), outcome.Collected)
}

// refuses checks that a task's result is not applied, and that the folder is then as it was.
func (j *job) refuses(script, problem string) {
	j.t.Helper()
	before := testkit.TreeOf(j.dir)
	assert.Check(j.t, is.ErrorContains(j.run(script), problem), script)
	assert.Check(j.t, is.DeepEqual(testkit.TreeOf(j.dir), before), script)
}

func (j *job) has(script string) {
	j.t.Helper()
	j.shell(j.dir, script)
}
