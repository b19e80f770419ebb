package action

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// cleanupTimeout is inside the 7.5 seconds that the runner gives a cancelled step.
const cleanupTimeout = 7 * time.Second

// runSuite sends progress to the log as it comes, and what the tests print to output.
func (s *step) runSuite(ctx context.Context, log, output io.Writer) (*report.Report, error) {
	argv, err := s.command(ctx)
	if err != nil {
		return nil, err
	}
	// The file is made here so that it belongs to this user, whoever fills it.
	reportFile := filepath.Join(s.scratch, "report.json")
	if err := os.WriteFile(reportFile, nil, 0o600); err != nil {
		return nil, err
	}
	var said safetext.Excerpt
	argv = append(argv, "-sandvet.report="+reportFile)
	exit, err := runToEnd(ctx, s.suite, argv, s.Handover, output, io.MultiWriter(log, &said))
	if err != nil {
		return nil, err
	}
	result, err := report.Load(reportFile)
	if err != nil || (exit == verdict.ExitHeld) != result.Status.Held() {
		return nil, &verdict.Error{
			Exit:    cmp.Or(verdict.Worst(exit), verdict.ExitFailed),
			Problem: "the suite gave no result: " + strings.TrimPrefix(said.LastLine(), safetext.Prefix),
			Fix:     "its whole output is in the log",
		}
	}
	result.Relocate(s.fromSuite)
	return result, nil
}

// fromSuite takes a path that the suite gave, from its own folder, to one in the workspace.
func (s *step) fromSuite(file string) string {
	suite, suiteErr := sys.RealPath(s.suite)
	dir, dirErr := sys.RealPath(filepath.Dir(s.Profile))
	fromProfile, err := filepath.Rel(dir, filepath.Join(suite, file))
	if filepath.IsAbs(file) || suiteErr != nil || dirErr != nil || err != nil {
		return s.inWorkspace(file)
	}
	return s.inWorkspace(filepath.Join(filepath.Dir(s.Profile), fromProfile))
}

// command returns the whole command line that runs the suite.
func (s *step) command(ctx context.Context) ([]string, error) {
	cluster, err := s.clusterFlags()
	if err != nil {
		return nil, err
	}
	argv, err := s.program(ctx)
	if err != nil {
		return nil, err
	}
	argv = append(argv, "-sandvet.lifeline", "-sandvet.handover", "-sandvet.class="+s.Class)
	argv = append(argv, cluster...)
	if !s.Live {
		return argv, nil
	}
	argv = append(argv, "-sandvet.live", "-sandvet.engine="+s.Engine, fmt.Sprintf("-sandvet.full=%t", s.Full),
		"-sandvet.image="+fromAnywhere(s.Image))
	if !s.needsSudo() {
		return argv, nil
	}

	elevate, err := s.sudo(ctx)
	if err != nil {
		return nil, err
	}
	// sudo would hide this user's registry credentials, and must not run their helpers as root.
	options := s.Options.Options
	options.Image, options.Releases = fromAnywhere(s.Image), filepath.Join(string(s.cache), cachedReleases)
	if s.cache == "" {
		options.Releases = s.scratch
	}
	if err := project.Pull(ctx, options, s.scratch); err != nil {
		return nil, err
	}
	return slices.Concat(elevate, argv,
		[]string{"-sandvet.pulled=" + s.scratch, "-sandvet.releases=" + options.Releases}), nil
}

// needsSudo is false where every fixture runs in a cluster.
func (s *step) needsSudo() bool {
	return s.Live && os.Geteuid() != 0 && !slices.Equal(s.engines, []string{kubernetes.Name})
}

// sudo returns the start of a command line that runs the rest as root.
func (s *step) sudo(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if output, err := exec.CommandContext(ctx, "sudo", "-n", "true").CombinedOutput(); err != nil {
		return nil, verdict.HostCannot("this mode needs root, and `sudo -n` failed: "+
			cmp.Or(strings.TrimSpace(string(output)), err.Error()),
			"give the runner's user sudo with no password, or use mode: check")
	}
	return []string{
		"sudo", "-n", "env", "PATH=" + s.runner.Getenv("PATH"), guest.Variable + "=" + guest.Given(),
		"SANDVET_STATE=" + s.runner.Getenv("SANDVET_STATE"), "KUBECONFIG=" + s.kubeconfigForRoot(),
		"DOCKER_HOST=" + s.runner.Getenv("DOCKER_HOST"), "DOCKER_API_VERSION=" + s.runner.Getenv("DOCKER_API_VERSION"),
	}, nil
}

// fromAnywhere makes the path in a local image's reference absolute, since the suite runs in its own folder.
func fromAnywhere(reference string) string {
	for _, scheme := range []string{"oci:", "docker-archive:"} {
		if path, local := strings.CutPrefix(reference, scheme); local {
			if absolute, err := filepath.Abs(path); err == nil {
				return scheme + absolute
			}
		}
	}
	return reference
}

// runToEnd stops the suite by closing its input. That gets through sudo, and also happens if this process is killed.
// The handover goes down the same pipe, where no other process can read it and no file keeps it.
func runToEnd(
	ctx context.Context, dir string, argv []string, handover *project.Handover, stdout, stderr io.Writer,
) (verdict.Exit, error) {
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = dir, stdout, stderr, cleanupTimeout
	command.Env = append(command.Environ(), guest.Variable+"="+guest.Given()) // or the suite would build its own
	lifeline, err := command.StdinPipe()
	if err != nil {
		return 0, err
	}
	command.Cancel = lifeline.Close
	if err := command.Start(); err != nil {
		return 0, err
	}
	// Wait closes the pipe, which ends this. A suite that stops reading has failed, and says so itself.
	go func() { _ = json.NewEncoder(lifeline).Encode(handover) }()
	err = command.Wait()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return verdict.Exit(failure.ExitCode()), nil
	}
	return verdict.ExitHeld, err
}
