// Package yamledit changes values in one document of YAML or JSON, and leaves every other byte as it is. An edit is
// kept only if the new text reads as the old data with just that change, so one that would reach another place through
// an anchor is refused. Start with Files.
package yamledit

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sandvet/sandvet/internal/document"
)

// Path leads to a value by keys, which are strings, and indices.
type Path []any

// To returns a longer path.
func (p Path) To(steps ...any) Path { return slices.Concat(p, steps) }

// Keys returns the path through these.
func Keys(keys ...string) (path Path) {
	for _, key := range keys {
		path = append(path, key)
	}
	return path
}

// In returns the value that the path leads to, or nil.
func (p Path) In(node *document.Node) *document.Node {
	for _, step := range p {
		if index, isIndex := step.(int); isIndex && index < len(node.Elements()) {
			node = node.Items[index]
		} else {
			node = node.Get(fmt.Sprint(step))
		}
	}
	return node
}

// Document takes new values as YAML on one line, such as `[ALL]`. Each edit reports whether it was made.
type Document struct {
	text   string
	lines  *document.Lines
	root   *yaml.Node
	isJSON bool
	// base leads from the root to the map that paths start from, and step is how far its file indents.
	base Path
	step int
	// edits counts those that were made.
	edits *int
	// added holds the keys that were, so that the next goes below them.
	added map[string]bool
}

// open returns nil for text that is not one map.
func open(text string, edits *int) *Document {
	d := &Document{added: map[string]bool{}, edits: edits}
	if !d.load(text) {
		return nil
	}
	d.isJSON = d.root.Style&yaml.FlowStyle != 0 && d.root.Content[0].Style&yaml.DoubleQuotedStyle != 0
	d.step = indentStep(d.root)
	return d
}

func (d *Document) load(text string) bool {
	var parsed yaml.Node
	if err := yaml.Unmarshal([]byte(text), &parsed); err != nil || len(parsed.Content) == 0 ||
		parsed.Content[0].Kind != yaml.MappingNode || len(parsed.Content[0].Content) == 0 {
		return false
	}
	d.text, d.lines, d.root = text, document.NewLines("", text), parsed.Content[0]
	return true
}

// IsJSON reports whether it is written as that.
func (d *Document) IsJSON() bool { return d.isJSON }

// Set gives a path a value, and makes the maps that lead there.
func (d *Document) Set(path Path, value string) bool {
	path = d.base.To(path...)
	return d.keep(d.set(path, value, false), path, func(any) any { return dataOf(value) })
}

// Append adds an item to a list, which it makes if there is none.
func (d *Document) Append(path Path, item string) bool {
	path = d.base.To(path...)
	var edited string
	if chain := d.follow(path); len(chain) > len(path) && chain[len(path)].Kind == yaml.SequenceNode {
		edited = d.addItem(chain[len(path)], item)
	} else {
		edited = d.set(path, item, true)
	}
	return d.keep(edited, path, func(old any) any {
		items, isList := old.([]any)
		if !isList && old != nil {
			items = []any{old} // no edit gives this, so it is refused
		}
		return append(items, dataOf(item))
	})
}

// Remove takes out a key or an item. With the last item, its list goes too.
func (d *Document) Remove(path Path) bool { return d.remove(d.base.To(path...)) }

func (d *Document) remove(path Path) bool {
	chain := d.follow(path)
	if len(chain) <= len(path) {
		return false
	}
	outer, parent, last := path[:len(path)-1], chain[len(path)-1], path[len(path)-1]
	if parent.Kind == yaml.SequenceNode && len(parent.Content) == 1 {
		return d.remove(outer)
	}
	return d.keep(d.removeMember(parent, chain[len(path)]), outer, func(old any) any {
		if entries, isMap := old.(map[string]any); isMap {
			delete(entries, last.(string))
			return entries
		}
		return slices.Delete(old.([]any), last.(int), last.(int)+1)
	})
}

// follow returns the root, and the node at each step for as far as the path is written out.
func (d *Document) follow(path Path) []*yaml.Node {
	chain := []*yaml.Node{d.root}
	for _, step := range path {
		node, next := chain[len(chain)-1], -1
		if index, isIndex := step.(int); isIndex && node.Kind == yaml.SequenceNode && index < len(node.Content) {
			next = index
		} else if at := keyIndex(node, step); at >= 0 {
			next = at + 1
		}
		if next < 0 {
			break
		}
		chain = append(chain, node.Content[next])
	}
	return chain
}

func keyIndex(node *yaml.Node, key any) int {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// set returns the edited text, or nothing. With asList, the value is the one item of a new list.
func (d *Document) set(path Path, value string, asList bool) string {
	chain := d.follow(path)
	node, fresh := chain[len(chain)-1], nested{value: value, asList: asList}
	for _, step := range path[len(chain)-1:] {
		key, isKey := step.(string)
		if !isKey {
			return ""
		}
		fresh.keys = append(fresh.keys, key)
	}
	switch {
	case node.Kind == yaml.MappingNode && fresh.keys != nil:
		return d.addEntry(node, fresh)
	case len(chain) > 1 && (fresh.keys == nil || node.Tag == "!!null"):
		return d.replace(chain[len(chain)-2], node, fresh)
	default:
		return ""
	}
}

// keep takes the edited text if it reads as the old data with one change at a path.
func (d *Document) keep(edited string, path Path, change func(old any) any) bool {
	got := dataOf(edited)
	if got == nil || edited == d.text || !reflect.DeepEqual(got, changed(dataOf(d.text), path, change)) {
		return got != nil && edited == d.text
	}
	*d.edits++
	return d.load(edited)
}

func changed(data any, path Path, change func(old any) any) any {
	if len(path) == 0 {
		return change(data)
	}
	if items, isList := data.([]any); isList {
		if index, isIndex := path[0].(int); isIndex && index < len(items) {
			items[index] = changed(items[index], path[1:], change)
		}
		return items
	}
	entries, _ := data.(map[string]any)
	if entries == nil {
		entries = map[string]any{}
	}
	key, _ := path[0].(string)
	entries[key] = changed(entries[key], path[1:], change)
	return entries
}

// dataOf gives every scalar as its text, which YAML and JSON then agree on. It returns nil for what cannot be read.
func dataOf(text string) any {
	roots, err := document.ParseAll("", text)
	if err != nil || len(roots) != 1 || strings.TrimSpace(text) == "" {
		return nil
	}
	return roots[0].PlainWith(func(leaf *document.Node) any {
		if leaf.Kind == document.Null {
			return nil
		}
		return leaf.Text
	})
}
