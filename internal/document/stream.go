package document

import (
	"iter"
	"strings"
	"sync/atomic"
)

// MaxStreamBytes is the limit on many documents in a row, as `helm template` prints them. Each is held to MaxBytes.
const MaxStreamBytes = 64 << 20

// Part is some whole documents of a stream. A parser takes a hundred times its input in memory, so a long stream is
// parsed in parts, as kubectl does.
type Part struct {
	File, Text string
	// Offset is where the part starts in the stream, and LinesBefore how many lines come before it.
	Offset, LinesBefore int
	// left is how many more values the stream's aliases may stand for. It is shared between the parts.
	left *atomic.Int64
}

// Parts cuts a stream at the first `---` after each size bytes.
func Parts(file, text string, size int) iter.Seq[Part] {
	return func(yield func(Part) bool) {
		part := Part{File: file, left: new(atomic.Int64)}
		part.left.Store(int64(max(maxNodes, len(text))))
		for {
			rest := text[part.Offset:]
			part.Text = rest[:nextDocument(rest, size)]
			if !yield(part) || len(part.Text) == len(rest) {
				return
			}
			part.Offset += len(part.Text)
			part.LinesBefore += strings.Count(part.Text, "\n")
		}
	}
}

// Each cuts a part into its documents.
func (p Part) Each() iter.Seq[Part] {
	return func(yield func(Part) bool) {
		for one := range Parts(p.File, p.Text, 1) {
			one.Offset, one.LinesBefore, one.left = p.Offset+one.Offset, p.LinesBefore+one.LinesBefore, p.left
			if !yield(one) {
				return
			}
		}
	}
}

// nextDocument needs no parser: at the start of a line, the marker means the same everywhere.
func nextDocument(text string, from int) int {
	for from < len(text) {
		found := strings.Index(text[from:], "\n---")
		if found < 0 {
			break
		}
		from += found + len("\n---")
		if from == len(text) || text[from] <= ' ' {
			return from - len("---")
		}
	}
	return len(text)
}

// Parse is ParseAll, with positions in the whole stream.
func (p Part) Parse() ([]*Node, error) {
	if len(p.Text) >= MaxBytes {
		return nil, TooLarge(p.File, MaxBytes)
	}
	c := converter{file: p.File, linesBefore: p.LinesBefore}
	roots, err := c.parse(p.Text)
	// Text counts too, since a reader meets what aliases share each time.
	const bytesPerValue = 64
	if err == nil && p.left != nil && p.left.Add(-int64(max(c.nodes, c.bytes/bytesPerValue))) < 0 {
		return nil, tooManyValues(c.position(1, 1))
	}
	return roots, err
}
