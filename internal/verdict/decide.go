package verdict

import (
	"cmp"
	"slices"
)

// The checks that tie the runtime's name to a real, approved gVisor.
const (
	BindingControl = "runtime"
	BindingFixture = "kernel-boundary"
	// RuleUnpinned is broken when no build of the runtime is approved, RuleUnapproved when this host has another.
	RuleUnpinned   = "unpinned"
	RuleUnapproved = "unapproved-build"
)

// Required lists what a subject has to show. It comes from the catalogues and the profile, never from the results,
// so a result that went missing counts as a failure.
type Required struct {
	Controls, Mutations, Fixtures []string
	// Live is false for a static check, which can never admit.
	Live bool
	// Filtered is true under --only, which can never admit either.
	Filtered bool
	// Cluster is true for a static check whose Mutations were sent to one.
	Cluster bool
}

// Decide sets the subject's status, denial class and exit status.
func Decide(subject *Subject, required Required) {
	denial, exit := firstObjection(subject, required)
	subject.Denial, subject.Exit = denial, exit
	switch {
	case denial != "" && required.Live:
		subject.Status = NotAdmitted
	case denial != "":
		subject.Status = Failed
	case required.Filtered:
		subject.Status = Partial
	case slices.ContainsFunc(subject.Controls, Control.hasWaivedFinding),
		slices.ContainsFunc(subject.Mutations, func(m Mutation) bool { return m.Waived }):
		subject.Status = Waived
	case required.Live:
		subject.Status = Admitted
	default:
		subject.Status = Passed
	}
}

func (c Control) hasWaivedFinding() bool {
	return slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Waived })
}

func firstObjection(subject *Subject, required Required) (Denial, Exit) {
	if checksNothing(required) || subject.ClusterProblem != nil {
		return NotDemonstrated, ExitFailed
	}
	holds := func(c Control) (string, bool) { return c.ID, c.Holds(required.Live) }
	if !allShown(required.Controls, subject.Controls, holds) {
		return controlObjection(subject)
	}
	if required.Cluster && !required.Live {
		return clusterObjection(subject, required.Mutations)
	}
	if !allShown(required.Mutations, subject.Mutations, func(m Mutation) (string, bool) { return m.ID, m.Denied }) {
		return PolicyViolation, ExitFailed
	}
	if subject.SuiteProblem != nil {
		return NotDemonstrated, ExitFailed
	}
	if required.Live {
		if denial, exit := fixtureObjection(subject, required.Fixtures); denial != "" {
			return denial, exit
		}
	}
	if subject.LockProblem != nil {
		return BindingUnverified, ExitFailed
	}
	return "", ExitHeld
}

func checksNothing(required Required) bool {
	switch {
	case required.Live && required.Filtered:
		return len(required.Controls) == 0 || len(required.Fixtures) == 0
	case required.Live:
		return len(required.Controls) == 0 || len(required.Mutations) == 0 ||
			!slices.Contains(required.Fixtures, BindingFixture)
	default:
		return len(required.Controls)+len(required.Mutations) == 0
	}
}

// allShown reports whether every required ID has a result, and every result under that ID holds.
func allShown[T any](required []string, results []T, judge func(T) (id string, held bool)) bool {
	shown := make(map[string]bool, len(results))
	for _, result := range results {
		id, held := judge(result)
		earlier, seen := shown[id]
		shown[id] = held && (earlier || !seen)
	}
	return !slices.ContainsFunc(required, func(id string) bool { return !shown[id] })
}

func controlObjection(subject *Subject) (Denial, Exit) {
	switch {
	case OnlyBroken(subject, RuleUnpinned) && subject.HostProblem != nil:
		// A host with no runtime has no build to measure. That is the host's lack, not the policy's.
		return BindingUnverified, ExitHostCannot
	case subject.HostProblem != nil && len(subject.Controls) > 0 && !hasFailedFixture(subject) &&
		!slices.ContainsFunc(subject.Controls, func(c Control) bool { return !c.Holds(false) }):
		return NotDemonstrated, ExitHostCannot
	case OnlyBroken(subject, RuleUnpinned), OnlyBroken(subject, RuleUnapproved):
		return BindingUnverified, ExitFailed
	default:
		return PolicyViolation, ExitFailed
	}
}

// OnlyBroken reports whether one rule of the binding control is all that a subject fails.
func OnlyBroken(subject *Subject, bindingRule string) bool {
	if !slices.Equal(subject.FailedControls(), []string{BindingControl}) {
		return false
	}
	for _, control := range subject.Controls {
		if slices.ContainsFunc(control.Findings, func(f Finding) bool { return f.Rule != bindingRule }) {
			return false
		}
	}
	return true
}

func hasFailedFixture(subject *Subject) bool {
	return slices.ContainsFunc(subject.Fixtures, func(f Fixture) bool { return f.Mandatory && f.Failed() })
}

func fixtureObjection(subject *Subject, required []string) (Denial, Exit) {
	enforced := func(f Fixture) (string, bool) { return f.ID, f.Verdict == Enforced }
	if allShown(required, subject.Fixtures, enforced) && !hasFailedFixture(subject) && subject.HostProblem == nil {
		return "", ExitHeld
	}

	denial := NotDemonstrated
	if slices.ContainsFunc(subject.Fixtures, func(f Fixture) bool {
		return f.ID == BindingFixture && f.Verdict != Enforced && f.Skipped != SkipFiltered
	}) {
		denial = BindingUnverified
	}
	enforcedOrHostLacks := func(f Fixture) (string, bool) {
		return f.ID, f.Verdict == Enforced || f.Skipped == SkipHost
	}
	if allShown(required, subject.Fixtures, enforcedOrHostLacks) && !hasFailedFixture(subject) {
		return denial, ExitHostCannot
	}
	return denial, ExitFailed
}

// Overall sums up decided subjects. No subjects is a failure: a run that checked nothing has shown nothing.
func Overall(subjects []Subject, live bool, inputs ...Input) (Status, Exit) {
	failure, success := Failed, Passed
	if live {
		failure, success = NotAdmitted, Admitted
	}
	if AnyProblem(inputs) {
		return failure, ExitBadInput
	} else if len(subjects) == 0 {
		return failure, ExitFailed
	}
	has := func(statuses ...Status) bool {
		return slices.ContainsFunc(subjects, func(s Subject) bool { return slices.Contains(statuses, s.Status) })
	}
	// Beside a class that was verified, a target that was only read may have passed.
	held := []Status{success, Partial, Waived, Passed}
	exit, failed := ExitHeld, false
	for _, subject := range subjects {
		if !slices.Contains(held, subject.Status) {
			exit, failed = Worst(exit, subject.Exit), true
		}
	}
	switch {
	case failed || !has(success, Partial, Waived):
		return failure, cmp.Or(exit, ExitFailed)
	case has(Partial):
		return Partial, ExitHeld
	case has(Waived):
		return Waived, ExitHeld
	default:
		return success, ExitHeld
	}
}
