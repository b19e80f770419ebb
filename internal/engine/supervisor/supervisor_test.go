package supervisor_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// bench is one task on the fake.
type bench struct {
	*fake.Engine
	supervisor.Task
	t     *testing.T
	state string
	out   string
}

func newBench(t *testing.T, program func(context.Context, *fake.Process) int) *bench {
	// A state folder's path cannot hold all that a test's name can.
	b := &bench{Engine: fake.New(), t: t, state: testkit.Must(os.MkdirTemp("", "sandvet-state-"))}
	t.Cleanup(func() { assert.Check(t, os.RemoveAll(b.state)) })
	b.Program, b.out = program, t.TempDir()
	b.Task = supervisor.Task{
		Spec: profile.Defaults().Spec(), Args: []string{"task"}, Out: filetree.ToFolder(b.out),
		Runtime: func() (*runtimes.Installed, error) {
			return &runtimes.Installed{Build: spec.Build{"runsc": "x"}}, nil
		},
		Image: func(context.Context) (*image.Unpacked, error) { return &image.Unpacked{}, nil },
	}
	b.Spec.OCI.Process.User = fake.User()
	b.Spec.Supervision = spec.Supervision{Wall: spec.Duration(time.Hour), Output: 100, FileSize: 10, Artifacts: 2}
	return b
}

func (b *bench) run(ctx context.Context) (*supervisor.Outcome, error) {
	b.t.Helper()
	host := testkit.Must(fake.NewHost(b.state))
	outcome, err := supervisor.Run(ctx, b.Launcher(host, b.Spec), b.Task)
	assert.Check(b.t, is.Len(testkit.Must(os.ReadDir(host.State.Path("runs"))), 0))
	return outcome, err
}

func write(p *fake.Process, name, content string) {
	testkit.Check(os.WriteFile(p.HostPath("/workspace/"+name), []byte(content), 0o600))
}

func untilKilled(ctx context.Context, _ *fake.Process) int {
	<-ctx.Done()
	return 0
}

func TestATaskGetsItsInputAndGivesItsArtifacts(t *testing.T) {
	b := newBench(t, func(_ context.Context, p *fake.Process) int {
		testkit.Must(io.Copy(p.Stdout, p.Stdin))
		fmt.Fprint(p.Stderr, "said")
		write(p, "changed", string(testkit.Must(os.ReadFile(p.HostPath("/workspace/kept")))))
		return 7
	})
	var stdout, stderr strings.Builder
	in := t.TempDir()
	b.In, b.Stdin, b.Stdout, b.Stderr = filetree.FromFolder(in), strings.NewReader("piped"), &stdout, &stderr
	for _, name := range []string{"kept", "changed"} {
		assert.NilError(t, os.WriteFile(filepath.Join(in, name), []byte(name), 0o600))
	}
	outcome, err := b.run(t.Context())
	assert.NilError(t, err)
	assert.Check(t, outcome.Cause == supervisor.Exited && outcome.ExitCode == 7 && outcome.Cleanup == nil, "%+v",
		outcome)
	assert.Check(t, stdout.String() == "piped" && stderr.String() == "said" && outcome.OutputBytes == 9)
	assert.Check(t, is.DeepEqual(outcome.Artifacts, []supervisor.Artifact{
		{Path: "changed", Size: 4, Digest: spec.DigestOf([]byte("kept"))},
	}))
	assert.Check(t, is.Equal(string(testkit.Must(os.ReadFile(filepath.Join(b.out, "changed")))), "kept"))
}

func TestTheCauseIsWhatTheHostSaw(t *testing.T) {
	for name, test := range map[string]struct {
		program func(context.Context, *fake.Process) int
		wall    time.Duration
		want    supervisor.Cause
	}{
		"a task that only exits as if it was killed": {want: supervisor.Exited,
			program: func(context.Context, *fake.Process) int { return engine.KilledStatus }},
		"the deadline": {want: supervisor.Timeout, wall: time.Millisecond, program: untilKilled},
		"memory": {want: supervisor.OOM, program: func(_ context.Context, p *fake.Process) int {
			p.Allocate(1 << 40)
			return engine.KilledStatus
		}},
		"all of the output budget": {want: supervisor.Exited, program: func(_ context.Context, p *fake.Process) int {
			fmt.Fprint(p.Stdout, strings.Repeat("x", 100))
			return 0
		}},
		"one byte more over both streams": {want: supervisor.Output,
			program: func(_ context.Context, p *fake.Process) int {
				fmt.Fprint(p.Stdout, strings.Repeat("x", 100))
				fmt.Fprint(p.Stderr, "x")
				return 0
			}},
		"output from a task that stays": {want: supervisor.Output,
			program: func(ctx context.Context, p *fake.Process) int {
				fmt.Fprint(p.Stdout, strings.Repeat("x", 101))
				return untilKilled(ctx, p)
			}},
		"a file past its size": {want: supervisor.Artifacts, program: func(_ context.Context, p *fake.Process) int {
			write(p, "large", "12345678901")
			return 0
		}},
		"one artifact too many": {want: supervisor.Artifacts, program: func(_ context.Context, p *fake.Process) int {
			for _, name := range []string{"a", "b", "c"} {
				write(p, name, "")
			}
			return 0
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, test.program)
			b.Spec.Supervision.Wall = spec.Duration(cmp.Or(test.wall, time.Hour))
			outcome, err := b.run(t.Context())
			assert.NilError(t, err)
			assert.Check(t, is.Equal(outcome.Cause, test.want))
			assert.Check(t, outcome.OutputBytes <= 100 && len(outcome.Artifacts) <= 2, "%+v", outcome)
		})
	}
}

func TestACancelledTaskKeepsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b := newBench(t, func(killed context.Context, p *fake.Process) int {
		write(p, "half", "")
		cancel()
		return untilKilled(killed, p)
	})
	outcome, err := b.run(ctx)
	assert.NilError(t, err)
	assert.Check(t, outcome.Cause == supervisor.Cancelled && outcome.ExitCode == engine.KilledStatus)
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(b.out)), 0))
}

func TestTheReadBackRefusesWhatChanged(t *testing.T) {
	for problem, tamper := range map[string]func(*spec.Spec){
		"no memory limit":                 func(launch *spec.Spec) { launch.OCI.Linux.Resources.Memory = nil },
		"a swap limit of 1, not 0":        func(launch *spec.Spec) { *launch.Resources().Memory.Swap++ },
		"a pids limit of 1025, not 1024":  func(launch *spec.Spec) { *launch.Resources().Pids.Limit++ },
		"differs at: /linux/namespaces":   func(launch *spec.Spec) { launch.DropNamespace(specs.NetworkNamespace) },
		"not on the allowlist: --net-raw": func(launch *spec.Spec) { launch.Runtime.Flags[0] = "--net-raw" },
		"--oci-seccomp, --network=none":   func(launch *spec.Spec) { launch.Runtime.Flags = nil },
		"quota (100001, not 100000)":      func(launch *spec.Spec) { *launch.Resources().CPU.Quota++ },
	} {
		t.Run(problem, func(t *testing.T) {
			b := newBench(t, func(ctx context.Context, p *fake.Process) int {
				fmt.Fprint(p.Stdout, "ran")
				return untilKilled(ctx, p)
			})
			var stdout strings.Builder
			b.Stdout, b.Tamper = &stdout, func(launch *spec.Spec, _ engine.Path) { tamper(launch) }
			outcome, err := b.run(t.Context())
			requireRefusal(t, err, verdict.NotDemonstrated, problem)
			assert.Check(t, outcome.Cause == supervisor.Refused && stdout.String() == "")
			assert.Check(t, is.Len(b.Started(), 0))
		})
	}
}

func requireRefusal(t *testing.T, err error, denial verdict.Denial, problem string) {
	t.Helper()
	refusal, refused := errors.AsType[*supervisor.Refusal](err)
	assert.Assert(t, refused, "%v", err)
	assert.Check(t, is.Equal(refusal.Denial, denial))
	assert.Check(t, is.ErrorContains(err, problem))
}

func TestEachRefusalHasItsClass(t *testing.T) {
	failWith := func(err error) func(*bench) {
		return func(b *bench) { b.FailCreate = func([]string) error { return err } }
	}
	runtimeSays := func(output string) func(*bench) {
		return failWith(&engine.RuntimeError{Command: "create", Code: 128, Output: output})
	}
	for problem, test := range map[string]struct {
		spoil func(*bench)
		want  verdict.Denial
	}{
		"no runtime": {want: verdict.BindingUnverified, spoil: func(b *bench) {
			b.Runtime = func() (*runtimes.Installed, error) { return nil, errors.New("no runtime") }
		}},
		"no image": {want: verdict.BindingUnverified, spoil: func(b *bench) {
			b.Image = func(context.Context) (*image.Unpacked, error) { return nil, errors.New("no image") }
		}},
		"not a pinned file": {want: verdict.BindingUnverified, spoil: func(b *bench) {
			b.Runtime = func() (*runtimes.Installed, error) { return &runtimes.Installed{}, nil }
		}},
		"a sandbox that is brokered": {want: verdict.NotDemonstrated, spoil: func(b *bench) {
			b.Spec.Egress, b.Spec.Runtime.Flags = &spec.Egress{}, []string{"--network=sandbox"}
		}},
		"cannot copy the inputs": {
			want: verdict.MalformedRequest, spoil: func(b *bench) { b.In = filetree.FromFolder("no-such-folder") },
		},
		"cannot express the path": {want: verdict.HostUnhealthy, spoil: func(b *bench) { b.Path = engine.ExecPath }},
		"the engine refused":      {want: verdict.BindingUnverified, spoil: failWith(engine.ErrUnbound)},
		"that the image can run": {
			want: verdict.MalformedRequest, spoil: runtimeSays("failed to load never-print-me"),
		},
		"status 128: bad [redacted]": {want: verdict.HostUnhealthy, spoil: runtimeSays("bad never-print-me")},
	} {
		t.Run(problem, func(t *testing.T) {
			b := newBench(t, nil)
			b.Args = append(b.Args, "never-print-me")
			test.spoil(b)
			outcome, err := b.run(t.Context())
			requireRefusal(t, err, test.want, problem)
			assert.Check(t, !strings.Contains(err.Error(), "never-print-me"))
			assert.Check(t, outcome.Cause == supervisor.Refused && len(b.Started()) == 0)
		})
	}
}

func TestAProbeStartsWhereATaskWouldBeRefused(t *testing.T) {
	var steps []string
	step := func(name string) supervisor.Hook {
		return func(context.Context, engine.Sandbox) error {
			steps = append(steps, name)
			return nil
		}
	}
	b := newBench(t, nil)
	b.Tamper = func(launch *spec.Spec, _ engine.Path) { launch.OCI.Linux.Resources.Memory = nil }
	b.FailDestroy = func([]string) error { return errors.New("a cgroup is left") }
	b.Probe = &supervisor.Probe{
		Args:        func(engine.Sandbox) ([]string, error) { return []string{"probe"}, nil },
		BeforeStart: step("before"), WhileRunning: step("while"), AfterDeath: step("after"),
	}
	outcome, err := b.run(t.Context())
	assert.NilError(t, err)
	assert.Check(t, is.DeepEqual(steps, []string{"before", "while", "after"}))
	assert.Check(t, is.ErrorContains(outcome.Cleanup, "a cgroup is left"))
}
