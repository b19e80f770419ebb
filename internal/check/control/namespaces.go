package control

import (
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

const namespacesField = "/oci/linux/namespaces"

var ownNamespaces = []specs.LinuxNamespaceType{
	specs.PIDNamespace, specs.IPCNamespace, specs.UTSNamespace, specs.MountNamespace,
}

// The control and its rules.
var (
	Namespaces = ID{"namespaces"}

	NamespacesShared = Namespaces.rule("shared")
	NamespacesJoined = Namespaces.rule("joined")
	NamespacesSysctl = Namespaces.rule("sysctl")
)

var namespaces = Control{
	ID:       Namespaces.name,
	Since:    1,
	Severity: 8.0,
	Passes:   "the task has its own pid, ipc, uts and mount namespaces, joins none, and sets no sysctl",
	Why:      "A shared namespace lets the task see, signal or talk to whatever else is in it.",
	Rules:    []AnyRule{NamespacesShared, NamespacesJoined, NamespacesSysctl},
	Values: func(launch *spec.Spec) []Value {
		var values []Value
		for _, kind := range ownNamespaces {
			values = append(values, Value{string(kind), launch.NamespaceIndex(kind) >= 0})
		}
		return append(values, Value{"sysctls", len(launch.Linux().Sysctl)})
	},
	check: func(r *review) {
		for _, kind := range ownNamespaces {
			if r.spec.NamespaceIndex(kind) < 0 {
				r.fail(NamespacesShared, namespacesField, fmt.Sprintf("the task shares the host's %s namespace", kind),
					fmt.Sprintf(`add {"type": %q}`, kind))
			}
		}
		for i, namespace := range r.spec.Linux().Namespaces {
			if namespace.Path != "" && namespace.Type != specs.NetworkNamespace {
				r.fail(NamespacesJoined, item(namespacesField, i),
					fmt.Sprintf("the task joins an existing %s namespace", namespace.Type), "remove its path")
			}
		}
		for _, name := range slices.Sorted(maps.Keys(r.spec.Linux().Sysctl)) {
			r.fail(NamespacesSysctl, document.Pointer("oci", "linux", "sysctl", name), "the task sets the sysctl "+name,
				"remove it")
		}
	},
}
