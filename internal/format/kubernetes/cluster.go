package kubernetes

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

// Cluster holds the objects that decide what a Pod gets.
type Cluster struct {
	// Files lists those that have such an object.
	Files []string
	// Apart maps a file to the whole that it is deployed with, such as one overlay of several. What is in one gives no
	// credit to a Pod outside it.
	Apart map[string]string

	policies policies
	// foreignPolicies are a network plugin's own.
	foreignPolicies selectorIndex[object]
	kubelets        []*document.Node
	// handlers holds each different handler that a RuntimeClass's name is given, and accounts each ServiceAccount by
	// its key.
	handlers map[string][]format.Option
	accounts map[[2]string][]object
	// overheads holds each `overhead.podFixed` that a RuntimeClass's name is given.
	overheads map[string][]*document.Node
	// limitRanges are by namespace, and pools and namespaces by name.
	limitRanges, pools, namespaces map[string][]object
	// templates has the namespaces of each SandboxTemplate's name, and poolsOf the names of its pools.
	templates, poolsOf map[string][]string
	claims             map[reference][]object
	// served has each Service's selector.
	served selectorIndex[[]Requirement]
	// knativeRuntime is the setting with which Knative chooses a RuntimeClass for its Pods.
	knativeRuntime *document.Node
	// namespace is set where the objects are those of a real cluster, and not of files.
	namespace string
	// measuredPids is set where one node was looked at.
	measuredPids *int64
}

func accountKey(namespace, name string) [2]string {
	return [2]string{cmp.Or(namespace, "default"), name}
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
			format.AppendUnder(&c.handlers, o.name(), handler)
		}
		if overhead := o.Get("overhead", "podFixed"); overhead.IsSet() {
			format.AppendUnder(&c.overheads, o.name(), overhead)
		}
	case kind == "networking.k8s.io/NetworkPolicy":
		c.policies.add(o)
	case strings.HasSuffix(kind, "NetworkPolicy"):
		namespace := o.namespace()
		if clusterWide.MatchString(o.kind) {
			namespace = ""
		}
		c.foreignPolicies.add(namespace, nil, o)
	case kind == "Namespace" && slices.ContainsFunc(o.marks(), isHook):
		format.AppendUnder(&c.namespaces, o.name(), o)
	case kind == "ServiceAccount":
		format.AppendUnder(&c.accounts, accountKey(o.namespace(), o.name()), o)
	case kind == "LimitRange":
		format.AppendUnder(&c.limitRanges, cmp.Or(o.namespace(), "default"), o)
	case kind == claimKind:
		for _, key := range []string{"sandboxTemplateRef", "warmPoolRef"} {
			format.AppendUnder(&c.claims, reference{key, o.Get("spec", key, "name").String()}, o)
		}
	case kind == poolKind:
		format.AppendUnder(&c.pools, o.name(), o)
		format.AppendUnder(&c.poolsOf, o.Get("spec", "sandboxTemplateRef", "name").String(), o.name())
	case kind == "ConfigMap" && o.name() == "config-deployment" && o.Get("data", "runtime-class-name").IsSet():
		c.knativeRuntime = o.Get("data", "runtime-class-name")
	case o.kind == "KubeletConfiguration":
		c.kubelets = append(c.kubelets, o.Node)
	case kind == "Service" && len(o.Get("spec", "selector").Fields()) > 0:
		selector := exactly(o.Get("spec", "selector"))
		c.served.add(o.namespace(), selector, selector)
		return false // it decides nothing, and only tells `fix` that a Pod is meant to be reached
	default:
		return false
	}
	return true
}

// runtimeClass follows a class to its handler, that to containerd's runtime, and that to runsc's own settings.
func (c *Cluster) runtimeClass(name string, node *format.Context) (bindings []format.Binding) {
	handlers := c.handlers[name]
	if handlers == nil && (name == "gvisor" || name == "runsc") {
		if node.Handlers["runsc"] == nil {
			return node.Shims
		}
		handlers = []format.Option{{Value: "runsc"}} // the usual one
	}
	for _, handler := range handlers {
		programs := node.Handlers[handler.Value]
		if programs == nil && node.Shims != nil && (handler.Value == "gvisor" || handler.Value == "runsc") {
			programs = node.Shims
		} else if programs == nil {
			programs = []format.Binding{{Program: handler}}
		}
		for _, each := range programs {
			bindings = append(bindings, node.ThroughShim(each)...)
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

// systemdDriver returns the setting of a kubelet that has systemd name its cgroups, or nil.
func (c *Cluster) systemdDriver() *document.Node {
	for _, kubelet := range c.kubelets {
		if driver := kubelet.Get("cgroupDriver"); driver.String() == "systemd" {
			return driver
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

// goesWith reports whether an object is there whenever a Pod from this file is.
func (c *Cluster) goesWith(o object, file string) bool {
	whole := c.Apart[filepath.Clean(o.Position.File)]
	return whole == "" || whole == c.Apart[filepath.Clean(file)]
}

func (c *Cluster) withholdsToken(namespace, name, file string) bool {
	accounts := c.accounts[accountKey(namespace, name)]
	isThere := func(account object) bool { return c.goesWith(account, file) }
	return slices.ContainsFunc(accounts, isThere) && !slices.ContainsFunc(accounts, func(account object) bool {
		mounted, ok := format.ParseBool(account.Get("automountServiceAccountToken").String())
		return mounted || !ok
	})
}
