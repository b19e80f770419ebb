// Command sandvet proves that a gVisor sandbox enforces what its profile says, and launches tasks only where it does.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/wrapper"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

func main() {
	confine.ServeChild(os.Args[1:])
	wrapper.ServeChild(os.Args[1:])
	os.Exit(execute())
}

// exitStatus is returned by a command that has already said all there is to say.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func exitWith[T ~int](status T) error {
	if status == 0 {
		return nil
	}
	return exitStatus(status)
}

// execute turns signals into a context, so that sandboxes are cleaned up before the process exits.
func execute() int {
	ctx, _ := signal.NotifyContext(context.Background(),
		sys.NotIgnored(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)...)
	// A closed pipe is then an error from Write, and not a death that skips the clean-up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root, started := newRoot(), false
	root.PersistentPreRun = func(command *cobra.Command, _ []string) {
		started = true
		endOnSignal(ctx, command.Name())
	}
	// Cobra drops the errors of its own writes.
	help := &checkedWriter{Writer: os.Stdout}
	root.SetOut(help)
	command, err := root.ExecuteContextC(ctx)
	if help.err != nil {
		err, started = help.err, true
	}
	status, isStatus := errors.AsType[exitStatus](err)
	switch {
	case err == nil || isStatus:
		return int(status)
	case ctx.Err() != nil:
		say("interrupted, and cleaned up")
		return int(verdict.ExitFailed)
	case !started:
		say(fmt.Sprintf("%s; see `%s --help`", strings.Join(strings.Fields(err.Error()), " "), command.CommandPath()))
		return int(verdict.ExitBadInput)
	}
	sayError(err)
	return int(verdict.ExitOf(err))
}

// endOnSignal covers a command that is waiting for something that no context ends, such as its input.
func endOnSignal(ctx context.Context, command string) {
	status := int(verdict.ExitFailed)
	switch command {
	case confine.Command:
		return // it stands for its tool, which decides for itself
	case "serve":
		return // it reloads and drains
	case "run":
		status = engine.KilledStatus
	}
	interrupt.Enforce(ctx, func(cleanedUp bool) {
		time.AfterFunc(time.Second, func() { os.Exit(status) }) // standard error may be what is blocked
		if cleanedUp {
			say("interrupted")
		} else {
			say("interrupted, and clean-up took over " + interrupt.CleanUpTimeout.String() +
				"; run `sandvet reconcile`")
		}
		os.Exit(status)
	})
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "sandvet",
		Short: "Prove that a gVisor sandbox enforces what its profile says",
		Long: `sandvet proves that a gVisor sandbox enforces what its profile says,
and launches tasks only where it does.

Exit status: 0 held; 1 something failed or was not shown; 2 bad usage or input; 3 this host cannot run the check.`,
		Example:       "  sandvet lock && sandvet check && sudo sandvet verify",
		Version:       module.Release(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cobra.EnableCommandSorting = false
	shared := &sharedFlags{}
	shared.register(root)
	root.AddCommand(
		checkCommand(shared), fixCommand(shared), auditCommand(shared), initCommand(shared), lockCommand(shared),
		genCommand(shared), verifyCommand(shared), runCommand(shared), serveCommand(shared), statusCommand(shared),
		reportCommand(shared), surveyCommand(shared), confineCommand(shared), reconcileCommand(shared),
		doctorCommand(shared), renderCommand(shared), clusterCommand(shared), explainCommand(), actionCommand(),
		suiteCommand(), agentCommand(),
	)
	refuseRepeats(root)
	addCompletion(root, shared)
	return root
}

// privateKey matches one that was pasted where a file's name belongs, and that an error would repeat.
var privateKey = regexp.MustCompile(`(?s)-*BEGIN [A-Z ]*PRIVATE KEY-+.*?(-+END [A-Z ]*PRIVATE KEY-+|$)`)

func say(line string) {
	safetext.Say(privateKey.ReplaceAllString(line, "[a private key]"))
}

func sayError(err error) {
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range several.Unwrap() {
			sayError(each)
		}
		return
	}
	say(err.Error())
}
