package report

import (
	"fmt"
	"strings"

	"github.com/sandvet/sandvet/internal/launch"
	"github.com/sandvet/sandvet/internal/verdict"
)

// fact is one labelled line about a subject.
type fact struct{ label, text string }

// factsOf returns what was checked and how many held, for the renderers that people read.
func (r *Report) factsOf(subject *verdict.Subject) (facts []fact) {
	if subject.ImageReference != "" {
		facts = append(facts, fact{"image", strings.TrimSpace(subject.ImageReference + "  " + launch.ShortDigest(subject.Image))})
	}
	if runtime := subject.Runtime; runtime != nil {
		facts = append(facts, fact{"runtime", fmt.Sprintf("%s %s  (files hashed: %d)", runtime.Path, strings.Join(runtime.Flags, " "), len(runtime.Files))})
	}
	if host := r.Host; host != nil && host.Cgroup != "" {
		facts = append(facts, fact{"host", fmt.Sprintf("%s, Linux %s, cgroup %s", host.Name, host.Kernel, host.Cgroup)})
	}
	if total := len(subject.Controls); total > 0 {
		facts = append(facts, fact{"controls", fmt.Sprintf("%d of %d pass", total-len(subject.FailedControls()), total)})
	}
	if len(subject.Mutations) > 0 {
		facts = append(facts, fact{"mutations", tallyMutations(subject.Mutations)})
	}
	if len(subject.Fixtures) > 0 {
		facts = append(facts, fact{"fixtures", r.tallyFixtures(subject.Fixtures)})
	}
	return facts
}

func tallyMutations(mutations []verdict.Mutation) string {
	if mutations[0].NotRun {
		return "not run: they need a spec that passes every control"
	}
	denied := 0
	for _, mutation := range mutations {
		if mutation.Denied {
			denied++
		}
	}
	return fmt.Sprintf("%d of %d denied by exactly the expected controls", denied, len(mutations))
}

func (r *Report) tallyFixtures(fixtures []verdict.Fixture) string {
	var enforced, counted, filtered, blocked int
	var obstacle string
	for _, fixture := range fixtures {
		switch {
		case fixture.Skipped == verdict.SkipFiltered:
			filtered++
		case r.counts(fixture):
			if counted++; fixture.Verdict == verdict.Enforced {
				enforced++
			} else if !fixture.Started() {
				blocked, obstacle = blocked+1, fixture.Message
			}
		}
	}
	tally := fmt.Sprintf("%d of %d enforced", enforced, counted)
	if filtered > 0 {
		tally += fmt.Sprintf("; --only left out %d", filtered)
	}
	if obstacle != "" {
		tally += fmt.Sprintf("; %d not run: %s", blocked, obstacle)
	}
	return tally
}

// detailOf is a fixture's message, with what qualifies it.
func (r *Report) detailOf(fixture verdict.Fixture) string {
	detail := fixture.Message
	if fixture.DeniedBy != "" && fixture.Verdict == verdict.Enforced {
		detail += " (denied by the " + fixture.DeniedBy + ")"
	}
	if !r.counts(fixture) {
		detail = "(informational) " + detail
	}
	return detail
}

func scalingOf(subject *verdict.Subject) string {
	var scaled []string
	for _, fixture := range subject.Fixtures {
		if fixture.Scaled != "" {
			scaled = append(scaled, fixture.Scaled)
		}
	}
	if len(scaled) == 0 {
		return ""
	}
	return "Scaled: " + strings.Join(scaled, ", ") + "."
}

// meaning says what a status does and does not allow.
func meaning(status verdict.Status) string {
	switch status {
	case verdict.Admitted:
		return "every mandatory restriction was demonstrated on this host"
	case verdict.Partial:
		return "all that ran held, but --only never admits"
	case verdict.Passed:
		return "static only; `sandvet verify` shows what a host really enforces"
	case verdict.Failed:
		return "this must not be launched"
	default:
		return "do not launch tasks of this class here"
	}
}

func statusOf(subject *verdict.Subject) string {
	if subject.Denial != "" {
		return fmt.Sprintf("%s (%s)", subject.Status, subject.Denial)
	}
	return string(subject.Status)
}
