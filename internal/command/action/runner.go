package action

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/support/safetext"
)

// Runner speaks the GitHub runner's protocol. Its method names are those of sethvargo/go-githubactions, so that
// moving to that library would change only this file.
type Runner struct {
	Getenv func(string) string
	// Log takes commands and text alike: the runner reads its two streams separately, and would not keep their order.
	Log    io.Writer
	fields map[string]string
}

// GetInput returns an input. A composite action gets none by itself, so action.yml maps each to its variable.
func (r *Runner) GetInput(name string) string {
	return strings.TrimSpace(r.Getenv("INPUT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))))
}

// SetOutput sets an output. A value that held the delimiter could go on to set others, so it is random each time.
func (r *Runner) SetOutput(name, value string) error {
	delimiter := "sandvet-" + rand.Text()
	if strings.Contains(value, delimiter) {
		return fmt.Errorf("the output %s holds its own delimiter", name)
	}
	return r.appendTo("GITHUB_OUTPUT", fmt.Sprintf("%s<<%s\n%s\n%s\n", name, delimiter, value, delimiter))
}

// AddStepSummary adds Markdown to the step's summary.
func (r *Runner) AddStepSummary(markdown string) error {
	return r.appendTo("GITHUB_STEP_SUMMARY", markdown)
}

func (r *Runner) appendTo(variable, text string) error {
	if r.Getenv(variable) == "" {
		return fmt.Errorf("$%s is not set; this command is for action.yml, and `sandvet verify` does its job elsewhere",
			variable)
	}
	file, err := os.OpenFile(r.Getenv(variable), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// WithFieldsMap returns a runner whose annotations carry these properties, such as file and line.
func (r *Runner) WithFieldsMap(fields map[string]string) *Runner {
	return &Runner{Getenv: r.Getenv, Log: r.Log, fields: fields}
}

// Errorf adds an error annotation.
func (r *Runner) Errorf(format string, args ...any) { r.command("error", fmt.Sprintf(format, args...)) }

// Warningf adds a warning annotation.
func (r *Runner) Warningf(format string, args ...any) {
	r.command("warning", fmt.Sprintf(format, args...))
}

// Noticef adds an annotation that asks for nothing.
func (r *Runner) Noticef(format string, args ...any) {
	r.command("notice", fmt.Sprintf(format, args...))
}

// Group folds the log until EndGroup.
func (r *Runner) Group(title string) { r.command("group", title) }

// EndGroup ends a group.
func (r *Runner) EndGroup() { r.command("endgroup", "") }

func (r *Runner) command(name, message string) {
	const longestAnnotation = 4000
	// Line has already spelled out CR and LF, so only these are left to escape.
	data, property := strings.NewReplacer("%", "%25"), strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	var properties []string
	for _, key := range slices.Sorted(maps.Keys(r.fields)) {
		properties = append(properties, key+"="+property.Replace(safetext.Line(r.fields[key])))
	}
	head := strings.TrimSpace(name + " " + strings.Join(properties, ","))
	fmt.Fprintf(r.Log, "::%s::%s\n", head, data.Replace(safetext.Shorten(safetext.Line(message), longestAnnotation)))
}
