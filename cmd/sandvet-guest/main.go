//go:build linux

// Command sandvet-guest is the part of sandvet that runs inside a sandbox, as its probes and its tool wrapper, and just
// outside it, as its watchdog. It is static however it is built, so it must never import net or os/user.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/fingerprint"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/guest/watchdog"
	"github.com/sandvet/sandvet/internal/guest/wrapper"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

const usage = `Copy this one file into any image, and run it there:

  sandvet-guest survey --here [--wrapper 'COMMAND' [--allow-write DIR]...] [--format text|json|markdown]
      Shows which mechanisms work in this sandbox, with these rights, and what a wrapper of yours really denies.

  sandvet-guest ` + confine.Usage + `
      Proves each denial here, and then runs the command. If one cannot be shown, it exits 125 and runs nothing.
`

func main() {
	confine.ServeChild(os.Args[1:])
	wrapper.ServeChild(os.Args[1:])
	if err := run(os.Args[1:]); errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
	} else if err != nil {
		fail(err, verdict.ExitBadInput)
	}
}

func fail(err error, status verdict.Exit) {
	fmt.Fprintln(os.Stderr, "sandvet-guest:", safetext.Line(err.Error()))
	os.Exit(int(status))
}

func run(args []string) error {
	switch {
	case len(args) == 2 && args[0] == probe.Command:
		return probe.Run(args[1])
	case len(args) >= 2 && args[0] == probe.GateCommand:
		return probe.Gate(args[1], args[2:])
	case len(args) >= 2 && args[0] == probe.InstallCommand:
		return probe.Install(args[1], args[2:])
	case len(args) == 1 && args[0] == watchdog.Command:
		return watchdog.Serve()
	case len(args) == 1 && args[0] == fingerprint.Command:
		_, err := fmt.Println(fingerprint.OfSource())
		return err
	case len(args) > 0 && args[0] == confine.Command:
		return runConfine(args[1:])
	case len(args) > 0 && args[0] == "survey":
		return runSurvey(args[1:])
	case len(args) == 1 && (args[0] == "--help" || args[0] == "-h"):
		return flag.ErrHelp
	default:
		return errors.New("the guest does `survey --here` and `confine`; see --help")
	}
}

// newFlags uses the standard package, since cobra's brings in net.
func newFlags(format *string) *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(format, "format", "text", "")
	return flags
}

func addList(flags *flag.FlagSet, name string, list *[]string) {
	flags.Func(name, "", func(value string) error {
		*list = append(*list, value)
		return nil
	})
}

func runConfine(args []string) error {
	var request confine.Request
	flags := newFlags(&request.Format)
	addList(flags, "deny", &request.Deny)
	addList(flags, "allow-write", &request.AllowWrite)
	addList(flags, "deny-read", &request.DenyRead)
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return err
	} else if err != nil {
		os.Exit(confine.Refuse(request.Format, confine.ErrFlags))
	}
	request.Command = flags.Args()
	os.Exit(confine.Run(context.Background(), request))
	return nil
}

func runSurvey(args []string) error {
	var format string
	flags := newFlags(&format)
	here := flags.Bool("here", false, "")
	var wrappers, allowWrite []string
	addList(flags, "wrapper", &wrappers)
	addList(flags, "allow-write", &allowWrite)
	if err := flags.Parse(args); err != nil {
		return err
	} else if !*here || flags.NArg() > 0 {
		return errors.New("the guest surveys only the sandbox that it is in; write `survey --here`")
	}
	write, err := mechanism.Printer(format)
	if err != nil {
		return err
	}
	words, err := wrapper.FromFlags(wrappers, allowWrite)
	if err != nil {
		return err
	}
	// The canaries are removed on the way out.
	ctx, stop := signal.NotifyContext(context.Background(), sys.NotIgnored(unix.SIGINT, unix.SIGTERM, unix.SIGHUP)...)
	defer stop()
	subjects, err := mechanism.Here(ctx, wrapper.Survey(ctx, words, allowWrite))
	if err != nil {
		return err
	}
	if err := write(os.Stdout, subjects); err != nil {
		return err
	}
	if err := wrapper.RequireDenial(subjects); err != nil {
		fail(err, verdict.ExitFailed)
	}
	return nil
}
