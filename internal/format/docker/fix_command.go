package docker

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// lineEditor is the Editor for a command line, or a JSON list of its arguments.
type lineEditor struct {
	*commandLine
	repair *format.Repair
	text   string
	added  []string
}

// siteOf names where a word is written. Two commands have the same site where they share an array or a variable.
func (l *commandLine) siteOf(span shell.Span) string { return fmt.Sprint(l.path, "@", span.Start) }

// fixer returns nil for a command that a variable may give more flags.
func (l *commandLine) fixer() *format.Fixer {
	if l.Last(hiddenFlagsOption).Name != "" {
		return nil
	}
	fixer := &format.Fixer{Homes: []string{l.siteOf(l.end.Span)}}
	words := slices.Concat(append(slices.Collect(maps.Values(l.written)),
		[]shell.Word{l.end, l.image, {Span: l.image.Value}})...)
	for _, word := range words {
		if word.Span.End > 0 {
			fixer.Sites = append(fixer.Sites, l.siteOf(word.Span))
		}
	}
	fixer.Needs = func(mayReplace bool) format.Needs {
		needs := l.Needs(mayReplace)
		if l.IsReached {
			needs.Controls = append(needs.Controls, control.Network)
		}
		return needs
	}
	fixer.Edit = func(repair *format.Repair) {
		if editor := (&lineEditor{commandLine: l, repair: repair, text: repair.Text(l.path)}); editor.text != "" {
			l.Fix(repair, editor)
			editor.addQuotes()
			editor.insertAdded()
		}
	}
	return fixer
}

// replace edits some bytes at or around a word, unless another workload has that word too.
func (e *lineEditor) replace(word shell.Span, start, end int, text string) {
	if e.repair.Claim(e.siteOf(word)) {
		e.repair.Replace(e.path, start, end, text)
	}
}

// quotable matches a word that means the same in double quotes, apart from its being split.
var quotable = regexp.MustCompile(`^([\w@%+=:,./-]|\$\w|\$\{\w+\})+$`)

func (e *lineEditor) addQuotes() {
	for _, word := range e.unquoted {
		if text := e.text[word.Span.Start:word.Span.End]; quotable.MatchString(text) {
			e.replace(word.Span, word.Span.Start, word.Span.End, `"`+text+`"`)
		}
	}
}

func (e *lineEditor) quote(word string) string {
	if e.isJSON {
		return document.Quote(word)
	}
	return safetext.ShellWord(word)
}

func (e *lineEditor) word(flag, value string) string {
	if flags[flag].has(isSwitch) && value == "true" {
		return e.quote("--" + flag)
	}
	return e.quote("--" + flag + "=" + value)
}

var betweenWords = regexp.MustCompile(`^[\s\\,]+$`)

// spanOf returns where a flag and its value are written, if they stand together and alone.
func (e *lineEditor) spanOf(option format.Option) (span shell.Span, found bool) {
	words := e.written[option.Position]
	if len(words) == 0 || slices.ContainsFunc(words, func(word shell.Word) bool { return word.Span.End == 0 }) {
		return span, false
	}
	first, last := words[0].Span, words[len(words)-1].Span
	isTogether := first == last || first.End < last.Start && betweenWords.MatchString(e.text[first.End:last.Start])
	return shell.Span{Start: first.Start, End: last.End}, isTogether
}

func (e *lineEditor) Set(flag, value string) {
	if _, found := e.spanOf(e.Last(flag)); found {
		e.Replace(e.Last(flag), value)
	} else {
		e.Append(flag, value)
	}
}

func (e *lineEditor) Append(flag, value string) { e.added = append(e.added, e.word(flag, value)) }

func (e *lineEditor) Replace(old format.Option, value string) {
	if old.Name == imageOption {
		e.replaceImage(value)
	} else if span, found := e.spanOf(old); found && len(e.written[old.Position]) == 2 {
		e.replace(e.written[old.Position][1].Span, e.written[old.Position][1].Span.Start, span.End, e.quote(value))
	} else if found {
		e.replace(span, span.Start, span.End, e.word(old.Name, value))
	}
}

// replaceImage goes to where the name is written out, which may be a variable's assignment.
func (e *lineEditor) replaceImage(pinned string) {
	for _, span := range []shell.Span{e.image.Span, e.image.Value} {
		if at := strings.Index(e.text[span.Start:span.End], e.image.Text); at >= 0 {
			e.replace(span, span.Start+at, span.Start+at+len(e.image.Text), pinned)
			return
		}
	}
}

var (
	// restOfLine is what follows the last word on a line of a command that goes on.
	restOfLine = regexp.MustCompile(`^,?[ \t]*\\*\n`)
	separator  = regexp.MustCompile(`^,?[ \t]*`)
)

func (e *lineEditor) Remove(old format.Option) {
	span, found := e.spanOf(old)
	if !found {
		return
	}
	start := document.StartOfLine(e.text, span.Start)
	if rest := restOfLine.FindString(e.text[span.End:]); rest != "" &&
		strings.TrimSpace(e.text[start:span.Start]) == "" {
		e.replace(span, start, span.End+len(rest), "")
	} else if strings.HasPrefix(e.text[span.End:], "\n") {
		e.replace(span, len(strings.TrimRight(e.text[:span.Start], " \t")), span.End, "")
	} else {
		e.replace(span, span.Start, span.End+len(separator.FindString(e.text[span.End:])), "")
	}
}

var lineEnding = regexp.MustCompile(`(,|[ \t]*\\+)?\n$`)

// insertAdded puts new flags last, where they win. If the image has a line of its own, so does each of them.
func (e *lineEditor) insertAdded() {
	at := e.end.Span.Start
	if len(e.added) == 0 || e.end.Span.End == 0 {
		return
	}
	start, between := document.StartOfLine(e.text, at), " "
	if indent := e.text[start:at]; strings.TrimSpace(indent) == "" {
		between = lineEnding.FindString(e.text[max(start-80, 0):start]) + indent
	} else if e.isJSON {
		between = ", "
	}
	e.replace(e.end.Span, at, at, strings.Join(e.added, between)+between)
}
