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

// found is a report, and all that its file has, for a signature to be held to.
type found struct {
	report  *report.Report
	written any
}

// reader holds one document in memory at a time.
type reader struct {
	// take gets each file that may be a report, once.
	take func(file string, report found, err error)
	// signed has an envelope that was named taken as one, and not as a report that cannot be read.
	signed    bool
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
	// Take gets every error.
	_ = filepath.WalkDir(path+string(filepath.Separator), func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			r.take(file, found{}, document.Unreadable(file, err))
		} else if !entry.IsDir() && strings.HasSuffix(file, ".json") {
			r.readFile(file, false)
		}
		return nil
	})
}

// readFile passes over whole JSON of another kind that it only found. Anything else might have been a report.
func (r *reader) readFile(file string, named bool) {
	if r.seen[filepath.Clean(file)] {
		return
	}
	take := func(report found, err error) {
		r.seen[filepath.Clean(file)] = true
		r.take(file, report, err)
	}
	if info, err := os.Stat(file); !named && err == nil && !info.Mode().IsRegular() {
		take(found{}, verdict.BadUsage("it is not a regular file", fixNoReports))
		return
	}
	text, err := document.ReadTextFileUpTo(report.MaxBytes, file, fixNoReports)
	if err != nil {
		take(found{}, err)
		return
	}
	data := []byte(text)
	if read := report.ReadAsWritten(data); read != nil {
		take(found{read, json.RawMessage(data)}, nil)
		return
	}
	switch root, err := report.Parse(file, text); {
	case err != nil:
		take(found{}, err)
	case r.signed && attest.IsEnvelope(root) && !mayBeReport(root):
		r.envelopes = append(r.envelopes, file)
	case named || mayBeReport(root):
		read, err := report.Decode(root)
		take(found{read, root.Plain()}, err)
	}
}

func mayBeReport(root *document.Node) bool {
	return root.Kind != document.Map || root.Get("subjects") != nil ||
		strings.HasPrefix(root.Get("schema").String(), "sandvet.report/")
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
