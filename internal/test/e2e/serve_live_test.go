//go:build live

package e2e

import (
	"bufio"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sys/unix"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// The caller has no account on this machine, and no rights but those of its groups.
const callerID, socketGroup = 4321, 4400

// serve returns once a server is listening, which is before it has verified anything.
func (p *project) serve() *exec.Cmd {
	p.t.Helper()
	server := p.command(sandvet, "serve", "--socket", "socket", "--group", fmt.Sprint(socketGroup))
	log := testkit.Must(os.Create(p.path("server.log")))
	defer log.Close()
	server.Stderr = log
	must(server.Start())
	p.t.Cleanup(func() {
		if server.ProcessState == nil {
			must(server.Process.Signal(syscall.SIGTERM))
			assert.Check(p.t, server.Wait())
		}
		if p.t.Failed() {
			p.t.Log(p.read("server.log"))
		}
	})
	p.awaitLog("listening on")
	return server
}

func (p *project) awaitLog(text string) {
	p.t.Helper()
	p.await(text, func() bool { return strings.Contains(p.read("server.log"), text) })
}

// asCaller works in the folder "home", which is the caller's own.
func (p *project) asCaller(program string, args ...string) *exec.Cmd {
	must(os.MkdirAll(p.path("home"), 0o755))
	must(os.Chown(p.path("home"), callerID, callerID))
	command := p.command(program, args...)
	command.Dir, command.Env = p.path("home"), append(command.Env, "SANDVET_SOCKET="+p.path("socket"))
	command.SysProcAttr = &syscall.SysProcAttr{
		Credential: &syscall.Credential{Uid: callerID, Gid: callerID, Groups: []uint32{socketGroup}},
	}
	return command
}

func (p *project) call(args ...string) *exec.Cmd {
	return p.asCaller(sandvet, append([]string{"run", "task"}, args...)...)
}

// callAndHold returns once the task is running. It ends when its input does.
func (p *project) callAndHold() (client *exec.Cmd, release func() error) {
	client = p.call("--", "sh", "-c", "echo started; cat")
	stdin, stdout := testkit.Must(client.StdinPipe()), testkit.Must(client.StdoutPipe())
	must(client.Start())
	assert.Equal(p.t, testkit.Must(bufio.NewReader(stdout).ReadString('\n')), "started\n")
	return client, stdin.Close
}

func TestServe(t *testing.T) {
	git := static.NewLayer(testkit.Must(os.ReadFile(tool("debian-agent", "rootfs.tar"))), types.OCIUncompressedLayer)
	host := liveProject(t, "image: oci:image:1", runtimeOf(pinned), "writable: [{path: /workspace, kind: volume, "+
		"size: 128MiB}, {path: /tmp, kind: tmpfs, size: 8MiB}, {path: /dev/shm, kind: tmpfs, size: 8MiB}]")
	testkit.WriteLayout(host.path("image"), "1", testkit.Image(git, pythonLayer()))
	host.sandvet("lock").expect(0)
	server := host.serve()
	// This would starve other tests' baselines, so it goes before they start.
	t.Run("300 at once", func(t *testing.T) { manyCallers(t, host.in(t)) })
	t.Parallel()
	t.Run("a real job", func(t *testing.T) { realJobThroughTheSocket(t, host.in(t)) })
	t.Run("short of descriptors", func(t *testing.T) { shortOfDescriptors(t, host.in(t), server.Process.Pid) })
	t.Run("no rights of root's", func(t *testing.T) { noRightsOfRoots(t, host.in(t)) })

	client, _ := host.callAndHold()
	// A caller that could not read its inputs has been logged in the same words.
	cancelled := func() int { return strings.Count(host.read("server.log"), "cancelled, status 137") }
	earlier := cancelled()
	must(client.Process.Kill())
	assert.ErrorContains(t, client.Wait(), "killed")
	host.await("the task of the killed client to be cancelled", func() bool { return cancelled() > earlier })
	host.requireNothingLeft()

	server = killServers(t, host, server, 1)
	host.finish(host.call("--", "true")).expect(0)
	client, release := host.callAndHold()
	must(server.Process.Signal(syscall.SIGHUP))
	host.awaitLog("the profile was reloaded")
	must(server.Process.Signal(syscall.SIGTERM))
	host.awaitLog("draining")
	host.finish(host.call("--", "true")).expect(125, "no server answers")
	must(release())
	assert.Check(t, client.Wait())
	assert.Check(t, server.Wait())
}

func manyCallers(t *testing.T, p *project) {
	var callers sync.WaitGroup
	for i := range 300 {
		callers.Go(func() {
			name := fmt.Sprint("caller-", i)
			client := p.call("--out", name, "--", "sh", "-c", `read -r name; echo "$name" >"$name"; echo *; exit $0`,
				fmt.Sprint(i%100))
			client.Stdin = strings.NewReader(name + "\n")
			output, _ := client.CombinedOutput()
			if assert.Check(t, string(output) == name+"\n" && client.ProcessState.ExitCode() == i%100, "%s", output) {
				assert.Check(t, slices.Equal(filesIn(p.path("home", name)), []string{name}) &&
					p.read("home/"+name+"/"+name) == name+"\n")
			}
		})
	}
	callers.Wait()
	p.requireNothingLeft()
}

const pythonSuite = `
import getpass, grp, multiprocessing, os, pathlib, socket, unittest

def total(path):
    return int(path.read_text())

class Suite(unittest.TestCase):
    def test_sum(self):
        with multiprocessing.Pool(2) as pool:
            found = sum(pool.map(total, sorted(pathlib.Path("data").glob("*/*"))))
        self.assertEqual(found, 1999000)
        pathlib.Path("sum.txt").write_text(str(found))

    def test_names(self):
        self.assertTrue(getpass.getuser() and grp.getgrgid(os.getgid()))
        self.assertEqual(socket.gethostbyname("localhost"), "127.0.0.1")
`

// The dates make the commits the same wherever they are made.
const withGit = `set -e; export PYTHONDONTWRITEBYTECODE=1 HOME=/tmp GIT_AUTHOR_DATE='1700000000 +0000'
export GIT_COMMITTER_DATE="$GIT_AUTHOR_DATE"
git() { command git -c user.name=Agent -c user.email=agent@example.com -c gc.auto=0 "$@"; }
`

const agentsJob = withGit + `python3 -m unittest -q
rm -r data/3 data/4/4; chmod +x data/5/5; chmod -x test_suite.py; rm link; echo file >link; mkdir -p new/empty
git add -A; git commit -qm second`

func realJobThroughTheSocket(t *testing.T, p *project) {
	for i := range 2000 {
		name := fmt.Sprintf("local/data/%d/%d", i%20, i)
		p.write(name, fmt.Sprint(i))
		must(os.Chmod(p.path(name), 0o644))
	}
	p.write("local/test_suite.py", pythonSuite)
	must(os.Symlink("data/0/0", p.path("local", "link")))
	// With no sandbox, but with the image's own Python and git.
	locally := func(script string) {
		const enter = `mkdir -p root && mount -t tmpfs tmpfs root && cd root && mkdir upper work all &&
			mount -t overlay -o "lowerdir=$0,upperdir=upper,workdir=work" overlay all &&
			cd all && mkdir -p job dev/shm &&
			touch dev/null dev/urandom && mount --bind /dev/null dev/null && mount --bind /dev/urandom dev/urandom &&
			mount --bind ../../local job && echo 127.0.0.1 localhost >etc/hosts && exec chroot . sh -c "cd job; $1"`
		image := testkit.Must(filepath.Glob(p.path("state", "images", "*", "rootfs")))[0]
		p.finish(p.command("unshare", "--mount", "sh", "-c", enter, image, script)).expect(0)
	}
	locally(withGit + "git init -q; git add -A; git commit -qm first")
	p.finish(p.asCaller("cp", "-R", p.path("local"), "job")).expect(0)
	locally(agentsJob)

	p.finish(p.call("--in", "job", "--apply", "--record", "task.json", "--", "sh", "-c", agentsJob)).
		expect(0, "Ran 2 tests")
	record := p.record("home/task.json")
	assert.Check(t, record.Caller.UID == callerID && len(record.Artifacts) < 40, "%+v", record)
	assert.Check(t, is.DeepEqual(record.Deleted, []document.FileName{"data/3", "data/4/4", "link"}))
	assert.Check(t, is.DeepEqual(treeOf(p.path("home", "job")), treeOf(p.path("local"))))
}

// treeOf leaves out times, and what git's index holds: the inode of each file.
func treeOf(dir string) map[string]string {
	tree := map[string]string{}
	must(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(path, dir)
		tree[name] = info.Mode().String()
		if info.Mode().Type() == fs.ModeSymlink {
			tree[name] = "-> " + testkit.Must(os.Readlink(path))
		} else if info.Mode().IsRegular() && name != "/.git/index" {
			tree[name] += " " + spec.DigestOf(testkit.Must(os.ReadFile(path)))
		}
		return err
	}))
	return tree
}

// shortOfDescriptors leaves the server none for several of its looks at a running task.
func shortOfDescriptors(t *testing.T, p *project, server int) {
	client, release := p.callAndHold()
	var limit unix.Rlimit
	must(unix.Prlimit(server, unix.RLIMIT_NOFILE, nil, &limit))
	must(unix.Prlimit(server, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max}, nil))
	time.Sleep(1500 * time.Millisecond)
	must(unix.Prlimit(server, unix.RLIMIT_NOFILE, &limit, nil))
	must(release())
	assert.Check(t, client.Wait())
}

func noRightsOfRoots(t *testing.T, p *project) {
	p.write("private/canary", "never-print-me")
	must(os.Chmod(p.path("private"), 0o700))
	for flag, message := range map[string]string{
		"--in=../private": "permission denied", "--out=../private/new": "--out", "--out=../new": "permission denied",
		"--record=../private/canary": "permission denied", "--profile=other.yaml": "cannot choose the profile",
		"--state=state": "cannot choose the profile", "--socket=": "--socket is empty",
	} {
		ran := p.finish(p.call(flag, "--", "echo", "launched")).expect(125, "malformed-request", message)
		assert.Check(t, is.Equal(ran.stdout, ""))
	}
	assert.Check(t, is.DeepEqual(filesIn(p.path("private")), []string{"canary"}))
	assert.Check(t, is.Equal(p.read("private/canary"), "never-print-me"))

	p.write("linked/file", "")
	must(os.Symlink(p.path("private", "canary"), p.path("linked", "link")))
	p.finish(p.call("--in=../linked", "--", "cat", "link")).expect(1, "No such file")
	p.finish(p.call("--", "sh", "-c", "echo >>/etc/hosts || echo >>/etc/passwd || exit 9")).expect(9)

	stranger := p.call("--", "true")
	stranger.SysProcAttr.Credential.Groups = nil
	p.finish(stranger).expect(125, "may not use the socket")
}

// killServers kills each with tasks at every stage: arriving, queued, being set up and running. Every fifth is killed
// in its verification. It returns the next server.
func killServers(t *testing.T, p *project, server *exec.Cmd, times int) *exec.Cmd {
	p.write("inputs/file", strings.Repeat("x", 4<<20))
	const guest = "./guest"
	p.write("inputs/"+guest, string(testkit.Must(os.ReadFile(sandvet+"-guest"))))
	sleeper := probe.Request{Name: probe.Sleep, Duration: 10 * time.Minute}.Args(guest)
	moments := rand.New(rand.NewPCG(2026, 20))
	for round := range times {
		within := 5 * time.Second
		if round%5 != 4 {
			p.awaitLog("task: admitted")
			within = time.Second
		}
		var clients sync.WaitGroup
		for range 6 {
			clients.Go(func() {
				ran := p.finish(p.call(append([]string{"--in=../inputs", "--"}, sleeper...)...))
				assert.Check(t, ran.exit == run.RefusedStatus && ran.stdout == "" || ran.exit == 137, "%s", ran)
				assert.Check(t, is.Regexp("the server was lost|no server answers", ran.stderr))
			})
		}
		time.Sleep(time.Duration(moments.Int64N(int64(within))))
		must(server.Process.Kill())
		assert.ErrorContains(t, server.Wait(), "killed")
		clients.Wait()
		p.await("the tasks to die with no help", func() bool { return len(p.processes())+len(p.sandboxed()) == 0 })

		// The next server's own verification has runs too, so it is these that must be gone.
		left := append(p.cgroups(), testkit.Must(filepath.Glob(p.path("state", "runs", "*")))...)
		server = p.serve()
		for _, path := range left {
			_, err := os.Stat(path)
			assert.Check(t, os.IsNotExist(err), "round %d left %s", round, path)
		}
	}
	return server
}
