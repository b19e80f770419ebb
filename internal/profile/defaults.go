package profile

import (
	"slices"

	"github.com/sandvet/sandvet/internal/document"
)

// mostInherited bounds the values that all classes inherit together, since each class reads them again.
const mostInherited = 500_000

// withDefaults returns the profile with what each class inherits written into it. Every value keeps its position, so
// a finding points at the place where it was really written.
func withDefaults(root *document.Node) (*document.Node, error) {
	defaults, classes := root.Entry("defaults"), root.Entry("classes")
	if !defaults.Value.IsSet() {
		return root, nil
	}
	// A mistake is reported even where every class replaces that key.
	if err := document.DecodeNamed(defaults.Value, &writtenClass{}, "defaults"); err != nil {
		return nil, err
	}
	if countValues(defaults.Value)*len(classes.Value.Entries) > mostInherited {
		return nil, defaults.Key.Errorf("split the profile", "the classes inherit over %d values in all", mostInherited)
	}
	merged := *classes.Value
	merged.Entries = slices.Clone(merged.Entries)
	for i, class := range merged.Entries {
		if class.Value.Kind == document.Null {
			class.Value = &document.Node{Kind: document.Map, Position: class.Key.Position}
		}
		merged.Entries[i].Value = inherit(class.Value, defaults.Value)
	}
	classes.Value = &merged
	return &document.Node{Kind: document.Map, Position: root.Position, Entries: []document.Entry{classes}}, nil
}

// inherit merges two maps key by key. Anything else that a class writes replaces the default.
func inherit(own, inherited *document.Node) *document.Node {
	if own.Kind != document.Map || inherited.Kind != document.Map {
		return own
	}
	merged := *own
	merged.Entries = slices.Clone(own.Entries)
	index := map[string]int{}
	for i, entry := range own.Entries {
		index[entry.Key.Text] = i
	}
	for _, entry := range inherited.Entries {
		if i, written := index[entry.Key.Text]; written {
			merged.Entries[i].Value = inherit(own.Entries[i].Value, entry.Value)
		} else {
			merged.Entries = append(merged.Entries, entry)
		}
	}
	return &merged
}

func countValues(node *document.Node) int {
	count := 1
	for _, item := range node.Items {
		count += countValues(item)
	}
	for _, entry := range node.Entries {
		count += countValues(entry.Value)
	}
	return count
}
