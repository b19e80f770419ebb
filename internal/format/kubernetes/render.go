package kubernetes

import (
	_ "embed"

	"github.com/sandvet/sandvet/internal/format"
)

//go:embed kubernetes.tmpl
var podTemplate string

// Render prints the class as a Pod and its NetworkPolicy.
var Render = format.YAMLForm(podTemplate, nil)
