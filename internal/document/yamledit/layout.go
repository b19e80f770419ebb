package yamledit

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	asjson "sigs.k8s.io/yaml"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// nested is a new value, inside the new maps that lead to it.
type nested struct {
	keys   []string
	value  string
	asList bool
}

func (d *Document) flow(n nested) string {
	text := n.value
	if n.asList {
		text = "[" + text + "]"
	}
	for _, key := range slices.Backward(n.keys) {
		text = "{" + key + ": " + text + "}"
	}
	if d.isJSON {
		converted, _ := asjson.YAMLToJSON([]byte(text)) // a failure gives an edit that is refused
		return string(converted)
	}
	return text
}

// block returns whole lines.
func (d *Document) block(n nested, indent int) (lines string) {
	for i, key := range n.keys {
		lines += strings.Repeat(" ", indent) + key + ":"
		indent += d.step
		if i < len(n.keys)-1 {
			lines += "\n"
		}
	}
	if n.asList && strings.HasPrefix(n.value, "{") {
		return lines + "\n" + strings.Repeat(" ", indent) + "- " + n.value + "\n"
	}
	return lines + " " + d.flow(nested{value: n.value, asList: n.asList}) + "\n"
}

func indentStep(root *yaml.Node) int {
	for i := 1; i < len(root.Content); i += 2 {
		if inner := root.Content[i]; inner.Kind == yaml.MappingNode && !isFlow(inner) {
			return max(inner.Content[0].Column-root.Content[0].Column, 1)
		}
	}
	return 2
}

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

func (d *Document) start(node *yaml.Node) int {
	return d.lines.Offset(verdict.Position{Line: node.Line, Column: node.Column})
}

var (
	// A node starts at its anchor or its tag.
	properties = regexp.MustCompile(`^([&!]\S*\s+)*`)
	quoted     = regexp.MustCompile(`^("(\\(?s:.)|[^"\\])*"|'(''|[^'])*')`)
	closing    = regexp.MustCompile(`^(\s|,|#.*)*[\]}]`)
	comment    = regexp.MustCompile(`(?m)(^|[ \t])#.*`)
)

func (d *Document) afterProperties(node *yaml.Node) int {
	return d.start(node) + len(properties.FindString(d.text[d.start(node):]))
}

// end is for a scalar or an alias on one line, a quoted string, or a collection in brackets.
func (d *Document) end(node *yaml.Node) int {
	start := d.afterProperties(node)
	switch {
	case node.Kind == yaml.AliasNode:
		start += len("*" + node.Value)
	case node.Kind == yaml.ScalarNode:
		start += max(len(quoted.FindString(d.text[start:])), len(node.Value))
	case len(node.Content) > 0:
		start = d.end(node.Content[len(node.Content)-1])
		start += len(closing.FindString(d.text[start:]))
	default:
		start += 1 + len(closing.FindString(d.text[min(start+1, len(d.text)):]))
	}
	return min(start, len(d.text))
}

// endOfBlock returns the start of the line after a key or a dash, and all that belongs to it.
func (d *Document) endOfBlock(start int) int {
	column := start - document.StartOfLine(d.text, start)
	isKey := !strings.HasPrefix(d.text[start:], "-")
	end := min(document.EndOfLine(d.text, start)+1, len(d.text))
	next := end
	for line := range strings.Lines(d.text[end:]) {
		next += len(line)
		content := strings.TrimLeft(line, " ")
		indent := len(line) - len(content)
		switch {
		case strings.TrimSpace(line) == "", indent <= column && content[0] == '#':
		case indent > column, indent == column && (isKey && isDash(content) || content[0] == ']' || content[0] == '}'):
			end = next
		default:
			return end
		}
	}
	return end
}

func isDash(text string) bool { return text[0] == '-' && (len(text) == 1 || text[1] <= ' ') }

func (d *Document) splice(start, end int, text string) string {
	if start > end {
		return ""
	}
	return d.text[:start] + text + d.text[end:]
}

// insertLines keeps a file that has no final line break without one.
func (d *Document) insertLines(at int, lines string) string {
	if at == len(d.text) && !strings.HasSuffix(d.text, "\n") {
		lines = "\n" + strings.TrimSuffix(lines, "\n")
	}
	return d.splice(at, at, lines)
}

// startsLine returns the spaces before an offset, if nothing else is.
func (d *Document) startsLine(offset int) (indent string, does bool) {
	indent = d.text[document.StartOfLine(d.text, offset):offset]
	return indent, strings.TrimSpace(indent) == ""
}

func (d *Document) addToFlow(collection *yaml.Node, member string) string {
	if len(collection.Content) == 0 {
		inside := min(d.afterProperties(collection)+1, len(d.text))
		return d.splice(inside, inside, member)
	}
	// With a line for each, a new first one changes no other line.
	first := d.start(collection.Content[0])
	if indent, hasOwnLine := d.startsLine(first); hasOwnLine && keyIndex(collection, "<<") < 0 {
		return d.splice(first, first, member+",\n"+indent)
	}
	last := d.end(collection.Content[len(collection.Content)-1])
	return d.splice(last, last, ", "+member)
}

// addEntry puts a key among the short ones that a map starts with, and always below a merge key.
func (d *Document) addEntry(into *yaml.Node, fresh nested) string {
	if isFlow(into) {
		whole := d.flow(fresh)
		return d.addToFlow(into, strings.TrimSuffix(strings.TrimPrefix(whole, "{"), "}"))
	}
	before := keyIndex(into, "<<")
	for i := 0; i < len(into.Content); i += 2 {
		if value := into.Content[i+1]; len(value.Content) > 0 && !isFlow(value) && !d.added[into.Content[i].Value] {
			break
		}
		before = max(before, i)
	}
	d.added[fresh.keys[0]] = true
	first := d.start(into.Content[0])
	lines := d.block(fresh, into.Content[0].Column-1)
	if _, hasOwnLine := d.startsLine(first); before >= 0 || !hasOwnLine {
		return d.insertLines(d.endOfBlock(d.start(into.Content[max(before, 0)])), lines)
	}
	return d.insertLines(d.aboveComments(first), lines)
}

// aboveComments returns the start of a key's line, or of the comments above it, which stay with the key.
func (d *Document) aboveComments(key int) int {
	at := document.StartOfLine(d.text, key)
	for at > 0 && strings.HasPrefix(strings.TrimSpace(d.text[document.StartOfLine(d.text, at-1):at]), "#") {
		at = document.StartOfLine(d.text, at-1)
	}
	return at
}

func (d *Document) dashOf(item *yaml.Node) int {
	return max(strings.LastIndexByte(d.text[:d.start(item)], '-'), 0)
}

func (d *Document) addItem(list *yaml.Node, item string) string {
	if isFlow(list) {
		return d.addToFlow(list, d.flow(nested{value: item}))
	}
	dash := d.dashOf(list.Content[len(list.Content)-1])
	indent := strings.Repeat(" ", dash-document.StartOfLine(d.text, dash))
	return d.insertLines(d.endOfBlock(dash), indent+"- "+item+"\n")
}

func (d *Document) replace(parent, old *yaml.Node, fresh nested) string {
	if old.Tag != "!!null" || old.Value != "" {
		return d.splice(d.afterProperties(old), d.end(old), d.flow(fresh))
	}
	// Nothing is written after the colon.
	key := parent.Content[max(slices.Index(parent.Content, old)-1, 0)]
	if fresh.keys != nil && !isFlow(parent) {
		return d.insertLines(d.endOfBlock(d.start(key)), d.block(fresh, key.Column-1+d.step))
	}
	colon := min(d.end(key)+1, len(d.text))
	return d.splice(colon, colon, " "+d.flow(fresh))
}

// removeMember takes the value of a map's entry, or a list's item. Its comments stay.
func (d *Document) removeMember(parent, value *yaml.Node) string {
	last := slices.Index(parent.Content, value)
	first := last
	if parent.Kind == yaml.MappingNode {
		first--
	}
	start, isLast := d.start(parent.Content[first]), last == len(parent.Content)-1
	if !isFlow(parent) && parent.Kind == yaml.SequenceNode {
		start = d.dashOf(value)
	}
	indent, hasOwnLine := d.startsLine(start)
	var end int
	switch {
	case !isFlow(parent) && hasOwnLine:
		kept := ""
		end = d.endOfBlock(start)
		for _, each := range comment.FindAllString(d.text[start:end], -1) {
			kept += indent + strings.TrimSpace(each) + "\n"
		}
		return d.splice(start-len(indent), end, kept)
	case !isLast:
		end = d.start(parent.Content[last+1])
	case first > 0:
		start, end = d.end(parent.Content[first-1]), d.end(value)
	default:
		end = d.end(value)
	}
	if start > end || comment.MatchString(d.text[start:end]) {
		return ""
	}
	return d.splice(start, end, "")
}
