package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

const fixEdited = "verify it again, and use the report as it is written"

func objection(fix, format string, args ...any) *verdict.Finding {
	return &verdict.Finding{Message: safetext.Shorten(fmt.Sprintf(format, args...), 400), Fix: fix}
}

// ShowsAll reports whether this is a whole verification in which everything held.
func (r *Report) ShowsAll() bool { return r.Review(nil) == nil }

// Review decides a report again, and returns the first reason why it is not a whole verification in which everything
// held. It believes no status, and no list of what was required. The standard may be nil.
func (r *Report) Review(standard *Standard) *verdict.Finding {
	switch problems := r.Problems(); {
	case r.Host == nil:
		return objection("use a report of `sandvet verify`", "it is of a static check, which says nothing of any host")
	case r.TooNew() != nil:
		return r.TooNew()
	case len(problems) > 0:
		return &verdict.Finding{Message: strings.Join(IDsOf(problems), ", "), Fix: problems[0].Fix}
	case len(r.Only) > 0:
		return objection("verify it again, with no --only", "its report does not show every mandatory check")
	case r.Lock != nil && !r.GivenImage:
		return objection("run `sandvet lock`, commit sandvet.lock, and verify it again",
			"its report is of an image or a runtime that its lock did not pin")
	case r.Nodes.objection() != nil:
		return r.Nodes.objection()
	case !slices.ContainsFunc(r.Subjects, func(s verdict.Subject) bool { return isLive(&s) }):
		return objection(fixEdited, "its report has nothing that was launched")
	}
	if found := standard.coverage(r); found != nil {
		return found
	}
	for i := range r.Subjects {
		subject := &r.Subjects[i]
		class := standard.classOf(subject)
		found := cmp.Or(r.reviewSubject(subject, class), standard.mismatch(subject, class),
			Contradiction(subject, class))
		if found != nil {
			return found
		}
	}
	if status, _ := verdict.Overall(r.Subjects, true, r.Inputs...); status != r.Status {
		return objection(fixEdited, "its report says %s, and its results give %s", r.Status, status)
	}
	return nil
}

// TooNew objects to a report whose checks this release does not know.
func (r *Report) TooNew() *verdict.Finding {
	if r.Revision <= check.Revision {
		return nil
	}
	return objection("read it with the sandvet that wrote it, or a later one",
		"its report is of revision %d of the checks, and this sandvet knows only up to %d", r.Revision, check.Revision)
}

// CheckRevision returns the revision of the catalogue that the report is judged by.
func (r *Report) CheckRevision() int { return max(r.Revision, check.First) }

// OutOfDate objects to evidence that has expired, or is from the future. No report can give itself a longer life.
func (r *Report) OutOfDate(now time.Time) *verdict.Finding {
	switch {
	case r.Time.After(now.Add(ClockSkew)):
		return objection("set its clock, and verify it again", "its report is from the future")
	case !now.Before(r.Expires) || !now.Before(ExpiryOf(r.Time)):
		return objection("verify it again", "its evidence has expired")
	default:
		return nil
	}
}

// reviewSubject takes the subject's class where there is a profile, and otherwise nil.
func (r *Report) reviewSubject(subject *verdict.Subject, class *profile.Class) *verdict.Finding {
	name, live := subject.Label(), isLive(subject)
	required := requiredOf(subject, class, r.CheckRevision(), nil)
	decided := *subject
	verdict.Decide(&decided, required)
	switch {
	case !live && !isWorkload(subject):
		return objection(fixEdited, "the class %s was not launched", name)
	case !decided.Status.Held():
		return objection(fixEdited, "%s does not show %s", name, strings.Join(unshown(subject, required), ", "))
	case decided.Status != subject.Status:
		return objection(fixEdited, "%s says %s, and its results give %s", name, subject.Status, decided.Status)
	case live && (subject.Runtime == nil || len(subject.Runtime.Files) == 0):
		return objection(fixEdited, "%s names no runtime", name)
	case live && subject.Image == "" && !isWaived(subject, "image"):
		return objection(fixEdited, "%s names no image", name)
	}
	for _, control := range subject.Controls {
		covers := func(w verdict.Waiver) bool {
			inDate := w.Expires == "" || r.Time.UTC().Format(time.DateOnly) <= w.Expires
			return w.Control == control.ID && inDate && isWorkload(subject)
		}
		waived := slices.ContainsFunc(control.Findings, func(f verdict.Finding) bool { return f.Waived })
		if waived && !slices.ContainsFunc(subject.Waivers, covers) {
			return objection(fixEdited, "%s has no waiver for the control %s", name, control.ID)
		}
	}
	return nil
}

// unshown names what is required and did not hold. It only explains what Decide has found.
func unshown(subject *verdict.Subject, required verdict.Required) (names []string) {
	held := map[string]bool{}
	note := func(name string, holds bool) {
		earlier, seen := held[name]
		held[name] = holds && (earlier || !seen)
	}
	for _, control := range subject.Controls {
		note("control "+control.ID, control.Holds(required.Live))
	}
	for _, mutation := range subject.Mutations {
		note("mutation "+mutation.ID, mutation.Denied)
	}
	for _, fixture := range subject.Fixtures {
		note("fixture "+fixture.ID, fixture.Verdict == verdict.Enforced)
	}
	list := func(kind string, ids []string) {
		for _, id := range ids {
			if name := kind + " " + id; !held[name] && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	list("control", required.Controls)
	list("fixture", required.Fixtures)
	list("mutation", required.Mutations)
	return names
}
