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

type fixesKey struct {
	format string
	class  *spec.Class
}

var fixesMade sync.Map

// fixesFor remembers its answers, since every workload of a format asks for the same one.
func fixesFor(format string, class *spec.Class) map[string]string {
	key := fixesKey{format, class}
	if made, ok := fixesMade.Load(key); ok {
		return made.(map[string]string)
	}
	wording, hasOwn := wordings[format]
	if !hasOwn {
		wording = wordings[DockerRun]
	}
	fixes := control.Fixes(wording, class)
	fixesMade.Store(key, fixes)
	return fixes
}
