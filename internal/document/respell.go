package document

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/sandvet/sandvet/internal/verdict"
)

// respellings are ways of writing that version 1 of the profile takes, and the parser does not. Each applies only at
// the place where reading stopped, so none can change text that is read as it stands. They keep stored profiles
// working.
var respellings = []struct {
	// found matches the rest of the line, from back characters before that place.
	back  int
	found *regexp.Regexp
	to    func(found string) string
}{
	{0, regexp.MustCompile(`^%YAML +1\.2`), func(string) string { return "%YAML 1.1" }},
	{1, regexp.MustCompile(`^:[^\s]`), func(found string) string { return ": " + found[1:] }},
	{1, regexp.MustCompile(`^-\t`), func(string) string { return "- " }},
	{0, regexp.MustCompile(`^\\/`), func(string) string { return "/" }},
	{2, regexp.MustCompile(`^(?i:\\ud[89a-f][0-9a-f]{2}){2}`), func(pair string) (char string) {
		_ = json.Unmarshal([]byte(`"`+pair+`"`), &char) // the pattern is that of JSON
		return char
	}},
}

// parseOwn reads the file once more for each respelling, so there is a bound on both.
func parseOwn(file, text string) ([]*Node, error) {
	const mostRespellings, mostReadAgain = 500, 2 * MaxBytes
	for tries := 0; ; tries++ {
		roots, err := (&converter{file: file, own: true}).parse(text)
		if err == nil || tries == mostRespellings || len(text) > MaxCodeBytes || tries*len(text) > mostReadAgain {
			return roots, err
		}
		respelled := respell(text, verdict.FindingOf(err).Position)
		if respelled == text {
			return nil, err
		}
		text = respelled
	}
}

func respell(text string, at verdict.Position) string {
	lines := strings.Split(text, "\n")
	if at.Line < 1 || at.Line > len(lines) {
		return text
	}
	line := []rune(lines[at.Line-1])
	for _, each := range respellings {
		if start := at.Column - 1 - each.back; start >= 0 && start < len(line) {
			rest := each.found.ReplaceAllStringFunc(string(line[start:]), each.to)
			if rest != string(line[start:]) {
				lines[at.Line-1] = string(line[:start]) + rest
				break
			}
		}
	}
	return strings.Join(lines, "\n")
}

// requireSpaceAfterKey stops at {cpu:1}, which to the parser is one key with no value.
func (c *converter) requireSpaceAfterKey(key, value *yaml.Node) error {
	name, _, joined := strings.Cut(key.Value, ":")
	if !joined || key.Style != 0 || value.Tag != "!!null" || value.Value != "" {
		return nil
	}
	at := verdict.Position{File: c.file, Line: key.Line, Column: key.Column + utf8.RuneCountInString(name) + 1}
	return verdict.BadInput(at, "this key has no value", "put a space after its colon")
}
