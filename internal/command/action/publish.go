package action

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// mostAnnotations is how many errors GitHub keeps for a step.
const mostAnnotations = 10

var reportFiles = []struct{ output, name, format string }{
	{"report", "report.json", "json"}, {"sarif", "report.sarif", "sarif"}, {"junit", "junit.xml", "junit"},
}

// clearReports leaves no earlier run's "admitted" to be uploaded. action.yml has tried already, and cannot say why not.
func (s *step) clearReports() error {
	s.reportDir = cmp.Or(s.reportDir, filepath.Join(s.kept, "reports"))
	err := os.MkdirAll(s.reportDir, 0o755)
	names := []string{attest.FileName}
	for _, file := range reportFiles {
		names = append(names, file.name)
	}
	for _, name := range names {
		if failure := os.Remove(filepath.Join(s.reportDir, name)); err == nil && !errors.Is(failure, fs.ErrNotExist) {
			err = failure
		}
	}
	if err != nil {
		return verdict.BadUsage("cannot use report-dir: "+err.Error(), "name a folder that the runner's user can write")
	}
	return nil
}

func (s *step) publish(ctx context.Context, result *report.Report) error {
	s.runner.Fold("The report", func(log io.Writer) { fmt.Fprint(log, result.Text(false)) })
	summary := result.Markdown()
	if s.hasNoSuite {
		s.runner.Noticef("%s", noSuite)
		summary += "\n" + noSuite + "\n"
	}
	s.annotate(result)

	lock, err := s.lockOutput(result)
	if err != nil {
		return err
	}
	outputs := [][2]string{
		{"failed", strings.Join(result.Failed(), ",")}, {"images", imagesOutput(result)}, {"lock", lock},
		{"suite", s.suite},
	}
	for _, file := range reportFiles {
		path := filepath.Join(s.reportDir, file.name)
		if err := result.Save(path, file.format); err != nil {
			return err
		}
		outputs = append(outputs, [2]string{file.output, path})
	}
	var envelope string
	if s.key != nil {
		envelope = filepath.Join(s.reportDir, attest.FileName)
		if err := attest.Sign(ctx, result, s.key, envelope); err != nil {
			return err
		}
	}
	if err := s.runner.AddStepSummary(summary); err != nil {
		return err
	}
	return s.end(result.Status, result.Tally(), append(outputs, [2]string{"attestation", envelope})...)
}

// end sets the status last, so that it says "admitted" only once nothing else can fail. It then ends the log.
func (s *step) end(status verdict.Status, tally string, outputs ...[2]string) error {
	outputs = append(outputs, [2]string{"cache-key", s.cache.prune(time.Now())}, [2]string{"status", string(status)})
	for _, output := range outputs {
		if err := s.runner.SetOutput(output[0], output[1]); err != nil {
			return err
		}
	}
	s.runner.Say(fmt.Sprintf("%s (%s)", status, tally))
	return nil
}

// byCause gives one problem for all that one edit would mend: the findings of one line, and those of all the classes
// that share a runtime or a host. A workload keeps its own.
func byCause(result *report.Report) (causes []report.Problem) {
	classes := map[string]bool{}
	for _, subject := range result.Subjects {
		classes[subject.Label()] = subject.Format == ""
	}
	type cause struct {
		title, fix, message string
		position            verdict.Position
	}
	first := map[cause]int{}
	for _, problem := range result.Problems() {
		key := cause{title: problem.Title(), fix: problem.Fix, message: problem.Message}
		isOfLock := problem.Rule == verdict.RuleUnpinned || problem.Rule == verdict.RuleUnapproved
		if problem.Kind == "control" && !isOfLock {
			key.message, key.position = "", problem.Position
		}
		if i, seen := first[key]; seen && classes[problem.Subject] {
			causes[i].Subject = withItem(causes[i].Subject, ", ", problem.Subject)
			causes[i].Message = withItem(causes[i].Message, ", and ", problem.Message)
			continue
		} else if classes[problem.Subject] {
			first[key] = len(causes)
		}
		causes = append(causes, problem)
	}
	return causes
}

func withItem(list, separator, item string) string {
	if strings.Contains(separator+list+separator, separator+item+separator) {
		return list
	}
	return list + separator + item
}

func (s *step) annotate(result *report.Report) {
	problems := byCause(result)
	shown := problems
	if len(problems) > mostAnnotations {
		shown = problems[:mostAnnotations-1]
	}
	for _, problem := range shown {
		title := safetext.Shorten(problem.Subject, 200) + ": " + problem.Title()
		s.at(problem.Position, title).Errorf("%s; %s", problem.Message, problem.Fix)
	}
	if len(shown) < len(problems) {
		s.runner.Errorf("There are %d problems in all. The step summary lists every one.", len(problems))
	}
	for _, warning := range result.Warnings() {
		s.at(warning.Position, warning.Subject+": "+warning.Title()).Warningf("%s; %s", warning.Message, warning.Fix)
	}
}

func (s *step) at(position verdict.Position, title string) *Runner {
	fields := map[string]string{"title": title}
	if position.File != "" {
		fields["file"] = s.inWorkspace(position.File)
	}
	if position.Line > 0 {
		fields["line"], fields["col"] = strconv.Itoa(position.Line), strconv.Itoa(position.Column)
	}
	return s.runner.WithFieldsMap(fields)
}

// inWorkspace returns a path as annotations need it: relative to the repository.
func (s *step) inWorkspace(path string) string {
	relative, err := filepath.Rel(s.runner.Getenv("GITHUB_WORKSPACE"), path)
	if err == nil && filepath.IsAbs(path) && filepath.IsLocal(relative) {
		return relative
	}
	return filepath.Clean(path)
}

// lockOutput names a lock that pins what was checked: the committed one, or else one made now. It never writes over
// the committed one.
func (s *step) lockOutput(result *report.Report) (string, error) {
	if result.Lock != nil {
		path := filepath.Join(s.kept, "sandvet.lock")
		return path, result.Lock.Save(path)
	}
	if _, err := os.Stat(lockfile.Beside(s.Profile)); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return lockfile.Beside(s.Profile), nil
}

func imagesOutput(result *report.Report) string {
	images := map[string]string{}
	for _, subject := range result.Subjects {
		// Under Docker or in a cluster, a class may be reported through its workloads. One that passes the image
		// control has the class's.
		standsIn := subject.Engine != "" || subject.Cluster != nil && images[subject.Class] == ""
		hasClassImage := standsIn && slices.ContainsFunc(subject.Controls, func(c verdict.Control) bool {
			return c.ID == "image" && c.Result == verdict.Pass
		})
		if subject.Image != "" && (subject.Format == "" || hasClassImage) {
			images[cmp.Or(subject.Class, subject.Name)] = spec.JoinImage(subject.ImageReference, subject.Image)
		}
	}
	text, _ := json.Marshal(images) // plain data
	return string(text)
}

// publishError ends a step that has no report.
func (s *step) publishError(err error) {
	status, _ := verdict.Overall(nil, s.Live)
	position, message := verdict.Position{}, err.Error()
	if known, ok := errors.AsType[*verdict.Error](err); ok {
		position, message = known.Position, known.Problem+"; "+known.Fix
	}
	s.at(position, "sandvet: "+string(status)).Errorf("%s", message)
	summary := fmt.Sprintf("## sandvet: %s\n\nNothing was shown: %s\n", status,
		safetext.Markdown(safetext.Shorten(err.Error(), 4000)))
	if err := errors.Join(s.runner.AddStepSummary(summary), s.end(status, "nothing was shown")); err != nil {
		s.runner.Warningf("%v", err)
	}
}
