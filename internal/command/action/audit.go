package action

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// audit runs `sandvet audit` as root, which only reads, and takes its report.
func (s *step) audit(ctx context.Context) (*report.Report, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	argv := []string{self, "audit", "--format=json", "--engine=" + s.Engine}
	if s.matchProfile {
		argv = append(argv, "--profile="+s.Profile, "--class="+s.Class)
	}
	for _, name := range s.search.Workloads {
		argv = append(argv, "--workload="+name)
	}
	if os.Geteuid() != 0 {
		elevate, err := s.sudo(ctx)
		if err != nil {
			return nil, err
		}
		argv = append(elevate, argv...)
	}
	var output bytes.Buffer
	var complaint safetext.Excerpt
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Stdout, command.Stderr, command.WaitDelay = &output, &complaint, cleanupTimeout
	err = command.Run()
	if root, unread := document.FromJSON(output.Bytes()); unread == nil {
		return report.Decode(root)
	}
	failure, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return nil, cmp.Or(err, errors.New("the audit gave no result"))
	}
	problem, fix, _ := strings.Cut(strings.TrimPrefix(complaint.LastLine(), safetext.Prefix), "; ")
	return nil, &verdict.Error{
		Exit:    cmp.Or(verdict.Worst(verdict.Exit(failure.ExitCode())), verdict.ExitFailed),
		Problem: cmp.Or(problem, "the audit gave no result"),
		Fix:     cmp.Or(fix, "run `sudo sandvet audit` on the runner"),
	}
}
