package target

import (
	"os"
	"slices"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Ambient is all that reading a target took from its user, apart from files. With it, a process that sudo started reads
// the target just as that user did, and runs nothing. It may hold secrets.
type Ambient struct {
	// Set and Unset are the variables that the target's files asked for, and no others.
	Set   map[string][]byte
	Unset []string
	// Output is what the target's command printed, unless there is a Failure. Note says how it was run.
	Output  []byte
	Failure *verdict.Finding
	Note    string
}

// Changed is the problem with a target that needs something which its Ambient does not have.
func Changed() *verdict.Finding {
	return &verdict.Finding{
		Message: "this target changed after the runner's user read it, or that user cannot read all of it",
		Fix:     "let that user read its files, and change none while the step runs",
	}
}

// record looks a variable up in this process.
func (a *Ambient) record(name string) (string, bool) {
	value, isSet := os.LookupEnv(name)
	if isSet {
		a.Set[name] = []byte(value)
	} else if !slices.Contains(a.Unset, name) {
		a.Unset = append(a.Unset, name)
	}
	return value, isSet
}

// replay looks a variable up in what was recorded. One that never was must not pass for unset, and take its default.
func (a *Ambient) replay(unknown *bool) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, isSet := a.Set[name]
		*unknown = *unknown || !isSet && !slices.Contains(a.Unset, name)
		return string(value), isSet
	}
}
