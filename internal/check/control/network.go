package control

import (
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	Network = ID{"network"}

	NetworkHost        = Network.rule("host")
	NetworkJoined      = Network.rule("joined")
	NetworkStack       = Network.rule("stack")
	NetworkPort        = Network.rule("port")
	NetworkDevice      = Network.rule("device")
	NetworkAttached    = Network.rule("attached")
	NetworkProbe       = Network.rule("probe")
	NetworkRule        = Network.rule("rule")
	NetworkTemplate    = Network.rule("template")
	NetworkHook        = Network.rule("hook")
	NetworkUndeclared  = Network.rule("undeclared")
	NetworkWildcard    = Network.rule("wildcard")
	NetworkPrivate     = Network.rule("private")
	NetworkDestination = Network.rule("destination")
	NetworkSocket      = Network.rule("socket")
)

var network = Control{
	ID:       Network.name,
	Since:    1,
	Severity: 8.2,
	Passes:   "the task has no network and no published port",
	PassesWithBroker: "the task has no published port, and no way out but the broker, " +
		"to listed names and services, and within caps",
	Why: "With a network, the task can send out what it reads, " +
		"and reach the host's services and the cloud's metadata address.",
	Rules: append([]AnyRule{NetworkHost, NetworkJoined, NetworkStack, NetworkPort, NetworkDevice}, egressRules...),
	Values: func(launch *spec.Spec) []Value {
		mode, _ := launch.Runtime.Flag("network")
		values := []Value{
			{
				"ownNamespace", launch.NamespaceIndex(specs.NetworkNamespace) >= 0,
			}, {"mode", mode}, {"ports", len(launch.Ports)},
		}
		if caps := launch.Egress; caps != nil {
			values = append(values, Value{"allow", strings.Join(caps.Allow, " ")}, Value{"bytes", int(caps.Bytes)},
				Value{"connections", int(caps.Connections)}, Value{"idle", caps.Idle.String()})
			if len(caps.Private)+len(caps.Services) > 0 {
				values = append(values, Value{"private", strings.Join(caps.PrivateNames(), "; ")},
					Value{"services", strings.Join(caps.ServiceNames(), "; ")})
			}
		}
		return values
	},
	check: func(r *review) {
		if r.spec.NamespaceIndex(specs.NetworkNamespace) < 0 {
			r.fail(NetworkHost, namespacesField, "the task shares the host's network", `add {"type": "network"}`)
		}
		for i, namespace := range r.spec.Linux().Namespaces {
			if namespace.Type == specs.NetworkNamespace && namespace.Path != "" {
				r.fail(NetworkJoined, item(namespacesField, i), "the task joins an existing network namespace",
					"remove its path")
			}
		}
		if mode, index := r.spec.Runtime.Flag("network"); mode == "host" {
			r.fail(NetworkStack, item("/runtime/flags", index),
				"--network=host gives the task the host kernel's network stack", "remove the flag")
		}
		for i, port := range r.spec.Ports {
			r.fail(NetworkPort, item("/ports", i), "the port "+port+" is published", "remove it")
		}
		if len(r.spec.Linux().NetDevices) > 0 {
			r.fail(NetworkDevice, "/oci/linux/netDevices", "a network device of the host is moved into the sandbox",
				"remove netDevices")
		}
		if r.spec.Egress != nil {
			checkEgress(r)
		}
	},
	Fixes: []Fix{
		{
			For:     rules(NetworkAttached, NetworkHost),
			Docker:  "write `--network=none`, and no other network",
			Compose: "write `network_mode: none`, and no `networks`",
			Kubernetes: "add a NetworkPolicy for the Pod with `policyTypes: [Ingress, Egress]` and no rules; " +
				"give one that exists with --context",
		},
		{
			For:        rules(NetworkPort),
			Docker:     "remove this `--publish`",
			Compose:    "remove `ports`",
			Kubernetes: "remove `hostPort`",
		},
		{For: rules(NetworkProbe), Files: "remove `host`, so that it is the Pod's own address"},
		{For: rules(NetworkRule), Files: "remove the rule"},
		{For: rules(NetworkTemplate), Files: "write `networkPolicy: {ingress: [], egress: []}` in the template's spec"},
		{For: rules(NetworkHook), Files: "remove the hooks"},
		{For: rules(NetworkHost), Profile: "write `network: none`"},
		{For: rules(Unbounded), Profile: "write a cap above zero under `network`, such as `bytes: 200MiB`"},
	},
}
