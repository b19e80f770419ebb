package document

import (
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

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
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	position := n.Position
	for _, key := range strings.Split(pointer, "/")[1:] {
		var next *Node
		if index, err := strconv.Atoi(key); err == nil && index >= 0 && index < len(n.Items) {
			next, position = n.Items[index], n.Items[index].Position
		}
		for _, entry := range n.Entries {
			if entry.Key.Text == unescape.Replace(key) {
				next, position = entry.Value, entry.Key.Position
			}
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
