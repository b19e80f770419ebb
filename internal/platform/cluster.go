package platform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
)

// cluster holds the objects that decide what a Pod gets.
type cluster struct {
	policies        policyIndex
	foreignPolicies []object
	kubelets        []*document.Node
	// handlers holds each different handler that a RuntimeClass's name is given, and accounts each ServiceAccount by its key.
	handlers map[string][]Option
	accounts map[[2]string][]object
}

func accountKey(namespace, name string) [2]string {
	return [2]string{cmp.Or(namespace, "default"), name}
}

// appendUnder makes the map if there is none yet.
func appendUnder[K comparable, V any](lists *map[K][]V, key K, value V) {
	if *lists == nil {
		*lists = map[K][]V{}
	}
	(*lists)[key] = append((*lists)[key], value)
}

// kubeletReader takes what a node's /configz gives. A KubeletConfiguration file is read as an object.
var kubeletReader = reader{
	format:  "kubelet-settings",
	matches: func(root *document.Node) bool { return root.Get("kubeletconfig") != nil },
	read: func(c *collection, _ *source, root *document.Node) error {
		c.context.cluster.kubelets = append(c.context.cluster.kubelets, root.Get("kubeletconfig"))
		return nil
	},
}

// add reports whether the object is one of ours.
func (c *cluster) add(o object) bool {
	switch kind := o.groupKind(); {
	case kind == "node.k8s.io/RuntimeClass":
		handler := optionOf("handler", cmp.Or(o.Get("handler"), o.Node))
		if !slices.ContainsFunc(c.handlers[o.name()], func(known Option) bool { return known.Value == handler.Value }) {
			appendUnder(&c.handlers, o.name(), handler)
		}
	case kind == "networking.k8s.io/NetworkPolicy":
		c.policies.add(o)
	case strings.HasSuffix(kind, "NetworkPolicy"):
		c.foreignPolicies = append(c.foreignPolicies, o)
	case kind == "ServiceAccount":
		appendUnder(&c.accounts, accountKey(o.namespace(), o.name()), o)
	case o.kind == "KubeletConfiguration":
		c.kubelets = append(c.kubelets, o.Node)
	default:
		return false
	}
	return true
}

// runtimeClass follows a class to its handler, that to containerd's runtime, and that to runsc's own settings.
func (c *Context) runtimeClass(name string) (bindings []binding) {
	handlers := c.cluster.handlers[name]
	if handlers == nil && (name == "gvisor" || name == "runsc") {
		return c.shims
	}
	for _, handler := range handlers {
		programs := c.handlers[handler.Value]
		if programs == nil {
			programs = []binding{{program: handler}}
		}
		for _, each := range programs {
			if c.shims != nil && slices.Contains([]string{"runsc", "gvisor", gVisorShim}, each.program.Value) {
				bindings = append(bindings, c.shims...)
			} else {
				bindings = append(bindings, each)
			}
		}
	}
	return bindings
}

func (c *cluster) everyKubelet(setting string) bool {
	return len(c.kubelets) > 0 && !slices.ContainsFunc(c.kubelets, func(kubelet *document.Node) bool { return !new(values).isOn(kubelet.Get(setting)) })
}

func sameNamespace(a, b string) bool { return cmp.Or(a, "default") == cmp.Or(b, "default") }

func (c *cluster) withholdsToken(namespace, name string) bool {
	accounts := c.accounts[accountKey(namespace, name)]
	return len(accounts) > 0 && !slices.ContainsFunc(accounts, func(account object) bool {
		mounted, ok := parseBool(account.Get("automountServiceAccountToken").String())
		return mounted || !ok
	})
}
