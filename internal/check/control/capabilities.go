package control

import (
	"fmt"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	Capabilities = ID{"capabilities"}

	CapabilitiesGranted    = Capabilities.rule("granted")
	CapabilitiesUnstated   = Capabilities.rule("unstated")
	CapabilitiesPrivileged = Capabilities.rule("privileged")
	CapabilitiesDevice     = Capabilities.rule("device")
	CapabilitiesDefaults   = Capabilities.rule("defaults")
	CapabilitiesAdded      = Capabilities.rule("added")
)

var capabilities = Control{
	ID:       Capabilities.name,
	Since:    1,
	Severity: 8.8,
	Passes:   "all five capability sets are empty, the task is not privileged, and it gets no host device",
	Why: "Each capability is a piece of root, and one in the bounding set can come back through a file " +
		"that carries it.",
	Rules: []AnyRule{CapabilitiesGranted, CapabilitiesUnstated, CapabilitiesPrivileged, CapabilitiesDevice},
	Values: func(launch *spec.Spec) []Value {
		var values []Value
		for _, set := range capabilitySets(launch) {
			values = append(values, Value{set.name, strings.Join(set.members, " ")})
		}
		return append(values, Value{"privileged", launch.Privileged}, Value{"devices", len(launch.Linux().Devices)})
	},
	check: func(r *review) {
		const field = "/oci/process/capabilities"
		if r.spec.Process().Capabilities == nil {
			r.notShown(CapabilitiesUnstated, field, "the capabilities are left to the runtime",
				"state them as empty: {}")
		}
		for _, set := range capabilitySets(r.spec) {
			if len(set.members) > 0 {
				r.fail(CapabilitiesGranted, field+"/"+set.name,
					fmt.Sprintf("the %s set holds %s", set.name, strings.Join(set.members, ", ")), "empty it")
			}
		}
		if r.spec.Privileged {
			r.fail(CapabilitiesPrivileged, "/privileged", "a privileged task has every capability and device",
				"remove it")
		}
		for i, device := range r.spec.Linux().Devices {
			r.fail(CapabilitiesDevice, item("/oci/linux/devices", i), "the host device "+device.Path+" is passed in",
				"remove it")
		}
		for i, rule := range r.spec.Resources().Devices {
			if rule.Allow {
				r.fail(CapabilitiesDevice, item("/oci/linux/resources/devices", i), "a cgroup rule allows host devices",
					"remove it")
			}
		}
	},
	Fixes: []Fix{
		{
			For:        rules(CapabilitiesDefaults),
			Docker:     "add `--cap-drop=ALL`",
			Compose:    "write `cap_drop: [ALL]`",
			Kubernetes: "write `capabilities: {drop: [ALL]}` in the container's securityContext",
		},
		{
			For:        rules(CapabilitiesAdded),
			Docker:     "remove this `--cap-add`",
			Compose:    "remove it from `cap_add`",
			Kubernetes: "remove it from `capabilities.add`",
		},
		{
			For:        rules(CapabilitiesPrivileged),
			Docker:     "remove `--privileged`",
			Compose:    "remove `privileged: true`",
			Kubernetes: "remove `privileged: true`",
		},
	},
}

type capabilitySet struct {
	name    string
	members []string
}

func capabilitySets(launch *spec.Spec) []capabilitySet {
	sets := valueOr(launch.Process().Capabilities, specs.LinuxCapabilities{})
	return []capabilitySet{
		{"bounding", sets.Bounding}, {"effective", sets.Effective}, {"inheritable", sets.Inheritable},
		{"permitted", sets.Permitted}, {"ambient", sets.Ambient},
	}
}
