package yamledit

import (
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v4"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Files gathers one round of changes. Every offset and position is in the texts as they were before it.
type Files struct {
	// Text returns a file's, or "" if it may not be edited.
	Text func(path string) string

	edits int
	spans map[string][]udiff.Edit
	taken map[string]map[int]bool
	parts map[string][]*part
}

// part is one document of a file. It is parsed when it is first needed.
type part struct {
	document.Part
	whole *Document
	// maps has those that can be edited, by their line and column. aliases counts those of each node, and
	// hiding those that merge it into a map which has a key of its own.
	maps     map[[2]int]*yaml.Node
	aliases  map[*yaml.Node]int
	hiding   map[*yaml.Node]map[string]int
	sections map[*yaml.Node]*Section
}

// NewFiles starts a round.
func NewFiles(text func(path string) string) *Files {
	return &Files{
		Text: text, spans: map[string][]udiff.Edit{}, taken: map[string]map[int]bool{}, parts: map[string][]*part{},
	}
}

// Edits counts those that have been made.
func (f *Files) Edits() int { return f.edits }

// Replace puts text in place of some bytes, unless one of them has been replaced already.
func (f *Files) Replace(path string, start, end int, text string) {
	if f.taken[path] == nil {
		f.taken[path] = map[int]bool{}
	}
	for offset := start; offset < end; offset++ {
		if f.taken[path][offset] {
			return
		}
	}
	for offset := start; offset < end; offset++ {
		f.taken[path][offset] = true
	}
	f.spans[path], f.edits = append(f.spans[path], udiff.Edit{Start: start, End: end, New: text}), f.edits+1
}

// Section returns the map that starts at a position, or nil if that cannot be edited.
func (f *Files) Section(at verdict.Position) *Section {
	text := f.Text(at.File)
	if text == "" {
		return nil
	}
	if f.parts[at.File] == nil {
		for each := range document.Parts(at.File, text, 1) {
			f.parts[at.File] = append(f.parts[at.File], &part{Part: each})
		}
	}
	after, _ := slices.BinarySearchFunc(f.parts[at.File], at.Line, func(p *part, line int) int {
		return p.LinesBefore - line
	})
	found := f.parts[at.File][max(after-1, 0)]
	if found.sections == nil {
		found.parse(&f.edits)
	}
	node := found.maps[[2]int{at.Line - found.LinesBefore, at.Column}]
	if _, isCut := found.sections[node]; node != nil && !isCut {
		found.sections[node] = found.cut(node)
	}
	return found.sections[node]
}

func (p *part) parse(edits *int) {
	p.maps, p.sections = map[[2]int]*yaml.Node{}, map[*yaml.Node]*Section{}
	p.aliases, p.hiding = map[*yaml.Node]int{}, map[*yaml.Node]map[string]int{}
	p.whole = open(p.Text, edits)
	if p.whole == nil {
		return
	}
	walk(p.whole.root, func(node *yaml.Node) bool {
		p.aliases[node.Alias]++
		if at := keyIndex(node, "<<"); at >= 0 && node.Content[at+1].Alias != nil {
			merged := node.Content[at+1].Alias
			if p.hiding[merged] == nil {
				p.hiding[merged] = map[string]int{}
			}
			for pair := range slices.Chunk(node.Content, 2) {
				p.hiding[merged][pair[0].Value]++
			}
		}
		return true
	})
	// What is inside an aliased node is in two places. An edit would change both.
	walk(p.whole.root, func(node *yaml.Node) bool {
		if node.Kind == yaml.MappingNode && len(node.Content) > 0 {
			p.maps[[2]int{node.Line, node.Column}] = node
		}
		return p.aliases[node] == 0
	})
}

// walk goes into each node for which visit returns true.
func walk(node *yaml.Node, visit func(*yaml.Node) bool) {
	if visit(node) {
		for _, inner := range node.Content {
			walk(inner, visit)
		}
	}
}

// Apply returns the text of each file that has changed.
func (f *Files) Apply() (map[string]string, error) {
	edits := maps.Clone(f.spans)
	for path, parts := range f.parts {
		for _, each := range parts {
			edits[path] = append(edits[path], each.edits()...)
		}
	}
	texts := map[string]string{}
	for path, all := range edits {
		edited, err := udiff.Apply(f.Text(path), all)
		if err != nil {
			return nil, err
		} else if edited != f.Text(path) {
			texts[path] = edited
		}
	}
	return texts, nil
}

func (p *part) edits() (edits []udiff.Edit) {
	sections := slices.DeleteFunc(slices.Collect(maps.Values(p.sections)), func(s *Section) bool { return s == nil })
	slices.SortFunc(sections, func(a, b *Section) int { return a.start - b.start })
	var below strings.Builder
	for _, each := range sections {
		edited := strings.TrimSuffix(strings.TrimPrefix(each.text, each.before), each.after)
		edits = append(edits, udiff.Edit{Start: p.Offset + each.start, End: p.Offset + each.end, New: edited})
		below.WriteString(each.Below)
	}
	if text, end := below.String(), p.Offset+len(p.Text); text != "" {
		if !strings.HasSuffix(p.Text, "\n") {
			text = "\n" + text
		}
		edits = append(edits, udiff.Edit{Start: end, End: end, New: text})
	}
	return edits
}
