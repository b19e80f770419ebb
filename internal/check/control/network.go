package control

import (
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

var network = Control{
	ID:       "network",
	Since:    1,
	Severity: 8.2,
	Passes:   "the task has no network and no published port",
	PassesWithBroker: "the task has no published port, and no way out but the broker, " +
		"to listed names and services, and within caps",
	Why: "With a network, the task can send out what it reads, " +
		"and reach the host's services and the cloud's metadata address.",
	Rules: append([]string{"host", "joined", "stack", "port", "device"}, egressRules...),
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
			r.fail("host", namespacesField, "the task shares the host's network", `add {"type": "network"}`)
		}
		for i, namespace := range r.spec.Linux().Namespaces {
			if namespace.Type == specs.NetworkNamespace && namespace.Path != "" {
				r.fail("joined", item(namespacesField, i), "the task joins an existing network namespace",
					"remove its path")
			}
		}
		if mode, index := r.spec.Runtime.Flag("network"); mode == "host" {
			r.fail("stack", item("/runtime/flags", index),
				"--network=host gives the task the host kernel's network stack", "remove the flag")
		}
		for i, port := range r.spec.Ports {
			r.fail("port", item("/ports", i), "the port "+port+" is published", "remove it")
		}
		if len(r.spec.Linux().NetDevices) > 0 {
			r.fail("device", "/oci/linux/netDevices", "a network device of the host is moved into the sandbox",
				"remove netDevices")
		}
		if r.spec.Egress != nil {
			checkEgress(r)
		}
	},
	Fixes: []Fix{
		{
			For:     rules("attached", "host"),
			Docker:  "write `--network=none`, and no other network",
			Compose: "write `network_mode: none`, and no `networks`",
			Kubernetes: "add a NetworkPolicy for the Pod with `policyTypes: [Ingress, Egress]` and no rules; " +
				"give one that exists with --context",
		},
		{
			For:        rules("port"),
			Docker:     "remove this `--publish`",
			Compose:    "remove `ports`",
			Kubernetes: "remove `hostPort`",
		},
		{For: rules("probe"), Files: "remove `host`, so that it is the Pod's own address"},
		{For: rules("rule"), Files: "remove the rule"},
		{For: rules("template"), Files: "write `networkPolicy: {ingress: [], egress: []}` in the template's spec"},
		{For: rules("hook"), Files: "remove the hooks"},
		{For: rules("host"), Profile: "write `network: none`"},
		{For: rules(ruleUnbounded), Profile: "write a cap above zero under `network`, such as `bytes: 200MiB`"},
	},
}
