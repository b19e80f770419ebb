package document

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/sandvet/sandvet/internal/verdict"
)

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
	tokens := lexer.Tokenize(text)
	if deepest := tooDeep(tokens); deepest != nil {
		return nil, nestedTooDeeply(c.position(deepest))
	}
	tree, err := parser.Parse(tokens, 0)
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

// tooDeep looks before the parser does, whose work grows with the square of the depth.
func tooDeep(tokens token.Tokens) *token.Token {
	brackets, columns := 0, []int{}
	for _, each := range tokens {
		switch each.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType, token.MappingValueType:
			column := each.Position.Column
			if each.Type == token.MappingValueType && each.Prev != nil {
				column = each.Prev.Position.Column
			}
			if brackets == 0 {
				columns = append(slices.DeleteFunc(columns, func(outer int) bool { return outer >= column }), column)
			}
		}
		if brackets+len(columns) > maxDepth {
			return each
		}
	}
	return nil
}

// syntaxError leaves out the parser's excerpt of the source, which could hold a secret.
func (c *converter) syntaxError(err error, text string) error {
	at, message := verdict.Position{File: c.file}, "it cannot be parsed"
	if detailed, ok := errors.AsType[yaml.Error](err); ok {
		at, message = c.position(detailed.GetToken()), detailed.GetMessage()
	}
	return badSyntax(at, message, text)
}

func badSyntax(at verdict.Position, message, text string) error {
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
		return nil, tooManyValues(node.Position)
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
			return nil, tooManyValues(node.Position)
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
	entries := newMapBuilder(node)
	for _, pair := range pairs {
		key, err := c.convert(pair.Key)
		if err != nil {
			return nil, err
		}
		value, err := c.convert(pair.Value)
		if err == nil {
			err = entries.add(key, value, pair.Key.IsMergeKey())
		}
		if err != nil {
			return nil, err
		}
	}
	return entries.finish()
}
