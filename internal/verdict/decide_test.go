package verdict

import (
	"slices"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func holding() (*Subject, *Required) {
	return &Subject{
			Controls:  []Control{{ID: BindingControl, Result: Pass}, {ID: "user", Result: Pass}},
			Mutations: []Mutation{{ID: "root-user", Denied: true}},
			Fixtures: []Fixture{
				{ID: BindingFixture, Verdict: Enforced, Mandatory: true},
				{ID: "identity", Verdict: Enforced, Mandatory: true}, {ID: "extra", Verdict: NoEffect},
			},
		}, &Required{
			Controls: []string{BindingControl, "user"}, Mutations: []string{"root-user"},
			Fixtures: []string{BindingFixture, "identity"}, Live: true,
		}
}

func unpinned(s *Subject) {
	s.Controls[0] = Control{ID: BindingControl, Result: NotShown, Findings: []Finding{{Rule: RuleUnpinned}}}
}

// Each of these alone must keep a subject from being admitted.
var faults = []struct {
	name   string
	apply  func(*Subject, *Required)
	denial Denial
	exit   Exit
}{
	{"a failed control", func(s *Subject, _ *Required) { s.Controls[1].Result = Fail }, PolicyViolation, 1},
	{
		"a control that is not shown", func(s *Subject, _ *Required) { s.Controls[1].Result = NotShown },
		PolicyViolation, 1,
	},
	{"a missing control", func(s *Subject, _ *Required) { s.Controls[1].ID = "" }, PolicyViolation, 1},
	{"a failure beside a pass", func(s *Subject, _ *Required) {
		s.Controls = slices.Insert(s.Controls, 1, Control{ID: "user", Result: Fail})
	}, PolicyViolation, 1},
	{"an unpinned runtime", func(s *Subject, _ *Required) { unpinned(s) }, BindingUnverified, 1},
	{
		"no runtime to pin", func(s *Subject, _ *Required) {
			unpinned(s)
			s.HostProblem = &Finding{}
		}, BindingUnverified, 3,
	},
	{"a surviving mutation", func(s *Subject, _ *Required) { s.Mutations[0].Denied = false }, PolicyViolation, 1},
	{"an impostor", func(s *Subject, _ *Required) { s.Fixtures[0].Verdict = NoEffect }, BindingUnverified, 1},
	{"no effect", func(s *Subject, _ *Required) { s.Fixtures[1].Verdict = NoEffect }, NotDemonstrated, 1},
	{"inconclusive", func(s *Subject, _ *Required) { s.Fixtures[1].Verdict = Inconclusive }, NotDemonstrated, 1},
	{"no verdict", func(s *Subject, _ *Required) { s.Fixtures[1].Verdict = "" }, NotDemonstrated, 1},
	{"a missing fixture", func(s *Subject, _ *Required) { s.Fixtures[1].ID = "" }, NotDemonstrated, 1},
	{
		"a blocked fixture", func(s *Subject, _ *Required) {
			s.Fixtures[1].Verdict, s.Fixtures[1].Skipped = NotRun, SkipBlocked
		}, NotDemonstrated, 1,
	},
	{
		"a host that cannot", func(s *Subject, _ *Required) {
			s.Fixtures[1].Verdict, s.Fixtures[1].Skipped = NotRun, SkipHost
		}, NotDemonstrated, 3,
	},
	{"a failed suite", func(s *Subject, _ *Required) { s.SuiteProblem = &Finding{} }, NotDemonstrated, 1},
	{"no controls asked for", func(_ *Subject, r *Required) { r.Controls = nil }, NotDemonstrated, 1},
	{"no fixtures asked for", func(_ *Subject, r *Required) { r.Fixtures = nil }, NotDemonstrated, 1},
}

func TestEachFaultDenies(t *testing.T) {
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			subject, required := holding()
			fault.apply(subject, required)
			Decide(subject, *required)
			assert.DeepEqual(t, []any{subject.Status, subject.Denial, subject.Exit},
				[]any{NotAdmitted, fault.denial, fault.exit})
		})
	}
}

func TestFaultsNeverCancelOut(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		subject, required := holding()
		for _, index := range rapid.SliceOfN(rapid.IntRange(0, len(faults)-1), 1, 5).Draw(t, "faults") {
			faults[index].apply(subject, required)
		}
		required.Filtered = rapid.Bool().Draw(t, "filtered")
		Decide(subject, *required)
		assert.Assert(t, subject.Status == NotAdmitted && subject.Exit != ExitHeld)
	})
}

func TestOnlyAWholeLiveRunAdmits(t *testing.T) {
	for want, edit := range map[Status]func(*Required){
		Admitted: func(*Required) {},
		Partial:  func(r *Required) { r.Filtered = true },
		Passed:   func(r *Required) { r.Live = false },
		Failed:   func(r *Required) { *r = Required{} },
	} {
		subject, required := holding()
		edit(required)
		Decide(subject, *required)
		assert.Equal(t, subject.Status, want)
	}
}

func TestOverall(t *testing.T) {
	admitted, partial := Subject{Status: Admitted}, Subject{Status: Partial}
	failed, cannot := Subject{Status: NotAdmitted, Exit: 1}, Subject{Status: NotAdmitted, Exit: 3}
	for _, test := range []struct {
		subjects []Subject
		status   Status
		exit     Exit
	}{
		{nil, NotAdmitted, 1},
		{[]Subject{admitted, admitted}, Admitted, 0},
		{[]Subject{partial, admitted}, Partial, 0},
		{[]Subject{cannot, partial, admitted}, NotAdmitted, 3},
		{[]Subject{cannot, failed}, NotAdmitted, 1},
		{[]Subject{admitted, {}}, NotAdmitted, 1},
		{[]Subject{{Status: Passed}}, NotAdmitted, 1},
	} {
		status, exit := Overall(test.subjects, true)
		assert.DeepEqual(t, []any{status, exit}, []any{test.status, test.exit})
	}
	assert.Equal(t, Worst(3, 1, 2, 0), ExitBadInput)
}

func TestWaiversAndElsewhereNeverAdmit(t *testing.T) {
	elsewhere, waived := Finding{Result: Elsewhere}, Finding{Result: Fail, Waived: true}
	for _, test := range []struct {
		control      string
		findings     []Finding
		static, live Status
	}{
		{"evidence", []Finding{elsewhere}, Passed, NotAdmitted},
		{"evidence", []Finding{waived}, Waived, Waived},
		{"evidence", []Finding{waived, elsewhere}, Waived, NotAdmitted},
		{"evidence", []Finding{waived, {Result: NotShown}}, Failed, NotAdmitted},
		{"evidence", nil, Failed, NotAdmitted},
		{"fallback", []Finding{waived}, Failed, NotAdmitted},
	} {
		for live, want := range map[bool]Status{false: test.static, true: test.live} {
			subject, required := holding()
			subject.Controls = append(subject.Controls,
				Control{ID: test.control, Result: Fail, Findings: test.findings})
			required.Controls, required.Live = append(required.Controls, test.control), live
			Decide(subject, *required)
			assert.Equal(t, subject.Status, want, "%+v", test)
		}
	}
	read := Subject{Status: Passed, Format: "compose"}
	for want, subjects := range map[Status][]Subject{
		Admitted: {{Status: Admitted}, read}, Waived: {{Status: Admitted}, {Status: Waived}}, NotAdmitted: {read},
	} {
		status, _ := Overall(subjects, true)
		assert.Equal(t, status, want)
	}
	status, exit := Overall([]Subject{{Status: Admitted}}, true, Input{Problem: &Finding{}})
	assert.Assert(t, status == NotAdmitted && exit == ExitBadInput)
}
