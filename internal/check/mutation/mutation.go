// Package mutation holds the hostile edits that a passing launch spec is put through, each with the exact controls
// that must deny it. Start with Core.
package mutation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Mutation is one hostile change to a passing spec.
type Mutation struct {
	ID string
	// Since is the first revision of the catalogue that has the mutation. It is 0 for a user's own.
	Since int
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
		result := verdict.Mutation{
			ID: mutation.ID, Controls: []string{}, Expected: InControlOrder(mutation.DeniedBy),
			Position: mutation.Position,
		}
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
	result.Expected = m.expected(result.Controls)
	expected := strings.Join(result.Expected, ", ")
	switch {
	case len(result.Controls) == 0 && mutant.Equal(base): // the base passes, so what is denied has changed
		result.Message = "the edit changes nothing"
	case len(result.Controls) == 0:
		result.Message = fmt.Sprintf("no control denies it, and %s should", expected)
	case !slices.Equal(result.Controls, result.Expected):
		result.Message = fmt.Sprintf("it is denied by %s, not by exactly %s", strings.Join(result.Controls, ", "),
			expected)
	default:
		result.Denied = true
	}
}

// expected lists the controls that must deny the mutation, given those that do. A user's own need not name a control
// that came after the first revision, since its profile may be older than that control.
func (m Mutation) expected(objecting []string) []string {
	ids := slices.Clone(m.DeniedBy)
	for _, id := range objecting {
		if found, _ := control.Find(id); m.Since == 0 && found.Since > check.First {
			ids = append(ids, id)
		}
	}
	return InControlOrder(ids)
}

// Expected is DeniedBy in report order, as it is judged on this base, which need not be pinned.
func (m Mutation) Expected(base *spec.Spec, class *spec.Class) []string {
	if m.Since > 0 {
		return m.expected(nil)
	}
	mutant, err := Apply(base, m.Edits(base))
	if err != nil {
		return m.expected(nil) // trying it reports the error
	}
	already := control.Failed(base, class)
	return m.expected(slices.DeleteFunc(control.Failed(mutant, class),
		func(id string) bool { return slices.Contains(already, id) }))
}

// Beside returns built-in mutations and then a user's own. Where a later release has taken an ID of the user's, the
// built-in one steps aside, to an ID that no profile can write.
func Beside(builtIn, own []Mutation) []Mutation {
	all := slices.Concat(builtIn, own)
	for i := range builtIn {
		if all[i].Since > check.First && slices.Contains(IDs(own), all[i].ID) {
			all[i].ID = "builtin_" + all[i].ID
		}
	}
	return all
}

// InControlOrder sorts control IDs as reports list them.
func InControlOrder(ids []string) []string {
	order := control.IDs()
	return slices.Compact(slices.SortedFunc(slices.Values(ids), func(a, b string) int {
		return slices.Index(order, a) - slices.Index(order, b)
	}))
}

func by(controls ...string) []string { return controls }

// always is for edits that are the same for every class.
func always(edits ...Edit) func(*spec.Spec) []Edit {
	return func(*spec.Spec) []Edit { return edits }
}
