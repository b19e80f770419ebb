package report

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/safetext"
)

type object = map[string]any

// SARIF renders the problems as SARIF 2.1.0, with all that GitHub's code scanning requires.
func (r *Report) SARIF() ([]byte, error) {
	rules, results := []object{}, []object{}
	for _, problem := range r.Problems() {
		id := problem.Kind + "/" + problem.ID
		if !slices.ContainsFunc(rules, func(rule object) bool { return rule["id"] == id }) {
			rules = append(rules, object{
				"id":               id,
				"shortDescription": sarifText("The " + problem.ID + " check did not hold"),
				"fullDescription":  sarifText("sandvet could not show that the " + problem.Kind + " check " + problem.ID + " holds, so the sandbox is not admitted."),
				"help":             sarifText("Each result gives its fix. For a control, mutation or fixture, `sandvet explain " + problem.ID + "` says more."),
				"properties":       object{"security-severity": "8.0", "tags": []string{"security"}},
			})
		}
		line, column := max(problem.Line, 1), max(problem.Column, 1)
		results = append(results, object{
			"ruleId": id, "level": "error",
			"message": sarifText(problem.Subject + ": " + problem.Title() + ": " + problem.Message + "; " + problem.Fix),
			"locations": []object{{"physicalLocation": object{
				"artifactLocation": object{"uri": (&url.URL{Path: filepath.ToSlash(filepath.Clean(problem.File))}).String()},
				"region":           object{"startLine": line, "startColumn": column, "endLine": line, "endColumn": column + 1},
			}}},
		})
	}
	return document.JSON(object{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0",
		"runs": []object{{"tool": object{"driver": object{"name": "sandvet", "version": r.Sandvet, "rules": rules}}, "results": results}},
	})
}

// sarifText escapes brackets, which SARIF reads as links.
func sarifText(text string) object {
	return object{"text": strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`).Replace(safetext.Shorten(safetext.Line(text), 1000))}
}
