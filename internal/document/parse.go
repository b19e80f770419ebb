package document

import (
	"errors"
	"strings"
	"unicode"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/sandvet/sandvet/internal/verdict"
)

// maxNodes stops a few lines of nested aliases from standing for billions of values.
const maxNodes = 500_000

type converter struct {
	file    string
	anchors map[string]anchor
	nodes   int
}

type anchor struct {
	node *Node
	size int
}

func parse(file, text string) (*Node, error) {
	c := converter{file: file, anchors: map[string]anchor{}}
	tree, err := parser.ParseBytes([]byte(text), 0)
	if err != nil {
		return nil, c.syntaxError(err, text)
	}
	var root *Node
	for _, doc := range tree.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType || doc.Body.Type() == ast.CommentType {
			continue
		}
		node, err := c.convert(doc.Body)
		switch {
		case err != nil:
			return nil, err
		case node.Kind == Null:
		case root != nil:
			return nil, node.Errorf("keep one document in the file", "a second document starts here")
		default:
			root = node
		}
	}
	if root == nil {
		return &Node{Position: verdict.Position{File: file, Line: 1, Column: 1}}, nil
	}
	return root, nil
}

// syntaxError leaves out the parser's excerpt of the source, which could hold a secret.
func (c *converter) syntaxError(err error, text string) error {
	at, message := verdict.Position{File: c.file}, "it cannot be parsed"
	if detailed, ok := errors.AsType[yaml.Error](err); ok {
		at, message = c.position(detailed.GetToken()), detailed.GetMessage()
	}
	fix := "check the indentation, quotes and brackets here"
	switch start := strings.TrimSpace(text); {
	case strings.Contains(message, "already defined"):
		fix = "keep only one of the two"
	case strings.HasPrefix(start, "```"):
		fix = "remove the Markdown fence around it"
	case strings.HasPrefix(start, "//"):
		fix = "start comments with #"
	case strings.ContainsRune(text, '\u00a0'):
		fix = "replace each no-break space, as copied from a web page, with a plain one"
	case strings.Contains(text, "\n\t") && !strings.HasPrefix(start, "{"):
		fix = "indent with spaces, not tabs"
	}
	return verdict.BadInput(at, "this is not valid YAML or JSON: "+message, fix)
}

func (c *converter) position(at *token.Token) verdict.Position {
	if at == nil || at.Position == nil {
		return verdict.Position{File: c.file}
	}
	return verdict.Position{File: c.file, Line: at.Position.Line, Column: at.Position.Column}
}

func (c *converter) convert(source ast.Node) (*Node, error) {
	node := &Node{Position: c.position(source.GetToken())}
	if c.nodes++; c.nodes > maxNodes {
		return nil, node.Errorf("check that it is the right file, and nest fewer aliases", "the document expands to over %d values", maxNodes)
	}
	switch source := source.(type) {
	case *ast.NullNode:
		return node, nil
	case *ast.AnchorNode:
		before := c.nodes
		value, err := c.convert(source.Value)
		c.anchors[source.Name.GetToken().Value] = anchor{value, c.nodes - before}
		return value, err
	case *ast.AliasNode:
		target, ok := c.anchors[source.Value.GetToken().Value]
		if !ok {
			return nil, node.Errorf("define the anchor above this line, or quote the text", "this alias has no anchor")
		}
		if c.nodes += target.size; c.nodes > maxNodes {
			return nil, node.Errorf("nest fewer aliases", "the document expands to over %d values", maxNodes)
		}
		return target.node, nil
	case *ast.TagNode:
		value, err := c.convert(source.Value)
		if err != nil || source.Start.Value != "!!str" || value.Kind != Scalar {
			return nil, node.Errorf("remove it, or quote the text", "YAML tags are not supported")
		}
		return &Node{Kind: Scalar, Position: value.Position, Text: value.Text, Typed: value.Text}, nil
	case *ast.MappingKeyNode:
		return c.convert(source.Value)
	case *ast.LiteralNode:
		node.Kind, node.Text, node.Typed = Scalar, source.Value.Value, source.Value.Value
		return node, nil
	case *ast.SequenceNode:
		node.Kind = List
		for _, item := range source.Values {
			converted, err := c.convert(item)
			if err != nil {
				return nil, err
			}
			node.Items = append(node.Items, converted)
		}
		return node, nil
	case *ast.MappingNode:
		if text, ok := splitScalar(source); ok {
			return &Node{Kind: Scalar, Position: c.position(source.Values[0].Key.GetToken()), Text: text, Typed: text}, nil
		}
		return c.convertMap(node, source.Values, source.IsFlowStyle)
	case *ast.MappingValueNode:
		return c.convertMap(node, []*ast.MappingValueNode{source}, false)
	case ast.ScalarNode:
		node.Kind, node.Text, node.Typed = Scalar, source.GetToken().Value, source.GetValue()
		return node, nil
	default:
		return nil, node.Errorf("write it as a plain value, list or map", "%s is not supported here", source.Type())
	}
}

// splitScalar mends a slip of the parser. In a list inside braces it takes a:b for a map, where YAML needs a space
// after the colon.
func splitScalar(source *ast.MappingNode) (string, bool) {
	if len(source.Values) != 1 || source.Start.Type == token.MappingStartType {
		return "", false
	}
	pair := source.Values[0]
	key, value := pair.Key.GetToken(), pair.Value.GetToken()
	_, isScalar := pair.Value.(ast.ScalarNode)
	joined := isScalar && key.Type == token.StringType && value == pair.Start.Next && value.Origin != "" && !unicode.IsSpace(rune(value.Origin[0]))
	return key.Value + ":" + value.Value, joined && pair.Value.Type() != ast.NullType
}

func (c *converter) convertMap(node *Node, pairs []*ast.MappingValueNode, flowStyle bool) (*Node, error) {
	node.Kind = Map
	if !flowStyle && len(pairs) > 0 {
		node.Position = c.position(pairs[0].Key.GetToken())
	}
	var merged []*Node
	seen := map[string]bool{}
	for _, pair := range pairs {
		key, err := c.convert(pair.Key)
		if err != nil {
			return nil, err
		}
		value, err := c.convert(pair.Value)
		switch {
		case err != nil:
			return nil, err
		case pair.Key.IsMergeKey() && value.Kind == List:
			merged = append(merged, value.Items...)
		case pair.Key.IsMergeKey():
			merged = append(merged, value)
		case key.Kind != Scalar:
			return nil, key.Errorf("write it as text, in quotes if need be", "this key is not plain text")
		case seen[key.Text]:
			return nil, key.Errorf("keep only one of the two", "the key %q is given twice", key.Text)
		default:
			seen[key.Text] = true
			node.Entries = append(node.Entries, Entry{key, value})
		}
	}
	for _, source := range merged {
		if source.Kind != Map {
			return nil, source.Errorf("point << at a map", "only maps can be merged")
		}
		for _, entry := range source.Entries {
			if !seen[entry.Key.Text] {
				seen[entry.Key.Text] = true
				node.Entries = append(node.Entries, entry)
			}
		}
	}
	return node, nil
}
