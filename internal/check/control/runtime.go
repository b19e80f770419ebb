package control

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The control and its rules.
var (
	Runtime = ID{verdict.BindingControl}

	RuntimeNotGVisor       = Runtime.rule("not-gvisor")
	RuntimeUnpinned        = Runtime.rule(verdict.RuleUnpinned)
	RuntimeUnapprovedBuild = Runtime.rule(verdict.RuleUnapproved)
	RuntimeFlag            = Runtime.rule("flag")
	RuntimeAnnotation      = Runtime.rule("annotation")
	RuntimeHook            = Runtime.rule("hook")
	RuntimeUnknownName     = Runtime.rule("unknown-name")
	RuntimeOtherClass      = Runtime.rule("other-class")
	RuntimeUndefined       = Runtime.rule("undefined")
	RuntimeDefault         = Runtime.rule("default")
	RuntimeHostProcess     = Runtime.rule("host-process")
)

var runtime = Control{
	ID:       Runtime.name,
	Since:    1,
	Severity: 9.8,
	Passes: "the runtime is gVisor and pinned, its flags and dev.gvisor.* annotations are on the allowlist, " +
		"and there is no OCI hook",
	Why: "Any other runtime puts the task on the host's kernel, and one flag, " +
		"annotation or hook can open gVisor up again.",
	Rules: []AnyRule{RuntimeNotGVisor, RuntimeUnpinned, RuntimeUnapprovedBuild, RuntimeFlag, RuntimeAnnotation,
		RuntimeHook},
	Values: func(launch *spec.Spec) []Value {
		return []Value{{"path", launch.Runtime.Path}, {"flags", strings.Join(launch.Runtime.Flags, " ")}}
	},
	check: func(r *review) {
		checkRuntimeName(r)
		if !r.spec.Foreign {
			checkRuntimePins(r)
		}
		checkRuntimeFlags(r)
		checkAnnotations(r)
		if hooks := r.spec.OCI.Hooks; hooks != nil && !reflect.DeepEqual(*hooks, specs.Hooks{}) {
			r.fail(RuntimeHook, "/oci/hooks", "an OCI hook runs on the host, as root", "remove the hooks")
		}
		r.outcome.Note = "a name is only a claim: `sandvet verify` measures which kernel the task gets"
	},
	Fixes: []Fix{
		{
			For:        rules(RuntimeNotGVisor),
			Docker:     "write `--runtime=runsc`, and have that name lead to gVisor in daemon.json",
			Compose:    "write `runtime: runsc`, and have that name lead to gVisor in daemon.json",
			Kubernetes: "write `runtimeClassName: gvisor`, and give that RuntimeClass `handler: runsc`",
		},
		{
			For:        rules(RuntimeUnknownName),
			Docker:     "write `--runtime=runsc`, or give daemon.json with --context",
			Compose:    "write `runtime: runsc`, or give daemon.json with --context",
			Kubernetes: "write `runtimeClassName: gvisor`, or give the RuntimeClass with --context",
		},
		{For: rules(RuntimeOtherClass), Files: "name the one that is under `kubernetes.runtimeClass` in the profile"},
		{
			For:   rules(RuntimeUndefined),
			Files: "add it under `runtimes` in daemon.json, as `sudo runsc install` does, and reload the daemon",
		},
		onlyALauncherShows,
	},
}

// A name can rule a runtime out, never in.
var otherRuntimes = []string{
	"runc", "crun", "youki", "runj", "sysbox-runc", "kata-runtime", "nvidia-container-runtime",
	"io.containerd.runc.v2", "io.containerd.runc.v1",
}

// gVisorNames pass where there are no pins to go by.
var gVisorNames = []string{"runsc", "gvisor", "io.containerd.runsc.v1"}

func checkRuntimeName(r *review) {
	const field = "/runtime/path"
	name := r.spec.Runtime.Path
	switch {
	case name == "":
		r.fail(RuntimeNotGVisor, field, "no runtime is named, so the default one would be used", "name gVisor's runsc")
	case slices.Contains(otherRuntimes, path.Base(name)):
		r.fail(RuntimeNotGVisor, field, fmt.Sprintf("the runtime is %s, not gVisor", name), "name gVisor's runsc")
	case r.spec.Foreign:
		if !slices.Contains(gVisorNames, path.Base(name)) && (r.class == nil || name != r.class.Runtime.Path) {
			r.notShown(RuntimeUnknownName, field, fmt.Sprintf("nothing says that %s is gVisor", name),
				"name runsc, or give the engine's settings with --context")
		}
	case r.class != nil && name != r.class.Runtime.Path:
		r.fail(RuntimeNotGVisor, field, fmt.Sprintf("the runtime is %s, not the class's %s", name,
			r.class.Runtime.Path),
			"use the class's runtime")
	case r.class == nil && !claimsGVisor(r.spec.Runtime):
		r.notShown(RuntimeNotGVisor, field, fmt.Sprintf("nothing says that %s is gVisor", name),
			"pin the runsc that it starts, or check it against its class")
	}
}

func claimsGVisor(runtime spec.Runtime) bool {
	names := []string{runtime.Path}
	for _, build := range runtime.Builds {
		names = slices.AppendSeq(names, maps.Keys(build))
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return strings.Contains(path.Base(name), "runsc") || strings.Contains(path.Base(name), "gvisor")
	})
}

func checkRuntimePins(r *review) {
	const field = "/runtime/builds"
	runtime := r.spec.Runtime
	if len(runtime.Builds) == 0 {
		r.notShown(RuntimeUnpinned, field, "no build of the runtime is approved",
			"run `sandvet lock`; a runtime that is not a release must be on that host, "+
				"or else use `sandvet lock --add-runtime REPORT` with a report from one that has it")
		return
	}
	for i, build := range runtime.Builds {
		switch {
		case len(build) == 0 ||
			slices.ContainsFunc(slices.Collect(maps.Values(build)), func(d string) bool { return !spec.IsDigest(d) }):
			r.fail(RuntimeUnpinned, item(field, i), "this build does not give a SHA-256 digest for each file",
				"render the spec again")
		case r.class != nil && !build.In(r.class.Runtime.Builds):
			r.fail(RuntimeUnapprovedBuild, item(field, i), "this build is not among those that the lock approves",
				"render the spec again")
		}
	}
	if runtime.Installed != nil && !runtime.Installed.In(runtime.Builds) {
		r.fail(RuntimeUnapprovedBuild, "/runtime/installed",
			"this host's build of the runtime is not approved: it differs in "+
				strings.Join(fewestDifferences(runtime), ", "),
			"if you trust it, approve it with `sandvet lock` here or `sandvet lock --add-runtime REPORT`; "+
				"otherwise, or if the class names a release, reinstall gVisor")
	}
}

// fewestDifferences names the files that set the installed build apart from the closest approved one.
func fewestDifferences(runtime spec.Runtime) []string {
	var fewest []string
	for _, build := range runtime.Builds {
		both := maps.Clone(runtime.Installed)
		maps.Copy(both, build)
		differing := slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(name string) bool {
			return build[name] == runtime.Installed[name]
		})
		if fewest == nil || len(differing) < len(fewest) {
			fewest = differing
		}
	}
	return fewest
}

// Annotations can set flags that the administrator never gave, so only those that narrow the sandbox are allowed.
func checkAnnotations(r *review) {
	for _, key := range slices.Sorted(maps.Keys(r.spec.OCI.Annotations)) {
		if !strings.HasPrefix(key, "dev.gvisor.") {
			continue
		}
		name, isFlag := strings.CutPrefix(key, "dev.gvisor.flag.")
		if !isFlag || !spec.ParseFlag("--"+name+"="+r.spec.OCI.Annotations[key]).Allowed() {
			r.fail(RuntimeAnnotation, document.Pointer("oci", "annotations", key),
				fmt.Sprintf("the annotation %s reconfigures gVisor", key), "remove it")
		}
	}
}
