//go:build live && bench

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/guest/fingerprint"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// bareRun is runsc by itself, with the config that `runsc spec` writes, on a root that has only the guest.
func (p *project) bareRun() side {
	p.write("bundle/rootfs/guest", string(testkit.Must(os.ReadFile(sandvet+"-guest"))))
	p.finish(p.command(runsc(pinned), "spec", "--bundle", "bundle", "--", "/guest", fingerprint.Command)).expect(0)
	// Like the launcher, this starts it in namespaces of its own, which take away the mount that it keeps in its root.
	return p.timed("runsc", "unshare", "--net", "--mount", runsc(pinned), "--root", p.path("root"), "--network=none",
		"run", "--bundle", p.path("bundle"), "bare")
}

func BenchmarkVerify(b *testing.B) {
	p := liveProject(b, debian(), runtimeOf(pinned), threads).admitted()
	// The first few after a verification are slower, which would flatter the ratio.
	bare := p.bareRun()
	atRest := side{bare.name, func() float64 {
		seconds := make([]float64, 15)
		for i := range seconds {
			seconds[i] = bare.measure()
		}
		return slices.Sorted(slices.Values(seconds))[len(seconds)/2]
	}}
	compare(b, 5, p.timed("sandvet", sandvet, "verify"), atRest)
}

// This puts `verify` beside that of an earlier commit, for the time and for the CPU of all its processes.
func BenchmarkVerifyBesideEarlier(b *testing.B) {
	const commit, rounds = "0fbffa7", 5
	source := newProject(b)
	source.finish(source.command("sh", "-ec", `git -C "$0" -c safe.directory="$0" archive -o "$PWD/all.tar" "$1"
		tar -xf all.tar && go build -ldflags='-s -w' -o bin/ ./cmd/...`, module.Source(), commit)).expect(0)
	var sides []side
	cpu := map[string][]float64{}
	for _, each := range [][2]string{{"sandvet", sandvet}, {commit, source.path("bin", "sandvet")}} {
		name, program, p := each[0], each[1], liveProject(b, debian(), runtimeOf(pinned), threads)
		p.finish(p.command(program, "lock")).expect(0)
		sides = append(sides, side{name, func() float64 {
			command, began := p.command(program, "verify", "-q"), time.Now()
			p.finish(command).expect(0, "task: admitted")
			used := command.ProcessState.UserTime() + command.ProcessState.SystemTime()
			cpu[name] = append(cpu[name], used.Seconds())
			return time.Since(began).Seconds()
		}})
	}
	compare(b, rounds, sides...)
	median := func(name string) float64 { return slices.Sorted(slices.Values(cpu[name][1:]))[rounds/2] }
	b.ReportMetric(1000*median("sandvet"), "sandvet-cpu-ms")
	b.ReportMetric(1000*median(commit), commit+"-cpu-ms")
	b.ReportMetric(median("sandvet")/median(commit), "times-"+commit+"-cpu")
}

func BenchmarkRun(b *testing.B) {
	d, p := startDaemon(b, daemonKind{}), liveProject(b, runtimeOf(pinned)).admitted()
	docker := d.timed("docker", d.programs()+"/docker", "run", "--rm", "--network=none", "--runtime=runsc",
		d.push("bench", v1.Config{}), "/guest", fingerprint.Command)
	compare(b, 21, p.timed("sandvet", sandvet, "run", "task", "--", "/guest", fingerprint.Command), p.bareRun(), docker)
}

func BenchmarkServe(b *testing.B) {
	p := liveProject(b, runtimeOf(pinned))
	p.sandvet("lock").expect(0)
	p.serve()
	launch := []string{"run", "--socket", p.path("socket"), "task", "--", "/guest", fingerprint.Command}
	p.sandvet(launch...).expect(0) // which waits for the verification
	compare(b, 41, p.timed("sandvet", sandvet, launch...), p.bareRun())
}

// Each audit hashes the runtime again, so one of a single sandbox is there to show how much of the time that is.
func BenchmarkAudit(b *testing.B) {
	if !isAlone(b, "-test.run=^$", "-test.bench=^BenchmarkAudit$", "-test.benchtime=1x") {
		return
	}
	host, started := newBare(b), 0
	for _, sandboxes := range []int{1, 100} {
		for ; started < sandboxes; started++ {
			host.start(fmt.Sprint("s", started), pinned, nil, nil, "")
		}
		faults, _ := host.audit()
		assert.Equal(b, len(faults), sandboxes)
		b.Run(fmt.Sprint(sandboxes), func(b *testing.B) { compare(b, 5, host.timed("audit", sandvet, "audit")) })
	}
}

// Nearly all of this is the comparison of the daemon's store with the image's layers.
func BenchmarkAuditOfDocker(b *testing.B) {
	if !isAlone(b, "-test.run=^$", "-test.bench=^"+b.Name()+"$", "-test.benchtime=1x") {
		return
	}
	d := startDaemon(b, daemonKind{})
	image := d.pushWithShell()
	for i := range 10 {
		d.keepRunning(fmt.Sprint("s", i), "runsc", image, hardenedFlags...)
	}
	b.Log("the image's size is", d.inspect(image, ".Size"))
	compare(b, 5, d.timed("audit", sandvet, "audit"), d.timed("save-and-export", "sh", "-c",
		`"$0" save "$1" | wc -c && "$0" export s0 | wc -c`, d.programs()+"/docker", image))
}

// served starts a task that runs each line that it is sent as a command, and answers with its status.
func served(b *testing.B, p *project, command ...string) func(name, line string) side {
	task := p.command(command[0],
		append(command[1:], "--", "sh", "-c",
			`while read -r line; do eval "$line" < /dev/null > /dev/null 2>&1; echo $?; done`)...)
	lines, answers := testkit.Must(task.StdinPipe()), bufio.NewReader(testkit.Must(task.StdoutPipe()))
	must(task.Start())
	b.Cleanup(func() { assert.Check(b, errors.Join(lines.Close(), task.Wait())) })
	return func(name, line string) side {
		return side{name, func() float64 {
			began := time.Now()
			fmt.Fprintln(lines, line)
			assert.Equal(b, testkit.Must(answers.ReadString('\n')), "0\n", line)
			return time.Since(began).Seconds()
		}}
	}
}

func BenchmarkConfine(b *testing.B) {
	p := liveProject(b, debian(), runtimeOf(pinned)).admitted()
	p.write("job/guest", string(testkit.Must(os.ReadFile(sandvet+"-guest"))))
	inside := served(b, p, sandvet, "run", "task", "--in", "job")
	confine := inside("confine", "./guest confine --deny write,network -- true")
	guest := inside("guest", "./guest --help")
	// Back to back, the two use up the class's CPU quota, and the kernel's pause then falls mostly on the longer one.
	b.Run("back-to-back", func(b *testing.B) { compare(b, 41, confine, guest) })
	rested := func(s side) side {
		return side{s.name, func() float64 {
			time.Sleep(spec.CPUPeriod * time.Microsecond)
			return s.measure()
		}}
	}
	b.Run("rested", func(b *testing.B) { compare(b, 41, rested(confine), rested(guest)) })
}

// The direct transfer is from the same sandbox, to a server that this puts beside the broker, in the run's own
// namespace.
func BenchmarkBroker(b *testing.B) {
	p := liveProject(b, debian(), runtimeOf(pinned), `network: {allow: ["pypi.org:80"], bytes: 16GiB}`,
		"limits: {cpu: 2, wall: 20m}").admitted()
	p.write("hosts", smallWorldHosts)
	p.write("resolv.conf", "nameserver 127.0.0.1\n")
	must(os.Mkdir(p.path("job"), 0o755))
	inside := served(b, p, "unshare", "--net", "--mount", "sh", "-c", inSmallWorld, testkit.Must(os.Executable()),
		sandvet, "run", "task")
	inside("", "true").measure()

	beside := net.JoinHostPort(spec.BrokerAddress.Addr().String(), "8080")
	var listener net.Listener
	for _, file := range p.processes() {
		// Only one namespace has the address.
		_ = sys.InNetwork(filepath.Join(filepath.Dir(file), "ns", "net"), func() error {
			addresses, err := net.InterfaceAddrs()
			if listener == nil && strings.Contains(fmt.Sprint(addresses), spec.BrokerAddress.Addr().String()+"/") {
				listener, err = net.Listen("tcp4", beside)
			}
			return err
		})
	}
	server := &http.Server{Handler: http.HandlerFunc(serveFile)}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	defer server.Close()
	compare(b, 7, inside("broker", "curl -fs http://pypi.org/gibibyte"),
		inside("direct", "curl -fs --noproxy '*' http://"+beside+"/gibibyte"))
}
