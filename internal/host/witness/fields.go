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

// ConfigDifferences names each field in which two OCI specs differ. It compares them as JSON, so a field that nobody
// thought of counts too.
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
		fields = append(fields, pointer+describeDifference(pointer, nodeAt(a, pointer), nodeAt(b, pointer)))
	}
	if len(fields) == 0 {
		fields = []string{"/"}
	}
	return listing("the sandbox's spec differs at", fields)
}

// nodeAt returns the value at a JSON pointer, or nil.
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

// describeDifference says in brackets how one field differs, or returns "" if that could show a secret.
func describeDifference(pointer string, want, have *document.Node) string {
	isPrivate := slices.ContainsFunc(private, func(field string) bool { return strings.HasPrefix(pointer, field) })
	switch {
	case want == nil:
		return " (added)"
	case have == nil:
		return " (removed)"
	case pointer == "/process/env":
		return describeItems(want, have, func(item *document.Node) string { return variableName(item.Text) })
	case strings.HasPrefix(pointer, "/process/env/"):
		return " (" + variableName(want.Text) + ")"
	case pointer == "/mounts":
		return describeItems(want, have, func(item *document.Node) string { return item.Get("destination").String() })
	case have.Kind == document.Scalar && !isPrivate:
		return fmt.Sprintf(" (%s, not %s)", safetext.Shorten(have.Text, 80), safetext.Shorten(want.Text, 80))
	default:
		return ""
	}
}

// variableName returns the NAME of NAME=VALUE. It repeats nothing of an entry with no "=", since all of that could be a
// secret.
func variableName(variable string) string {
	if name, _, found := strings.Cut(variable, "="); found {
		return safetext.Shorten(name, 80)
	}
	return "one with no value"
}

// describeItems names the items that only one of two lists has.
func describeItems(want, have *document.Node, label func(*document.Node) string) string {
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
