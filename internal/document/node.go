// Package document reads YAML and JSON strictly, and remembers where each value was written.
// Read makes a tree of Nodes, and Decode fills a Go value from one.
package document

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Kind is the shape of a Node.
type Kind int

// The kinds.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// Node is one value, with anchors and merge keys already resolved.
type Node struct {
	Kind     Kind
	Position verdict.Position
	// Text is a scalar as it was written, so that "1.10" stays "1.10". Typed is what YAML makes of it.
	Text    string
	Typed   any
	Items   []*Node
	Entries []Entry
}

// Entry is one key of a map, with its value.
type Entry struct{ Key, Value *Node }

// Get returns the value under key, or nil.
func (n *Node) Get(key string) *Node {
	for _, entry := range n.Entries {
		if entry.Key.Text == key {
			return entry.Value
		}
	}
	return nil
}

// Plain returns the node as the values that encoding/json writes.
func (n *Node) Plain() any {
	switch n.Kind {
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Plain()
		}
		return items
	case Map:
		entries := make(map[string]any, len(n.Entries))
		for _, entry := range n.Entries {
			entries[entry.Key.Text] = entry.Value.Plain()
		}
		return entries
	default:
		return n.Typed
	}
}

// Errorf returns a bad-input error at this node.
func (n *Node) Errorf(fix, format string, args ...any) error {
	return verdict.BadInput(n.Position, fmt.Sprintf(format, args...), fix)
}

const maxBytes = 16 << 20

// ReadFile parses the one document in a file. The fix goes into the error for a file that does not exist.
func ReadFile(path, fixWhenMissing string) (*Node, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, verdict.BadInput(verdict.Position{File: path}, "there is no such file", fixWhenMissing)
	} else if err != nil {
		return nil, unreadable(path, err)
	}
	defer file.Close()
	return Read(path, file)
}

// Read parses the one document in a stream. It takes UTF-8, or UTF-16 with a byte-order mark, and any line ending.
func Read(name string, stream io.Reader) (*Node, error) {
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(stream, maxBytes+1), unicode.BOMOverride(encoding.Nop.NewDecoder())))
	if err != nil {
		return nil, unreadable(name, err)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	switch {
	case len(data) >= maxBytes/2:
		return nil, verdict.BadInput(verdict.Position{File: name}, "the file is too large to be a settings file", "check that it is the right one")
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return nil, verdict.BadInput(verdict.Position{File: name}, "the file is not UTF-8 text", "save it as UTF-8")
	}
	return parse(name, text)
}

func unreadable(name string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return verdict.BadInput(verdict.Position{File: name}, "cannot read it: "+err.Error(), "name a file that this user can read")
}
