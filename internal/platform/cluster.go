package platform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
)

// cluster holds the objects that decide what a Pod gets.
type cluster struct {
	runtimeClasses, policies, foreignPolicies, accounts []object
	kubelets                                            []*document.Node
	// lastPolicy maps a name to the index of the policy that replaces all before it.
	lastPolicy map[string]int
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
		c.runtimeClasses = append(c.runtimeClasses, o)
	case kind == "networking.k8s.io/NetworkPolicy":
		if c.lastPolicy == nil {
			c.lastPolicy = map[string]int{}
		}
		c.lastPolicy[o.key()], c.policies = len(c.policies), append(c.policies, o)
	case strings.HasSuffix(kind, "NetworkPolicy"):
		c.foreignPolicies = append(c.foreignPolicies, o)
	case kind == "ServiceAccount":
		c.accounts = append(c.accounts, o)
	case o.kind == "KubeletConfiguration":
		c.kubelets = append(c.kubelets, o.Node)
	default:
		return false
	}
	return true
}

// runtimeClass follows a class to its handler, that to containerd's runtime, and that to runsc's own settings.
func (c *Context) runtimeClass(name string) (bindings []binding) {
	var handlers []Option
	for _, class := range c.cluster.runtimeClasses {
		if class.name() == name {
			handlers = append(handlers, optionOf("handler", cmp.Or(class.Get("handler"), class.Node)))
		}
	}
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

func (c *cluster) withholdsToken(namespace, name string) (withholds bool) {
	for _, account := range c.accounts {
		if account.name() == name && sameNamespace(account.namespace(), namespace) {
			if mounted, ok := parseBool(account.Get("automountServiceAccountToken").String()); mounted || !ok {
				return false
			}
			withholds = true
		}
	}
	return withholds
}
