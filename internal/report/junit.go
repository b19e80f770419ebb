package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

type junitSuites struct {
	XMLName  xml.Name     `xml:"testsuites"`
	Tests    int          `xml:"tests,attr"`
	Failures int          `xml:"failures,attr"`
	Errors   int          `xml:"errors,attr"`
	Time     seconds      `xml:"time,attr"`
	Suites   []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name      string      `xml:"name,attr"`
	Tests     int         `xml:"tests,attr"`
	Failures  int         `xml:"failures,attr"`
	Skipped   int         `xml:"skipped,attr"`
	Time      seconds     `xml:"time,attr"`
	Timestamp string      `xml:"timestamp,attr"`
	Cases     []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    seconds       `xml:"time,attr"`
	Failure *junitOutcome `xml:"failure"`
	Skipped *junitOutcome `xml:"skipped"`
}

type junitOutcome struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

type seconds float64

func (s seconds) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%.3f", float64(s)), nil }

// JUnit renders one test case for each check. A case with no child reads as a pass, so only what held has none.
func (r *Report) JUnit() ([]byte, error) {
	var all junitSuites
	for _, problem := range r.inputProblems() {
		name, message := safetext.Line(problem.Subject), safetext.Line(problem.Message+"; "+problem.Fix)
		failure := &junitOutcome{Message: message, Type: "input", Text: message}
		all.Suites = append(all.Suites, junitSuite{
			Name: name, Tests: 1, Failures: 1, Timestamp: r.Time.Format(time.RFC3339),
			Cases: []junitCase{{Class: name + ".input", Name: "readable", Failure: failure}},
		})
	}
	for i := range r.Subjects {
		all.Suites = append(all.Suites, r.junitSuite(&r.Subjects[i]))
	}
	for _, suite := range all.Suites {
		all.Tests, all.Failures, all.Time = all.Tests+suite.Tests, all.Failures+suite.Failures, all.Time+suite.Time
	}
	data, err := xml.MarshalIndent(all, "", "  ")
	return slices.Concat([]byte(xml.Header), data, []byte("\n")), err
}

func (r *Report) junitSuite(subject *verdict.Subject) junitSuite {
	suite := junitSuite{Name: safetext.Line(subject.Label()), Timestamp: r.Time.Format(time.RFC3339)}
	add := func(kind, id string, took float64, held, counts bool, outcome, message string) {
		test := junitCase{Class: suite.Name + "." + kind, Name: id, Time: seconds(took)}
		message = safetext.Line(message)
		if !held && counts {
			test.Failure = &junitOutcome{Message: message, Type: outcome, Text: message}
			suite.Failures++
		} else if !held {
			test.Skipped = &junitOutcome{Message: outcome + ": " + message}
			suite.Skipped++
		}
		suite.Tests, suite.Time, suite.Cases = suite.Tests+1, suite.Time+test.Time, append(suite.Cases, test)
	}
	for _, control := range subject.Controls {
		var findings []string
		for _, finding := range control.Findings {
			findings = append(findings, fmt.Sprintf("%s: ", finding.Position)+finding.Message+"; "+finding.Fix)
		}
		add("control", control.ID, 0, control.Result == verdict.Pass, !control.Holds(isLive(subject)),
			resultOf(control), strings.Join(findings, ". "))
	}
	for i, waiver := range subject.Waivers {
		add("waiver", fmt.Sprint(i+1), 0, false, false, "waiver", describeWaiver(waiver))
	}
	for _, loosening := range Loosened(subject) {
		add("loosened", loosening.Key, 0, false, false, "loosened", loosening.String())
	}
	if cluster := subject.Cluster; cluster != nil {
		problem := cmp.Or(cluster.Problem, &verdict.Finding{Rule: verdict.RuleBaseline})
		add("cluster", problem.Rule, 0, cluster.Problem == nil, true, string(verdict.NotShown),
			problem.Message+"; "+problem.Fix)
	}
	for _, mutation := range subject.Mutations {
		add("mutation", mutation.ID, 0, mutation.Denied, !mutation.NotRun && !mutation.Waived,
			mutationOutcome(mutation),
			strings.TrimSuffix(mutation.Message+"; "+mutation.Fix, "; "))
	}
	for _, fixture := range subject.Fixtures {
		message := strings.TrimSuffix(fixture.Message+"; "+fixture.Fix, "; ")
		add("fixture", fixture.ID, fixture.Seconds, fixture.Verdict == verdict.Enforced, r.counts(fixture),
			string(fixture.Verdict), message)
	}
	add("verdict", "status", 0, subject.Status.Held(), true, string(subject.Status), statusOf(subject))
	return suite
}
