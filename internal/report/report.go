// Package report holds the JSON report, and renders it in every other format. No renderer decides anything, and each
// treats every string as somebody else's text.
package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sandvet/sandvet/internal/check"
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
	// Revision is that of the checks. A report that records none is of the first.
	Revision int `json:"revision,omitempty"`
	// Host is nil for a static check.
	Host *verdict.Machine `json:"host,omitempty"`
	Only []string         `json:"only,omitempty"`
	// GivenImage is set where --image stood in for the profile's.
	GivenImage bool              `json:"givenImage,omitempty"`
	Full       bool              `json:"full,omitempty"`
	Subjects   []verdict.Subject `json:"subjects"`
	// LeftOut names what the run saw and does not speak for.
	LeftOut []verdict.LeftOut `json:"leftOut,omitempty"`
	// Nodes is set where a cluster's were visited.
	Nodes *Nodes `json:"nodes,omitempty"`
	// Inputs says what became of each file that was given or found.
	Inputs []verdict.Input `json:"inputs,omitempty"`
	// Search is set for a check of files. All asks for every workload's findings, in the forms that people read.
	Search *verdict.Search `json:"search,omitempty"`
	All    bool            `json:"-"`
	// Lock is what to commit, where something was not pinned.
	Lock *lockfile.Lock `json:"lock,omitempty"`
}

// New sums up decided subjects. Evidence is as old as the start of its run.
func New(policy string, began time.Time, live bool, subjects []verdict.Subject, inputs ...verdict.Input) *Report {
	began = began.UTC().Truncate(time.Second)
	report := &Report{
		Schema: Schema, Policy: policy, Time: began, Expires: ExpiryOf(began),
		Sandvet: module.Release(), Revision: check.Revision, Subjects: subjects, Inputs: inputs,
	}
	report.Status, report.Exit = verdict.Overall(subjects, live, inputs...)
	return report
}

// FailSuite fails each class and each launched workload, for a test of their suite that showed nothing.
func (r *Report) FailSuite(problem verdict.Finding) {
	r.Status, r.Exit = verdict.Overall(nil, r.Host != nil)
	for i := range r.Subjects {
		if subject := &r.Subjects[i]; isLive(subject) || !isWorkload(subject) || subject.Cluster != nil {
			subject.Status, subject.Denial, subject.SuiteProblem = r.Status, verdict.NotDemonstrated, &problem
			subject.Notes = slices.DeleteFunc(subject.Notes,
				func(note string) bool { return strings.HasPrefix(note, MayLaunch) })
		}
	}
}

// MayLaunch starts the note of a subject that earned a receipt.
const MayLaunch = "`sandvet run` may launch this class here until "

// ExpiryOf returns when the evidence of a run that began then goes stale.
func ExpiryOf(began time.Time) time.Time {
	return began.UTC().Truncate(time.Second).Add(time.Duration(spec.EvidenceExpiry))
}

// ClockSkew is how far ahead of its reader's clock a report may be.
const ClockSkew = 5 * time.Minute

const fixNotAReport = "name a file that `sandvet verify --format json` wrote"

// MaxBytes is the size limit for a report and for its signed statement. A launched subject takes about 80 KiB.
const MaxBytes = 256 << 20

// Load reads a JSON report.
func Load(path string) (*Report, error) {
	text, err := document.ReadTextFileUpTo(MaxBytes, path, fixNotAReport)
	if err != nil {
		return nil, err
	}
	if read := ReadAsWritten([]byte(text)); read != nil {
		return read, nil
	}
	root, err := Parse(path, text)
	if err != nil {
		return nil, err
	}
	return Decode(root)
}

// Parse reads what may be a report or a statement. JSON is held only to MaxBytes, and not to the limits of a launch
// spec, since we write larger files than those allow.
func Parse(path, text string) (*document.Node, error) {
	root, err := document.Read(path, strings.NewReader(text))
	if err == nil || len(text) < document.MaxBytes/2 || !jsontext.Value(text).IsValid() {
		return root, err
	}
	if root, err = document.FromJSON([]byte(text)); err == nil {
		root.Position.File = path
	}
	return root, err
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

// ReadAsWritten is many times quicker than Decode, and takes only a file that is as this release writes them: JSON with
// each key known, spelled exactly, and given once. For any other it returns nil, and Decode says what that is.
func ReadAsWritten(data []byte) *Report {
	var report Report
	err := jsonv2.Unmarshal(data, &report, jsonv2.RejectUnknownMembers(true))
	if err != nil || report.Schema != Schema || report.Status == "" {
		return nil
	}
	return &report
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
	if format == "json" && len(r.Subjects) > 0 {
		return r.writeJSON(to)
	}
	data, err := render(r)
	if err != nil {
		return err
	}
	_, err = to.Write(data)
	return err
}

// writeJSON gives the same bytes as the renderer, one subject at a time. Ten thousand come to more than the rest of a
// check takes in memory.
func (r *Report) writeJSON(to io.Writer) error {
	const key, indent = "\n  \"subjects\": [", "\n    "
	frame := *r
	frame.Subjects = []verdict.Subject{}
	data, err := document.JSON(frame)
	if err != nil {
		return err
	}
	before, after, _ := bytes.Cut(data, []byte(key))
	out, separator := bufio.NewWriterSize(to, 64<<10), string(before)+key
	size := len(after)
	for i := range r.Subjects {
		if data, err = document.JSON(&r.Subjects[i]); err != nil {
			return err
		}
		written, _ := fmt.Fprintf(out, "%s%s%s", separator, indent, // Flush reports a failure
			bytes.ReplaceAll(bytes.TrimSpace(data), []byte("\n"), []byte(indent)))
		separator, size = ",", size+written
	}
	fmt.Fprintf(out, "\n  %s", after)
	if err := out.Flush(); err != nil || r.Host == nil || size < MaxBytes {
		return err
	}
	return verdict.BadUsage(fmt.Sprintf("the report is past the %d MiB that a merge reads", MaxBytes>>20),
		"verify fewer classes at a time, with --class")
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
