package gen

import (
	"context"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// clusterTests is the data for the file that has a test for each edit of a Pod.
type clusterTests struct {
	Edits []podedit.Edit
	// IsForAll is for a suite that does not list its classes with Pods.
	IsForAll bool
}

// classesWithPods names those that have a Pod or a `kubernetes` key. Where a target cannot be read, or is not to be,
// the class stays as it was recorded. No decision rests on this: it only says which tests are written.
func classesWithPods(
	ctx context.Context, read *profile.Profile, classes []*profile.Class, options Options, recorded record,
) (names []string) {
	isPod := func(workload *format.Workload) bool { return kubernetes.SourceOf(workload) != nil }
	for _, class := range classes {
		hadPod := slices.Contains(recorded.WithPods, class.Name)
		hasPod := func(declared profile.Target) bool {
			if !options.ReadTargets {
				return hadPod
			}
			found := target.Read(ctx, declared, nil, read.Path, &class.Class, time.Now())
			return slices.ContainsFunc(found.Workloads, isPod) || hadPod && verdict.AnyProblem(found.Inputs)
		}
		if class.Kubernetes != (spec.Kubernetes{}) || slices.ContainsFunc(class.Targets, hasPod) {
			names = append(names, class.Name)
		}
	}
	return names
}
