package docker

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

var (
	// RunCommand matches text that may hold `docker run` or `docker create`.
	RunCommand = regexp.MustCompile(`(?m)^[^#\n]*\bdocker(\.exe)?(\s|\\\n)([^\n|;&]|\\\n)*?\b(run|create)\b`)
	// A prompt or a fence comes with a command that was copied from a page.
	pageFurniture = regexp.MustCompile("(?m)^[ \t]*(\\$ |```\\w*$)")
)

// ReadScript parses a file as a shell would, and runs nothing.
func ReadScript(file *format.File) error {
	// The shell parser recurses with no limit of its own.
	if len(file.Text) > document.MaxCodeBytes {
		return verdict.BadUsage("the script is too large: the size limit is 256 KiB",
			"put the docker command in a file of its own")
	}
	// Blanks in their place keep every column where it was.
	text := pageFurniture.ReplaceAllStringFunc(file.Text, func(found string) string {
		return strings.Repeat(" ", len(found))
	})
	script, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		at := verdict.Position{File: file.Path}
		if known, ok := errors.AsType[syntax.ParseError](err); ok {
			at.Line, at.Column = int(known.Pos.Line()), int(known.Pos.Col())
		}
		if !file.Named && filepath.Ext(file.Path) == ".txt" {
			return file.NotASpec("it mentions docker, and is not a shell command", "")
		}
		// The parser's own message quotes the line, which could hold a secret.
		return verdict.BadInput(at, "this is not a valid shell command",
			"check the quotes and brackets, and fill in any <placeholder>")
	}
	found := false
	var unfollowed, client []format.Option
	for node := range syntax.Preorder(script) {
		words := wordsIn(node, file.Path, text)
		if _, isRun := runArguments(words); isRun && isCall(node) {
			found, err = true, errors.Join(err, readCommand(file, words))
		} else if uses := unfollowedCommand(words); len(uses) > 0 {
			unfollowed = append(unfollowed, uses...)
		} else {
			client = append(client, clientSettings(node, words)...)
		}
	}
	if !found {
		return file.NotASpec("no command in it is a plain `docker run`",
			"give the command itself, outside any quotes or variables")
	}
	client, unfollowed = someOfEach(client), someOfEach(unfollowed)
	for _, workload := range file.Workloads {
		Of(workload).Options = slices.Concat(client, Of(workload).Options, unfollowed)
	}
	return err
}

// someOfEach bounds what every workload of a script is given. The last option of a name stands for all that were left
// out.
func someOfEach(options []format.Option) (kept []format.Option) {
	const most = 10
	count := map[string]int{}
	for _, option := range options {
		count[option.Name]++
		if count[option.Name] == most {
			option.Value = "the rest of the script"
		}
		if count[option.Name] <= most {
			kept = append(kept, option)
		}
	}
	return kept
}

// clientSettings finds what can change where any docker command of the script goes.
func clientSettings(node syntax.Node, words []word) []format.Option {
	switch assignment, isAssignment := node.(*syntax.Assign); {
	case isAssignment && assignment.Name != nil && len(words) > 0:
		return clientOptions([]word{{text: assignment.Name.Value + "=" + words[0].text, Position: words[0].Position}})
	case len(words) > 1 && isDocker(words[0]) && words[1].text == "context":
		return clientOptions(words)
	default:
		return nil
	}
}

func isCall(node syntax.Node) bool {
	_, is := node.(*syntax.CallExpr)
	return is
}

// wordsIn returns the words of a command, of an array that may become one, or of a here-document.
func wordsIn(node syntax.Node, path, script string) (words []word) {
	var parsed []*syntax.Word
	switch node := node.(type) {
	case *syntax.CallExpr:
		parsed = node.Args
	case *syntax.Redirect:
		parsed = []*syntax.Word{node.Hdoc}
	case *syntax.Assign:
		parsed = []*syntax.Word{node.Value}
	case *syntax.ArrayExpr:
		for _, element := range node.Elems {
			parsed = append(parsed, element.Value)
		}
	}
	for _, each := range parsed {
		if each != nil {
			before := script[:min(int(each.Pos().Offset()), len(script))]
			column := utf8.RuneCountInString(before[strings.LastIndex(before, "\n")+1:]) + 1
			made := word{Position: verdict.Position{File: path, Line: int(each.Pos().Line()), Column: column}}
			made.add(script, each.Parts, false)
			words = append(words, made)
		}
	}
	return words
}

// otherDockerUse matches a launch that is behind quotes or a variable, and a command that changes a container
// afterwards.
var otherDockerUse = regexp.MustCompile(`(?i)(\bdocker|\$\{?\w*(docker|engine)\w*\}?)( +(\$\S+|-\S+|container))* +` +
	`(?P<use>(run|create) +(-|\$|\S*[:/@])|update\b|network +connect|exec\b.* (--privileged|--user|-\w*u)\b)`)

// controlsOfSubcommand lists what a later command can change in a container. Any other is a launch of its own.
var controlsOfSubcommand = map[string]string{
	"update": "cpu memory pids", "connect": "network", "exec": "user capabilities",
}

var subcommand = regexp.MustCompile(`^(?:update|exec)|connect$`)

func unfollowedCommand(words []word) (options []format.Option) {
	line := lineOf(words)
	if len(words) == 0 || isPrinting(words) || strings.HasSuffix(line, " --help") {
		return nil
	}
	at := words[0].Position
	for _, use := range otherDockerUse.FindAllStringSubmatch(line, -1) {
		controls := controlsOfSubcommand[subcommand.FindString(strings.ToLower(use[otherDockerUse.SubexpIndex("use")]))]
		for control := range strings.FieldsSeq(cmp.Or(controls, "capabilities")) {
			options = append(options,
				format.NewOption(UnmodelledOption+control, fmt.Sprintf("the docker command on line %d", at.Line), at))
		}
	}
	return slices.Compact(options)
}

func lineOf(words []word) string {
	var texts []string
	for _, each := range words {
		texts = append(texts, each.text)
	}
	return strings.Join(texts, " ")
}

var (
	escaped         = regexp.MustCompile(`(?s)\\(.)`)
	escapedInQuotes = regexp.MustCompile("\\\\([$`\"\\\\])")
	simpleVariable  = regexp.MustCompile(`^\$(\w+|[@*]|\{\w+(\[[@*]\])?\}|\((pwd|id -[ug])\))$`)
)

// add removes quotes. An expansion is kept by name only, since a default or a command in it could hold a secret.
func (w *word) add(script string, parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if quoted {
				w.text += escapedInQuotes.ReplaceAllString(part.Value, "$1")
				continue
			}
			w.text += escaped.ReplaceAllString(part.Value, "$1")
			if braces.MatchString(part.Value) {
				w.expand("${...}")
			}
		case *syntax.SglQuoted:
			w.text += part.Value
			if part.Dollar && strings.Contains(part.Value, `\`) {
				w.expand("${...}")
			}
		case *syntax.DblQuoted:
			w.add(script, part.Parts, true)
		default:
			w.expand(expansionName(part, script))
		}
	}
}

var braces = regexp.MustCompile(`\{[^{}]*(,|\.\.)[^{}]*\}`)

func (w *word) expand(name string) { w.text, w.expands = w.text+name, true }

func expansionName(expansion syntax.WordPart, script string) string {
	start, end := int(expansion.Pos().Offset()), int(expansion.End().Offset())
	if start <= end && end <= len(script) && simpleVariable.MatchString(script[start:end]) {
		return script[start:end]
	}
	if parameter, ok := expansion.(*syntax.ParamExp); ok && parameter.Param != nil {
		return "${" + parameter.Param.Value + "}"
	}
	return "$(...)"
}
