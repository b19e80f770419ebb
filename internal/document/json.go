package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// FromJSON makes nodes with no positions out of JSON that a program wrote. It is much faster than Read.
func FromJSON(data []byte) (*Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, fmt.Errorf("reading JSON: %w", err)
	}
	return fromPlain(value), nil
}

func fromPlain(value any) *Node {
	switch value := value.(type) {
	case nil:
		return &Node{}
	case []any:
		node := &Node{Kind: List}
		for _, item := range value {
			node.Items = append(node.Items, fromPlain(item))
		}
		return node
	case map[string]any:
		node := &Node{Kind: Map}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Entries = append(node.Entries, Entry{fromPlain(key), fromPlain(value[key])})
		}
		return node
	default:
		return &Node{Kind: Scalar, Text: fmt.Sprint(value), Typed: value}
	}
}

// JSON returns value the way that sandvet writes every file: indented, and ending in a newline.
func JSON(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, fmt.Errorf("writing JSON: %w", err)
	}
	return out.Bytes(), nil
}

// Quote returns text as a string that YAML and JSON both read as itself.
func Quote(text string) string {
	var quoted strings.Builder
	for _, char := range text {
		switch {
		case char == '"' || char == '\\':
			quoted.WriteString(`\` + string(char))
		case unicode.IsPrint(char) || char > 0xffff:
			quoted.WriteRune(char)
		default:
			fmt.Fprintf(&quoted, `\u%04x`, char)
		}
	}
	return `"` + quoted.String() + `"`
}
