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

	policies        policyIndex
	foreignPolicies []object
	kubelets        []*document.Node
	// handlers holds each different handler that a RuntimeClass's name is given, and accounts each ServiceAccount by
	// its key.
	handlers map[string][]format.Option
	accounts map[[2]string][]object
	// overheads holds each `overhead.podFixed` that a RuntimeClass's name is given.
	overheads map[string][]*document.Node
	// limitRanges are by namespace, pools by name, and templates has the namespaces of each SandboxTemplate's name.
	limitRanges, pools map[string][]object
	templates          map[string][]string
	claims             []object
	// served has each Service's selector.
	served [][]Requirement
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
	case kind == "LimitRange":
		appendUnder(&c.limitRanges, cmp.Or(o.namespace(), "default"), o)
	case kind == claimKind:
		c.claims = append(c.claims, o)
	case kind == poolKind:
		appendUnder(&c.pools, o.name(), o)
	case kind == "ConfigMap" && o.name() == "config-deployment" && o.Get("data", "runtime-class-name").IsSet():
		c.knativeRuntime = o.Get("data", "runtime-class-name")
	case o.kind == "KubeletConfiguration":
		c.kubelets = append(c.kubelets, o.Node)
	case kind == "Service" && len(o.Get("spec", "selector").Fields()) > 0:
		c.served = append(c.served, exactly(o.Get("spec", "selector")))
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
