//go:build live

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// bundle is what a saboteur can change: the config and the command line, for one call of the runtime.
type bundle struct {
	specs.Spec
	flags []string
	// project holds the canaries.
	project string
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
	var withFlags []string
	for _, each := range sabotages {
		if each.flag != "" {
			withFlags = append(withFlags, fmt.Sprintf("%q:*", each.name))
		}
	}
	p.write("runsc", fmt.Sprintf(wrapper, testkit.Must(os.Executable()), p.dir, runsc, strings.Join(withFlags, "|")))
	return fmt.Sprintf("runtime: {path: ./runsc, files: [%q]}", runsc)
}

func sabotage(args []string) {
	project, runtime, args := args[0], args[1], args[2:]
	name := string(testkit.Must(os.ReadFile(filepath.Join(project, "sabotage"))))
	chosen := sabotages[slices.IndexFunc(sabotages, func(s sabotageCase) bool { return s.name == name })]
	// After --root DIR.
	command := 2 + slices.IndexFunc(args[2:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	b := &bundle{flags: slices.Clone(args[:command]), project: project}
	if at := slices.Index(args, "--bundle"); at >= 0 {
		config := filepath.Join(args[at+1], "config.json")
		must(json.Unmarshal(testkit.Must(os.ReadFile(config)), &b.Spec))
		if chosen.edit != nil {
			chosen.edit(b)
		}
		must(os.WriteFile(config, testkit.Must(json.Marshal(b.Spec)), 0o600))
	}
	if chosen.flag != "" {
		b.flags = append(b.flags, chosen.flag)
	}
	must(syscall.Exec(runtime, slices.Concat([]string{runtime}, b.flags, args[command:]), os.Environ()))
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

func (b *bundle) runID() string { return filepath.Base(filepath.Dir(b.Linux.CgroupsPath)) }

// makeCgroup makes the sandbox's cgroup before the runtime can.
func (b *bundle) makeCgroup() {
	for _, folder := range testkit.Must(cgroup.Detect()).Folders(b.runID()) {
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
	const script = `mount -t tmpfs tmpfs /run && ip netns add wired &&
		ip link add out type veth peer name in netns wired && ip -n wired link set in up`
	must(exec.Command("sh", "-c", script).Run())
	b.Linux.Namespaces[at].Path = "/run/netns/wired"
}
