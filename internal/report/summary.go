package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// fact is one labelled line about a subject.
type fact struct{ label, text string }

// factsOf returns what was checked and how many held, for the renderers that people read.
func (r *Report) factsOf(subject *verdict.Subject) (facts []fact) {
	if subject.Format != "" && subject.Format != format.Running {
		facts = append(facts, fact{"from", fmt.Sprintf("%s (%s)", subject.Position, subject.Format)})
	}
	if subject.Class != "" {
		facts = append(facts, fact{"class", subject.Class})
	}
	for _, loosening := range Loosened(subject) {
		facts = append(facts, fact{"loosened", loosening.String()})
	}
	if subject.ImageReference != "" {
		facts = append(facts, fact{
			"image", strings.TrimSpace(subject.ImageReference + "  " + spec.ShortDigest(subject.Image)),
		})
	}
	if runtime := subject.Runtime; runtime != nil {
		facts = append(facts, fact{
			"runtime", fmt.Sprintf("%s %s  (files hashed: %d)", runtime.Path, strings.Join(runtime.Flags, " "),
				len(runtime.Files)),
		})
	}
	if host := r.Host; host != nil && host.Cgroup != "" && (isLive(subject) || subject.Format == format.Running) {
		facts = append(facts, fact{
			"host", strings.TrimSuffix(fmt.Sprintf("%s, Linux %s, cgroup %s, Docker %s", host.Name, host.Kernel,
				host.Cgroup, host.Docker), ", Docker "),
		})
	}
	if len(subject.Controls) > 0 {
		facts = append(facts, fact{"controls", tallyControls(subject.Controls)})
	}
	if subject.Cluster != nil {
		facts = append(facts, clusterFacts(subject)...)
	} else if len(subject.Mutations) > 0 {
		facts = append(facts, fact{"mutations", tallyMutations(subject.Mutations)})
	}
	if len(subject.Fixtures) > 0 {
		facts = append(facts, fact{"fixtures", r.tallyFixtures(subject.Fixtures)})
	}
	for _, waiver := range subject.Waivers {
		facts = append(facts, fact{"waiver", describeWaiver(waiver)})
	}
	for _, control := range subject.Controls {
		for _, finding := range control.Findings {
			if finding.Waived {
				facts = append(facts, fact{"waived", control.ID + ": " + finding.Message})
			}
		}
	}
	return facts
}

// resultOf is a control's result as people should read it.
func resultOf(control verdict.Control) string {
	if control.Waived {
		return string(verdict.Waived)
	}
	return string(control.Result)
}

func tallyControls(controls []verdict.Control) string {
	counts := map[string]int{}
	for _, control := range controls {
		counts[resultOf(control)]++
	}
	tally := fmt.Sprintf("%d of %d pass", counts[string(verdict.Pass)], len(controls))
	if count := counts[string(verdict.Waived)]; count > 0 {
		tally += fmt.Sprintf("; %d waived", count)
	}
	if count := counts[string(verdict.Elsewhere)]; count > 0 {
		tally += fmt.Sprintf("; %d elsewhere, since this format has no field for them", count)
	}
	return tally
}

func describeWaiver(waiver verdict.Waiver) string {
	text := waiver.Control
	if waiver.Match != "" {
		text += " for " + waiver.Match
	}
	if waiver.Expires != "" {
		text += " until " + waiver.Expires
	}
	return fmt.Sprintf("%s (%s): %s", text, waiver.State, waiver.Reason)
}

// notesOf returns all that qualifies a subject's results.
func notesOf(subject *verdict.Subject) (notes []string) {
	if scaling := scalingOf(subject); scaling != "" {
		notes = append(notes, scaling)
	}
	for _, control := range subject.Controls {
		if control.Note != "" && subject.Format != "" && !isLive(subject) {
			notes = append(notes, "Of "+control.ID+": "+control.Note+".")
		}
	}
	return append(notes, subject.Notes...)
}

// inputLines say what was checked and what was skipped. Each list is cut at most lines.
func (r *Report) inputLines(most int) (lines []string) {
	var read, skipped []string
	for _, input := range r.Inputs {
		if input.Format != "" && input.Problem == nil {
			read = append(read, fmt.Sprintf("%s (%s)", input.File, input.Format))
		}
		if input.Skipped != "" {
			skipped = append(skipped, "Skipped in "+input.File+": "+input.Skipped)
		}
	}
	cut := func(list []string, what string) []string {
		if len(list) > most {
			return append(list[:most], fmt.Sprintf("and %d more %s, which --format json lists", len(list)-most, what))
		}
		return list
	}
	if len(read) > 0 {
		lines = append(lines, "Read "+strings.Join(cut(read, "files"), ", ")+".")
	}
	return append(lines, cut(skipped, "skipped")...)
}

// leftOutLines gives one line for each reason.
func (r *Report) leftOutLines() (lines []string) {
	verb, names := "Not launched", map[string][]string{}
	if !slices.ContainsFunc(r.LeftOut, func(each verdict.LeftOut) bool { return each.Class != "" }) {
		verb = "Not audited"
	}
	for _, each := range r.LeftOut {
		names[each.Why] = append(names[each.Why], each.Name)
	}
	for _, why := range slices.Sorted(maps.Keys(names)) {
		lines = append(lines, fmt.Sprintf("%s, since %s: %s.", verb, why, strings.Join(names[why], ", ")))
	}
	return lines
}

func tallyMutations(mutations []verdict.Mutation) string {
	if mutations[0].NotRun {
		return "not run: they need a spec that passes every control"
	}
	return fmt.Sprintf("%d of %d denied by exactly the expected controls", countDenied(mutations), len(mutations))
}

func countDenied(mutations []verdict.Mutation) (denied int) {
	for _, mutation := range mutations {
		if mutation.Denied {
			denied++
		}
	}
	return denied
}

func (r *Report) tallyFixtures(fixtures []verdict.Fixture) string {
	var enforced, counted, filtered, blocked, waived int
	var obstacle string
	for _, fixture := range fixtures {
		switch {
		case fixture.Skipped == verdict.SkipFiltered:
			filtered++
		case fixture.Skipped == verdict.SkipWaived:
			waived++
		case r.counts(fixture):
			counted++
			if fixture.Verdict == verdict.Enforced {
				enforced++
			} else if !fixture.Started() {
				blocked, obstacle = blocked+1, fixture.Message
			}
		}
	}
	tally := fmt.Sprintf("%d of %d enforced", enforced, counted)
	if filtered > 0 && len(r.Only) > 0 {
		tally += fmt.Sprintf("; --only left out %d", filtered)
	}
	if waived > 0 {
		tally += fmt.Sprintf("; %d not run, since their control is waived", waived)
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
	if len(fixture.Paths) > 0 {
		detail = "[" + strings.Join(fixture.Paths, ", ") + "] " + detail
	}
	if !r.counts(fixture) && fixture.Skipped != verdict.SkipWaived {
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
func meaning(subject *verdict.Subject) string {
	switch subject.Status {
	case verdict.Waived:
		return "it holds apart from its waivers, which is never an admission"
	case verdict.Admitted:
		return "every mandatory restriction was demonstrated on this host"
	case verdict.Partial:
		if subject.Node != "" {
			return "all that ran held, but a sample of the checks or of the nodes is never a pass"
		}
		return "all that ran held, but --only never admits"
	case verdict.Passed:
		if subject.Format == format.Running {
			return "it has what the controls ask for; `sandvet verify` shows whether that bites"
		}
		if subject.Cluster != nil {
			return "the cluster accepts this Pod and no hostile edit of it; what its nodes enforce is not shown"
		}
		return "static only; `sandvet verify` shows what a host really enforces"
	case verdict.Failed:
		return shortfall(subject)
	default:
		return "do not launch tasks of this class here"
	}
}

// shortfall does not say what to do about a subject, which may be a database, or a container that is running already.
func shortfall(subject *verdict.Subject) string {
	unmet := slices.DeleteFunc(slices.Clone(subject.Controls), func(c verdict.Control) bool { return c.Holds(false) })
	switch {
	case subject.Kind == verdict.Unread:
		return "it could not be read, so no control is shown"
	case len(unmet) > 0:
		return fmt.Sprintf("does not meet %d of %s", len(unmet), safetext.Count(len(subject.Controls), "control"))
	case subject.Cluster != nil:
		return clusterShortfall(subject)
	case slices.ContainsFunc(subject.Mutations, func(m verdict.Mutation) bool { return !m.Denied }):
		return "not every mutation is denied"
	default:
		return "not every check held"
	}
}

func statusOf(subject *verdict.Subject) string {
	if subject.Denial != "" {
		return fmt.Sprintf("%s (%s)", subject.Status, subject.Denial)
	}
	return string(subject.Status)
}
