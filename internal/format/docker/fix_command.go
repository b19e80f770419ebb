package docker

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// lineEditor is the Editor for a command line, or a JSON list of its arguments.
type lineEditor struct {
	*commandLine
	edits *format.Edits
	text  string
	added []string
}

// fix leaves a command alone if a variable may hold more of its flags.
func (l *commandLine) fix(repair *format.Repair) {
	if l.Last(hiddenFlagsOption).Name != "" || repair.Texts[l.path] == "" {
		return
	}
	editor := &lineEditor{commandLine: l, edits: repair.Edits, text: repair.Texts[l.path]}
	l.Fix(repair, editor)
	editor.insertAdded()
}

func (e *lineEditor) quote(word string) string {
	if e.isJSON {
		return document.Quote(word)
	}
	return safetext.ShellWord(word)
}

func (e *lineEditor) word(flag, value string) string {
	if known, _ := e.flagCalled(flag); known.kind == switchFlag && value == "true" {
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
		e.edits.Replace(e.path, e.written[old.Position][1].Span.Start, span.End, e.quote(value))
	} else if found {
		e.edits.Replace(e.path, span.Start, span.End, e.word(old.Name, value))
	}
}

// replaceImage goes to where the name is written out, which may be a variable's assignment.
func (e *lineEditor) replaceImage(pinned string) {
	for _, span := range []shell.Span{e.image.Span, e.image.Value} {
		if at := strings.Index(e.text[span.Start:span.End], e.image.Text); at >= 0 {
			e.edits.Replace(e.path, span.Start+at, span.Start+at+len(e.image.Text), pinned)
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
		e.edits.Replace(e.path, start, span.End+len(rest), "")
	} else if strings.HasPrefix(e.text[span.End:], "\n") {
		e.edits.Replace(e.path, len(strings.TrimRight(e.text[:span.Start], " \t")), span.End, "")
	} else {
		e.edits.Replace(e.path, span.Start, span.End+len(separator.FindString(e.text[span.End:])), "")
	}
}

var networkFlags = strings.Fields(
	"network publish publish-all expose link add-host dns dns-search dns-option network-alias ip ip6 mac-address pod")

func (e *lineEditor) UsesNetwork() bool {
	name := e.Last("name").Value
	reached := regexp.MustCompile(`(network +connect .*|--link[ =]|container:|://)["']?` + regexp.QuoteMeta(name) +
		`\b`)
	return len(e.All(networkFlags...)) > 0 || name != "" && reached.MatchString(e.text)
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
	e.edits.Replace(e.path, at, at, strings.Join(e.added, between)+between)
}
