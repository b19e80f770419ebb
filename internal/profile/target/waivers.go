package target

import (
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandvet/sandvet/internal/verdict"
)

// The states of a waiver.
const (
	used    = "used"
	unused  = "unused"
	expired = "expired"
)

const ruleExpired = "expired-waiver"

// Waive marks the findings that each waiver covers. One that has expired covers nothing, and fails its control.
func Waive(subject *verdict.Subject, waivers []verdict.Waiver, now time.Time) {
	hasExpired := func(waiver verdict.Waiver) bool {
		return waiver.Expires != "" && now.UTC().Format(time.DateOnly) > waiver.Expires
	}
	addConsequences(subject, slices.DeleteFunc(slices.Clone(waivers), hasExpired))
	for _, waiver := range waivers {
		control := subject.Control(waiver.Control)
		waiver.State = unused
		if hasExpired(waiver) {
			waiver.State = expired
			control.Add(verdict.Finding{
				Rule: ruleExpired, Result: verdict.Fail, Position: waiver.Position,
				Message: "this waiver expired after " + waiver.Expires,
				Fix:     "fix what it covered and remove it, or review it and give it a new date",
			})
		}
		for i, finding := range control.Findings {
			if waiver.State != expired && covers(waiver, control.ID, finding) {
				control.Findings[i].Waived, waiver.State = true, used
			}
		}
		control.Waived = len(control.Findings) > 0 &&
			!slices.ContainsFunc(control.Findings, func(f verdict.Finding) bool { return !f.Waived })
		subject.Waivers = append(subject.Waivers, waiver)
	}
}

func covers(waiver verdict.Waiver, control string, finding verdict.Finding) bool {
	return waiver.Control == control && finding.Rule != ruleExpired &&
		(waiver.Match == "" || slices.ContainsFunc(finding.About, func(name string) bool {
			return Matches(waiver.Match, name)
		}))
}

// Matches reports whether a name is the pattern itself, or fits it as a glob. A path with ".." in it may lead anywhere,
// so no glob fits that.
func Matches(pattern, name string) bool {
	if name == "" || slices.Contains(strings.Split(name, "/"), "..") {
		return name == pattern
	}
	fits, _ := doublestar.Match(pattern, name) // what is no glob can still be a name
	return fits || name == pattern
}

// addConsequences keeps a waiver to its own control: what the waived setting does to another needs a waiver of its own.
func addConsequences(subject *verdict.Subject, waivers []verdict.Waiver) {
	for _, control := range subject.Controls {
		for _, cause := range control.Findings {
			if !slices.ContainsFunc(waivers, func(w verdict.Waiver) bool { return covers(w, control.ID, cause) }) {
				continue
			}
			for _, effect := range cause.Consequences {
				effect.Message, effect.Position = cause.Message+", which is waived; but "+effect.Message, cause.Position
				effect.About = slices.Concat(effect.About, cause.About)
				subject.Control(effect.Control).Add(effect.Finding)
			}
		}
	}
}
