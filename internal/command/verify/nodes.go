package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// cluster returns the engine for Kubernetes if a class goes through it, and otherwise nil.
func (s *Session) cluster() *kubernetes.Engine {
	for _, each := range s.engines {
		if cluster, is := each.(*kubernetes.Engine); is {
			return cluster
		}
	}
	return nil
}

func (s *Session) configureCluster() error {
	options, cluster := s.options, s.cluster()
	switch {
	case cluster == nil && (options.Cluster != Cluster{} || options.Nodes != kubernetes.Nodes{}):
		return verdict.BadUsage(
			"a cluster or its nodes were named, and the engine "+strings.Join(s.Engines(), " or ")+" uses none",
			"choose the engine kubernetes, or name a Pod under `targets`")
	case cluster == nil:
		return nil
	case options.Image != "":
		return verdict.BadUsage("a cluster launches the image that its Pod names, and no other", "leave the image out")
	}
	cluster.Settings = kubernetes.Settings{
		Options: options.Cluster.Options, Namespace: options.Cluster.Namespace, Nodes: options.Nodes,
		Pins: s.lock.Cluster,
		Variables: func(ctx context.Context, reference string) (map[string][]string, error) {
			source, err := image.Parse(reference, s.imageOptions())
			if err != nil {
				return nil, err
			}
			return source.Variables(ctx)
		},
	}
	return options.Nodes.Validate()
}

// standInBuild lets a class pass its own checks before any node has been measured. No result is ever held to it.
var standInBuild = spec.Build{"runsc": spec.DigestOf(nil)}

// expectRuntime is measureRuntime for a cluster. As there, a build is approved only if the lock names no runtime.
func (c *Class) expectRuntime() {
	s, name := c.session, c.declared.RuntimeKey()
	if _, listed := s.lock.Runtimes[name]; !listed || c.declared.Release == "" && s.measuredRuntimes[name] {
		c.takesAnyBuild = true
		c.noteUnpinned("/runtime/path", "the runtime is not pinned: each node's build is taken as it is found")
	}
}

// tour is one run over a cluster's nodes.
type tour struct {
	*Session
	// planned has the launcher that stands for each piece of work until the nodes have answered.
	planned []*launcher
	merged  fleet.Nodes
	// kept are the launchers of the nodes that the report has subjects for.
	kept        []*launcher
	total, done int
	lastSaid    time.Time
}

// visitNodes runs every fixture, and leaves each class with a launcher for each node, that has its results.
func (s *Session) visitNodes(ctx context.Context) error {
	cluster, t := s.cluster(), &tour{Session: s}
	order := kubernetes.Order{Only: s.options.Only, Full: s.options.Full}
	for _, c := range s.Classes {
		for _, l := range c.launchers {
			if workload := cluster.Workload(l.Workload); workload != nil {
				t.planned, order.Work = append(t.planned, l), append(order.Work, c.workFor(workload))
			}
		}
	}
	if order.Work == nil {
		return nil
	}
	survey, err := cluster.Survey(ctx, order.Work)
	if err == nil {
		t.total, s.isSample = len(survey.Nodes), s.options.Nodes.Selector != ""
		s.say("verifying %s", safetext.Count(t.total, "node"))
		err = cluster.Dispatch(ctx, kubernetes.Round{
			Nodes: survey.Nodes, Order: order, Began: t.began, Ended: t.ended,
			Blindly: func(ctx context.Context, order kubernetes.Order, reason string) *kubernetes.Answer {
				return blindly(ctx, cluster.Client(), order, reason)
			},
		})
	}
	if err != nil {
		for _, l := range t.planned {
			if err := l.KeepHostProblem(err); err != nil {
				return err
			}
		}
		return nil
	}
	s.nodes = &report.Nodes{
		Expected: t.total, Unfit: survey.Unfit, LeftOut: survey.LeftOut, Selector: s.options.Nodes.Selector,
		Groups: t.merged.Groups(),
	}
	t.replacePlanned(survey.Nodes)
	return nil
}

func (c *Class) workFor(workload *kubernetes.Workload) kubernetes.Work {
	work, declared := workload.Work(), c.declared
	work.Smoke, work.Tools, work.Denials = declared.Smoke, declared.Tools, declared.Denials
	work.Mandatory = declared.Mandatory
	work.Plan.RuntimeFiles = declared.RuntimeFiles
	if c.takesAnyBuild {
		work.Plan.Class = new(*work.Plan.Class)
		work.Plan.Class.Runtime.Builds = nil
	}
	return work
}

// replacePlanned keeps the launcher of a Pod that no node can take, as a failure.
func (t *tour) replacePlanned(nodes []kubernetes.Node) {
	for i, l := range t.planned {
		if slices.ContainsFunc(nodes, func(node kubernetes.Node) bool { return slices.Contains(node.Work, i) }) {
			l.class.launchers = slices.DeleteFunc(l.class.launchers, func(each *launcher) bool { return each == l })
			continue
		}
		l.Subject.ClusterProblem = &verdict.Finding{
			Message: "no node that was asked for can take this Pod, so nothing was shown",
			Fix:     "check its node selector, affinity and tolerations, and any --nodes",
		}
	}
	slices.SortStableFunc(t.kept, func(a, b *launcher) int { return cmp.Compare(a.Subject.Node, b.Subject.Node) })
	for _, l := range t.kept {
		l.class.launchers = append(l.class.launchers, l)
	}
}

// few is how many nodes get a line of progress each.
const few = 20

func (t *tour) began(node kubernetes.Node) {
	if t.total <= few {
		t.say("%s: running the fixtures", node.Name)
	}
}

// ended decides one node by itself, and then has the fleet's code decide it again.
func (t *tour) ended(node kubernetes.Node, answer *kubernetes.Answer, err error) {
	var launchers []*launcher
	machine := &verdict.Machine{Name: node.Name, Kernel: node.Kernel}
	for i, work := range node.Work {
		l := t.planned[work].on(node.Name)
		switch {
		case err == nil:
			l.take(answer.Results[i])
			machine.Cgroup = answer.Cgroup
		case verdict.ExitOf(err) == verdict.ExitHostCannot:
			l.Subject.HostProblem = verdict.FindingOf(err)
		default:
			l.Subject.ClusterProblem = findingOnNode(err)
		}
		launchers = append(launchers, l)
	}
	for _, l := range launchers {
		l.review(t.reportOf([]*launcher{l}, machine))
	}
	decided := t.reportOf(launchers, machine)
	if t.merged.Add(decided, fmt.Sprint(node.Work)) {
		t.kept = append(t.kept, launchers...)
	}
	t.done++
	if t.total <= few {
		t.say("%s: %s (%d of %d)", node.Name,
			strings.Join(append([]string{string(decided.Status)}, decided.Failed()...), " "),
			t.done, t.total)
	} else if time.Since(t.lastSaid) > 5*time.Second || t.done == t.total {
		t.lastSaid = time.Now()
		t.say("%d of %d nodes: %s", t.done, t.total, t.merged.Tally())
	}
}

func (t *tour) reportOf(launchers []*launcher, machine *verdict.Machine) *report.Report {
	var subjects []verdict.Subject
	for _, l := range launchers {
		subjects = append(subjects, l.decide(context.Background())) // it has no lab, so nothing runs
	}
	made := report.New(t.profile.Policy, t.Session.began, true, subjects)
	made.Host, made.Only = machine, t.options.Only
	return made
}

// review fails a launcher whose own report does not bear out its status. A sample is held only to its evidence.
func (l *launcher) review(own *report.Report) {
	switch {
	case own.Status == verdict.Partial:
		l.Subject.ClusterProblem = report.Contradiction(&own.Subjects[0], l.class.declared)
	case own.Status.Held():
		l.Subject.ClusterProblem = cmp.Or(report.Contradiction(&own.Subjects[0], l.class.declared), own.Review(nil))
	}
}

// on returns the launcher for one node, with no result yet.
func (l *launcher) on(node string) *launcher {
	made := &launcher{Candidate: l.Candidate, class: l.class, engine: l.engine, results: map[string]verdict.Fixture{}}
	made.Subject.Node = node
	return made
}

// take believes an agent's measurements, and holds them to the lock and the class itself.
func (l *launcher) take(result kubernetes.Result) {
	c, subject := l.class, &l.Subject
	subject.HostProblem, subject.Runtime = result.Lacks, result.Runtime
	if result.Note != "" {
		subject.Notes = append(slices.Clip(subject.Notes), result.Note)
	}
	if result.Pids != 0 {
		subject.Controls, subject.Waivers = c.session.cluster().Workload(l.Workload).Controls(result.Pids)
	}
	for _, each := range result.Fixtures {
		each.Fixture.Mechanisms, each.Fixture.Warnings = each.Mechanisms, each.Warnings
		l.results[each.ID] = each.Fixture
	}
	for _, fixture := range c.selectedFixtures() {
		if _, given := l.results[fixture.ID]; !given && len(result.Fixtures) > 0 {
			subject.ClusterProblem = &verdict.Finding{
				Message: "the node's agent gave no result for " + fixture.ID, Fix: kubernetes.FixVersion,
			}
		}
	}
	switch {
	case result.Runtime == nil:
	case !c.takesAnyBuild:
		l.requireApproved(result.Runtime.Files)
	case l.results[verdict.BindingFixture].Verdict == verdict.Enforced:
		_, _ = c.session.lock.Approve(c.declared.RuntimeKey(), result.Runtime.Files) // it is only printed
	}
}

func (l *launcher) requireApproved(build spec.Build) {
	launch := *l.class.Spec
	launch.Runtime.Installed = build
	binding, _ := control.Find(verdict.BindingControl)
	for _, finding := range binding.Check(&launch, l.class.Policy).Findings {
		l.Subject.Controls = slices.Clone(l.Subject.Controls)
		own := l.Subject.Control(verdict.BindingControl)
		own.Findings = slices.Clip(own.Findings)
		own.Add(finding)
	}
}
