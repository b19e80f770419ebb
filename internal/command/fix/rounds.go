package fix

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/command/fix/round"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/document/yamledit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// retreats are what to leave alone, in turn, in a workload that the edits have given a new finding. Naming the runtime
// brings its flags into view, and a read-only root needs a /tmp.
var retreats = [][]control.ID{
	{control.Runtime, control.Fallback}, {control.Rootfs}, {control.Runtime, control.Fallback, control.Rootfs},
}

var errUnsettled = errors.New("the edits did not settle, so none was made; report this as a bug in sandvet")

// withoutNewFindings returns the last round, which made no edit, and the edited texts. It gives up edits until none
// adds a finding, or reaches a workload that was not chosen.
func (j *job) withoutNewFindings(ctx context.Context, first reading) (*round.Round, map[string]string, error) {
	tries := make([]int, len(j.before))
	for range 2*len(retreats) + 3 {
		last, texts, err := j.editUntilDone(ctx, first)
		if err != nil {
			return nil, nil, err
		}
		isSettled, reached := true, map[string]bool{}
		for i, before := range j.before {
			choice, after := &j.choices[i], last.Subjects[i]
			switch {
			case !hasMore(after, before) && (choice.IsEdited || !hasMore(before, after)):
				continue
			case !choice.IsEdited:
				reached[before.File] = true
			case tries[i] < len(retreats):
				choice.Leave = retreats[tries[i]]
				tries[i]++
			default:
				choice.IsEdited = false
			}
			isSettled = false
		}
		if isSettled {
			return last, texts, nil
		}
		for i, before := range j.before {
			j.choices[i].IsEdited = j.choices[i].IsEdited && !reached[before.File]
		}
	}
	return nil, nil, errUnsettled
}

// editUntilDone goes round again for what one edit brings to light.
func (j *job) editUntilDone(ctx context.Context, first reading) (*round.Round, map[string]string, error) {
	const mostRounds = 64
	now, texts := first, map[string]string{}
	for range mostRounds {
		files := yamledit.NewFiles(func(path string) string { return cmp.Or(texts[path], j.editable.Text(path)) })
		this := &round.Round{Rules: j.rules, Files: files, Workloads: now.Workloads, Subjects: now.subjects,
			Choices: j.choices}
		this.Edit(false)
		edited, err := files.Apply()
		if err != nil || j.pins.err != nil || len(edited) == 0 {
			return this, texts, cmp.Or(j.pins.err, err)
		}
		maps.Copy(texts, edited)
		now, err = j.read(ctx, texts)
		if err != nil || len(now.Workloads) != len(j.before) {
			return nil, nil, cmp.Or(err, whyUnread(edited))
		}
	}
	return nil, nil, errUnsettled
}

// whyUnread is for edited files that no longer have the same workloads.
func whyUnread(edited map[string]string) error {
	for _, path := range slices.Sorted(maps.Keys(edited)) {
		if len(edited[path]) > document.MaxCodeBytes {
			return verdict.BadInput(verdict.Position{File: path},
				"with the edits it would be past the limit on a file's size, so none was made", "split it")
		}
	}
	return errUnsettled
}

// hasMore reports whether one subject breaks a rule that the other does not. Messages may differ, as in what they
// count.
func hasMore(subject, other verdict.Subject) bool {
	return slices.ContainsFunc(subject.Controls, func(outcome verdict.Control) bool {
		return slices.ContainsFunc(outcome.Findings, func(finding verdict.Finding) bool {
			return outcome.Objects(finding, false) && !control.RuleOf(outcome.ID, finding).BrokenIn(&other)
		})
	})
}
