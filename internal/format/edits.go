package format

import (
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/document/yamledit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Edits gathers one round of changes. Every offset and position is in the texts as they were before it.
type Edits struct {
	// Texts has each file that may be edited.
	Texts map[string]string

	spans map[string][]udiff.Edit
	parts map[string][]*EditedDocument
}

// EditedDocument is one document of a file.
type EditedDocument struct {
	*yamledit.Document
	// Root is the document as it was. After is text to put below it.
	Root  *document.Node
	After string

	part document.Part
}

// NewEdits starts a round.
func NewEdits(texts map[string]string) *Edits {
	return &Edits{Texts: texts, spans: map[string][]udiff.Edit{}, parts: map[string][]*EditedDocument{}}
}

// Replace puts text in place of some bytes. Two commands that share an array may both ask for the same.
func (e *Edits) Replace(path string, start, end int, text string) {
	edit := udiff.Edit{Start: start, End: end, New: text}
	overlaps := func(other udiff.Edit) bool { return other == edit || other.Start < end && start < other.End }
	if _, may := e.Texts[path]; may && !slices.ContainsFunc(e.spans[path], overlaps) {
		e.spans[path] = append(e.spans[path], edit)
	}
}

// Document returns the one around a position, or nil if that cannot be edited.
func (e *Edits) Document(at verdict.Position) *EditedDocument {
	text, may := e.Texts[at.File]
	if !may {
		return nil
	}
	if e.parts[at.File] == nil {
		for part := range document.Parts(at.File, text, 1) {
			e.parts[at.File] = append(e.parts[at.File], &EditedDocument{part: part})
		}
	}
	after, _ := slices.BinarySearchFunc(e.parts[at.File], at.Line, func(d *EditedDocument, line int) int {
		return d.part.LinesBefore - line
	})
	found := e.parts[at.File][max(after-1, 0)]
	if found.Root == nil {
		if roots, err := found.part.Parse(); err == nil && len(roots) == 1 {
			found.Root, found.Document = roots[0], yamledit.Open(found.part.Text)
		}
	}
	if found.Document == nil {
		return nil
	}
	return found
}

// Apply returns the texts with every change made.
func (e *Edits) Apply() (map[string]string, error) {
	texts := maps.Clone(e.Texts)
	for path, text := range e.Texts {
		edits := e.spans[path]
		for _, each := range e.parts[path] {
			if each.Document == nil {
				continue
			}
			edited := each.Text()
			if each.After != "" {
				edited = strings.TrimSuffix(edited, "\n") + "\n" + each.After
			}
			edits = append(edits, udiff.Edit{Start: each.part.Offset, End: each.part.Offset + len(each.part.Text),
				New: edited})
		}
		var err error
		if texts[path], err = udiff.Apply(text, edits); err != nil {
			return nil, err
		}
	}
	return texts, nil
}
