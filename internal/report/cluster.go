package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// editProblems lists what got through before what showed nothing, and leaves out what only follows from another
// problem.
func editProblems(subject *verdict.Subject) (problems []Problem) {
	for _, outcome := range []verdict.Admission{verdict.Accepted, verdict.Undecided} {
		for _, edit := range subject.Mutations {
			if edit.Cluster != outcome || edit.Waived || edit.NotRun {
				continue
			}
			message := fmt.Sprintf("%s (%s)", edit.Message, strings.Join(edit.Expected, ", "))
			problems = append(problems, Problem{
				Subject: subject.Name, Kind: "mutation", ID: edit.ID, Outcome: string(outcome),
				Finding: verdict.Finding{Message: message, Fix: edit.Fix, Position: subject.Position},
				control: append(slices.Clone(edit.Expected), "")[0], isEdit: true,
			})
		}
	}
	return problems
}

// clusterFacts say where the Pod went, what became of the edits, and what refused them.
func clusterFacts(subject *verdict.Subject) []fact {
	cluster := subject.Cluster
	facts := []fact{{"cluster", fmt.Sprintf("%s, namespace %s; the unedited Pod: %s", cluster.Server, cluster.Namespace,
		cluster.Baseline)}}
	outcomes, refusers := map[string]int{}, map[string]int{}
	for _, edit := range subject.Mutations {
		outcomes[editOutcome(edit)]++
		if edit.By != "" {
			refusers[edit.By]++
		}
	}
	tally := func(counts map[string]int, format string, keys ...string) (parts []string) {
		for _, key := range keys {
			if counts[key] > 0 {
				parts = append(parts, fmt.Sprintf(format, counts[key], key))
			}
		}
		return parts
	}
	if len(subject.Mutations) > 0 {
		parts := tally(outcomes, "%d %s", string(verdict.Refused), string(verdict.Neutralised), string(verdict.Waived),
			string(verdict.Accepted), string(verdict.Undecided))
		facts = append(facts, fact{"edits",
			fmt.Sprintf("of %d: %s", len(subject.Mutations), strings.Join(parts, ", "))})
	}
	for _, line := range tally(refusers, "%d by %s", slices.Sorted(maps.Keys(refusers))...) {
		facts = append(facts, fact{"refused", line})
	}
	return facts
}

func editOutcome(edit verdict.Mutation) string {
	if edit.Waived {
		return string(verdict.Waived)
	}
	return string(edit.Cluster)
}

func clusterShortfall(subject *verdict.Subject) string {
	accepted := 0
	for _, edit := range subject.Mutations {
		if edit.Cluster == verdict.Accepted && !edit.Waived {
			accepted++
		}
	}
	switch {
	case subject.Cluster.Baseline != verdict.Accepted:
		return "the cluster did not accept the unedited Pod, so no refusal proves anything"
	case accepted > 0:
		return fmt.Sprintf("the cluster accepts %d of %d hostile edits", accepted, len(subject.Mutations))
	case subject.Cluster.Problem != nil:
		return subject.Cluster.Problem.Message
	default:
		return "not every hostile edit was shown to be refused"
	}
}

// writeEdits gives each edit that got through one line, since there can be a hundred. A cause that many share, such as
// a webhook that is down, is said once.
func writeEdits(s *screen, problems []Problem) {
	done := map[string]bool{}
	for _, first := range problems {
		if done[first.Outcome+first.Fix] {
			continue
		}
		done[first.Outcome+first.Fix] = true
		group := slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool {
			return p.Outcome != first.Outcome || p.Fix != first.Fix
		})
		s.line()
		if first.Outcome == string(verdict.Accepted) {
			for _, each := range group {
				s.line("  ", s.paint(red, each.Outcome),
					s.paint(plain, fmt.Sprintf("  %-32s %s", each.ID, each.Message)))
			}
		} else {
			s.line("  ", s.paint(red, first.Outcome), "  ", s.paint(plain, first.ID))
			s.paragraph("      ", first.Message)
		}
		if first.Outcome != string(verdict.Accepted) && len(group) > 1 {
			s.paragraph("      and: ", strings.Join(IDsOf(group[1:]), ", "))
		}
		s.paragraph("      fix: ", first.Fix)
	}
}
