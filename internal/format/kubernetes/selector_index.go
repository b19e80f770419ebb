package kubernetes

import (
	"iter"
	"math"
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

// selectorIndex finds the things that might select a Pod, without trying each on each.
type selectorIndex[T any] struct {
	// filed has each under one label that it needs, or under none: once for its namespace, and once for any.
	filed map[filing][]T
}

type filing struct{ namespace, label, value string }

// anything stands for any namespace, or any value of a label. Neither can have this name.
const anything = "*"

func (x *selectorIndex[T]) add(namespace string, selector []Requirement, item T) {
	// The rarest label keeps apart those that all share another.
	under, fewest := Requirement{Values: []string{""}}, math.MaxInt
	for _, each := range selector {
		if each.Operator == "Exists" {
			each.Values = []string{anything}
		}
		if each.Operator != "In" && each.Operator != "Exists" || len(each.Values) == 0 || addedByController(each.Key) {
			continue
		} else if count := len(x.filed[filing{anything, each.Key, each.Values[0]}]); count < fewest {
			under, fewest = each, count
		}
	}
	for _, value := range slices.Compact(slices.Sorted(slices.Values(under.Values))) {
		format.AppendUnder(&x.filed, filing{anything, under.Key, value}, item)
		format.AppendUnder(&x.filed, filing{known(namespace), under.Key, value}, item)
	}
}

// known returns nothing for a namespace that a variable chooses.
func known(namespace string) string {
	if format.IsVariable(namespace) || namespace == anything {
		return ""
	}
	return namespace
}

// candidates leaves out only what could not select the Pod.
func (x *selectorIndex[T]) candidates(namespace string, labels *document.Node) iter.Seq[T] {
	namespaces, marks := []string{namespace, ""}, [][2]string{{}}
	if known(namespace) == "" {
		namespaces = []string{anything}
	}
	for _, label := range labels.Fields() {
		marks = append(marks, [2]string{label.Key.Text, label.Value.Text}, [2]string{label.Key.Text, anything})
	}
	return func(yield func(T) bool) {
		for _, namespace := range namespaces {
			for _, mark := range marks {
				for _, item := range x.filed[filing{namespace, mark[0], mark[1]}] {
					if !yield(item) {
						return
					}
				}
			}
		}
	}
}
