package format

import (
	"cmp"
	"sync"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
)

// wordings pick each format's words from a control's fixes. Any other format takes those of `docker run`.
var wordings = map[string]control.Wording{
	OCI:        func(fix control.Fix) string { return cmp.Or(fix.OCI, fix.Files) },
	DockerRun:  func(fix control.Fix) string { return cmp.Or(fix.Docker, fix.Files) },
	Compose:    func(fix control.Fix) string { return cmp.Or(fix.Compose, fix.Files) },
	Kubernetes: func(fix control.Fix) string { return cmp.Or(fix.Kubernetes, fix.Files) },
}

type classFixes struct {
	class *spec.Class
	fixes map[string]string
}

var lastFixes sync.Map

// fixesFor remembers its last answer for each format, since workloads come one class after another.
func fixesFor(format string, class *spec.Class) map[string]string {
	if last, ok := lastFixes.Load(format); ok && last.(classFixes).class == class {
		return last.(classFixes).fixes
	}
	wording, hasOwn := wordings[format]
	if !hasOwn {
		wording = wordings[DockerRun]
	}
	fixes := control.Fixes(wording, class)
	lastFixes.Store(format, classFixes{class, fixes})
	return fixes
}
