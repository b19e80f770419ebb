//go:build live || cluster

package e2e

import (
	"path/filepath"
	"strings"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

const imageInWeakFiles = "registry.example/agent@sha256:" +
	"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

// fixWeakFiles copies those that the tests of `fix` have, with another image, and fixes each.
func (p *project) fixWeakFiles(pattern, image string) (names []string) {
	weak := &project{dir: filepath.Join(module.Source(), "internal/command/fix/testdata/weak")}
	for _, path := range testkit.Must(filepath.Glob(weak.path(pattern))) {
		name := filepath.Base(path)
		p.write(name, strings.NewReplacer(imageInWeakFiles, image, "${MEMORY:-1g}", "1g").Replace(weak.read(name)))
		arguments := []string{"fix", "--write", "--replace", name}
		for _, subject := range p.sandvet("check", name, "--format", "json").report().Subjects {
			arguments = append(arguments, "--workload", subject.Name)
		}
		fixed := p.sandvet(arguments...)
		assert.Assert(p.t, strings.Contains(fixed.stderr, "wrote 1 file"), fixed)
		names = append(names, name)
	}
	assert.Assert(p.t, len(names) > 0)
	return names
}
