// Package report holds the JSON report, and renders it in every other format. No renderer decides anything, and each
// treats every string as somebody else's text.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Schema names the version of the file format.
const Schema = verdict.ReportSchema

// Report is the outcome of one check or verification.
type Report struct {
	Schema string         `json:"schema"`
	Status verdict.Status `json:"status"`
	Exit   verdict.Exit   `json:"exit"`
	Policy string         `json:"policy"`
	// ProfileDigest is that of the profile's file, byte for byte.
	ProfileDigest string    `json:"profileDigest,omitempty"`
	Time          time.Time `json:"time"`
	Expires       time.Time `json:"expires"`
	Sandvet       string    `json:"sandvet"`
	// Host is nil for a static check.
	Host *verdict.Machine `json:"host,omitempty"`
	Only []string         `json:"only,omitempty"`
	// GivenImage is set where --image stood in for the profile's.
	GivenImage bool              `json:"givenImage,omitempty"`
	Full       bool              `json:"full,omitempty"`
	Subjects   []verdict.Subject `json:"subjects"`
	// Inputs says what became of each file that was given or found.
	Inputs []verdict.Input `json:"inputs,omitempty"`
	// Lock is what to commit, where something was not pinned.
	Lock *lockfile.Lock `json:"lock,omitempty"`
}

// New sums up decided subjects. Evidence is as old as the start of its run.
func New(policy string, began time.Time, live bool, subjects []verdict.Subject, inputs ...verdict.Input) *Report {
	began = began.UTC().Truncate(time.Second)
	report := &Report{
		Schema: Schema, Policy: policy, Time: began, Expires: ExpiryOf(began),
		Sandvet: module.Release(), Subjects: subjects, Inputs: inputs,
	}
	report.Status, report.Exit = verdict.Overall(subjects, live, inputs...)
	return report
}

// ExpiryOf returns when the evidence of a run that began then goes stale.
func ExpiryOf(began time.Time) time.Time {
	return began.UTC().Truncate(time.Second).Add(time.Duration(spec.EvidenceExpiry))
}

// ClockSkew is how far ahead of its reader's clock a report may be.
const ClockSkew = 5 * time.Minute

// ShowsAll reports whether this is a whole verification in which everything held. It looks under the status too, so
// that a report which is damaged, or is at odds with itself, does not count.
func (r *Report) ShowsAll() bool {
	_, showsAll := r.Review()
	return showsAll
}

// Review returns both Problems and ShowsAll.
func (r *Report) Review() (problems []Problem, showsAll bool) {
	problems = r.Problems()
	return problems, len(problems) == 0 && r.isWhole()
}

func (r *Report) isWhole() bool {
	status, _ := verdict.Overall(r.Subjects, true, r.Inputs...)
	if r.Host == nil || status != r.Status || status != verdict.Admitted && status != verdict.Waived ||
		len(r.Only) > 0 {
		return false
	}
	launched := false
	for i := range r.Subjects {
		if !r.resultsHold(&r.Subjects[i]) {
			return false
		}
		launched = launched || isLive(&r.Subjects[i])
	}
	return launched
}

// resultsHold reads a subject's own results. One that was launched must also have controls, and have shown its binding.
func (r *Report) resultsHold(subject *verdict.Subject) bool {
	live := isLive(subject)
	binds := func(f verdict.Fixture) bool { return f.ID == verdict.BindingFixture && f.Verdict == verdict.Enforced }
	if live && (len(subject.Controls) == 0 || !slices.ContainsFunc(subject.Fixtures, binds)) {
		return false
	}
	objects := func(c verdict.Control) bool { return !c.Holds(live) }
	unshown := func(f verdict.Fixture) bool { return r.counts(f) && f.Verdict != verdict.Enforced }
	return !slices.ContainsFunc(subject.Controls, objects) && !slices.ContainsFunc(subject.Fixtures, unshown)
}

const fixNotAReport = "name a file that `sandvet verify --format json` wrote"

// Load reads a JSON report.
func Load(path string) (*Report, error) {
	root, err := document.ReadFile(path, fixNotAReport)
	if err != nil {
		return nil, err
	}
	return Decode(root)
}

// Decode is Load for a document that was already read. Fields that a later release added are passed over.
func Decode(root *document.Node) (*Report, error) {
	if err := root.CheckSchema(Schema, "a report", fixNotAReport); err != nil {
		return nil, err
	}
	var report Report
	data, err := json.Marshal(root.Plain())
	if err == nil {
		err = json.Unmarshal(data, &report)
	}
	if err != nil {
		return nil, root.Errorf(fixNotAReport, "the report is damaged: %v", err)
	}
	if report.Status == "" {
		return nil, root.Errorf(fixNotAReport, "the report is damaged: it has no status")
	}
	return &report, nil
}

// Renderer turns a report into one format.
type Renderer func(r *Report) ([]byte, error)

var formats = map[string]Renderer{
	"text":     func(r *Report) ([]byte, error) { return []byte(r.Text(false)), nil },
	"json":     func(r *Report) ([]byte, error) { return document.JSON(r) },
	"markdown": func(r *Report) ([]byte, error) { return []byte(r.Markdown()), nil },
	"sarif":    (*Report).SARIF,
	"junit":    (*Report).JUnit,
}

// Format returns the renderer with this name.
func Format(name string) (Renderer, error) {
	if renderer, ok := formats[name]; ok {
		return renderer, nil
	}
	return nil, verdict.BadUsage(fmt.Sprintf("there is no format %q", name),
		document.Suggest(name, slices.Sorted(maps.Keys(formats))))
}

// Write renders the report to a stream.
func (r *Report) Write(to io.Writer, format string) error {
	render, err := Format(format)
	if err != nil {
		return err
	}
	data, err := render(r)
	if err == nil {
		_, err = to.Write(data)
	}
	return err
}

// Save renders the report to a file. One that exists keeps its owner, which lets root report to the user who made it.
func (r *Report) Save(path, format string) error {
	file, err := os.Create(path)
	if err != nil {
		return verdict.BadUsage("cannot write the report: "+err.Error(), "name a file in a folder that can be written")
	}
	defer file.Close()
	if err := r.Write(file, format); err != nil {
		return err
	}
	return file.Close()
}
