package verify

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Process is a program that takes the -sandvet flags: a generated suite, or what the Action starts in place of one.
type Process struct {
	Options
	// Report names a file for the JSON report.
	Report string

	lifeline, handover bool
}

// SkipMark is what a suite logs, for the Action, in a test that it skips. A test that skips with no mark did so itself.
const SkipMark = "sandvet skips this test"

// AddFlags defines the -sandvet flags. Call it before they are parsed.
func (p *Process) AddFlags(flags *flag.FlagSet) {
	flags.BoolVar(&p.Live, "sandvet.live", false, "run the live fixtures; needs root and gVisor")
	flags.BoolVar(&p.Full, "sandvet.full", false, "test slow limits at their real values")
	flags.StringVar(&p.Engine, "sandvet.engine", "",
		"only this engine, in place of those of the targets: "+strings.Join(engines.Names(), " or "))
	flags.StringVar(&p.Class, "sandvet.class", "", "run only this class")
	flags.StringVar(&p.Image, "sandvet.image", "", "verify this image in place of the profile's")
	flags.StringVar(&p.State, "sandvet.state", "", "the state folder")
	cluster := &p.Cluster
	flags.BoolVar(&cluster.Ask, "sandvet.cluster", false, "prove that a cluster refuses hostile Pods, with dry runs")
	flags.StringVar(&cluster.Kubeconfig, "sandvet.kubeconfig", "", "the kubeconfig; the default is as for kubectl")
	flags.StringVar(&cluster.Context, "sandvet.kube-context", "", "the context in the kubeconfig")
	flags.StringVar(&cluster.Namespace, "sandvet.namespace", "", "the namespace, in place of the class's")
	flags.StringVar(&p.Nodes.Selector, "sandvet.nodes", "", "only the nodes that this selector matches")
	flags.IntVar(&p.Nodes.Parallel, "sandvet.parallel", 0, "the number of nodes to verify at once")
	flags.DurationVar(&p.Nodes.Timeout, "sandvet.node-timeout", 0, "the longest that one node may take")
	flags.StringVar(&p.Report, "sandvet.report", "", "write the JSON report to this file, and print none")
	flags.StringVar(&p.Pulled, "sandvet.pulled", "", "for the Action: a folder of images that were pulled before sudo")
	flags.StringVar(&p.Releases, "sandvet.releases", "", "for the Action: the same for releases of gVisor")
	flags.BoolVar(&p.lifeline, "sandvet.lifeline", false,
		"for the Action: stop when standard input ends, since signals may not get through sudo")
	flags.BoolVar(&p.handover, "sandvet.handover", false,
		"for the Action: standard input starts with the variables and settings that sudo hides")
}

// Main calls work with a context that ends on a signal or with the lifeline, and returns the exit status.
func (p *Process) Main(work func(ctx context.Context) (verdict.Exit, error)) verdict.Exit {
	p.Progress = safetext.Say
	// A run that gives no report must not leave an earlier one. The file keeps its owner, and Save names any fault.
	_ = os.Truncate(p.Report, 0)
	// This comes before signals are caught, so that they still end the wait. There is nothing to clean up yet.
	if p.handover {
		if err := json.NewDecoder(os.Stdin).Decode(&p.Handover); err != nil || p.Handover == nil {
			safetext.Say("standard input does not start with what the Action hands over; leave out -sandvet.handover")
			return verdict.ExitBadInput
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if p.lifeline {
		// If the parent is gone, so is our output, and dying of that would skip the clean-up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
			stop()
		}()
	}
	exit, err := work(ctx)
	if ctx.Err() != nil {
		safetext.Say("interrupted, and cleaned up")
		return verdict.ExitFailed
	}
	if err != nil {
		safetext.Say(err.Error())
	}
	return verdict.Worst(exit, verdict.ExitOf(err))
}
