package gen

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Suite is one that was generated earlier.
type Suite struct {
	Dir string
	// Class is empty for a suite that has every class.
	Class string
}

var neverSearched = []string{".git", "node_modules", "vendor", "testdata"}

// Find returns the suites below a folder that were generated from a profile.
func Find(root, profile string) (suites []Suite) {
	wanted, _ := os.Stat(profile) // with no profile, nothing is the same file
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && slices.Contains(neverSearched, entry.Name()) {
			return fs.SkipDir
		} else if entry.Name() != suiteFile {
			return nil
		}
		dir, config := filepath.Dir(path), recordedConfig(path)
		if theirs, _ := os.Stat(dir + "/" + config["Profile"]); os.SameFile(wanted, theirs) {
			suites = append(suites, Suite{dir, config["Class"]})
		}
		return nil
	})
	return suites
}

// recordedConfig returns the values in a suite's suites.Config, by field.
func recordedConfig(path string) map[string]string {
	config := map[string]string{}
	file, _ := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution) // a part of it will do
	if file == nil {
		return config
	}
	for node := range ast.Preorder(file) {
		if field, isField := node.(*ast.KeyValueExpr); isField {
			value := sourceOf(field.Value)
			text, _ := strconv.Unquote(value) // a number has no quotes
			config[sourceOf(field.Key)] = cmp.Or(text, value)
		}
	}
	return config
}
