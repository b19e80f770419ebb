package target

import (
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/verdict"
)

// The states of a waiver.
const (
	used    = "used"
	unused  = "unused"
	expired = "expired"
)

// Waive marks the findings that each waiver covers. One that has expired covers nothing, and fails its control.
func Waive(subject *verdict.Subject, waivers []verdict.Waiver, now time.Time) {
	for _, waiver := range waivers {
		control := &subject.Controls[slices.IndexFunc(subject.Controls, func(c verdict.Control) bool { return c.ID == waiver.Control })]
		waiver.State = unused
		if waiver.Expires != "" && now.UTC().Format(time.DateOnly) > waiver.Expires {
			waiver.State, control.Result, control.Note = expired, verdict.Fail, ""
			control.Findings = append(control.Findings, verdict.Finding{
				Rule: ruleExpired, Result: verdict.Fail, Position: waiver.Position,
				Message: "this waiver expired after " + waiver.Expires, Fix: "mend what it covered and remove it, or review it and give it a new date",
			})
		}
		for i, finding := range control.Findings {
			if waiver.State != expired && finding.Rule != ruleExpired && (waiver.Match == "" || slices.Contains(finding.About, waiver.Match)) {
				control.Findings[i].Waived, waiver.State = true, used
			}
		}
		control.Waived = len(control.Findings) > 0 && !slices.ContainsFunc(control.Findings, func(f verdict.Finding) bool { return !f.Waived })
		subject.Waivers = append(subject.Waivers, waiver)
	}
}

const ruleExpired = "expired-waiver"
