package fleet

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/verdict"
)

const fixNoReports = "name a report, or the folder that the reports were downloaded to"

// reader judges one file at a time, so that only one document is in memory.
type reader struct {
	Options
	hosts     []Host
	envelopes []string
	seen      map[string]bool
}

func (r *reader) readPath(path string) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		r.readFile(path, true)
		if beside := filepath.Join(filepath.Dir(path), attest.FileName); isRegular(beside) {
			r.envelopes = append(r.envelopes, beside)
		}
		return
	}
	// The final separator has a link to a folder followed.
	// Every error becomes a host.
	_ = filepath.WalkDir(path+string(filepath.Separator), func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			r.hosts = append(r.hosts, unreadable(file, document.Unreadable(file, err)))
		} else if !entry.IsDir() && strings.HasSuffix(file, ".json") {
			r.readFile(file, false)
		}
		return nil
	})
}

// readFile adds a host for a file that may be a report, once.
func (r *reader) readFile(file string, named bool) {
	if r.seen[filepath.Clean(file)] {
		return
	}
	switch read, written, err := r.decode(file, named); {
	case err != nil:
		r.hosts = append(r.hosts, unreadable(file, err))
	case read != nil:
		r.hosts = append(r.hosts, judge(file, read, written, r.Options))
	default:
		return
	}
	r.seen[filepath.Clean(file)] = true
}

// decode returns a report, and all that its file has, for a signature to be held to. It returns neither for an envelope
// that a key is to open, or for whole JSON of another kind that was not named. Anything else might have been a report.
func (r *reader) decode(file string, named bool) (read *report.Report, written any, err error) {
	if info, err := os.Stat(file); !named && err == nil && !info.Mode().IsRegular() {
		return nil, nil, verdict.BadUsage("it is not a regular file", fixNoReports)
	}
	text, err := document.ReadTextFileUpTo(report.MaxBytes, file, fixNoReports)
	if err != nil {
		return nil, nil, err
	}
	data := []byte(text)
	if read := report.ReadAsWritten(data); read != nil {
		return read, json.RawMessage(data), nil
	}
	root, err := report.Parse(file, text)
	switch {
	case err != nil:
		return nil, nil, err
	case r.Key != nil && attest.IsEnvelope(root) && !mayBeReport(root):
		r.envelopes = append(r.envelopes, file)
	case named || mayBeReport(root):
		read, err := report.Decode(root)
		return read, root.Plain(), err
	}
	return nil, nil, nil
}

func mayBeReport(root *document.Node) bool {
	return root.Kind != document.Map || root.Get("subjects") != nil ||
		strings.HasPrefix(root.Get("schema").String(), "sandvet.report/")
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
