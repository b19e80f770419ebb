//go:build live

package e2e

import (
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func row(subject verdict.Subject) string {
	var cells []string
	for _, mechanism := range subject.Mechanisms {
		cell := string(mechanism.Verdict)
		if mechanism.Verdict == verdict.Absent || mechanism.Verdict == verdict.NoPrivilege {
			cell += ":" + mechanism.Errno
		}
		cells = append(cells, cell)
	}
	return strings.Join(cells, " ")
}

func TestSurveyMeasuresEachRuntime(t *testing.T) {
	t.Parallel()
	p := liveProject(t)
	must(os.Remove(p.path("sandvet.yaml")))
	subjects := p.sandvet("survey", "--format", "json", "--as-admin", "--runtime", "runc", "--runtime", runsc(of2022),
		"--runtime", runsc(pinned),
		"--runtime", runsc(pinned)+" --landlock=enabled --in-sandbox-cgroup=v2", "--runtime",
		runsc(pinned)+" --no-such-flag").expect(0).report().Subjects

	// runc stands for the host's kernel, whichever that is.
	host := newVictims(t, 0).hostMechanisms()
	assert.DeepEqual(t, verdictsOf(subjects[1]), host)
	host["cgroup-device"], host["mount-namespace"] = verdict.NoPrivilege, verdict.NoPrivilege
	assert.DeepEqual(t, verdictsOf(subjects[0]), host)
	assert.Equal(t, host["socket-filter"], verdict.Enforced)

	// The order is landlock, socket-filter, cgroup-device, seccomp, seccomp-notify, mount-namespace.
	for i, want := range []string{
		"absent:EPERM no-effect no-privilege:EPERM enforced absent:EINVAL no-privilege:EPERM",
		"absent:ENOSYS no-effect absent:ENOSYS enforced absent:EINVAL absent:ENOSYS",
		"absent:ENOSYS no-effect no-privilege:EPERM enforced absent:EINVAL no-privilege:EPERM",
		"absent:ENOSYS no-effect absent:ENODEV enforced absent:EINVAL enforced",
		"enforced no-effect no-privilege:EPERM enforced absent:EINVAL no-privilege:EPERM",
		"enforced no-effect no-effect enforced absent:EINVAL enforced",
		strings.TrimSpace(strings.Repeat("inconclusive ", 6)),
	} {
		assert.Check(t, is.Equal(row(subjects[2+i]), want), subjects[2+i].Name)
	}
	assert.Check(t, is.Equal(subjects[6].Mechanisms[0].ABI, 1))
	assert.Check(t, is.Contains(subjects[8].Notes[0], "no-such-flag"))
	p.sandvet("survey", "--runtime", "./missing").expect(3, "is not on this host")
	p.sandvet("survey", "--here", "--as-admin").expect(2)

	// "The host's network" is the empty namespace that the runtime is started in.
	p.profile("image: oci:image:1", `user: "4242:4343"`, "network: host")
	for _, subject := range p.sandvet("survey", "--format", "json", "--runtime", runsc(pinned)+" --network=host",
		"--runtime", runsc(of2022)+" --network=host",
		"--runtime", runsc(pinned)).expect(0).report().Subjects {
		assert.Check(t, is.Equal(verdictsOf(subject)["socket-filter"], verdict.NoEffect), "%s: %v", subject.Name,
			subject.Mechanisms[1])
	}
}

const pythonTool = `
import os, socket, subprocess, threading
print("read", open("input.txt").read())
def attempt(name, action):
    try:
        action()
        print("WORKED", name)
    except OSError:
        print("refused", name)
attempt("create", lambda: open("/tmp/new", "x"))
attempt("change", lambda: open("input.txt", "a"))
attempt("truncate", lambda: os.truncate("input.txt", 0))
attempt("rename", lambda: os.rename("input.txt", "moved.txt"))
attempt("delete", lambda: os.remove("tool.py"))
attempt("connect", lambda: socket.create_connection((server := socket.create_server(("127.0.0.1", 0))).getsockname()))
thread = threading.Thread(target=attempt, args=("thread", lambda: os.mkdir("folder")))
thread.start()
thread.join()
print("WORKED child" if subprocess.run("echo > child.txt", shell=True).returncode == 0 else "refused child")
`

func TestAToolThatInsistsOnLandlockIsNotAdmitted(t *testing.T) {
	t.Parallel()
	for _, build := range builds {
		t.Run(build, func(t *testing.T) {
			p := liveProject(t, runtimeOf(build), "tools: {linter: {deny: [write=landlock, network, devices]}}")
			p.sandvet("lock").expect(0)
			verified, ran := p.verify("--only", "tool-linter-write,tool-linter-network,tool-linter-devices")
			ran.expect(1, "plain `write`, with no mechanism named, works here, by seccomp")
			assert.Check(t, is.Equal(verified.Status, verdict.NotAdmitted))
			assert.Check(t, is.Equal(fixture(verified, "tool-linter-write").Verdict, verdict.Absent))
			assert.Check(t, is.Equal(fixture(verified, "tool-linter-network").Verdict, verdict.Enforced))
			assert.Check(t, is.Equal(fixture(verified, "tool-linter-devices").Verdict, verdict.NoPrivilege))
			assert.Check(t, is.Equal(verdictsOf(verified.Subjects[0])["landlock"], verdict.Absent))
		})
	}
}

// runsAsLinter needs an admitted class whose tool, linter, is denied write and network.
func (p *project) runsAsLinter(class string) {
	p.write("job/input.txt", "the input")
	p.write("job/tool.py", pythonTool)
	free := p.sandvet("run", class, "--in", "job", "--", "python3", "tool.py").expect(0)
	assert.Check(p.t, is.Equal(strings.Count(free.stdout, "WORKED"), 8), "%s", free)
	confined := p.sandvet("run", class, "--tool", "linter", "--in", "job", "--out", "out", "--record", "record.json",
		"--", "python3", "tool.py")
	confined.expect(0, "read the input", "write by seccomp; network by seccomp")
	assert.Check(p.t, is.Equal(strings.Count(confined.stdout, "refused"), 8), "%s", confined)
	assert.Check(p.t, is.Len(testkit.Must(os.ReadDir(p.path("out"))), 0))
	assert.Check(p.t, is.Equal(p.record("record.json").Tool, "linter"))

	for _, name := range []string{"my-prompt", ""} {
		refused := p.sandvet("run", class, "--tool", name, "--", "true").
			expect(125, "malformed-request", "use one of: linter")
		assert.Check(p.t, !strings.Contains(refused.stderr, "my-prompt"))
	}
	profile := p.read("sandvet.yaml")
	p.write("sandvet.yaml", strings.Replace(profile, "[write, network]", "[network]", 1))
	p.sandvet("run", class, "--tool", "linter", "--", "true").expect(125, "stale-receipt")
	p.write("sandvet.yaml", profile)
}
