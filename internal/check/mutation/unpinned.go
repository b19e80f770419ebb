package mutation

import (
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// TryAllUnpinned is TryAll for a class whose builds of the runtime are not known yet. A mutation needs a spec that
// passes, so each edits a copy that approves an example build. No result and no sandbox is ever held to that build.
func TryAllUnpinned(mutations []Mutation, base spec.Spec, class spec.Class) []verdict.Mutation {
	example := []spec.Build{{"runsc": spec.DigestOf(nil)}}
	base.Runtime.Builds, class.Runtime.Builds = example, example
	return TryAll(mutations, &base, &class)
}
