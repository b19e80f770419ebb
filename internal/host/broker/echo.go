package broker

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"io"
	"net/url"
	"slices"
	"strings"
)

var errEchoed = errors.New("the answer holds the key")

// spellings returns the ways in which a server is likely to repeat a key: as it is, and inside JSON, HTML, a URL or
// base64. None has white space in it.
func (k *Key) spellings() (found [][]byte) {
	inJSON, _ := json.Marshal(k.secret) // it is a string
	forms := []string{
		k.secret, strings.Trim(string(inJSON), `"`), strings.ReplaceAll(k.secret, "/", `\/`),
		html.EscapeString(k.secret), url.QueryEscape(k.secret), url.PathEscape(k.secret),
	}
	// base64 takes three bytes at a time, so what it makes of the key depends on where in a group that starts.
	for start := range 3 {
		rest := k.secret[start:]
		whole := []byte(rest[:len(rest)/3*3])
		forms = append(forms, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
	}
	for _, form := range slices.Compact(slices.Sorted(slices.Values(forms))) {
		found = append(found, []byte(form))
	}
	return found
}

// echoFilter passes an answer on as it arrives, and fails before any part of a key in it has been passed on.
type echoFilter struct {
	io.ReadCloser
	spellings [][]byte
	longest   int
	// echoed is called when a key is found.
	echoed func()
	// pending has been read and searched, and its first ready bytes may be passed on.
	pending []byte
	ready   int
	err     error
}

func newEchoFilter(answer io.ReadCloser, spellings [][]byte, echoed func()) *echoFilter {
	f := &echoFilter{ReadCloser: answer, spellings: spellings, echoed: echoed}
	for _, spelling := range spellings {
		f.longest = max(f.longest, len(spelling))
	}
	return f
}

func holdsAny(data []byte, spellings [][]byte) bool {
	return slices.ContainsFunc(spellings, func(spelling []byte) bool { return bytes.Contains(data, spelling) })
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
	case holdsAny(f.pending, f.spellings):
		f.err = errEchoed
		f.echoed()
	case errors.Is(err, io.EOF):
		f.ready = len(f.pending)
	default:
		start := max(len(f.pending)-f.longest, 0)
		f.ready = start + bytes.LastIndexAny(f.pending[start:], " \t\r\n") + 1
	}
}
