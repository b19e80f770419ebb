package suite

import (
	"cmp"
	"context"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/sandvet/sandvet/internal/command/audit"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Caller says how a session may become root.
type Caller struct {
	// Log takes what sudo and root say.
	Log io.Writer
	// MayPrompt lets sudo ask for a password.
	MayPrompt bool
	// Temp is a folder for downloads, and Releases one that keeps those of gVisor between runs. Both may be empty.
	Temp, Releases string
}

// needsSudo is false where sudo would not help: only Linux can start a sandbox.
func needsSudo() bool { return os.Geteuid() != 0 && runtime.GOOS == "linux" }

// Start opens a session. One that launches on this host runs as root, and whatever needs this user's variables,
// commands or credentials is done here first.
func Start(ctx context.Context, options verify.Options, caller Caller) (Session, error) {
	if !options.Live || !needsSudo() {
		return openLocal(ctx, options)
	}
	engines, err := readAsThisUser(ctx, &options)
	if err != nil {
		return nil, err
	}
	if slices.Equal(engines, []string{kubernetes.Name}) {
		return openLocal(ctx, options)
	}
	usesCluster := slices.Contains(engines, kubernetes.Name)
	if usesCluster {
		if err := requireNoPlugin(options.Cluster.Options); err != nil {
			return nil, err
		}
	}
	root, err := startAsRoot(ctx, caller, usesCluster)
	if err != nil {
		return nil, err
	}
	if err := root.open(ctx, options, caller); err != nil {
		root.Close()
		return nil, err
	}
	return root, nil
}

// requireNoPlugin refuses a kubeconfig that would have root run a program, and one that this user cannot check.
func requireNoPlugin(options kubeapi.Options) error {
	switch client, err := kubeapi.New(options); {
	case verdict.ExitOf(err) == verdict.ExitHostCannot:
		return nil // there is none, which the report will say
	case err != nil:
		return err
	case client.RunsPlugin():
		return verdict.BadUsage(
			"the profile has targets for both this host and a cluster, and root would run the kubeconfig's plugin",
			"run each engine by itself, with the Action's input engine or with -sandvet.engine")
	default:
		return nil
	}
}

// readAsThisUser sets the Handover, and returns the engines that the classes go through. It finds bad input before
// sudo is asked.
func readAsThisUser(ctx context.Context, options *verify.Options) (engines []string, err error) {
	p, err := project.Load(options.Options)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	for _, class := range p.Classes {
		class.ReadTargets(ctx)
	}
	options.Handover, err = p.HandOver(ctx)
	return p.EngineNames(), err
}

// open downloads what root lacks, and has root open its session. sudo hides this user's proxy and registry credentials,
// and their helpers must not run as root.
func (r *asRoot) open(ctx context.Context, options verify.Options, caller Caller) (err error) {
	has := r.Answer(ctx, Request{Ask: "present", Verify: &options})
	if err := has.Err(); err != nil {
		return err
	}
	if r.downloads, err = os.MkdirTemp(caller.Temp, "sandvet-downloads-"); err != nil {
		return verdict.HostCannot("cannot make a temporary folder: "+err.Error(), "check $TMPDIR")
	}
	options.Releases = cmp.Or(caller.Releases, r.downloads)
	if err := project.Pull(ctx, options.Options, r.downloads, has.Present); err != nil {
		return err
	}
	options.Pulled = r.downloads
	return r.Answer(ctx, Request{Ask: "start", Verify: &options}).Err()
}

// Audit is audit.Run, as root.
func Audit(ctx context.Context, options audit.Options, caller Caller) (*report.Report, error) {
	if !needsSudo() {
		return audit.Run(ctx, options)
	}
	root, err := startAsRoot(ctx, caller, false)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.Answer(ctx, Request{Ask: "audit", Audit: &options}).ReadReport()
}

// answerAsRoot does a request of open or of Audit. Only "start" gives a session.
func answerAsRoot(ctx context.Context, request Request) (Session, Answer) {
	switch {
	case request.Audit != nil:
		return nil, answerWith(audit.Run(ctx, *request.Audit))
	case request.Ask == "present":
		return nil, Answer{Present: project.Present(request.Verify.Options)}
	}
	request.Verify.Progress = safetext.Say
	session, err := openLocal(ctx, *request.Verify)
	if err != nil {
		return nil, failure(err)
	}
	return session, Answer{}
}
