// Package mutation holds the hostile edits that a passing launch spec is put through, each with the exact controls
// that must deny it. Start with Core.
package mutation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Mutation is one hostile change to a passing spec.
type Mutation struct {
	ID string
	// Does says what the change is, as a verb phrase.
	Does string
	// DeniedBy is written down and never computed: that is what makes it a test of the controls.
	DeniedBy []string
	// Edits may read the base for an index or a limit. It must not read a digest, or generated tests would change
	// with the lock.
	Edits func(base *spec.Spec) []Edit
	// Position is where the profile defines a user's own mutation.
	Position verdict.Position
}

// BuiltIn lists the mutations that every class gets, the ten core ones first.
func BuiltIn() []Mutation {
	return slices.Concat(Core, runtimeMutations, privilegeMutations, isolationMutations, dataMutations, limitMutations)
}

// IDs lists the mutations' IDs.
func IDs(mutations []Mutation) []string {
	ids := make([]string, len(mutations))
	for i, mutation := range mutations {
		ids[i] = mutation.ID
	}
	return ids
}

// TryAll puts the base through each mutation. If the base already fails, none is run: a denial would prove nothing.
func TryAll(mutations []Mutation, base *spec.Spec, class *spec.Class) []verdict.Mutation {
	baseFails := control.Failed(base, class)
	results := make([]verdict.Mutation, len(mutations))
	for i, mutation := range mutations {
		result := verdict.Mutation{ID: mutation.ID, Controls: []string{}, Expected: InControlOrder(mutation.DeniedBy), Position: mutation.Position}
		if len(baseFails) > 0 {
			result.NotRun, result.Message = true, "the unedited spec already fails "+strings.Join(baseFails, ", ")
		} else {
			mutation.try(base, class, &result)
		}
		results[i] = result
	}
	return results
}

func (m Mutation) try(base *spec.Spec, class *spec.Class, result *verdict.Mutation) {
	mutant, err := Apply(base, m.Edits(base))
	if err != nil {
		result.Message = err.Error()
		return
	}
	result.Controls = control.Failed(mutant, class)
	expected := strings.Join(result.Expected, ", ")
	switch {
	case mutant.Equal(base):
		result.Message = "the edit changes nothing"
	case len(result.Controls) == 0:
		result.Message = fmt.Sprintf("no control denies it, and %s should", expected)
	case !slices.Equal(result.Controls, result.Expected):
		result.Message = fmt.Sprintf("it is denied by %s, not by exactly %s", strings.Join(result.Controls, ", "), expected)
	default:
		result.Denied = true
	}
}

// InControlOrder sorts control IDs as reports list them.
func InControlOrder(ids []string) []string {
	order := control.IDs()
	return slices.Compact(slices.SortedFunc(slices.Values(ids), func(a, b string) int { return slices.Index(order, a) - slices.Index(order, b) }))
}

func by(controls ...string) []string { return controls }

// always is for edits that are the same for every class.
func always(edits ...Edit) func(*spec.Spec) []Edit {
	return func(*spec.Spec) []Edit { return edits }
}
