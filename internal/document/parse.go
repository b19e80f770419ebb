package document

import (
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sandvet/sandvet/internal/verdict"
)

// ParseAll reads every document of a file that another program will read too, and leaves out the empty ones. The parser
// is Compose's own, and of the same family as kubectl's, so it sees what they see.
func ParseAll(file, text string) ([]*Node, error) { return (&converter{file: file}).parse(text) }

// parse reads one of sandvet's own files, which has one document.
func parse(file, text string) (*Node, error) {
	roots, err := parseOwn(file, text)
	switch {
	case err != nil:
		return nil, err
	case len(roots) == 0:
		return &Node{Position: verdict.Position{File: file, Line: 1, Column: 1}}, nil
	case len(roots) > 1:
		return nil, roots[1].Errorf("keep one document in the file", "a second document starts here")
	default:
		return roots[0], nil
	}
}

func (c *converter) parse(text string) (roots []*Node, err error) {
	if start := strings.TrimSpace(text); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[") {
		// YAML's flow style starts the same way, and gets its turn if this is not JSON.
		if roots, err := parseJSON(c.position(1, 1), text); !errors.Is(err, errNotJSON) {
			return roots, err
		}
	}
	if err := CheckValues(c.file, text); err != nil {
		return nil, err
	}
	c.anchors = map[*yaml.Node]anchor{}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var source yaml.Node
		if err := decoder.Decode(&source); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, c.syntaxError(text, err)
		}
		root, err := c.convert(source.Content[0], 0)
		if err != nil {
			return nil, err
		} else if root.IsSet() {
			roots = append(roots, root)
		}
	}
}

type converter struct {
	file string
	// own is true for one of sandvet's own files.
	own          bool
	anchors      map[*yaml.Node]anchor
	nodes, bytes int
	// linesBefore is for a text that does not start its file.
	linesBefore int
}

func (c *converter) position(line, column int) verdict.Position {
	return verdict.Position{File: c.file, Line: c.linesBefore + line, Column: column}
}

type anchor struct {
	node         *Node
	nodes, bytes int
}

func (c *converter) convert(source *yaml.Node, depth int) (node *Node, err error) {
	node = &Node{Position: c.position(source.Line, source.Column)}
	nodesBefore, bytesBefore := c.nodes, c.bytes
	c.nodes, c.bytes = c.nodes+1, c.bytes+len(source.Value)
	if source.Alias != nil {
		c.nodes, c.bytes = c.nodes+c.anchors[source.Alias].nodes, c.bytes+c.anchors[source.Alias].bytes
	}
	switch {
	case c.bytes > 4*MaxBytes:
		return nil, node.Errorf("use long values fewer times", "with its aliases written out, the file is too large")
	case c.nodes > maxNodes:
		return nil, tooManyValues(node.Position)
	case depth > MaxDepth:
		return nil, NestedTooDeeply(node.Position)
	case c.own && source.Style&yaml.TaggedStyle != 0 && (source.Tag != "!!str" || source.Kind != yaml.ScalarNode):
		return nil, node.Errorf("remove it, or quote the text", "YAML tags are not supported")
	}
	switch source.Kind {
	case yaml.AliasNode:
		target, finished := c.anchors[source.Alias]
		if !finished {
			return nil, node.Errorf("point it at an anchor that does not hold it", "this alias refers to itself")
		}
		return target.node, nil
	case yaml.SequenceNode:
		node.Kind, node.Items = List, make([]*Node, len(source.Content))
		for i, item := range source.Content {
			if node.Items[i], err = c.convert(item, depth+1); err != nil {
				return nil, err
			}
		}
	case yaml.MappingNode:
		if err := c.convertMap(node, source, depth); err != nil {
			return nil, err
		}
	default:
		if source.Tag == "!!binary" {
			return nil, node.Errorf("write it as text", "a value in base64 cannot be reviewed")
		} else if source.Tag != "!!null" {
			node.Kind, node.Text, node.Typed = Scalar, source.Value, c.typed(source)
			node.Bare = source.Style == 0
		}
	}
	if source.Anchor != "" {
		c.anchors[source] = anchor{node, c.nodes - nodesBefore, c.bytes - bytesBefore}
	}
	return node, nil
}

// typed is needed only where a profile gives a value for a launch spec.
func (c *converter) typed(scalar *yaml.Node) any {
	isDecimal := scalar.Tag == "!!float" && strings.Contains(scalar.Value, ".")
	if !c.own || scalar.Tag != "!!int" && scalar.Tag != "!!bool" && !isDecimal {
		return scalar.Value
	}
	var value any
	_ = scalar.Decode(&value) // the parser chose the tag by the same rules
	return value
}

func (c *converter) convertMap(node *Node, source *yaml.Node, depth int) error {
	entries := newMapBuilder(node)
	entries.takesRepeats = !c.own
	node.Entries = slices.Grow(node.Entries, len(source.Content)/2)
	for pair := range slices.Chunk(source.Content, 2) {
		if c.own && source.Style&yaml.FlowStyle != 0 {
			if err := c.requireSpaceAfterKey(pair[0], pair[1]); err != nil {
				return err
			}
		}
		key, err := c.convert(pair[0], depth+1)
		if err != nil {
			return err
		}
		value, err := c.convert(pair[1], depth+1)
		if err != nil {
			return err
		}
		isMergeKey := pair[0].Tag == "!!merge"
		if isMergeKey && node.mergesOver == nil {
			node.mergesOver = overridden(entries, value)
		}
		if key.Kind == Null {
			key.Kind, key.Text = Scalar, pair[0].Value
		}
		if err := entries.add(key, value, isMergeKey); err != nil {
			return err
		}
	}
	_, err := entries.finish()
	return err
}

func overridden(entries *mapBuilder, merged *Node) *Node {
	for _, source := range append([]*Node{merged}, merged.Items...) {
		for _, entry := range source.Entries {
			if entries.has(entry.Key.Text) {
				return entries.node.Entry(entry.Key.Text).Key
			}
		}
	}
	return nil
}

// Ambiguous returns a key that a merge key further down its map also sets, or nil. YAML lets the first win, and
// kubectl the second.
func (n *Node) Ambiguous() *Node {
	if n.mergesOver != nil {
		return n.mergesOver
	}
	for _, entry := range n.Entries {
		if key := entry.Value.Ambiguous(); key != nil {
			return key
		}
	}
	for _, item := range n.Items {
		if key := item.Ambiguous(); key != nil {
			return key
		}
	}
	return nil
}
