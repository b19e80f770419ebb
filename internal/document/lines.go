package document

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Lines converts between offsets in a file's text and positions.
type Lines struct {
	File, Text string
	starts     []int
}

// NewLines takes text as ReadText returns it.
func NewLines(file, text string) *Lines {
	l := &Lines{File: file, Text: text, starts: []int{0}}
	for line := range strings.Lines(text) {
		if strings.HasSuffix(line, "\n") {
			l.starts = append(l.starts, l.starts[len(l.starts)-1]+len(line))
		}
	}
	return l
}

// Position returns where a byte stands.
func (l *Lines) Position(offset int) verdict.Position {
	offset = min(offset, len(l.Text))
	line, _ := slices.BinarySearch(l.starts, offset+1)
	return verdict.Position{
		File: l.File, Line: line, Column: utf8.RuneCountInString(l.Text[l.starts[line-1]:offset]) + 1,
	}
}

// Offset is the reverse. A position past the end gives the end.
func (l *Lines) Offset(at verdict.Position) int {
	if at.Line < 1 || at.Line > len(l.starts) {
		return len(l.Text)
	}
	offset := l.starts[at.Line-1]
	for range at.Column - 1 {
		_, size := utf8.DecodeRuneInString(l.Text[offset:])
		offset += size
	}
	return offset
}

// StartOfLine returns the offset at which the line of this byte starts.
func StartOfLine(text string, offset int) int { return strings.LastIndexByte(text[:offset], '\n') + 1 }

// EndOfLine returns the offset of the next line break, or the end of the text.
func EndOfLine(text string, offset int) int {
	line, _, _ := strings.Cut(text[offset:], "\n")
	return offset + len(line)
}
