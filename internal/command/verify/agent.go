package verify

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Agent runs the fixtures on the node that it is on, and prints what it measured. It decides nothing: it has no
// profile, and its coordinator holds each result to the catalogue.
func Agent(ctx context.Context, progress func(string)) error {
	order, err := kubernetes.DecodeOrder(os.Getenv(kubernetes.OrderVariable))
	if err == nil && os.Getenv(kubernetes.NodeVariable) != order.Site.Node {
		err = verdict.BadUsage("the agent is not on the node that it was sent to", "keep webhooks from moving it")
	}
	var client *kubeapi.Client
	if err == nil {
		client, err = kubeapi.New(kubeapi.Options{})
	}
	var visit *pods.Visit
	if err == nil {
		visit, err = pods.Open(ctx, client, order.Site)
	}
	answer := carryOut(ctx, order, visit, err, progress)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return answer.Write(os.Stdout)
}

// blindly is Agent for a node that can have none.
func blindly(ctx context.Context, client *kubeapi.Client, order kubernetes.Order, reason string) *kubernetes.Answer {
	folder, err := os.MkdirTemp("", "sandvet-")
	var visit *pods.Visit
	if err == nil {
		defer os.RemoveAll(folder)
		visit, err = pods.OpenBlind(client, order.Site, folder, reason)
	}
	ctx, cancel := context.WithTimeout(ctx, order.Site.Lifetime)
	defer cancel()
	return carryOut(ctx, order, visit, err, nil)
}

// carryOut takes the error of getting that far.
func carryOut(ctx context.Context, order kubernetes.Order, visit *pods.Visit, err error, progress func(string),
) *kubernetes.Answer {
	answer := &kubernetes.Answer{Version: kubernetes.Version(), Run: order.Site.Run}
	if err == nil {
		session := &Session{
			options: Options{Live: true, Only: order.Only, Full: order.Full, Progress: progress},
			profile: &profile.Profile{},
			began:   time.Now(),
		}
		for _, work := range order.Work {
			result, failure := session.work(ctx, visit, work)
			answer.Results, err = append(answer.Results, result), cmp.Or(err, failure)
		}
		answer.Cgroup, err = visit.Cgroup(), cmp.Or(err, visit.Close())
	}
	if err != nil {
		answer.Problem = findingOnNode(err)
	}
	return answer
}

func findingOnNode(err error) *verdict.Finding {
	finding := verdict.FindingOf(err)
	if finding.Fix == verdict.FixUnknown {
		finding.Fix = "run `sandvet doctor --engine kubernetes`, and verify again"
	}
	return finding
}

func (s *Session) work(ctx context.Context, visit *pods.Visit, work kubernetes.Work) (kubernetes.Result, error) {
	onNode, err := visit.Launcher(ctx, work.Plan)
	found, class := onNode.Found, work.Plan.Class
	result := kubernetes.Result{Pids: found.Pids, Note: onNode.Note()}
	if verdict.ExitOf(err) == verdict.ExitHostCannot {
		return kubernetes.Result{Lacks: verdict.FindingOf(err)}, nil
	} else if err != nil {
		return result, err
	}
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

	// A waiver of pids covers nothing on a node whose ceiling is within the class's.
	untested := slices.DeleteFunc(slices.Clone(work.Plan.Untested), func(id string) bool {
		return id == "pids" && found.Pids > 0 && found.Pids <= class.Limits.HostPids
	})
	c := &Class{Name: class.Name, session: s}
	c.declared = &profile.Class{
		Class: *class, Smoke: work.Smoke, Tools: work.Tools, Denials: work.Denials, Mandatory: work.Mandatory,
	}
	l, err := newLauncher(c, kubernetes.New(), engine.Candidate{
		Subject: subjectWaiving(class.Name, untested), Launcher: onNode, Runtime: &found.Runtime,
		Image: &image.Unpacked{Env: onNode.Variables()},
	})
	if err != nil {
		return result, err
	}
	l.run(ctx, c.selectedFixtures())
	for _, fixture := range l.results {
		result.Fixtures = append(result.Fixtures,
			kubernetes.Fixture{Fixture: fixture, Mechanisms: fixture.Mechanisms, Warnings: fixture.Warnings})
	}
	return result, nil
}

// subjectWaiving stands for one that the coordinator has seen to pass.
func subjectWaiving(name string, waived []string) verdict.Subject {
	subject := verdict.Subject{Name: name}
	for _, id := range control.IDs() {
		subject.Controls = append(subject.Controls,
			verdict.Control{ID: id, Result: verdict.Pass, Waived: slices.Contains(waived, id)})
	}
	return subject
}
