// Package verdict holds the words that sandvet answers in, and Decide, the one function that can say "admitted".
package verdict

import "slices"

// Verdict is what a live measurement showed. Only Enforced passes.
type Verdict string

// The verdicts.
const (
	// The baseline worked, the restriction was accepted, and the action then failed.
	Enforced     Verdict = "enforced"
	Absent       Verdict = "absent"       // this kernel or runtime lacks the mechanism
	NoPrivilege  Verdict = "no-privilege" // it exists, and these rights may not configure it
	NoEffect     Verdict = "no-effect"    // it was accepted and the action still succeeded
	Inconclusive Verdict = "inconclusive" // the baseline failed, the sandbox did not start, or evidence is missing
	NotRun       Verdict = "not-run"      // filtered out, or the host cannot run it
)

// Result is what a static control found. Only Pass allows admission.
type Result string

// The results.
const (
	Pass      Result = "pass"
	Fail      Result = "fail"
	NotShown  Result = "not-shown" // the input could say, and does not
	Elsewhere Result = "elsewhere" // the format has no field for it
)

// Worse returns the result that says more against a spec.
func (r Result) Worse(other Result) Result {
	if order := []Result{Pass, Elsewhere, NotShown, Fail}; slices.Index(order, other) > slices.Index(order, r) {
		return other
	}
	return r
}

// Status sums up a subject or a whole report.
type Status string

// The statuses. Only Admitted stands for admission.
const (
	Admitted    Status = "admitted"
	NotAdmitted Status = "not-admitted"
	Passed      Status = "passed"
	Failed      Status = "failed"
	Partial     Status = "partial"
	Waived      Status = "waived"   // a user's own target holds, apart from its waivers
	Surveyed    Status = "surveyed" // mechanisms were tried, and nothing was decided
)

// Held reports whether everything that was asked for held.
func (s Status) Held() bool { return s == Admitted || s == Passed || s == Partial || s == Waived }

// Denial is the stable class of a refusal.
type Denial string

// The denial classes.
const (
	MalformedRequest  Denial = "malformed-request"
	UnknownClass      Denial = "unknown-class"
	PolicyViolation   Denial = "policy-violation"
	BindingUnverified Denial = "binding-unverified"
	NotDemonstrated   Denial = "not-demonstrated"
	StaleReceipt      Denial = "stale-receipt"
	HostUnhealthy     Denial = "host-unhealthy"
	// Busy is the server's, for a request that may well be launched if it is sent again.
	Busy Denial = "busy"
)

// Witness says who saw a denial.
type Witness string

// The witnesses.
const (
	Host  Witness = "host"  // seen from outside the sandbox
	Probe Witness = "probe" // only our probe's errno can tell
	// Command is the weakest: only a command of the image can tell. It never stands in for another.
	Command Witness = "command"
)
