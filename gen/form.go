package gen

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/verdict"
)

// form is how a suite was written. A committed one is compared with its own form, so that an upgrade leaves it current.
type form struct {
	// revision is that of the catalogue, or noRevision.
	revision int
	// sharesCases says that the suite lists its classes once, and that those which assert the same share a test.
	sharesCases bool
}

// noRevision is what a suite from before revisions records. It is for check.First.
const noRevision = 0

var latestForm = form{revision: check.Revision, sharesCases: true}

// recordedForm returns that of the suite in dir. A folder with no suite has the latest.
func recordedForm(dir string) (form, error) {
	path := filepath.Join(dir, suiteFile)
	source, generated := readGenerated(path)
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	if !generated || err != nil {
		return latestForm, nil //nolint:nilerr // the comparison names the file
	}
	var recorded form
	for node := range ast.Preorder(file) {
		if field, isField := node.(*ast.KeyValueExpr); isField && sourceOf(field.Key) == "Revision" {
			revision, _ := strconv.Atoi(sourceOf(field.Value)) // anything else is a change to the file
			recorded.revision = max(revision, noRevision)
		} else if method, isMethod := node.(*ast.SelectorExpr); isMethod && method.Sel.Name == "Of" {
			recorded.sharesCases = true
		}
	}
	if recorded.revision > check.Revision {
		return recorded, verdict.BadInput(verdict.Position{File: path},
			fmt.Sprintf("the suite is for revision %d of the checks, and this release has revision %d",
				recorded.revision, check.Revision),
			"use the sandvet release that wrote it, or a later one; or write it again with `sandvet gen`")
	}
	return recorded, nil
}

// calls takes one case for each class that has a check, and returns those to write. Classes whose tests would have the
// same text share one. That of the suite's first class names only the classes that it does not cover, so a new class
// that is like it changes nothing in the file.
func (f form) calls(cases []classCase, all []string, textOf func(classCase) string) (written []classCase) {
	var classes [][]string
	var texts []string
	for _, each := range cases {
		text := textOf(each)
		i := slices.Index(texts, text)
		if i < 0 || !f.sharesCases {
			i, written, classes, texts = len(written), append(written, each), append(classes, nil), append(texts, text)
		}
		classes[i] = append(classes[i], each.Class)
	}
	for i, names := range classes {
		others := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(names, name) })
		switch {
		case f.sharesCases && len(others) == 0:
			written[i].Call = "EachClass(t, "
		case f.sharesCases && names[0] == all[0]:
			written[i].Call = "EachClassBut(t, " + literal(others) + ", "
		case len(names) == 1:
			written[i].Call = "Class(t, " + literal(names[0]) + ", "
		default:
			written[i].Call = "Classes(t, " + literal(names) + ", "
		}
	}
	return written
}
