package verdict

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Input is one file that a check was given or found. With neither Skipped nor Problem, it was read.
type Input struct {
	File    string   `json:"file"`
	Format  string   `json:"format,omitempty"`
	Skipped string   `json:"skipped,omitempty"`
	Problem *Finding `json:"problem,omitempty"`
}

// AnyProblem reports whether a file could not be read, which fails the run whatever the others hold.
func AnyProblem(inputs []Input) bool {
	return slices.ContainsFunc(inputs, func(input Input) bool { return input.Problem != nil })
}

// Problems returns an error for each file that could not be read.
func Problems(inputs []Input) (err error) {
	for _, input := range inputs {
		if problem := input.Problem; problem != nil {
			err = errors.Join(err, BadInput(problem.Position, problem.Message, problem.Fix))
		}
	}
	return err
}

// NothingFound returns the error for inputs that gave no workload: each one's problem, or else what became of them.
func NothingFound(inputs []Input) (err error) {
	const mostListed = 20
	var fates []string
	for _, input := range inputs {
		switch {
		case input.Problem != nil:
		case input.Skipped != "":
			fates = append(fates, fmt.Sprintf("%s (skipped: %s)", input.File, input.Skipped))
		default:
			fates = append(fates, input.File+" (only settings, for --context)")
		}
	}
	if len(fates) > mostListed {
		fates = append(fates[:mostListed], fmt.Sprintf("%d more", len(fates)-mostListed))
	}
	if err = Problems(inputs); err == nil || len(fates) > 0 {
		problem := strings.TrimSuffix("no workload was found in "+strings.Join(fates, ", "), " in ")
		err = errors.Join(err,
			BadUsage(problem,
				"name an OCI config.json, `docker inspect` output, a `docker run` line, "+
					"a Compose file or Kubernetes manifests"))
	}
	return err
}
