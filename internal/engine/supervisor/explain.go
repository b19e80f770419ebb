package supervisor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

var noSuchProgram = regexp.MustCompile(`error finding executable|failed to load|executable file not found`)

// explainRuntimeError gives the runtime's own reason. Runtimes quote the command and its environment when they cannot
// start it, so that case gets our words and none of theirs.
func explainRuntimeError(failure *engine.RuntimeError, output string, task Task, imageEnv []string) error {
	if noSuchProgram.MatchString(output) && task.Probe == nil {
		return &Refusal{
			verdict.MalformedRequest, verdict.BadUsage("the command is not a program that the image can run",
				"check its name, and the image's PATH"),
		}
	}
	if task.Spec.Egress != nil && strings.Contains(output, "root network namespace") {
		return &Refusal{verdict.NotDemonstrated, &verdict.Error{
			Exit:    verdict.ExitFailed,
			Problem: "this runtime cannot use its own network stack here, and the host's network is never used",
			Fix:     "use a newer gVisor for this class, or write `network: none`",
		}}
	}
	lines := strings.Split(strings.TrimSpace(output), "\n")
	reason := lines[len(lines)-1]
	// A flag that the runtime does not know is named first, and followed by its whole usage.
	complaint := slices.IndexFunc(lines, func(line string) bool {
		return strings.Contains(line, engine.ErrUnknownFlag.Error())
	})
	if complaint >= 0 {
		reason = lines[complaint]
	}
	reason = Redact(reason, task.Args, task.Spec.Environment(imageEnv))
	fix := "check that runtime.path is gVisor, that this build takes runtime.flags, " +
		"and that every user can read its files"
	if strings.Contains(reason, "rlimit type 7") || strings.Contains(reason, "RLIMIT_NOFILE") {
		files, _ := task.Spec.Rlimit("RLIMIT_NOFILE")
		fix = fmt.Sprintf("a task gets %d open files: raise sandvet's own hard limit to that (`ulimit -Hn`)", files)
	} else if failure.HostKernel {
		fix = "this was the baseline, which runs under runc with the same settings: correct what runc names"
	}
	return &Refusal{verdict.HostUnhealthy, &verdict.Error{
		Exit:    verdict.ExitFailed,
		Problem: fmt.Sprintf("%v: %s", failure, safetext.Shorten(cmp.Or(reason, "it gave no reason"), 300)),
		Fix:     cmp.Or(verdict.FixForShortage(reason), fix),
	}}
}

// Redact takes a task's arguments and environment values out of text.
func Redact(text string, args, env []string) string {
	private := slices.Clone(args[min(1, len(args)):])
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); name != "HOME" {
			private = append(private, value)
		}
	}
	return safetext.Redact(text, private)
}

// LacksFlag reports whether a launch failed because the runtime cannot be had with one of its flags.
func LacksFlag(err error) bool {
	return err != nil && strings.Contains(err.Error(), engine.ErrUnknownFlag.Error())
}
