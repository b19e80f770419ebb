package profile

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandvet/sandvet/internal/format/kubernetes"
)

func (c *Class) setKubernetes(w *writtenClass) error {
	given := w.Kubernetes
	_, badSelector := labels.Parse(given.Nodes)
	switch {
	case given.Namespace != "" && !kubernetes.IsNamespace(given.Namespace):
		return c.errorf("/kubernetes/namespace", kubernetes.FixNamespace, "%q cannot be a namespace", given.Namespace)
	case given.RuntimeClass != "" && len(validation.IsDNS1123Subdomain(given.RuntimeClass)) > 0:
		return c.errorf("/kubernetes/runtimeClass", "use lower-case letters, digits, dashes and dots, as in gvisor",
			"%q cannot be the name of a RuntimeClass", given.RuntimeClass)
	case badSelector != nil:
		return c.errorf("/kubernetes/nodes", "write it as for `kubectl get nodes -l`, such as pool=sandbox",
			"%q is not a label selector", given.Nodes)
	}
	c.Kubernetes = given
	return nil
}
