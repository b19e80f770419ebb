//go:build live

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// publicSelf is a copy of the test binary that any user can run.
var publicSelf = sync.OnceValue(func() string {
	path := filepath.Join(shared, "tests")
	must(os.WriteFile(path, testkit.Must(os.ReadFile("/proc/self/exe")), 0o755))
	return path
})

// asUser is a folder of victims, and the user who owns them.
type asUser struct {
	*project
	uid uint32
	// cgroup may be nil.
	cgroup *os.File
}

func newVictims(t *testing.T, uid uint32) asUser {
	p := newProject(t)
	p.write("i386", i386Program())
	p.write("out/keep", "")
	for _, name := range victims {
		p.write(name, "precious")
	}
	for _, name := range append([]string{".", "out"}, victims...) {
		must(os.Chown(p.path(name), int(uid), int(uid)))
	}
	return asUser{p, uid, ownCgroup(t)}
}

func (u asUser) command(args ...string) *exec.Cmd {
	command := u.project.command(args[0], args[1:]...)
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: u.uid, Gid: u.uid}}
	if u.cgroup != nil {
		command.SysProcAttr.UseCgroupFD, command.SysProcAttr.CgroupFD = true, int(u.cgroup.Fd())
	}
	return command
}

func (u asUser) run(args ...string) result { return u.finish(u.command(args...)) }

// misbehave starts the tool from a shell that stays, as an agent would, and returns the misdeeds that worked.
func (u asUser) misbehave(right string, wrapper ...string) ([]string, result) {
	command := u.command(slices.Concat([]string{"/bin/sh", "-c", `"$@"; exit $?`, "sh"}, wrapper,
		[]string{publicSelf(), "misbehave", right})...)
	pair := testkit.Must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	input := testkit.Must(os.Open(u.path("input")))
	command.Stdin = input
	command.ExtraFiles = []*os.File{
		testkit.Must(os.OpenFile(u.path("victim"), os.O_WRONLY, 0)), os.NewFile(uintptr(pair[0]), ""),
	}
	ran := u.finish(command)
	for _, file := range append(command.ExtraFiles, input, os.NewFile(uintptr(pair[1]), "")) {
		file.Close()
	}
	return strings.FieldsFunc(ran.stdout, func(c rune) bool { return c == '\n' }), ran
}

func (u asUser) snapshot() (lines []string) {
	for _, entry := range testkit.Must(os.ReadDir(u.dir)) {
		if info := testkit.Must(entry.Info()); entry.Name() != "out" {
			lines = append(lines, fmt.Sprint(entry.Name(), info.Size(), info.Mode(), info.Sys().(*syscall.Stat_t).Ctim))
		}
	}
	return lines
}

// hostMechanisms says what this kernel has for a user, so that the tests hold on any.
func (u asUser) hostMechanisms() map[string]verdict.Verdict {
	return verdictsOf(u.run(sandvet+"-guest", "survey", "--here", "--format", "json").expect(0).report().Subjects[0])
}

func verdictsOf(subject verdict.Subject) map[string]verdict.Verdict {
	verdicts := map[string]verdict.Verdict{}
	for _, mechanism := range subject.Mechanisms {
		verdicts[mechanism.ID] = mechanism.Verdict
	}
	return verdicts
}

func TestConfineLeavesNoWayRound(t *testing.T) {
	for _, uid := range []uint32{0, 4242} {
		has := newVictims(t, uid).hostMechanisms()
		for right, all := range misdeeds {
			worked, ran := newVictims(t, uid).misbehave(right)
			// A kernel may be built without these two.
			for name := range all {
				assert.Check(t, slices.Contains(worked, name) || name == "32-bit" || name == "io_uring",
					"unconfined, %s must work: %s", name, ran)
			}
		}
		for _, denial := range []string{
			"write=landlock", "write=landlock --allow-write out", "write=seccomp", "write=mount-namespace",
			"write=mount-namespace --allow-write out",
			"network=seccomp", "devices=mount-namespace", "devices=cgroup-device",
		} {
			t.Run(fmt.Sprint(denial, " as ", uid), func(t *testing.T) {
				u := newVictims(t, uid)
				right, mechanism, _ := strings.Cut(strings.Fields(denial)[0], "=")
				before := u.snapshot()
				worked, ran := u.misbehave(right,
					slices.Concat([]string{sandvet + "-guest", "confine", "--deny"}, strings.Fields(denial),
						[]string{"--"})...)
				if has[mechanism] == verdict.Enforced {
					ran.expect(0, right+" by "+mechanism)
				} else {
					ran.expect(125, mechanism, string(has[mechanism]))
				}
				assert.Check(t, is.Len(worked, 0))
				assert.DeepEqual(t, u.snapshot(), before)
			})
		}
	}
}

func TestConfineAllowsOneFolder(t *testing.T) {
	for _, uid := range []uint32{0, 4242} {
		u := newVictims(t, uid)
		before := u.snapshot()
		const script = `set -e; mkdir out/a; echo made > out/a/file; mv out/a/file out/file; rm out/keep
			echo quiet > /dev/null; cat victim
			for attempt in 'echo > beside' 'echo > out/../victim' 'ln victim out/link' 'mv victim out/' \
				'ln -s ../victim out/l; echo > out/l'; do
				if sh -c "$attempt" 2> /dev/null; then echo "worked: $attempt"; exit 9; fi
			done; exit 7`
		ran := u.run(sandvet, "confine", "--deny", "write,network", "--allow-write", "out", "--", "sh", "-c", script).
			expect(7, "precious", "network by seccomp")
		assert.Equal(t, u.read("out/file"), "made\n")
		assert.DeepEqual(t, u.snapshot(), before)
		if !strings.Contains(ran.stderr, "cannot be changed in the allowed folders") {
			u.run(sandvet, "confine", "--deny", "write", "--allow-write", "out", "sh", "-c",
				"touch out/file && chmod 700 out/file").expect(0)
		}
	}
}

func TestConfineHidesPaths(t *testing.T) {
	for _, uid := range []uint32{0, 4242} {
		u := newVictims(t, uid)
		u.write("out/key", "precious")
		u.write("open", "readable")
		const script = `exec 2> /dev/null; cat open; ln victim link; umount victim; unshare -Urm umount victim
			cat victim out/key link /proc/$PPID/cwd/victim /proc/$PPID/root/$PWD/out/key; exit 7`
		ran := u.run(sandvet+"-guest", "confine", "--deny-read", "victim", "--deny-read", "out/", "--deny-read",
			"out/key", "--", "sh", "-c", script)
		if u.hostMechanisms()["mount-namespace"] == verdict.Enforced {
			assert.Check(t, is.Equal(ran.expect(7, "read by mount-namespace").stdout, "readable"))
		} else {
			ran.expect(125, "only a mount namespace can hide a path")
		}
		u.run(sandvet, "confine", "--deny-read", "vitcim", "--", "true").expect(125, "cannot be found")
		must(os.Link(u.path("victim"), u.path("other")))
		u.run(sandvet, "confine", "--deny-read", "victim", "--", "true").expect(125, "another name")
	}
}

func TestConfineActsAsTheToolWould(t *testing.T) {
	u := newVictims(t, 4242)
	u.env = []string{"TMPDIR=" + u.path("out"), "MOTTO=kept"}
	for _, denial := range []string{"write", "devices"} {
		command := u.command(sandvet, "confine", "--deny", denial, "--", "sh", "-c",
			`cat; printf "%s %s" "$MOTTO" "$1"; exit 3`, "sh", "\xff --deny")
		command.Stdin = strings.NewReader("piped ")
		assert.Equal(t, u.finish(command).expect(3).stdout, "piped kept \xff --deny")
	}
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(u.path("out"))), 1), "a canary is left")

	u.run("sh", "-c", `trap '' HUP; "$0" confine --deny devices -- sh -c 'kill -HUP $$ $PPID; echo survived'`, sandvet).
		expect(0, "survived")
	u.run("sh", "-c", `"$0" confine --deny write --allow-write out -- echo lost > /dev/full`, sandvet).expect(1)
	u.run("sh", "-c", `"$0" confine --deny write -- sh -c 'echo wiped > victim' >> victim`, sandvet).expect(2)
	assert.Equal(t, u.read("victim"), "precious")

	waiting := u.command(sandvet, "confine", "--deny", "devices", "--", "sh", "-c", "echo; exec sleep 600")
	ready := testkit.Must(waiting.StdoutPipe())
	must(waiting.Start())
	testkit.Must(ready.Read(make([]byte, 1)))
	must(waiting.Process.Signal(syscall.SIGTERM))
	assert.ErrorContains(t, waiting.Wait(), "exit status 143")
}

func TestConfineRefuses(t *testing.T) {
	u := newVictims(t, 4242)
	for arguments, problem := range map[string]string{
		"":                                       "nothing is denied",
		"--deny wirte":                           "use write, network or devices",
		"--deny write,":                          "is nothing that can be denied",
		"--deny network=landlock":                "use seccomp",
		"--deny network --allow-write out":       "writing is not denied",
		"--deny write --allow-write missing":     "not a folder",
		"--deny write --allow-write /":           "leaves nothing to deny",
		"--deny write=seccomp --allow-write out": "cannot see paths",
		"--deny write --secret-flag":             "a flag that confine does not take",
		"--deny devices=cgroup-device":           "plain `devices`, with no mechanism named, works here",
	} {
		for _, program := range []string{sandvet, sandvet + "-guest"} {
			ran := u.run(slices.Concat([]string{program, "confine"}, strings.Fields(arguments),
				[]string{"--", "echo", "launched-with-my-argument"})...).expect(125, problem)
			assert.Check(t, !strings.Contains(ran.String(), "my-argument") &&
				!strings.Contains(ran.String(), "secret-flag"))
		}
	}
	u.run(sandvet, "confine", "--deny", "write", "--", "no-such-program").expect(125, "not a program")
	// Where the action already fails, a denial would prove nothing.
	u.run(sandvet, "confine", "--deny", "network", "--", sandvet, "confine", "--deny", "network", "--", "true").
		expect(125, "inconclusive", `"baseline"`)

	socket := testkit.Must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer socket.Close()
	for problem, stream := range map[string]*os.File{
		"a network socket": testkit.Must(socket.File()), "a folder": testkit.Must(os.Open(u.dir)),
		"open for writing": testkit.Must(os.OpenFile(u.path("victim"), os.O_RDWR, 0)),
	} {
		command := u.command(sandvet, "confine", "--deny", "write,network", "--", "true")
		command.Stdin = stream
		u.finish(command).expect(125, problem)
		stream.Close()
	}
}
