package safetext

import (
	"strings"
	"sync"
)

// Excerpt keeps the start and the end of a stream, and counts all of it.
type Excerpt struct {
	mutex      sync.Mutex
	head, tail []byte
	count      int
}

func (e *Excerpt) Write(data []byte) (int, error) {
	const keep = 4096
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.count += len(data)
	e.head = append(e.head, data[:min(len(data), keep-len(e.head))]...)
	e.tail = append(e.tail, data...)
	e.tail = e.tail[max(0, len(e.tail)-keep):]
	return len(data), nil
}

// FirstLine returns the first line that is not empty.
func (e *Excerpt) FirstLine() string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	line, _, _ := strings.Cut(strings.TrimSpace(string(e.head)), "\n")
	return line
}

// LastLine returns nothing for a line whose start was cut off, since half of a value would escape redaction.
func (e *Excerpt) LastLine() string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	text := strings.TrimSpace(string(e.tail))
	start := strings.LastIndex(text, "\n")
	if start < 0 && e.count > len(e.tail) {
		return ""
	}
	return text[start+1:]
}

// Total returns how many bytes were written.
func (e *Excerpt) Total() int {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.count
}
