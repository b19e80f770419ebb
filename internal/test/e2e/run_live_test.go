//go:build live

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// python runs a program as a task, with its artifacts in a fresh "out", and returns its record too.
func (p *project) python(program string, flags ...string) (result, run.Record) {
	p.t.Helper()
	must(os.RemoveAll(p.path("out")))
	command := p.command(sandvet,
		append(append([]string{"run", "task", "--out", "out", "--record", "record.json"}, flags...), "--", "python3",
			"-c", program)...)
	command.Stdin = strings.NewReader("from stdin")
	return p.finish(command), p.record("record.json")
}

func filesIn(dir string) (names []string) {
	must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, strings.TrimPrefix(path, dir+"/"))
		}
		return err
	}))
	return names
}

// One verification serves all of these, since each takes far less time than it does.
func TestRun(t *testing.T) {
	host := liveProject(t, debian(), runtimeOf(pinned), "env: {MOTTO: never-print-me}",
		"limits: {wall: 20s, memory: 256MiB, fileSize: 2GiB, artifacts: 5}").admitted()
	try := func(name string, test func(*testing.T, *project)) {
		t.Run(name, func(t *testing.T) {
			p := host.in(t)
			test(t, p)
			p.requireNothingLeft()
		})
	}
	// This one would starve other tests' baselines, so it goes before they start.
	try("side by side", manyAtOnce)
	t.Parallel()
	for name, test := range map[string]func(*testing.T, *project){
		"a real job": realJob, "causes of death": causesOfDeath, "hostile artifacts": hostileArtifacts,
		"bad requests": badRequests, "a crash of gVisor": crashOfGVisor,
		"a full state disk": fullStateDisk, "a leftover that cannot be removed": stuckLeftover,
		"killed at random": killedAtRandom, "a stopped supervisor": stoppedSupervisor,
		"disks that take nothing": disksThatTakeNothing, "beside a verification": besideAVerification,
	} {
		try(name, test)
	}
}

func realJob(t *testing.T, p *project) {
	p.write("in/data/numbers.txt", "1 2 39")
	p.write("in/changed.txt", "old")
	must(os.Chown(p.dir, 4321, 4321))
	defer func() { must(os.Chown(p.dir, 0, 0)) }()
	ran, record := p.python(`
import os, sys
os.mkdir("results")
open("results/sum.txt", "w").write(str(sum(map(int, open("data/numbers.txt").read().split()))))
open("changed.txt", "w").write("new")
print(sys.stdin.read(), os.environ["MOTTO"], os.environ["FROM_IMAGE"], os.getuid())
print("to stderr", file=sys.stderr)
sys.exit(7)`, "--in", "in")
	assert.DeepEqual(t, []any{ran.exit, ran.stdout, ran.stderr}, []any{
		7, "from stdin never-print-me image-value 10001\n", "to stderr\n",
	})
	assert.DeepEqual(t, filesIn(p.path("out")), []string{"changed.txt", "results/sum.txt"})
	assert.Equal(t, p.read("out/results/sum.txt"), "42")
	assert.Equal(t, p.read("in/changed.txt"), "old")
	assert.Assert(t, is.Len(record.Artifacts, 2))
	for _, artifact := range record.Artifacts {
		content := p.read("out/" + string(artifact.Path))
		assert.Equal(t, artifact.Digest, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))))
	}
	for _, made := range []string{"out", "out/results", "out/results/sum.txt"} {
		assert.Check(t, is.Equal(sys.InodeOf(testkit.Must(os.Stat(p.path(made)))).UID, uint32(4321)), made)
	}
	assert.Check(t, record.Cause == supervisor.Exited && record.ExitCode == 7 && record.Cleanup == "complete" &&
		record.Peaks.Memory > 0, "%+v", record)
	assert.Equal(t, p.read("state/records/"+record.ID+".json"), p.read("record.json"))
	assert.Check(t, !strings.Contains(p.read("record.json"), "never-print-me") &&
		!strings.Contains(p.read("record.json"), "python3"))
}

func causesOfDeath(t *testing.T, p *project) {
	for cause, program := range map[supervisor.Cause]string{
		supervisor.OOM:       `b"x" * (400 << 20)`,
		supervisor.Output:    `import time; print("x" * (2 << 20), flush=True); time.sleep(10)`,
		supervisor.Artifacts: `[open(f"f{i}", "w") for i in range(6)]`,
	} {
		ran, record := p.python(program)
		assert.Check(t, ran.exit == 137 && len(ran.stdout) <= 1<<20 && len(record.Artifacts) <= 5, cause)
		assert.Check(t, is.Equal(record.Cause, cause))
		assert.Check(t, is.Contains(ran.stderr, "cause: "+string(cause)))
		assert.Check(t, is.Contains(ran.stderr, map[supervisor.Cause]string{
			supervisor.OOM:       "limits.memory is 256MiB, and it ",
			supervisor.Output:    "limits.output is 1MiB, and it used 1",
			supervisor.Artifacts: "limits.artifacts is 5 files, and it used 6 files",
		}[cause]))
		assert.Check(t, is.Equal(strings.Contains(ran.stderr, "count as memory"), cause == supervisor.OOM))
	}
	// A task cannot pass its own exit off as a limit's.
	_, record := p.python(`import os; os._exit(137)`)
	assert.Equal(t, record.Cause, supervisor.Exited)

	task := p.startTask()
	must(task.Process.Signal(syscall.SIGTERM))
	assert.ErrorContains(t, task.Wait(), "exit status 137")
	assert.Equal(t, p.record("started.json").Cause, supervisor.Cancelled)
}

func hostileArtifacts(t *testing.T, p *project) {
	p.write("outside/canary", "intact")
	must(os.MkdirAll(p.path("linked-in"), 0o755))
	must(os.Symlink(p.path("outside", "canary"), p.path("linked-in", "input-link")))
	ran, record := p.python(fmt.Sprintf(`
import os
assert os.path.islink("input-link") and not os.path.exists("input-link")
os.symlink(%[1]q, "folder-link")
os.symlink(%[1]q + "/canary", "file-link")
os.symlink("../" * 20 + %[1]q + "/canary", "climbing-link")
os.mkfifo("fifo")
open("setuid", "w").write("x"); os.chmod("setuid", 0o6777)
open("sparse", "w").truncate(1 << 30)
open("new\nline", "w").write("x")
os.makedirs("d/" * 140); open("d/" * 140 + "deep", "w").write("x")`, p.path("outside")), "--in", "linked-in")
	ran.expect(137, "cause: artifacts")
	assert.DeepEqual(t, filesIn(p.path("out")), []string{"new\nline", "setuid"})
	assert.Equal(t, testkit.Must(os.Lstat(p.path("out", "setuid"))).Mode(), fs.FileMode(0o755))
	assert.DeepEqual(t, filesIn(p.path("outside")), []string{"canary"})
	assert.Equal(t, p.read("outside/canary"), "intact")
	for _, name := range []string{"folder-link", "file-link", "climbing-link", "sparse"} {
		assert.Check(t, is.Contains(fmt.Sprint(record.Skipped), "{"+name+" "))
	}
}

func badRequests(t *testing.T, p *project) {
	p.write("taken/file", "mine")
	p.write("large/file", "")
	must(os.Truncate(p.path("large", "file"), 300<<20))
	must(os.MkdirAll(p.path("odd"), 0o755))
	must(syscall.Mkfifo(p.path("odd", "fifo"), 0o600))
	for request, message := range map[string]string{
		"task --out taken -- true":             "not an empty folder",
		"task --in nowhere -- true":            "--in is not a folder",
		"task --in large -- true":              "take 300MiB in 1 file, and /workspace holds 256MiB",
		"task --in odd -- true":                "not a regular file",
		"task --record nowhere/x.json -- true": "cannot write --record",
		"task -- never-print-me":               "not a program that the image can run",
		"task -- /etc/passwd never-print-me":   "not a program that the image can run",
		"task --":                              "there is no command",
		"task -- echo never-print-me\xe9":      "word 2 of the command is not UTF-8",
	} {
		ran := p.sandvet(append([]string{"run"}, strings.Fields(request)...)...).
			expect(125, "malformed-request", message)
		assert.Check(t, !strings.Contains(ran.stderr, "never-print-me"), ran.stderr)
	}
}

func fullStateDisk(t *testing.T, p *project) {
	// The small disk is mounted in a namespace that ends with the command.
	const script = `mount -t tmpfs -o size=64k,mode=700 tmpfs "$1" &&
		{ head -c 1M /dev/zero >"$1/filler"; shift; exec "$@"; } 2>&1`
	for _, folder := range []string{"records", "runs"} {
		command := p.command("unshare", "--mount", "sh", "-c", script, "sh", p.path("state", folder), sandvet, "run",
			"task", "--", "echo", "launched")
		ran := p.finish(command).expect(125, "host-unhealthy", "no space left")
		assert.Check(t, !strings.Contains(ran.stdout, "launched\n"))
	}
	// With room for a folder and none for its journal, the advice is still about the disk.
	ran := p.finish(p.command("unshare", "--mount", "sh", "-c", script, "sh", p.path("state", "runs"), sandvet,
		"verify", "--only", "identity"))
	assert.Check(t, is.Contains(ran.stdout, "the disk is full"))
	assert.Check(t, !strings.Contains(ran.stdout, "privileged"), ran)
}

func disksThatTakeNothing(t *testing.T, p *project) {
	must(os.MkdirAll(p.path("disk"), 0o755))
	onDisk := func(options, script string) result {
		return p.finish(p.command("unshare", "--mount", "sh", "-c",
			"mount -t tmpfs -o "+options+` tmpfs disk && { "$0" run task `+script+`; s=$?; ls -A disk; exit $s; }`,
			sandvet))
	}
	ran := onDisk("ro", "--out disk -- echo launched").expect(125, "cannot write in the --out folder: read-only")
	assert.Check(t, is.Equal(ran.stdout, ""))
	ran = onDisk("size=64k", `--out disk -- sh -c 'echo >a; head -c 1M /dev/zero >b'`).
		expect(137, `not every artifact was collected: "b": no space left`)
	assert.Check(t, is.Equal(ran.stdout, "a\n"), "a file that was cut short is there")
	ran = onDisk("size=8k", "--record disk/record -- echo launched").expect(125, "cannot write --record")
	assert.Check(t, is.Equal(ran.stdout, "record\n"))
	onDisk("ro", "-- echo result >/dev/full").expect(137, "output was lost", "no space left")
	p.sandvet("run", "task", "--record", "/dev/stdout", "--", "echo", "first").expect(0, "first\n{", `"exited"`)
}

// besideAVerification cancels that at several points, after which tasks must still be launched.
func besideAVerification(_ *testing.T, p *project) {
	for _, launches := range []int{1, 4, 12} {
		p.interrupted(p.command(sandvet, "verify"), func() bool {
			p.sandvet("run", "task", "--", "true").expect(0)
			launches--
			return launches == 0
		}).expect(1, "interrupted")
	}
	p.sandvet("status").expect(0)
}

func stuckLeftover(t *testing.T, p *project) {
	const leftover = "state/runs/sandvet-aaaaaaaaaaaaaaaaaaaa"
	p.write("not-a-cgroup/sandvet-aaaaaaaaaaaaaaaaaaaa/file", "mine")
	p.write("state/runs/not-ours/file", "mine")
	p.write(leftover+"/journal.json",
		fmt.Sprintf(`{"schema": "sandvet.journal/v1", "cgroups": [%q]}`,
			p.path("not-a-cgroup", filepath.Base(leftover))))
	p.sandvet("run", "task", "--", "true").expect(125, "host-unhealthy", filepath.Base(leftover))
	p.sandvet("reconcile").expect(1, "is not a cgroup")

	must(os.Remove(p.path(leftover, "journal.json")))
	p.sandvet("reconcile").expect(0, "removed: 1")
	assert.Equal(t, p.read("state/runs/not-ours/file")+p.read("not-a-cgroup/sandvet-aaaaaaaaaaaaaaaaaaaa/file"),
		"minemine")
	must(os.RemoveAll(p.path("state", "runs", "not-ours")))
}
