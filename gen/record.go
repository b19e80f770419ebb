package gen

import (
	"go/ast"
	"go/parser"
	"go/token"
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
	path := filepath.Join(dir, suiteFile)
	file, _ := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution) // a part of it will do
	if file == nil {
		return recorded
	}
	config := map[string]ast.Node{}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.KeyValueExpr:
			config[sourceOf(node.Key)] = node.Value
		case *ast.CompositeLit:
			if _, isList := node.Type.(*ast.ArrayType); isList { // that is the only one
				for _, item := range node.Elts {
					recorded.WithPods = append(recorded.WithPods, textOf(item))
				}
			}
		}
	}
	recorded.Profile, recorded.Class = textOf(config["Profile"]), textOf(config["Class"])
	recorded.Needs = textOf(config["Needs"])
	recorded.Revision, _ = strconv.Atoi(sourceOf(config["Revision"])) // anything else is a change to the file
	return recorded
}

// textOf returns the value of a string literal, and "" for anything else.
func textOf(node ast.Node) string {
	text, _ := strconv.Unquote(sourceOf(node))
	return text
}
