// Package document reads YAML and JSON strictly, and remembers where each value was written.
// Read makes a tree of Nodes, and Decode fills a Go value from one.
package document

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Kind is the shape of a Node.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// Node is one value, with anchors and merge keys already resolved.
type Node struct {
	Kind Kind
	// Bare is true for a scalar of YAML with no quotes or tag, which another parser may take for a number or a switch.
	Bare     bool
	Position verdict.Position
	// Text is a scalar as it was written, so that "1.10" stays "1.10". Typed is what YAML makes of it.
	Text    string
	Typed   any
	Items   []*Node
	Entries []Entry

	// mergesOver is a key of this map that a merge key further down also sets.
	mergesOver *Node
}

// Entry is one key of a map, with its value.
type Entry struct{ Key, Value *Node }

// Get returns the value under these keys, each inside the last, or nil. So does a nil Node.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		n = n.Entry(key).Value
	}
	return n
}

// Entry returns a key with its value. Both are nil if there is none.
func (n *Node) Entry(key string) Entry {
	for _, entry := range n.Fields() {
		if entry.Key.Text == key {
			return entry
		}
	}
	return Entry{}
}

// Fields returns a map's entries. Like Elements and String, it returns nothing for a nil Node or one of another kind.
func (n *Node) Fields() []Entry { return cmp.Or(n, &Node{}).Entries }

// Elements returns a list's items.
func (n *Node) Elements() []*Node { return cmp.Or(n, &Node{}).Items }

// String returns a scalar's text.
func (n *Node) String() string { return cmp.Or(n, &Node{}).Text }

// IsSet reports whether there is a value, and it is not null.
func (n *Node) IsSet() bool { return n != nil && n.Kind != Null }

// IsEmpty reports whether the value is missing, or has no text, item or key.
func (n *Node) IsEmpty() bool { return n.String() == "" && len(n.Elements())+len(n.Fields()) == 0 }

// IsZero reports whether the value is missing, empty, false or 0, or holds only such values.
func (n *Node) IsZero() bool {
	return slices.Contains([]string{"", "0", "false"}, n.String()) &&
		!slices.ContainsFunc(n.Elements(), func(item *Node) bool { return !item.IsZero() }) &&
		!slices.ContainsFunc(n.Fields(), func(entry Entry) bool { return !entry.Value.IsZero() })
}

// Plain returns the node as the values that encoding/json writes.
func (n *Node) Plain() any { return n.PlainWith(func(leaf *Node) any { return leaf.Typed }) }

// PlainWith is Plain, with each scalar and each null as valueOf gives it.
func (n *Node) PlainWith(valueOf func(leaf *Node) any) any {
	switch n.Kind {
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.PlainWith(valueOf)
		}
		return items
	case Map:
		entries := make(map[string]any, len(n.Entries))
		for _, entry := range n.Entries {
			entries[entry.Key.Text] = entry.Value.PlainWith(valueOf)
		}
		return entries
	default:
		return valueOf(n)
	}
}

// Errorf returns a bad-input error at this node.
func (n *Node) Errorf(fix, format string, args ...any) error {
	return verdict.BadInput(n.Position, fmt.Sprintf(format, args...), fix)
}
