package prove

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Agent runs the fixtures on the node that it is on, and prints what it measured. It decides nothing: it has no
// profile, and its coordinator holds each result to the catalogue.
func Agent(ctx context.Context, progress func(line string)) error {
	order, err := kubernetes.DecodeOrder(os.Getenv(kubernetes.OrderVariable))
	answer := &kubernetes.Answer{Version: kubernetes.Version(), Run: order.Site.Run}
	if err == nil {
		err = visitThisNode(ctx, order, answer, progress)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		answer.Problem = findingOnNode(err)
	}
	return answer.Write(os.Stdout)
}

func visitThisNode(ctx context.Context, order kubernetes.Order, answer *kubernetes.Answer, say func(string)) error {
	if os.Getenv(kubernetes.NodeVariable) != order.Site.Node {
		return verdict.BadUsage("the agent is not on the node that it was sent to", "keep webhooks from moving it")
	}
	client, err := kubeapi.New(kubeapi.Options{})
	if err != nil {
		return err
	}
	visit, err := pods.Open(ctx, client, order.Site)
	if err != nil {
		return err
	}
	return followOrder(ctx, visit, order, answer, say)
}

// runWithoutAgent follows an order from here, for a cluster that lets no agent run. Nothing can then witness a Pod.
func runWithoutAgent(ctx context.Context, client *kubeapi.Client, order kubernetes.Order, reason string,
) (*kubernetes.Answer, error) {
	folder, err := os.MkdirTemp("", "sandvet-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	visit, err := pods.OpenBlind(client, order.Site, folder, reason)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, order.Site.Lifetime)
	defer cancel()
	answer := &kubernetes.Answer{Run: order.Site.Run}
	if err := followOrder(ctx, visit, order, answer, func(string) {}); err != nil {
		answer.Problem = findingOnNode(err)
	}
	return answer, nil
}

// followOrder adds a result to the answer for each workload of the order, and closes the visit.
func followOrder(ctx context.Context, visit *pods.Visit, order kubernetes.Order, answer *kubernetes.Answer,
	say func(string),
) (err error) {
	for _, work := range order.Work {
		result, failure := runWork(ctx, visit, order, work, say)
		answer.Results, err = append(answer.Results, result), cmp.Or(err, failure)
	}
	answer.Cgroup = visit.Cgroup()
	return cmp.Or(err, visit.Close())
}

// findingOnNode is verdict.FindingOf, with a next step for a cluster where the error has none.
func findingOnNode(err error) *verdict.Finding {
	finding := verdict.FindingOf(err)
	if finding.Fix == verdict.FixUnknown {
		finding.Fix = "run `sandvet doctor --engine kubernetes`, and verify again"
	}
	return finding
}

// runWork finds what the node runs one workload on, and runs the workload's fixtures there.
func runWork(ctx context.Context, visit *pods.Visit, order kubernetes.Order, work kubernetes.Work, say func(string),
) (kubernetes.Result, error) {
	launcher, err := visit.Launcher(ctx, work.Plan)
	if verdict.ExitOf(err) == verdict.ExitHostCannot {
		return kubernetes.Result{Lacks: verdict.FindingOf(err)}, nil
	} else if err != nil {
		return kubernetes.Result{}, err
	}
	found, class := launcher.Found, work.Plan.Class
	result := kubernetes.Result{Pids: found.Pids, Note: launcher.Note()}
	if reason := visit.Blind(); reason != "" {
		result.Lacks = &verdict.Finding{
			Message: reason + "; so only what needs no witness on the node was run",
			Fix:     "allow the agent's Pod in sandvet's namespace; docs/kubernetes-nodes.md says what it needs",
		}
	}
	if build := found.Runtime.Build; build != nil {
		result.Runtime = &verdict.Runtime{Path: found.Runtime.Executable, Files: build, Flags: found.Flags}
		if class.Runtime.Builds != nil && !build.In(class.Runtime.Builds) {
			return result, nil // the coordinator says why
		}
	}

	tested := fixtures.Class{Spec: class.Spec(), Smoke: work.Smoke, Tools: work.Tools, Denials: work.Denials}
	onNode := &image.Unpacked{Env: launcher.Variables()} // the node has the image's files
	lab := &fixtures.Lab{
		Class: tested, Engine: launcher, Full: order.Full,
		Runtime: func() (*runtimes.Installed, error) { return &found.Runtime, nil },
		Image:   func(context.Context) (*image.Unpacked, error) { return onNode, nil },
	}
	// A waiver of pids covers nothing on a node whose ceiling is within the class's.
	lab.Spec, lab.Waived = launcher.Spec(), slices.DeleteFunc(slices.Clone(work.Plan.Untested), func(id string) bool {
		return id == "pids" && found.Pids > 0 && found.Pids <= class.Limits.HostPids
	})
	runner := &Runner{
		Lab: lab, name: class.Name, fixtures: fixtures.For(tested), mandatory: work.Mandatory, only: order.Only,
		slots: newSlots(launcher.Traits().AtOnce, order.Full), say: say,
	}
	runner.Run(ctx, runner.selected()...)
	for _, fixture := range runner.results {
		result.Fixtures = append(result.Fixtures,
			kubernetes.Fixture{Fixture: fixture, Mechanisms: fixture.Mechanisms, Warnings: fixture.Warnings})
	}
	return result, nil
}
