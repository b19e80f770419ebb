package fix

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// retreats are what to leave alone, in turn, in a workload that the edits have given a new finding. Naming the runtime
// brings its flags into view, and a read-only root needs a /tmp.
var retreats = [][]string{{"runtime", "fallback"}, {"rootfs"}, {"runtime", "fallback", "rootfs"}, control.IDs()}

var errUnsettled = errors.New("the edits did not settle, so none was made; report this as a bug in sandvet")

// withoutNewFindings returns the edited texts. It gives up edits until none adds a finding, or reaches a workload that
// was not chosen.
func (j *job) withoutNewFindings(ctx context.Context, texts map[string]string) (map[string]string, error) {
	tries := make([]int, len(j.before))
	for range len(retreats) + 3 {
		edited, after, err := j.editUntilDone(ctx, texts)
		if err != nil {
			return nil, err
		}
		isSettled := true
		for i := range j.before {
			switch {
			case !j.isHarmed(i, after):
				continue
			case j.chosen[i] && tries[i] < len(retreats):
				j.leave[i] = retreats[tries[i]]
				tries[i]++
			default:
				if err := j.leaveSharersOf(ctx, i, texts); err != nil {
					return nil, err
				}
			}
			isSettled = false
		}
		if isSettled {
			return edited, nil
		}
	}
	return texts, nil
}

func (j *job) isHarmed(i int, after []verdict.Subject) bool {
	return hasMore(after[i], j.before[i]) || !j.chosen[i] && hasMore(j.before[i], after[i])
}

// leaveSharersOf tries each workload of a file by itself, to find those whose edits reach another through an anchor,
// `extends` or an array.
func (j *job) leaveSharersOf(ctx context.Context, harmed int, texts map[string]string) error {
	for i, subject := range j.before {
		if !j.chosen[i] || subject.File != j.before[harmed].File {
			continue
		}
		trial := *j
		trial.chosen = make([]bool, len(j.chosen))
		trial.chosen[i] = true
		_, after, err := trial.editUntilDone(ctx, texts)
		if err != nil {
			return err
		} else if trial.isHarmed(harmed, after) {
			j.chosen[i], j.shared = false, append(j.shared, subject.Name)
		}
	}
	return nil
}

// editUntilDone goes round again for what one edit brings to light.
func (j *job) editUntilDone(ctx context.Context, texts map[string]string,
) (map[string]string, []verdict.Subject, error) {
	const mostRounds = 8
	for range mostRounds {
		found, err := j.read(ctx, texts)
		if err != nil || len(found.Workloads) != len(j.before) {
			return nil, nil, cmp.Or(err, errUnsettled)
		}
		edits, subjects := format.NewEdits(texts), make([]verdict.Subject, len(j.before))
		for i, workload := range found.Workloads {
			subjects[i] = workload.Subject(j.class)
			if workload.Fixer != nil && j.chosen[i] {
				workload.Fixer(&format.Repair{
					Edits: edits, Subject: &subjects[i], Class: j.class, Pin: j.pins.digestOf, Leave: j.leave[i],
				})
			}
		}
		edited, err := edits.Apply()
		if err != nil || j.pins.err != nil {
			return nil, nil, cmp.Or(j.pins.err, err)
		} else if maps.Equal(edited, texts) {
			return texts, subjects, nil
		}
		texts = edited
	}
	return nil, nil, errUnsettled
}

// hasMore reports whether one subject breaks a rule that the other does not. Messages may differ, as in what they
// count.
func hasMore(subject, other verdict.Subject) bool {
	return slices.ContainsFunc(subject.Controls, func(outcome verdict.Control) bool {
		return slices.ContainsFunc(outcome.Findings, func(finding verdict.Finding) bool {
			sameRule := func(theirs verdict.Finding) bool { return theirs.Rule == finding.Rule }
			return outcome.Objects(finding, false) && !slices.ContainsFunc(other.Control(outcome.ID).Findings, sameRule)
		})
	})
}
