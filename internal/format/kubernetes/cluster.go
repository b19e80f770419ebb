package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

// Cluster holds the objects that decide what a Pod gets.
type Cluster struct {
	policies        policyIndex
	foreignPolicies []object
	kubelets        []*document.Node
	// handlers holds each different handler that a RuntimeClass's name is given, and accounts each ServiceAccount by
	// its key.
	handlers map[string][]format.Option
	accounts map[[2]string][]object
	// overheads holds each `overhead.podFixed` that a RuntimeClass's name is given.
	overheads map[string][]*document.Node
	// namespace is set where the objects are those of a real cluster, and not of files.
	namespace string
	// measuredPids is set where one node was looked at.
	measuredPids *int64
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

// KubeletReader takes what a node's /configz gives. A KubeletConfiguration file is read as an object.
func (c *Cluster) KubeletReader() format.Reader {
	return format.Reader{
		Format:  "kubelet-settings",
		Matches: func(root *document.Node) bool { return root.Get("kubeletconfig") != nil },
		Read: func(_ *format.File, root *document.Node) error {
			c.kubelets = append(c.kubelets, root.Get("kubeletconfig"))
			return nil
		},
	}
}

// add reports whether the object is one of ours.
func (c *Cluster) add(o object) bool {
	switch kind := o.groupKind(); {
	case kind == "node.k8s.io/RuntimeClass":
		handler := format.OptionOf("handler", cmp.Or(o.Get("handler"), o.Node))
		same := func(known format.Option) bool { return known.Value == handler.Value }
		if !slices.ContainsFunc(c.handlers[o.name()], same) {
			appendUnder(&c.handlers, o.name(), handler)
		}
		if overhead := o.Get("overhead", "podFixed"); overhead.IsSet() {
			appendUnder(&c.overheads, o.name(), overhead)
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
func (c *Cluster) runtimeClass(name string, node *format.Context) (bindings []format.Binding) {
	handlers := c.handlers[name]
	if handlers == nil && (name == "gvisor" || name == "runsc") {
		return node.Shims
	}
	for _, handler := range handlers {
		programs := node.Handlers[handler.Value]
		if programs == nil {
			programs = []format.Binding{{Program: handler}}
		}
		for _, each := range programs {
			if node.Shims != nil &&
				slices.Contains([]string{"runsc", "gvisor", format.GVisorShim}, each.Program.Value) {
				bindings = append(bindings, node.Shims...)
			} else {
				bindings = append(bindings, each)
			}
		}
	}
	return bindings
}

func (c *Cluster) everyKubelet(setting string) bool {
	return len(c.kubelets) > 0 && !slices.ContainsFunc(c.kubelets, func(kubelet *document.Node) bool {
		return !new(values).isOn(kubelet.Get(setting))
	})
}

// swapSetting returns the setting of a kubelet that gives Pods swap, or nil.
func (c *Cluster) swapSetting() *document.Node {
	for _, kubelet := range c.kubelets {
		behaviour := kubelet.Get("memorySwap", "swapBehavior")
		if behaviour.String() != "" && behaviour.Text != "NoSwap" {
			return behaviour
		}
	}
	return nil
}

// Swaps reports whether a kubelet's settings are known to give Pods swap.
func (c *Cluster) Swaps() bool { return c.swapSetting() != nil }

// overhead returns the most that a RuntimeClass adds to a Pod's limit, in units of 1/scale.
func (c *Cluster) overhead(runtimeClass, resource string, scale float64) (most int64) {
	for _, overhead := range c.overheads[runtimeClass] {
		most = max(most, new(values).quantity(overhead.Get(resource), scale))
	}
	return most
}

func sameNamespace(a, b string) bool { return cmp.Or(a, "default") == cmp.Or(b, "default") }

func (c *Cluster) withholdsToken(namespace, name string) bool {
	accounts := c.accounts[accountKey(namespace, name)]
	return len(accounts) > 0 && !slices.ContainsFunc(accounts, func(account object) bool {
		mounted, ok := format.ParseBool(account.Get("automountServiceAccountToken").String())
		return mounted || !ok
	})
}
