package kubernetes

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
)

// rule is one validation. No two refuse the same thing, so for each there is a hostile edit that only it stops.
type rule struct {
	// checks are the findings that it stands for. The first gives the message its control.
	checks []control.Rule
	says   string
	// holds must be true of the Pod, or of each thing that the loops go over.
	loops []string
	holds string
	// excuses returns a condition for the one thing that a waived finding is about, or "" if that is no matter of this
	// rule. Without it, such a finding lifts the whole rule.
	excuses func(names []string) string
	// like, if set, narrows that to things of the kind that the waived Pod has, since a name does not say which it is.
	like func(spec *document.Node, names []string) string
}

// The loops.
const (
	containers  = "variables.containers.all(c,"
	volumes     = "variables.volumes.all(v,"
	annotations = "variables.annotations.all(k,"
)

func over(loops ...string) []string { return loops }

// each goes over a list in every container.
func each(name, list string) []string {
	return over(containers, "c.?"+list+".orValue([]).all("+name+",")
}

func of(checks ...control.Rule) []control.Rule { return checks }

// expression returns "" for a rule that could refuse nothing.
func (r rule) expression(waived []Exception) string {
	var excused []string
	for _, exception := range waived {
		if condition := r.excuse(exception); condition != "" {
			excused = append(excused, condition)
		}
	}
	if r.holds == "true" || slices.Contains(excused, "true") {
		return ""
	}
	expression := r.holds
	if excused != nil {
		slices.Sort(excused)
		expression = strings.Join(slices.Compact(excused), " ||\n") + " ||\n(" + expression + ")"
	}
	if r.loops == nil {
		return expression
	}
	return strings.ReplaceAll(strings.Join(r.loops, " "), " \n", "\n") + indent(expression) +
		strings.Repeat(")", len(r.loops))
}

func (r rule) excuse(exception Exception) string {
	if !slices.Contains(r.checks, exception.Check) {
		return ""
	}
	var names, conditions []string
	for _, about := range exception.About {
		if container, is := strings.CutPrefix(about, "container:"); !is {
			names = append(names, about)
		} else if slices.Contains(r.loops, containers) {
			conditions = append(conditions, "c.name == "+quote(container))
		}
	}
	thing := "true"
	if r.excuses != nil && names == nil {
		return ""
	} else if r.excuses != nil {
		thing = r.excuses(names)
	}
	if r.like != nil && thing != "" {
		kind := r.like(exception.Spec, names)
		if kind == "" {
			return ""
		}
		conditions = append(conditions, "("+kind+")")
	}
	switch {
	case thing == "":
		return ""
	case thing != "true" || conditions == nil:
		conditions = append(conditions, thing)
	}
	return strings.Join(conditions, " && ")
}

// sameName excuses the thing whose name the expression gives.
func sameName(expression string) func([]string) string {
	return func(names []string) string { return expression + " == " + quote(names[0]) }
}

// only is for a rule that shares its check with others.
func only(name string) func([]string) string {
	return func(names []string) string {
		if names[0] == name {
			return "true"
		}
		return ""
	}
}

// inContainers returns the items of one list, from every container.
func inContainers(spec *document.Node, list string) (items []*document.Node) {
	for _, container := range slices.Concat(spec.Get("containers").Elements(), spec.Get("initContainers").Elements()) {
		items = append(items, container.Get(list).Elements()...)
	}
	return items
}

func anyOf(conditions []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(conditions))), " || ")
}
