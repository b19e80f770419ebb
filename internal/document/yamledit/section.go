package yamledit

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sandvet/sandvet/internal/document"
)

// Section is one map of a document, such as a service. Each edit is checked by reading its text again, so a section is
// edited as a small document of its own, and a file of many takes no longer for each.
type Section struct {
	*Document
	// Below is text to put after the document that has the section.
	Below string

	// start and end are where it is in that document. before and after are what makes it a document by itself.
	start, end    int
	before, after string
}

// cut returns nil for a map that does not read the same by itself.
func (p *part) cut(node *yaml.Node) *Section {
	whole := p.whole
	if node == whole.root {
		return &Section{Document: whole, end: len(whole.text)}
	}
	s, base := &Section{start: whole.start(node), before: "section:\n  "}, Path{"section"}
	if isFlow(node) {
		s.end = whole.end(node)
	} else {
		s.end = len(strings.TrimSuffix(whole.text[:whole.endOfBlock(whole.start(node.Content[len(node.Content)-2]))],
			"\n"))
		switch first := node.Content[0]; {
		case first.Line != node.Line: // it starts at its anchor
		case whole.hasLineToItself(s.start):
			s.start, s.before = whole.aboveComments(s.start), "section:\n"
		default:
			s.before, base = "section:\n"+strings.Repeat(" ", max(first.Column-3, 0))+"- ", base.To(0)
		}
	}
	anchors, uses, isPlain := p.linksOf(node)
	s.before, s.after = "anchors: ["+anchors+"]\n"+s.before, "\nuses: ["+uses+"]\n"
	s.Document = open(s.before+whole.text[s.start:s.end]+s.after, whole.edits)
	if s.Document == nil || !isPlain {
		return nil
	}
	s.base, s.isJSON, s.step = base, whole.isJSON, whole.step
	return s
}

// linksOf returns stand-ins for what ties a map to the rest of its document: the anchors that it uses, and a use of
// each of its own that is in use.
func (p *part) linksOf(section *yaml.Node) (anchors, uses string, isPlain bool) {
	isPlain = true
	var outside, used []string
	known := map[*yaml.Node]bool{}
	walk(section, func(node *yaml.Node) bool {
		known[node] = true
		if p.aliases[node] > 0 {
			used = append(used, p.useOf(node))
		}
		if target := node.Alias; target != nil && !known[target] {
			var value any
			err := target.Decode(&value)
			data, failure := json.Marshal(value)
			outside, known[target] = append(outside, "&"+node.Value+" "+string(data)), true
			isPlain = isPlain && err == nil && failure == nil
		}
		return true
	})
	return strings.Join(outside, ", "), strings.Join(used, ", "), isPlain
}

// useOf stands for all the aliases of a node. A key that every one of them hides may change.
func (p *part) useOf(node *yaml.Node) string {
	use := "*" + node.Anchor
	if p.hiding[node]["<<"] < p.aliases[node] {
		return use
	}
	for key, count := range p.hiding[node] {
		if count == p.aliases[node] && key != "<<" {
			use += " , " + document.Quote(key) + ": 0"
		}
	}
	return "{<<: " + use + " }"
}

func (d *Document) hasLineToItself(offset int) bool {
	_, does := d.startsLine(offset)
	return does
}
