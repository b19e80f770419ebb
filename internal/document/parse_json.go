package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

var errNotJSON = errors.New("not JSON")

// jsonParser adds positions to encoding/json's tokens. A YAML parser would refuse some valid JSON, such as an escaped
// emoji.
type jsonParser struct {
	*json.Decoder
	text string
	// at is the position of text[offset].
	at            verdict.Position
	offset, nodes int
}

// parseJSON reads one value, or several in a row as `docker inspect --format` prints them.
func parseJSON(start verdict.Position, text string) (roots []*Node, err error) {
	p := jsonParser{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, at: start}
	p.UseNumber()
	for p.More() {
		root, err := p.value(0)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	if _, err := p.Token(); !errors.Is(err, io.EOF) {
		return nil, errNotJSON
	}
	return roots, nil
}

func (p *jsonParser) nextPosition() verdict.Position {
	end := len(p.text) - len(strings.TrimLeft(p.text[p.InputOffset():], " \t\n,:"))
	for _, char := range p.text[min(p.offset, end):end] {
		p.at.Column++
		if char == '\n' {
			p.at.Line, p.at.Column = p.at.Line+1, 1
		}
	}
	p.offset = max(p.offset, end)
	return p.at
}

func (p *jsonParser) value(depth int) (*Node, error) {
	node := &Node{Position: p.nextPosition()}
	token, err := p.Token()
	p.nodes++
	switch {
	case err != nil:
		return nil, errNotJSON
	case p.nodes > maxNodes:
		return nil, tooManyValues(node.Position)
	case depth > MaxDepth:
		return nil, NestedTooDeeply(node.Position)
	case token == json.Delim('['), token == json.Delim('{'):
		return node, p.members(node, token == json.Delim('{'), depth)
	case token != nil:
		node.Kind, node.Text, node.Typed = Scalar, fmt.Sprint(token), token
	}
	return node, nil
}

func (p *jsonParser) members(node *Node, isMap bool, depth int) error {
	entries := newMapBuilder(node)
	for p.More() {
		first, err := p.value(depth + 1)
		if err != nil {
			return err
		} else if !isMap {
			node.Items = append(node.Items, first)
			continue
		}
		value, err := p.value(depth + 1)
		if err != nil {
			return err
		} else if err := entries.add(first, value, false); err != nil {
			return err
		}
	}
	if !isMap {
		node.Kind = List
	}
	if _, err := p.Token(); err != nil {
		return errNotJSON
	}
	return nil
}
