package kubernetes

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"text/template"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

//go:embed kubernetes.tmpl
var podTemplate string

// Render prints the class as a Pod and its NetworkPolicy.
var Render = format.YAMLForm(podTemplate, template.FuncMap{"runtimeClass": RuntimeClassOf, "nodes": nodeRequirements})

// ClassLabel says which class a Pod is of. Its value is format.NameOf the class.
const ClassLabel = "sandvet-class"

// RuntimeClassOf returns the one that the class's rendered Pod names.
func RuntimeClassOf(class *spec.Class) string { return cmp.Or(class.Kubernetes.RuntimeClass, "gvisor") }

// IsNamespace reports whether a namespace could have this name.
func IsNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// FixNamespace is for a name that it could not have.
const FixNamespace = "use up to 63 lower-case letters, digits and dashes"

var nodeOperators = map[selection.Operator]string{
	selection.Equals: "In", selection.DoubleEquals: "In", selection.In: "In",
	selection.NotEquals: "NotIn", selection.NotIn: "NotIn",
	selection.Exists: "Exists", selection.DoesNotExist: "DoesNotExist",
	selection.GreaterThan: "Gt", selection.LessThan: "Lt",
}

// nodeRequirements gives the class's selector as a node affinity has it, each in JSON.
func nodeRequirements(class *spec.Class) (printed []string, err error) {
	requirements, err := labels.ParseToRequirements(class.Kubernetes.Nodes)
	for _, each := range requirements {
		text, _ := json.Marshal(map[string]any{ // plain data
			"key": each.Key(), "operator": nodeOperators[each.Operator()], "values": each.Values().List(),
		})
		printed = append(printed, string(text))
	}
	return printed, err
}

// LessOverhead returns the class with limits that leave room for what its RuntimeClass adds.
func (c *Cluster) LessOverhead(class spec.Class) (*spec.Class, error) {
	name, limits := RuntimeClassOf(&class), &class.Limits
	cpu, memory := c.overhead(name, "cpu", spec.CPUPeriod), spec.Size(c.overhead(name, "memory", 1))
	if cpu > 0 && cpu >= limits.Quota() || memory > 0 && memory >= limits.Memory {
		return nil, verdict.BadUsage(
			fmt.Sprintf("the overhead of the RuntimeClass %s leaves nothing of the class's limits", name),
			"raise limits.cpu and limits.memory, which the overhead counts towards")
	}
	if cpu > 0 {
		limits.CPU = float64(limits.Quota()-cpu) / spec.CPUPeriod
	}
	limits.Memory -= memory
	return &class, nil
}
