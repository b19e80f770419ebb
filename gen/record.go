package gen

import (
	"go/ast"
	"go/parser"
	"go/token"
	"iter"
	"path/filepath"
	"strconv"
)

// record is what a suite says of itself. What it does not say is empty.
type record struct {
	// These are its suites.Config.
	Profile, Class, Needs string
	Revision              int
	// WithPods are the classes that it has cluster tests for.
	WithPods []string
}

func readRecord(dir string) (recorded record) {
	for node := range nodesOf(filepath.Join(dir, suiteFile)) {
		field, isField := node.(*ast.KeyValueExpr)
		if !isField {
			continue
		}
		switch sourceOf(field.Key) {
		case "Profile":
			recorded.Profile = textOf(field.Value)
		case "Class":
			recorded.Class = textOf(field.Value)
		case "Needs":
			recorded.Needs = textOf(field.Value)
		case "Revision":
			recorded.Revision, _ = strconv.Atoi(sourceOf(field.Value)) // anything else is a change to the file
		}
	}
	for node := range nodesOf(filepath.Join(dir, clusterFile)) {
		if variable, isVariable := node.(*ast.ValueSpec); isVariable && variable.Names[0].Name == "classesWithPods" {
			for each := range ast.Preorder(variable) {
				recorded.WithPods = append(recorded.WithPods, textOf(each))
			}
			break
		}
	}
	return recorded
}

// nodesOf returns as much of a Go file as can be read.
func nodesOf(path string) iter.Seq[ast.Node] {
	file, _ := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if file == nil {
		return func(func(ast.Node) bool) {}
	}
	return ast.Preorder(file)
}

// textOf returns the value of a string literal, and "" for anything else.
func textOf(node ast.Node) string {
	text, _ := strconv.Unquote(sourceOf(node))
	return text
}
