package shell

import (
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Source is a script, with where each of its bytes stands in a file. The two differ for a Makefile's recipe, a
// workflow's step or a here-document.
type Source struct {
	Text string
	file *document.Lines
	// offsets is nil where the script is the whole file.
	offsets []int32
}

// Span is a range of bytes in a file. The zero Span is nowhere.
type Span struct{ Start, End int }

// Whole returns a file as a Source.
func Whole(path, text string) Source { return Source{Text: text, file: document.NewLines(path, text)} }

func (s Source) offset(i int) int {
	if len(s.offsets) == 0 {
		return i
	}
	return int(s.offsets[min(i, len(s.offsets)-1)])
}

// Position returns where a byte of the script stands in the file.
func (s Source) Position(i int) verdict.Position { return s.file.Position(s.offset(i)) }

// span returns nowhere unless the file has just these bytes, in one piece.
func (s Source) span(start, end int) Span {
	if at := s.offset(start); start < end && end <= len(s.Text) &&
		strings.HasPrefix(s.file.Text[min(at, len(s.file.Text)):], s.Text[start:end]) {
		return Span{at, at + end - start}
	}
	return Span{}
}

// Slice returns a part of the script.
func (s Source) Slice(start, end int) Source {
	b := builder{from: s}
	b.copy(start, end)
	return b.source()
}

// Holding returns the value of a YAML or JSON string of a whole file, which has lost its quotes and its indentation.
func (s Source) Holding(value *document.Node) Source {
	start := s.file.Offset(value.Position)
	if rest := s.Text[start:]; strings.HasPrefix(rest, "|") || strings.HasPrefix(rest, ">") {
		start = document.EndOfLine(s.Text, start)
	}
	b := builder{from: s}
	b.align(value.Text, start)
	return b.source()
}

// Replace returns the script with something else in place of each match.
func (s Source) Replace(pattern *regexp.Regexp, with func(match string) string) Source {
	matches := pattern.FindAllStringIndex(s.Text, -1)
	if matches == nil {
		return s
	}
	b, done := builder{from: s}, 0
	for _, match := range matches {
		b.copy(done, match[0])
		b.put(with(s.Text[match[0]:match[1]]), match[0])
		done = match[1]
	}
	b.copy(done, len(s.Text))
	return b.source()
}

// builder makes one Source out of another.
type builder struct {
	from    Source
	text    strings.Builder
	offsets []int32
}

func (b *builder) source() Source { return Source{b.text.String(), b.from.file, b.offsets} }

func (b *builder) copy(start, end int) {
	b.text.WriteString(b.from.Text[start:end])
	for i := start; i < end; i++ {
		b.offsets = append(b.offsets, int32(b.from.offset(i)))
	}
}

// put adds text that stands for whatever was at one place.
func (b *builder) put(text string, at int) {
	b.text.WriteString(text)
	for range len(text) {
		b.offsets = append(b.offsets, int32(b.from.offset(at)))
	}
}

// align adds text that was written from start on, with more spaces, quotes or escapes among it.
func (b *builder) align(text string, start int) {
	const farthest = 256
	b.text.WriteString(text)
	for _, char := range []byte(text) {
		ahead := b.from.Text[min(start, len(b.from.Text)):min(start+farthest, len(b.from.Text))]
		skipped := strings.IndexByte(ahead, char)
		if char <= ' ' || skipped < 0 {
			b.offsets = append(b.offsets, int32(b.from.offset(start)))
			continue
		}
		b.offsets = append(b.offsets, int32(b.from.offset(start+skipped)))
		start += skipped + 1
	}
}
