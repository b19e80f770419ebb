package action

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/verdict"
)

// mergeReports is the whole step in mode: merge. It only reads report-dir.
func (s *step) mergeReports() (verdict.Exit, error) {
	options := s.merge
	options.Now = time.Now()
	merged, err := fleet.Merge(*options)
	if err != nil {
		return 0, err
	}
	s.runner.Fold("Every host", func(log io.Writer) {
		for _, row := range merged.Rows() {
			fmt.Fprintln(log, strings.Join(row, "  "))
		}
	})
	for i, group := range merged.Groups() {
		if !group.Holds() && i < mostAnnotations {
			s.at(verdict.Position{}, "sandvet: "+group.State).
				Errorf("%s: %s; %s", group.List(), group.Why, group.Fix)
		}
	}
	for _, warning := range merged.Warnings {
		s.runner.Warningf("%s", warning)
	}
	if s.Engine != "" {
		s.runner.Warningf("The reports may be of any engine: that input means nothing to mode: merge.")
	}
	path := filepath.Join(s.kept, "fleet.json")
	text, err := document.JSON(merged)
	err = errors.Join(err, os.WriteFile(path, text, 0o644), s.runner.AddStepSummary(merged.Markdown()))
	if err != nil {
		return 0, err
	}
	return merged.Exit, s.end(merged.Status, merged.Tally(), [2]string{"failed", strings.Join(merged.Failed(), ",")},
		[2]string{"report", path})
}
