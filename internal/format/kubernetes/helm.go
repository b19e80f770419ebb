package kubernetes

import (
	"regexp"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// HelmAction matches a Helm template.
var HelmAction = regexp.MustCompile(`\{\{-?\s*(\.[A-Z]|\$|(include|template|if|range|with|define|toYaml|tpl|end)\b)`)

// UnrenderedHelm is the error for one.
func UnrenderedHelm(at verdict.Position) error {
	return format.Incomplete{Err: verdict.BadInput(at, "this is a Helm template that has not been rendered",
		"check what it gives: `helm template . | sandvet check -`")}
}
