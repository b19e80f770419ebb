package gen

import (
	"bytes"
	"cmp"
	"fmt"
	"go/ast"
	"go/build/constraint"
	"go/parser"
	"go/printer"
	"go/token"
	"slices"
	"strconv"
	"strings"
)

// sameContract reports whether two test files assert the same things, whatever their wording.
func sameContract(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	first, firstErr := contractOf(a)
	second, secondErr := contractOf(b)
	return firstErr == nil && secondErr == nil && first == second
}

// directives returns the comments that the go command obeys. One of them can take a whole file out of the build.
func directives(source []byte) (found []string) {
	for line := range strings.Lines(string(source)) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "//go:") || strings.HasPrefix(line, "//line ") || constraint.IsPlusBuild(line) {
			found = append(found, line)
		}
	}
	return found
}

// contractOf returns all of a file's code, less its comments, its failure messages, its layout, and the order of checks
// that stand together. So an edit that skips or weakens a test always shows.
func contractOf(source []byte) (string, error) {
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	if err != nil {
		return "", err
	}
	var blocks []*ast.BlockStmt
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.BasicLit:
			if text, err := strconv.Unquote(node.Value); err == nil && node.Kind == token.STRING {
				node.Value = strconv.Quote(text)
			}
		case *ast.CallExpr:
			dropMessage(node)
		case *ast.BlockStmt:
			blocks = append(blocks, node)
		}
	}
	for _, block := range blocks {
		sortChecks(block.List)
	}
	return fmt.Sprintf("%q\n%s", directives(source), sourceOf(file)), nil
}

// messageAt gives, for each function that takes a message, the index of its first argument.
var messageAt = map[string]int{"assert.Check": 2, "assert.Assert": 2, "assert.Equal": 3, "t.Skipf": 0}

// dropMessage keeps any argument that could run code.
func dropMessage(call *ast.CallExpr) {
	first, takesMessage := messageAt[sourceOf(call.Fun)]
	if !takesMessage || len(call.Args) < first {
		return
	}
	kept := slices.DeleteFunc(call.Args[first:], func(argument ast.Expr) bool {
		switch argument.(type) {
		case *ast.BasicLit, *ast.Ident:
			return true
		default:
			return false
		}
	})
	call.Args = call.Args[:first+len(kept)]
}

// sortChecks sorts each run of assert.Check statements. None of those stops a test, so their order says nothing.
func sortChecks(statements []ast.Stmt) {
	start := 0
	for end := 0; end <= len(statements); end++ {
		if end < len(statements) && isCheck(statements[end]) {
			continue
		}
		slices.SortFunc(statements[start:end], func(a, b ast.Stmt) int { return cmp.Compare(sourceOf(a), sourceOf(b)) })
		start = end + 1
	}
}

func isCheck(statement ast.Stmt) bool {
	if expression, ok := statement.(*ast.ExprStmt); ok {
		call, isCall := expression.X.(*ast.CallExpr)
		return isCall && sourceOf(call.Fun) == "assert.Check"
	}
	return false
}

// sourceOf prints with a file set that knows no position, so the same code always has the same layout.
func sourceOf(node ast.Node) string {
	var text strings.Builder
	_ = printer.Fprint(&text, token.NewFileSet(), node) // a strings.Builder cannot fail
	return text.String()
}
