package fleet

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

const fixNoReports = "name the folder that the reports were downloaded to"

// readAll holds one report in memory at a time.
func readAll(paths []string, take func(file string, read *report.Report, err error)) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			read, err := report.Load(path)
			take(path, read, err)
			continue
		}
		// The final separator has a link to a folder followed.
		// Take gets every error.
		_ = filepath.WalkDir(path+string(filepath.Separator), func(file string, entry fs.DirEntry, err error) error {
			if err != nil {
				take(file, nil, document.Unreadable(file, err))
			} else if !entry.IsDir() && strings.HasSuffix(file, ".json") {
				if read, err := readFound(file); read != nil || err != nil {
					take(file, read, err)
				}
			}
			return nil
		})
	}
}

// readFound passes over whole JSON of another kind, such as an envelope. Anything else might have been a report.
func readFound(file string) (*report.Report, error) {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, verdict.BadUsage("it is not a regular file", fixNoReports)
	}
	root, err := document.ReadFile(file, fixNoReports)
	if err != nil {
		return nil, err
	}
	if root.Kind == document.Map && root.Get("subjects") == nil &&
		!strings.HasPrefix(root.Get("schema").String(), "sandvet.report/") {
		return nil, nil
	}
	return report.Decode(root)
}
