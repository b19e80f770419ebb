package platform

import (
	"errors"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sandvet/sandvet/internal/verdict"
)

var (
	dockerRunCommand = regexp.MustCompile(`(?m)^[^#\n]*\bdocker(\.exe)?(\s|\\\n)([^\n|;&]|\\\n)*?\b(run|create)\b`)
	// A prompt or a fence comes with a command that was copied from a page.
	pageFurniture = regexp.MustCompile("(?m)^[ \t]*(\\$ |```\\w*$)")
)

// The shell parser recurses with no limit of its own, so its input has a tighter one than a document.
const longestScript = 256 << 10

// readScript parses a file as a shell would, and runs nothing.
func (c *collection) readScript(file *source) error {
	if len(file.text) > longestScript {
		return verdict.BadUsage("the script is too large: the size limit is 256 KiB", "put the docker command in a file of its own")
	}
	// Blanks in their place keep every column where it was.
	text := pageFurniture.ReplaceAllStringFunc(file.text, func(found string) string { return strings.Repeat(" ", len(found)) })
	script, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		at := verdict.Position{File: file.path}
		if known, ok := errors.AsType[syntax.ParseError](err); ok {
			at.Line, at.Column = int(known.Pos.Line()), int(known.Pos.Col())
		}
		// The parser's own message quotes the line, which could hold a secret.
		return verdict.BadInput(at, "this is not a valid shell command", "check the quotes and brackets, and fill in any <placeholder>")
	}
	found := false
	for node := range syntax.Preorder(script) {
		call, isCall := node.(*syntax.CallExpr)
		if !isCall {
			continue
		}
		var words []word
		for _, argument := range call.Args {
			each := word{Position: verdict.Position{File: file.path, Line: int(argument.Pos().Line()), Column: int(argument.Pos().Col())}}
			each.add(text, argument.Parts, false)
			words = append(words, each)
		}
		if _, isRun := runArguments(words); isRun {
			found, err = true, errors.Join(err, c.readCommand(file, words))
		}
	}
	if !found {
		return c.notASpec(file, "no command in it is a `docker run`", "give the command itself, outside any quotes")
	}
	return err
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
			} else if w.text += escaped.ReplaceAllString(part.Value, "$1"); braces.MatchString(part.Value) {
				w.expand("${...}")
			}
		case *syntax.SglQuoted:
			if w.text += part.Value; part.Dollar && strings.Contains(part.Value, `\`) {
				w.expand("${...}")
			}
		case *syntax.DblQuoted:
			w.add(script, part.Parts, true)
		default:
			w.expand(nameOf(part, script))
		}
	}
}

var braces = regexp.MustCompile(`\{[^{}]*(,|\.\.)[^{}]*\}`)

func (w *word) expand(name string) { w.text, w.expands = w.text+name, true }

func nameOf(expansion syntax.WordPart, script string) string {
	start, end := int(expansion.Pos().Offset()), int(expansion.End().Offset())
	if start <= end && end <= len(script) && simpleVariable.MatchString(script[start:end]) {
		return script[start:end]
	}
	if parameter, ok := expansion.(*syntax.ParamExp); ok && parameter.Param != nil {
		return "${" + parameter.Param.Value + "}"
	}
	return "$(...)"
}
