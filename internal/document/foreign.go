package document

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sandvet/sandvet/internal/verdict"
)

// ParseAll reads every document of a file that another program will read too, and leaves out the empty ones. It uses
// the family of parsers that Compose and Kubernetes do, so that it sees what they see.
func ParseAll(file, text string) (roots []*Node, err error) {
	if start := strings.TrimSpace(text); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[") {
		// YAML's flow style starts the same way, and gets its turn if this is not JSON.
		if roots, err := parseJSON(file, text); !errors.Is(err, errNotJSON) {
			return roots, err
		}
	}
	f := foreignConverter{file: file, anchors: map[*yaml.Node]anchor{}}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var source yaml.Node
		if err := decoder.Decode(&source); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, f.syntaxError(err, text)
		}
		root, err := f.convert(source.Content[0], 0)
		if err != nil {
			return nil, err
		} else if root.IsSet() {
			roots = append(roots, root)
		}
	}
}

type foreignConverter struct {
	file    string
	anchors map[*yaml.Node]anchor
	nodes   int
}

var (
	yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	// An unquoted password that starts with * is quoted back as an unknown anchor.
	quotedAnchor = regexp.MustCompile(`anchor '.*'`)
)

func (f *foreignConverter) syntaxError(err error, text string) error {
	at, message := verdict.Position{File: f.file}, "it cannot be parsed"
	if parts := yamlError.FindStringSubmatch(err.Error()); parts != nil {
		at.Line, _ = strconv.Atoi(parts[1]) // zero is "unknown"
		at.Column, message = min(at.Line, 1), quotedAnchor.ReplaceAllString(parts[2], "anchor")
	}
	if strings.Contains(message, "max depth") {
		return nestedTooDeeply(at)
	}
	return badSyntax(at, message, text)
}

func (f *foreignConverter) convert(source *yaml.Node, depth int) (node *Node, err error) {
	node = &Node{Position: verdict.Position{File: f.file, Line: source.Line, Column: source.Column}}
	before := f.nodes
	if f.nodes += 1 + f.anchors[source.Alias].size; f.nodes > maxNodes {
		return nil, tooManyValues(node.Position)
	} else if depth > maxDepth {
		return nil, nestedTooDeeply(node.Position)
	}
	switch source.Kind {
	case yaml.AliasNode:
		target, finished := f.anchors[source.Alias]
		if !finished {
			return nil, node.Errorf("point it at an anchor that does not hold it", "this alias refers to itself")
		}
		return target.node, nil
	case yaml.SequenceNode:
		node.Kind, node.Items = List, make([]*Node, len(source.Content))
		for i, item := range source.Content {
			if node.Items[i], err = f.convert(item, depth+1); err != nil {
				return nil, err
			}
		}
	case yaml.MappingNode:
		if err := f.convertMap(node, source.Content, depth); err != nil {
			return nil, err
		}
	default:
		if source.Tag == "!!binary" {
			return nil, node.Errorf("write it as text", "a value in base64 cannot be reviewed")
		} else if source.Tag != "!!null" {
			node.Kind, node.Text, node.Typed = Scalar, source.Value, source.Value
		}
	}
	if source.Anchor != "" {
		f.anchors[source] = anchor{node, f.nodes - before}
	}
	return node, nil
}

func (f *foreignConverter) convertMap(node *Node, content []*yaml.Node, depth int) error {
	entries := newMapBuilder(node)
	for pair := range slices.Chunk(content, 2) {
		key, err := f.convert(pair[0], depth+1)
		if err != nil {
			return err
		}
		value, err := f.convert(pair[1], depth+1)
		if err != nil {
			return err
		}
		isMergeKey := pair[0].Tag == "!!merge"
		if isMergeKey {
			node.mergesOver = append(node.mergesOver, overridden(entries, value)...)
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

func overridden(entries *mapBuilder, merged *Node) (keys []*Node) {
	for _, source := range append([]*Node{merged}, merged.Items...) {
		for _, entry := range source.Entries {
			if entries.seen[entry.Key.Text] {
				keys = append(keys, entries.node.Entry(entry.Key.Text).Key)
			}
		}
	}
	return keys
}

// Ambiguous returns a key that a merge key further down its map also sets, or nil. YAML lets the first win, and
// kubectl the second.
func (n *Node) Ambiguous() *Node {
	if len(n.mergesOver) > 0 {
		return n.mergesOver[0]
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
