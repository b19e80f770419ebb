package broker

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

var errEchoed = errors.New("the answer holds the key")

// echoes finds a key in the forms in which a server is likely to repeat it. None has white space in it.
type echoes struct {
	// escaped matches the key with each run of punctuation spelled in any way, as in JSON, HTML or a URL.
	escaped *regexp.Regexp
	literal [][]byte
	// longest bounds the length of a match.
	longest int
}

var punctuation = regexp.MustCompile(`[^0-9A-Za-z]+`)

func echoesOf(key string) *echoes {
	const longestEscape, mostRepeats = 12, 1000
	e := &echoes{literal: [][]byte{[]byte(key)}, longest: 2 * len(key)}
	// base64 takes three bytes at a time, so what it makes of the key depends on where in a group that starts.
	for start := range 3 {
		whole := []byte(key[start:][:(len(key)-start)/3*3])
		e.literal = append(e.literal, base64.RawStdEncoding.AppendEncode(nil, whole),
			base64.RawURLEncoding.AppendEncode(nil, whole))
	}
	e.literal = slices.CompactFunc(e.literal, bytes.Equal)
	marks := len(key) - len(punctuation.ReplaceAllString(key, ""))
	if marks > 0 && len(key)-marks >= shortestKey {
		core := strings.TrimFunc(key, func(char rune) bool { return punctuation.MatchString(string(char)) })
		e.escaped = regexp.MustCompile(punctuation.ReplaceAllStringFunc(core, func(run string) string {
			return fmt.Sprintf(`\S{1,%d}`, min(longestEscape*len(run), mostRepeats))
		}))
		e.longest += longestEscape * marks
	}
	return e
}

func (e *echoes) areIn(data []byte) bool {
	return slices.ContainsFunc(e.literal, func(form []byte) bool { return bytes.Contains(data, form) }) ||
		e.escaped != nil && e.escaped.Match(data)
}

// echoFilter passes an answer on as it arrives, and fails before any part of a key in it has been passed on.
type echoFilter struct {
	io.ReadCloser
	echoes *echoes
	// echoed is called when a key is found.
	echoed func()
	// pending has been read and searched, and its first ready bytes may be passed on.
	pending []byte
	ready   int
	err     error
}

func (f *echoFilter) Read(buffer []byte) (int, error) {
	for f.ready == 0 && f.err == nil && len(buffer) > 0 {
		f.fill(buffer)
	}
	if f.ready == 0 {
		return 0, f.err
	}
	count := copy(buffer, f.pending[:f.ready])
	f.pending, f.ready = append(f.pending[:0], f.pending[count:]...), f.ready-count
	return count, nil
}

// fill holds back the last word so far, which could be the start of a key. It does so whatever that word is: if only a
// true start were held back, the delay would tell the task each next character of the key.
func (f *echoFilter) fill(scratch []byte) {
	count, err := f.ReadCloser.Read(scratch)
	f.pending, f.err = append(f.pending, scratch[:count]...), err
	switch {
	case f.echoes.areIn(f.pending):
		f.err = errEchoed
		f.echoed()
	case errors.Is(err, io.EOF):
		f.ready = len(f.pending)
	default:
		start := max(len(f.pending)-f.echoes.longest, 0)
		f.ready = start + bytes.LastIndexAny(f.pending[start:], " \t\r\n") + 1
	}
}
