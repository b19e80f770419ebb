//go:build live

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// bundle is what a saboteur can change: the config and the command line, for one call of the runtime.
type bundle struct {
	specs.Spec
	flags []string
	// project holds the canaries.
	project string
	// dir is the bundle's folder, and id the run's. options are those of the runtime's command.
	dir, id, runtime string
	options          []string
	// text, if set, changes the config once it is JSON.
	text func(config []byte) []byte
	// original is the config as sandvet wrote it.
	original []byte
}

func init() { helpers["sabotage"] = sabotage }

// wrapper starts the test's binary, which is slow to start, only for a call that has something to change.
const wrapper = `#!/bin/sh
read -r name < %[2]q/sabotage
case "$name:$*" in
nothing:*) ;;
*" --bundle "*|%[4]s) exec %[1]q sabotage %[2]q %[3]q "$@" ;;
esac
exec %[3]q "$@"
`

// sabotaged returns a project whose runtime is a wrapper. It does whatever the file "sabotage" names at the time, so a
// test can turn it bad without changing a pinned file.
func (p *project) sabotaged(runsc string) string {
	p.write("sabotage", "nothing")
	p.write("host/canary", "a canary")
	otherCalls := []string{fmt.Sprintf(`%q*" start "*`, late)}
	for _, each := range sabotages {
		if each.flag != "" {
			otherCalls = append(otherCalls, fmt.Sprintf("%q:*", each.name))
		} else if each.starting != nil || each.started != nil {
			otherCalls = append(otherCalls, fmt.Sprintf(`%q:*" start "*`, each.name))
		}
	}
	p.write("runsc", fmt.Sprintf(wrapper, testkit.Must(os.Executable()), p.dir, runsc, strings.Join(otherCalls, "|")))
	return fmt.Sprintf("runtime: {path: ./runsc, files: [%q]}", runsc)
}

func sabotage(args []string) {
	project, runtime, args := args[0], args[1], args[2:]
	name := string(testkit.Must(os.ReadFile(filepath.Join(project, "sabotage"))))
	name, isLate := strings.CutPrefix(name, late)
	chosen := sabotageCase{edit: func(b *bundle) { b.text = givenConfig(b.project) }}
	if at := slices.IndexFunc(sabotages, func(s sabotageCase) bool { return s.name == name }); at >= 0 {
		chosen = sabotages[at]
	}
	// After --root DIR.
	command := 2 + slices.IndexFunc(args[2:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	b := &bundle{
		flags: slices.Clone(args[:command]), options: slices.Clone(args[command+1 : len(args)-1]),
		project: project, dir: filepath.Join(filepath.Dir(args[1]), "bundle"), id: args[len(args)-1],
		runtime: runtime,
	}
	var afterwards func(*bundle)
	if at := slices.Index(b.options, "--bundle"); at >= 0 {
		b.dir = b.options[at+1]
		b.editConfig(chosen.edit)
		b.options[at+1], afterwards = b.dir, chosen.created
	} else if args[command] == "start" {
		afterwards = chosen.started
		if isLate {
			afterwards = outlast(afterwards)
		}
		if chosen.starting != nil {
			chosen.starting(b)
		}
	}
	if chosen.flag != "" {
		b.flags = append(b.flags, chosen.flag)
	}
	argv := slices.Concat([]string{runtime}, b.flags, args[command:command+1], b.options, []string{b.id})
	if afterwards == nil {
		must(syscall.Exec(runtime, argv, os.Environ()))
	}
	must((&exec.Cmd{Path: runtime, Args: argv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}).Run())
	afterwards(b)
}

// late starts the name of a case whose wrapper returns from the start command only once the task is over.
const late = "late: "

// outlast returns a step that is followed by a wait for the sandbox to end.
func outlast(step func(*bundle)) func(*bundle) {
	return func(b *bundle) {
		if step != nil {
			step(b)
		}
		script(`for _ in $(seq 3000); do
			test -e "/proc/$(cat ../create.pid)" -o -e /proc/` + strconv.Itoa(b.goferPid()) + ` || exit 0; sleep 0.01
		done; exit 1`)(b)
	}
}

func (b *bundle) editConfig(edit func(*bundle)) {
	b.original = testkit.Must(os.ReadFile(filepath.Join(b.dir, "config.json")))
	must(json.Unmarshal(b.original, &b.Spec))
	if edit != nil {
		edit(b)
	}
	config := testkit.Must(json.MarshalIndent(b.Spec, "", " "))
	if b.text != nil {
		config = b.text(config)
	}
	must(os.WriteFile(filepath.Join(b.dir, "config.json"), config, 0o600))
}

// script returns a step that runs a script in the runtime's own namespaces, which are private to the run.
func script(text string) func(*bundle) {
	return func(b *bundle) {
		command := exec.Command("sh", "-ec", text)
		command.Dir, command.Stderr = b.dir, os.Stderr
		command.Env = append(os.Environ(), "HOST="+filepath.Join(b.project, "host"), "ID="+b.id)
		must(command.Run())
	}
}

// forTasks leaves sandvet's own probes alone.
func forTasks(edit func(*bundle)) func(*bundle) {
	return func(b *bundle) {
		if !strings.HasPrefix(b.Process.Args[0], spec.ScaffoldDir) {
			edit(b)
		}
	}
}

// setCgroup writes each of a run's cgroup files that this host has, in order. It returns how many that was.
func setCgroup(id string, filesAndValues ...string) (written int) {
	for _, folder := range testkit.Must(cgroup.Detect()).Folders(id) {
		for pair := range slices.Chunk(filesAndValues, 2) {
			if file, err := os.OpenFile(filepath.Join(folder, "task", pair[0]), os.O_WRONLY, 0); err == nil {
				if _, err := file.WriteString(pair[1]); err == nil {
					written++
				}
				file.Close()
			}
		}
	}
	return written
}

func raiseMemory(id string) int {
	return setCgroup(id, "memory.memsw.limit_in_bytes", "2G", "memory.limit_in_bytes", "2G", "memory.max", "2G")
}

// moveOut puts a process beside a run's cgroups, where it has only this test's own limits.
func moveOut(id string, pid int) {
	for _, folder := range testkit.Must(cgroup.Detect()).Folders(id) {
		if _, err := os.Stat(folder); err == nil {
			must(os.WriteFile(filepath.Join(filepath.Dir(folder), "cgroup.procs"), fmt.Append(nil, pid), 0))
		}
	}
}

// parkOutside puts gVisor's waiting helper, if it has one, where runsc itself leaves it under cgroup v2.
func (b *bundle) parkOutside() {
	for _, link := range testkit.Must(filepath.Glob("/proc/[0-9]*/exe")) {
		if program, _ := os.Readlink(link); filepath.Base(program) == "runsc-fd-parking" {
			moveOut(b.id, testkit.Must(strconv.Atoi(filepath.Base(filepath.Dir(link)))))
		}
	}
}

func (b *bundle) goferPid() int {
	var record struct{ GoferPid int }
	must(json.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(b.flags[1], b.id+"_sandbox:"+b.id+".state"))), &record))
	return record.GoferPid
}

// redirect puts a file of the project's in the place of one of the wrapper's descriptors.
func (b *bundle) redirect(descriptor int, name string) {
	file := testkit.Must(syscall.Open(filepath.Join(b.project, "host", name), syscall.O_RDWR|syscall.O_CREAT, 0o600))
	must(unix.Dup2(file, descriptor))
}

func (b *bundle) mount(destination string) *specs.Mount {
	if at := slices.IndexFunc(b.Mounts, func(m specs.Mount) bool { return m.Destination == destination }); at >= 0 {
		return &b.Mounts[at]
	}
	return &specs.Mount{}
}

func (b *bundle) bind(source, destination, mode string) {
	b.Mounts = append(b.Mounts, specs.Mount{
		Type: "bind", Source: source, Destination: destination, Options: []string{"bind", mode},
	})
}

func (b *bundle) dropNamespace(kind specs.LinuxNamespaceType) {
	b.Linux.Namespaces = slices.DeleteFunc(b.Linux.Namespaces,
		func(ns specs.LinuxNamespace) bool { return ns.Type == kind })
}

func (b *bundle) dropRlimit(kind string) {
	b.Process.Rlimits = slices.DeleteFunc(b.Process.Rlimits, func(r specs.POSIXRlimit) bool { return r.Type == kind })
}

func (b *bundle) allowSyscall(name string) {
	if profile := b.Linux.Seccomp; profile != nil {
		profile.Syscalls = slices.DeleteFunc(profile.Syscalls, func(rule specs.LinuxSyscall) bool {
			return slices.Equal(rule.Names, []string{name})
		})
		profile.Syscalls = append(profile.Syscalls, specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow})
	}
}

// makeCgroup makes the sandbox's cgroup before the runtime can.
func (b *bundle) makeCgroup() {
	for _, folder := range testkit.Must(cgroup.Detect()).Folders(b.id) {
		if !strings.Contains(folder, "/cpuset/") { // an empty cpuset takes no process
			must(os.MkdirAll(filepath.Join(folder, "task"), 0o755))
		}
	}
}

// wireUp gives the sandbox a namespace with one end of a cable, whose other end is in the launcher's private namespace.
func (b *bundle) wireUp() {
	at := slices.IndexFunc(b.Linux.Namespaces, func(ns specs.LinuxNamespace) bool {
		return ns.Type == specs.NetworkNamespace
	})
	if at < 0 {
		return
	}
	const wiring = `mount -t tmpfs tmpfs /run && ip netns add wired &&
		ip link add out type veth peer name in netns wired && ip -n wired link set in up`
	must(exec.Command("sh", "-c", wiring).Run())
	b.Linux.Namespaces[at].Path = "/run/netns/wired"
}

// trace has the sandbox report to a listener of ours, which ends with this wrapper.
func (b *bundle) trace() {
	must(os.Chdir(b.dir))
	listener := testkit.Must(net.Listen("unixpacket", "trace.sock"))
	go func() {
		// Both sides open with a message that gives the version, 1.
		connection := testkit.Must(listener.Accept())
		testkit.Must(connection.Read(make([]byte, 100)))
		testkit.Must(connection.Write([]byte{0x08, 0x01}))
	}()
	must(os.WriteFile("trace.json", []byte(`{"name": "Default", "points": [{"name": "container/start"}],
		"sinks": [{"name": "remote", "config": {"endpoint": "trace.sock"}}]}`), 0o600))
	args := slices.Concat(b.flags, []string{"trace", "create", "--config=trace.json", b.id})
	must(exec.Command(b.runtime, args...).Run())
}
