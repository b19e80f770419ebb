package document

import (
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

var unescapeKey = strings.NewReplacer("~1", "/", "~0", "~")

// Pointer joins keys into a JSON pointer.
func Pointer(keys ...string) string {
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	var pointer strings.Builder
	for _, key := range keys {
		pointer.WriteString("/" + escape.Replace(key))
	}
	return pointer.String()
}

// Locate returns where the value at a JSON pointer was written. For a map or list that is its key, and for a value
// that was left out it is the nearest thing around it, which is where it would be added.
func (n *Node) Locate(pointer string) verdict.Position {
	position := n.Position
	for _, key := range strings.Split(pointer, "/")[1:] {
		var next *Node
		if index, err := strconv.Atoi(key); err == nil && index >= 0 && index < len(n.Items) {
			next, position = n.Items[index], n.Items[index].Position
		}
		if entry := n.Entry(unescapeKey.Replace(key)); entry.Key != nil {
			next, position = entry.Value, entry.Key.Position
		}
		if next == nil {
			return position
		}
		n = next
		if n.Kind == Scalar {
			position = n.Position
		}
	}
	return position
}

// PlaceLike gives a tree that has no positions those of a similar one. What that one lacks goes where it would be
// added. An item of a list is known by its name, if it has one.
func (n *Node) PlaceLike(model *Node, fallback verdict.Position) {
	n.Position = fallback
	if model != nil {
		n.Position = model.Position
	}
	for _, entry := range n.Entries {
		like := model.Entry(entry.Key.Text)
		entry.Key.PlaceLike(like.Key, n.Position)
		entry.Value.PlaceLike(like.Value, n.Position)
	}
	for _, item := range n.Items {
		var like *Node
		for _, other := range model.Elements() {
			if like == nil && other.Text == item.Text && other.Get("name").String() == item.Get("name").String() {
				like = other
			}
		}
		item.PlaceLike(like, n.Position)
	}
}
