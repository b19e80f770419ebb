package action

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"sync"

	"github.com/sandvet/sandvet/internal/support/safetext"
)

// Untrusted gives write a stream whose text can never become a workflow command. It has two defences, since each
// covers a gap in the other: the runner is told to stop reading commands, and every line is rewritten.
func (r *Runner) Untrusted(write func(log io.Writer)) {
	token := rand.Text()
	fmt.Fprintf(r.Log, "::stop-commands::%s\n", token)
	defer fmt.Fprintf(r.Log, "::%s::\n", token)
	lines := &lineRewriter{to: r.Log}
	write(lines)
	if len(lines.pending) > 0 {
		lines.emit(lines.pending)
	}
}

// Fold is Untrusted, for text that the log shows only when it is asked to.
func (r *Runner) Fold(title string, write func(log io.Writer)) {
	r.Group(title)
	defer r.EndGroup()
	r.Untrusted(write)
}

// Say writes one line of our own, which may quote anything.
func (r *Runner) Say(line string) { fmt.Fprintln(r.Log, safetext.Prefix+safetext.Line(line)) }

type lineRewriter struct {
	mutex   sync.Mutex
	to      io.Writer
	pending []byte
}

func (w *lineRewriter) Write(data []byte) (int, error) {
	const longestLine = 16 << 10
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for w.pending = append(w.pending, data...); ; {
		line, rest, whole := bytes.Cut(w.pending, []byte("\n"))
		if !whole && len(line) < longestLine {
			return len(data), nil
		}
		w.emit(line)
		w.pending = rest
	}
}

func (w *lineRewriter) emit(line []byte) {
	fmt.Fprintf(w.to, "| %s\n", safetext.Line(string(bytes.ReplaceAll(line, []byte("\t"), []byte("    ")))))
}
