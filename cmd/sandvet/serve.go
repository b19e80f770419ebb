package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/command/serve"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/verdict"
)

func serveCommand(shared *sharedFlags) *cobra.Command {
	options := serve.Options{Log: say}
	var requestSize, spool string
	var drain time.Duration
	command := &cobra.Command{
		Use:   "serve --socket PATH --group NAME",
		Short: "Launch tasks for callers that have no root, and keep this host admitted",
		Long: `Launch tasks for callers that have no root, and keep this host admitted.

Members of the group call it with ` + "`sandvet run --socket PATH`" + `. SIGHUP reloads the profile.
SIGTERM lets running tasks finish, and a second one ends them.`,
		Example: "  sudo sandvet serve --socket /run/sandvet/sandvet.sock --group sandvet",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			if options.Socket == "" || options.Group == "" {
				return verdict.BadUsage("the server needs a socket, and the group that may use it",
					"write `sandvet serve --socket PATH --group NAME`")
			} else if shared.class != "" {
				return verdict.BadUsage("the server offers every class of its profile",
					"leave out --class, and give it a profile with only the classes that the group may use")
			}
			if options.RequestSize, err = spec.ParseSize(requestSize); err != nil {
				return err
			}
			if options.Spool, err = spec.ParseSize(spool); err != nil {
				return err
			}
			options.Verify.Profile, options.Verify.State = shared.profile, shared.state
			options.Machine = func() run.Machine { return run.ThisMachine(shared.state) }
			return serve.Run(options, serverSignals(drain))
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Socket, "socket", "", "the `path` of the Unix socket to make")
	flags.StringVar(&options.Group, "group", "", "the `name` or number of the only group that may use it")
	flags.IntVar(&options.Tasks, "tasks", 2*runtime.NumCPU(), "the `number` of tasks to run at once")
	flags.IntVar(&options.Queue, "queue", 512, "the `number` of requests that may wait")
	flags.DurationVar(&options.Wait, "wait", 10*time.Minute, "the longest that a request may wait")
	flags.StringVar(&requestSize, "request-size", "512MiB", "the largest `size` of one request's inputs")
	flags.StringVar(&spool, "spool", "4GiB", "the largest `size` of all the inputs that are waiting")
	flags.DurationVar(&drain, "drain", 5*time.Minute, "how long running tasks get after SIGTERM")
	addInsecureFlag(flags, &options.Verify.Insecure)
	return command
}

func serverSignals(drainTime time.Duration) serve.Signals {
	received, reload := make(chan os.Signal, 4), make(chan struct{}, 1)
	signal.Notify(received, syscall.SIGHUP, syscall.SIGTERM, os.Interrupt)
	stopping, stop := context.WithCancel(context.Background())
	draining, drain := context.WithCancel(stopping)
	interrupt.Enforce(stopping, func(bool) { os.Exit(int(verdict.ExitFailed)) })
	go func() {
		for each := range received {
			switch {
			case each == syscall.SIGHUP:
				select {
				case reload <- struct{}{}:
				default: // one is waiting already
				}
			case draining.Err() == nil:
				drain()
				time.AfterFunc(drainTime, stop)
			default:
				stop()
			}
		}
	}()
	return serve.Signals{Reload: reload, Drain: draining, Stop: stopping}
}
