package witness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// ConfigDifferences names each field in which two OCI specs differ. It knows no field by name but to word its message,
// so one that nobody thought of counts too.
func ConfigDifferences(want, have specs.Spec) []string {
	wanted, _ := json.Marshal(want) // plain data
	had, _ := json.Marshal(have)
	if bytes.Equal(wanted, had) {
		return nil
	}
	a, _ := document.FromJSON(wanted) // it was written just now
	b, _ := document.FromJSON(had)
	var fields []string
	for _, pointer := range document.Differences(a, b) {
		fields = append(fields, pointer+detailOf(pointer, nodeAt(a, pointer), nodeAt(b, pointer)))
	}
	if len(fields) == 0 {
		fields = []string{"/"}
	}
	return listing("the sandbox's spec differs at", fields)
}

func nodeAt(node *document.Node, pointer string) *document.Node {
	for step := range strings.SplitSeq(pointer[min(1, len(pointer)):], "/") {
		if index, err := strconv.Atoi(step); err == nil && index < len(node.Elements()) {
			node = node.Elements()[index]
		} else {
			node = node.Get(step)
		}
	}
	return node
}

// private are the fields whose values are never repeated.
var private = []string{"/process/args", "/process/commandLine", "/process/env", "/hooks", "/annotations"}

func detailOf(pointer string, want, have *document.Node) string {
	isPrivate := slices.ContainsFunc(private, func(field string) bool { return strings.HasPrefix(pointer, field) })
	switch {
	case want == nil:
		return " (added)"
	case have == nil:
		return " (removed)"
	case pointer == "/process/env":
		return itemsDetail(want, have, func(item *document.Node) string { return nameOf(item.Text) })
	case strings.HasPrefix(pointer, "/process/env/"):
		return " (" + nameOf(want.Text) + ")"
	case pointer == "/mounts":
		return itemsDetail(want, have, func(item *document.Node) string { return item.Get("destination").String() })
	case have.Kind == document.Scalar && !isPrivate:
		return fmt.Sprintf(" (%s, not %s)", safetext.Shorten(have.Text, 80), safetext.Shorten(want.Text, 80))
	default:
		return ""
	}
}

// nameOf repeats nothing of an entry that has no name, since all of it could be a secret.
func nameOf(variable string) string {
	if name, _, found := strings.Cut(variable, "="); found {
		return safetext.Shorten(name, 80)
	}
	return "one with no value"
}

// itemsDetail names the items that only one of two lists has.
func itemsDetail(want, have *document.Node, label func(*document.Node) string) string {
	var notes []string
	for i, pair := range [][2]*document.Node{{have, want}, {want, have}} {
		for _, item := range pair[0].Items {
			same := func(other *document.Node) bool { return label(other) == label(item) }
			if !slices.ContainsFunc(pair[1].Items, same) {
				notes = append(notes, label(item)+[]string{" added", " removed"}[i])
			}
		}
	}
	if len(notes) == 0 {
		return ""
	}
	return " (" + safetext.Shorten(strings.Join(notes, ", "), 200) + ")"
}
