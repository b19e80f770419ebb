package shell

import (
	"cmp"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Word is one argument of a command.
type Word struct {
	// Text has no quotes. An unknown expansion is kept by name only, since a default in it could hold a secret.
	Text string
	verdict.Position
	// Expands is true if a shell will put something unknown into it.
	Expands bool
	// Splits is true if the script shows that this may be several arguments. Unquoted names a variable in it whose
	// value would be split at a space.
	Splits   bool
	Unquoted string
	// Span is where it is written as one argument, if it is. Value is where the variable that gave it was set.
	Span, Value Span
}

// fields is one written word, on its way to being some arguments.
type fields struct {
	words []Word
	// isOpen is true if more text would go on the last one.
	isOpen bool
	at     verdict.Position
}

func (f *fields) add(text string, expands bool) {
	if !f.isOpen {
		f.words, f.isOpen = append(f.words, Word{Position: f.at}), true
	}
	last := &f.words[len(f.words)-1]
	last.Text, last.Expands = last.Text+text, last.Expands || expands
}

var (
	escaped         = regexp.MustCompile(`(?s)\\(.)`)
	escapedInQuotes = regexp.MustCompile("\\\\([$`\"\\\\])")
	braces          = regexp.MustCompile(`\{[^{}]*(,|\.\.)[^{}]*\}`)
	// oneWord matches the numbers that a shell gives, and the working folder, which its user chose.
	oneWord        = regexp.MustCompile(`^\$[{(]?(\$|E?UID|RANDOM|PPID|PWD|CURDIR|pwd|id -[ug])[)}]?$`)
	simpleVariable = regexp.MustCompile(`^\$(\w+|[@*$]|\{\w+(\[[@*]\])?\}|\((pwd|id -[ug])\))$`)
	variableIn     = regexp.MustCompile(`\$(\w+|\{[^}]*\}|\([^)]*\))`)
	fieldOrSpace   = regexp.MustCompile(`\s+|(?:\$\([^)]*\)|\S)+`)
)

// fields returns the arguments that a word gives to the command which starts at an offset.
func (e *expander) fields(word *syntax.Word, at uint) []Word {
	start, end := int(word.Pos().Offset()), int(word.End().Offset())
	f := fields{at: e.source.Position(start)}
	e.addParts(&f, word.Parts, at, false)
	switch value := e.lookUp(onlyPart(word), at); {
	case value != nil && value.isArray && len(value.words) == len(f.words):
		for i, element := range value.words {
			f.words[i].Span, f.words[i].Value = element.Span, element.Value
		}
	case len(f.words) == 1:
		f.words[0].Span = e.source.span(start, end)
		if value != nil && !value.isArray {
			f.words[0].Value = value.words[0].Span
		}
	}
	return f.words
}

// one is for a place where the shell does not split, such as an assignment.
func (e *expander) one(word *syntax.Word, at uint) Word {
	start := int(word.Pos().Offset())
	f := fields{at: e.source.Position(start)}
	f.add("", false)
	e.addParts(&f, word.Parts, at, true)
	whole := Word{Text: Line(f.words), Position: f.at, Span: e.source.span(start, int(word.End().Offset()))}
	for _, each := range f.words {
		whole.Expands = whole.Expands || each.Expands
	}
	return whole
}

func onlyPart(word *syntax.Word) syntax.WordPart {
	if len(word.Parts) != 1 {
		return nil
	} else if quoted, is := word.Parts[0].(*syntax.DblQuoted); is && len(quoted.Parts) == 1 {
		return quoted.Parts[0]
	}
	return word.Parts[0]
}

func (e *expander) addParts(f *fields, parts []syntax.WordPart, at uint, quoted bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if quoted {
				f.add(escapedInQuotes.ReplaceAllString(part.Value, "$1"), false)
				continue
			}
			f.add(escaped.ReplaceAllString(part.Value, "$1"), false)
			if braces.MatchString(part.Value) {
				f.add("${...}", true)
			}
		case *syntax.SglQuoted:
			f.add(part.Value, false)
			if part.Dollar && strings.Contains(part.Value, `\`) {
				f.add("${...}", true)
			}
		case *syntax.DblQuoted:
			if len(part.Parts) == 0 {
				f.add("", false)
			}
			e.addParts(f, part.Parts, at, true)
		default:
			if value := e.lookUp(part, at); value != nil && (quoted || !e.changesSplitting) {
				f.addValue(value, quoted)
			} else {
				f.add(e.nameOf(part), true)
				last := &f.words[len(f.words)-1]
				last.Splits = last.Splits || e.splits(part, quoted)
				if _, isSum := part.(*syntax.ArithmExp); !quoted && !isSum && !oneWord.MatchString(e.nameOf(part)) {
					last.Unquoted = e.nameOf(part)
				}
			}
		}
	}
}

// addValue places each new argument where the value was written, which is where a finding about it belongs.
func (f *fields) addValue(value *value, quoted bool) {
	used := f.at
	defer func() { f.at = used }()
	for i, word := range value.words {
		f.at, f.isOpen = word.Position, f.isOpen && i == 0
		if quoted {
			f.add(word.Text, word.Expands)
			last := &f.words[len(f.words)-1]
			last.Splits, last.Unquoted = last.Splits || word.Splits, cmp.Or(last.Unquoted, word.Unquoted)
			continue
		}
		for _, piece := range fieldOrSpace.FindAllString(word.Text, -1) {
			if strings.TrimSpace(piece) == "" {
				f.isOpen = false
			} else {
				f.add(piece, word.Expands && strings.Contains(piece, "$"))
				if name := variableIn.FindString(piece); word.Expands && name != "" && !oneWord.MatchString(name) {
					f.words[len(f.words)-1].Unquoted = name
				}
			}
		}
	}
}

func (e *expander) nameOf(expansion syntax.WordPart) string {
	start, end, script := int(expansion.Pos().Offset()), int(expansion.End().Offset()), e.source.Text
	if start <= end && end <= len(script) && simpleVariable.MatchString(script[start:end]) {
		return script[start:end]
	}
	if parameter, ok := expansion.(*syntax.ParamExp); ok && parameter.Param != nil {
		if isEveryElement(parameter) {
			return "${" + parameter.Param.Value + "[@]}"
		}
		return "${" + parameter.Param.Value + "}"
	}
	return "$(...)"
}

var flagAfterSpace = regexp.MustCompile(`\s-`)

func (e *expander) splits(expansion syntax.WordPart, quoted bool) bool {
	parameter, is := expansion.(*syntax.ParamExp)
	if !is || parameter.Param == nil {
		return false
	}
	name := parameter.Param.Value
	return name == "@" || isEveryElement(parameter) ||
		!quoted && (name == "*" || parameter.Index != nil || e.holdsFlags[name] || e.hasFlags(parameter))
}

func (e *expander) hasFlags(node syntax.Node) bool {
	start, end := int(node.Pos().Offset()), int(node.End().Offset())
	return start <= end && end <= len(e.source.Text) && flagAfterSpace.MatchString(e.source.Text[start:end])
}

func isEveryElement(parameter *syntax.ParamExp) bool {
	index, isWord := parameter.Index.(*syntax.Word)
	return isWord && index.Lit() == "@"
}
