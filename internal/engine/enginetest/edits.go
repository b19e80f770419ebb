package enginetest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
)

// edit is one change to a spec, and the way to see it from a sandbox.
type edit struct {
	apply func(launch *spec.Spec)
	probe probe.Request
	// see returns what must be want after the edit.
	see  func(task *task) any
	want any
	// needed marks an edit that a mandatory fixture makes on every engine.
	needed bool
}

func fact(key string) func(*task) any { return func(task *task) any { return task.fact(key) } }

const addedMount = "/enginetest"

var allEdits = map[string]edit{
	"a writable root": {
		apply: func(launch *spec.Spec) { launch.OCI.Root.Readonly = false }, needed: true,
		probe: probe.Request{Name: probe.WriteFiles, Path: openDir, Count: 1}, see: fact("write"), want: probe.OK,
	},
	"no seccomp profile": {
		apply: func(launch *spec.Spec) { launch.OCI.Linux.Seccomp = nil }, needed: true,
		probe: probe.Request{Name: probe.Syscalls}, see: fact("unshare"), want: probe.OK,
	},
	"other limits": {
		apply: func(launch *spec.Spec) {
			launch.SetQuota(70_000)
			launch.SetMemory(200 * spec.MiB)
			launch.SetPids(77, 777)
		},
		needed: true, probe: probe.Request{Name: probe.Limits},
		see: func(task *task) any {
			have := task.Witness().Limits()
			return fmt.Sprint(witness.QuotaOf(have), have.Memory>>20, have.Swap, have.Pids, task.fact("processLimit"))
		},
		want: "70000 200 0 777 77",
	},
	"a smaller /tmp": {
		apply: func(launch *spec.Spec) {
			index := slices.IndexFunc(launch.OCI.Mounts, func(m specs.Mount) bool { return m.Destination == "/tmp" })
			launch.OCI.Mounts[index] = spec.Resized(launch.OCI.Mounts[index], spec.MiB)
		},
		needed: true, probe: probe.Request{Name: probe.Limits, Paths: []string{"/tmp"}}, see: fact("/tmp"),
		want: float64(spec.MiB),
	},
	"a volume that the host reads": {
		apply: func(launch *spec.Spec) {
			volume := spec.Writable{Path: spec.ScaffoldDir + addedMount, Kind: spec.Volume, Size: spec.MiB}
			launch.OCI.Mounts = append(launch.OCI.Mounts, volume.Mount())
		},
		needed: true, probe: probe.Request{Name: probe.WriteFiles, Path: spec.ScaffoldDir + addedMount, Count: 2},
		see: func(task *task) any {
			folder, _ := task.Volume(spec.ScaffoldDir + addedMount) // with an error, there are no files
			files, _ := os.ReadDir(folder)
			return len(files)
		},
		want: 2,
	},
	"an added tmpfs": {
		apply: func(launch *spec.Spec) {
			launch.OCI.Mounts = append(launch.OCI.Mounts,
				spec.Writable{Path: addedMount, Kind: spec.Tmpfs, Size: spec.MiB}.Mount())
		},
		probe: probe.Request{Name: probe.Limits, Paths: []string{addedMount}}, see: fact(addedMount),
		want: float64(spec.MiB),
	},
	"an added variable": {
		apply: func(launch *spec.Spec) { launch.OCI.Process.Env = append(launch.OCI.Process.Env, "ENGINETEST=1") },
		probe: probe.Request{Name: probe.Environment},
		see:   func(task *task) any { return strings.Contains(fmt.Sprint(task.fact("variables")), "ENGINETEST:") },
		want:  true,
	},
}

func edits(t *testing.T, setup Setup) {
	for name, each := range allEdits {
		t.Run(name, func(t *testing.T) {
			task := setup.prepare(t, "", each.apply)
			assert.NilError(t, state.Mkdir(task.Overlay(openDir), 0o777))
			each.probe.Hold = true
			err := task.create(each.probe)
			if !each.needed && errors.Is(err, engine.ErrCannotExpress) {
				return
			}
			assert.NilError(t, err)
			assert.NilError(t, task.Start(t.Context()))
			task.await(probe.Finished)
			assert.Equal(t, each.see(task), each.want)
		})
	}
}

// unavailable asks for what no engine may give a probe, and for what is not there.
func unavailable(t *testing.T, setup Setup) {
	shared := specs.Mount{Type: spec.Volume, Source: "shared", Destination: addedMount, Options: []string{"size=4096"}}
	for name, apply := range map[string]func(*spec.Spec){
		"privileged":      func(launch *spec.Spec) { launch.Privileged = true },
		"a port":          func(launch *spec.Spec) { launch.Ports = []string{"8080:80"} },
		"a secret":        func(launch *spec.Spec) { launch.Secrets.References = []string{"token"} },
		"a fallback":      func(launch *spec.Spec) { launch.Fallback = "default-runtime" },
		"a shared volume": func(launch *spec.Spec) { launch.OCI.Mounts = append(launch.OCI.Mounts, shared) },
		"another runtime": func(launch *spec.Spec) { launch.Runtime.Path += "-not-there" },
		"another image":   func(launch *spec.Spec) { launch.Image = "not-there@" + spec.DigestOf(nil) },
	} {
		task := setup.prepare(t, "", apply)
		err := task.create(probe.Request{Name: probe.Idle})
		assert.Check(t, errors.Is(err, engine.ErrCannotExpress) || errors.Is(err, engine.ErrUnbound), "%s gave %v",
			name, err)
		task.destroy()
		assert.Check(t, task.fact(probe.Started) == nil, name)
	}
}
