package prove

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// cluster proves on each node of a cluster, through an agent there. It is what the manual calls the coordinator.
type cluster struct {
	engine  *kubernetes.Engine
	project *project.Project
	full    bool

	// planned has the candidate for each piece of work, and survey the nodes that can take them.
	work    []kubernetes.Work
	planned []*Proof
	survey  kubernetes.Survey
	// nodes is nil until they have been visited.
	nodes *report.Nodes

	// mutex is held while a node's answer is taken, and guards what follows it.
	mutex  sync.Mutex
	merged fleet.Nodes
	// kept are the proofs of the nodes that the report has subjects for.
	kept     []*Proof
	done     int
	lastSaid time.Time
}

func newCluster(p *project.Project, coordinator *kubernetes.Engine, settings Settings) (*cluster, error) {
	if p.Options.Image != "" {
		return nil, verdict.BadUsage("a cluster launches the image that its Pod names, and no other",
			"leave the image out")
	}
	coordinator.Settings = kubernetes.Settings{
		Options: p.Options.Cluster.Options, Namespace: p.Options.Cluster.Namespace, Nodes: settings.Nodes,
		Pins: p.Lock.Cluster,
		Variables: func(ctx context.Context, reference string) (map[string][]string, error) {
			source, err := image.Parse(reference, p.ImageOptions())
			if err != nil {
				return nil, err
			}
			return source.Variables(ctx)
		},
	}
	return &cluster{engine: coordinator, project: p, full: settings.Full}, settings.Nodes.Validate()
}

func (c *cluster) connect(ctx context.Context) (unreachable, _ error) {
	// A Pod in a repository is no reason to contact whichever cluster the kubeconfig happens to name.
	if !c.project.NamesEngine() && c.engine.Pins.Agent == "" {
		return verdict.HostCannot("this Pod was not launched, since "+kubernetes.ErrNoPins.Problem,
			kubernetes.ErrNoPins.Fix+"; or, to only read it, "+fixOnlyRead), nil
	}
	err := c.engine.Connect(ctx)
	if verdict.ExitOf(err) == verdict.ExitBadInput {
		return nil, err
	}
	return err, nil
}

func (c *cluster) findRuntime(ctx context.Context, class *project.Class) error {
	class.ExpectRuntime(ctx)
	return nil
}

// describe names the cluster as the report's host, unless something was launched on this one too.
func (c *cluster) describe(result *report.Report) {
	result.Nodes = c.nodes
	if len(c.project.Engines) == 1 {
		c.engine.Describe(result.Host)
	}
}

func (c *cluster) prepare(p *Proof) error {
	p.isRemote, p.isSample = true, c.engine.Nodes.Selector != ""
	if workload := c.engine.Workload(p.Workload); workload != nil {
		c.planned, c.work = append(c.planned, p), append(c.work, workload.Work(p.Class.Declared))
	}
	return nil
}

// visitHosts runs every fixture on every node, and puts each node's proof in the place of the candidate.
func (c *cluster) visitHosts(ctx context.Context, candidates []*Proof) (proofs []*Proof, err error) {
	if c.work == nil {
		return candidates, nil
	}
	order := kubernetes.Order{Only: c.project.Options.Only, Full: c.full, Work: c.work}
	if failure := c.visitNodes(ctx, order); failure != nil {
		for _, p := range c.planned {
			err = p.KeepHostProblem(failure)
		}
		return candidates, err
	}
	c.nodes = &report.Nodes{
		Expected: len(c.survey.Nodes), Unfit: c.survey.Unfit, LeftOut: c.survey.LeftOut,
		Selector: c.engine.Nodes.Selector, Groups: c.merged.Groups(),
	}
	for _, p := range candidates {
		work := slices.Index(c.planned, p)
		takesIt := func(node kubernetes.Node) bool { return slices.Contains(node.Work, work) }
		if slices.ContainsFunc(c.survey.Nodes, takesIt) {
			continue
		} else if work >= 0 {
			p.Subject.ClusterProblem = &verdict.Finding{
				Message: "no node that was asked for can take this Pod, so nothing was shown",
				Fix:     "check its node selector, affinity and tolerations, and any --nodes",
			}
		}
		proofs = append(proofs, p)
	}
	slices.SortStableFunc(c.kept, func(a, b *Proof) int { return cmp.Compare(a.Subject.Node, b.Subject.Node) })
	return append(proofs, c.kept...), nil
}

// mostNamedNodes is how many nodes get a line of progress each.
const mostNamedNodes = 20

// visitNodes returns once every node has its result, or with an error that holds for all of them.
func (c *cluster) visitNodes(ctx context.Context, order kubernetes.Order) (err error) {
	if c.survey, err = c.engine.Survey(ctx, order.Work); err != nil {
		return err
	}
	c.project.Sayf("verifying %s", safetext.Count(len(c.survey.Nodes), "node"))
	defer interrupt.Hold()()
	follow := c.engine.SendAgent
	if reason, err := c.engine.WhyNoAgent(ctx); err != nil {
		return err
	} else if reason != "" {
		follow = func(ctx context.Context, order kubernetes.Order) (*kubernetes.Answer, error) {
			return runWithoutAgent(ctx, c.engine.Client(), order, reason)
		}
	}
	if err := c.engine.RequireOpenListener(ctx); err != nil {
		return err
	}
	var visits errgroup.Group
	visits.SetLimit(cmp.Or(c.engine.Nodes.Parallel, kubernetes.DefaultParallel))
	for _, node := range c.survey.Nodes {
		visits.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			} else if len(c.survey.Nodes) <= mostNamedNodes {
				c.project.Sayf("%s: running the fixtures", node.Name)
			}
			if answer, err := c.engine.Visit(ctx, node, order, follow); ctx.Err() == nil {
				c.decideNode(node, answer, err)
			}
			return ctx.Err()
		})
	}
	return cmp.Or(visits.Wait(), ctx.Err())
}

// decideNode decides one node by itself, from its answer or from the error that came in place of that.
func (c *cluster) decideNode(node kubernetes.Node, answer *kubernetes.Answer, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var proofs []*Proof
	machine := &verdict.Machine{Name: node.Name, Kernel: node.Kernel}
	for i, work := range node.Work {
		p := new(*c.planned[work])
		p.Subject.Node = node.Name
		switch {
		case err == nil:
			machine.Cgroup = answer.Cgroup
			p.takeAnswer(answer.Results[i], c.engine.Workload(p.Workload))
		case verdict.ExitOf(err) == verdict.ExitHostCannot:
			p.Subject.HostProblem = verdict.FindingOf(err)
		default:
			p.Subject.ClusterProblem = findingOnNode(err)
		}
		p.reviewEvidence(c.reportOf(machine, p))
		proofs = append(proofs, p)
	}
	decided := c.reportOf(machine, proofs...)
	if c.merged.Add(decided, fmt.Sprint(node.Work)) {
		c.kept = append(c.kept, proofs...)
	}
	c.done++
	if total := len(c.survey.Nodes); total <= mostNamedNodes {
		outcome := strings.Join(append([]string{string(decided.Status)}, decided.Failed()...), " ")
		c.project.Sayf("%s: %s (%d of %d)", node.Name, outcome, c.done, total)
	} else if time.Since(c.lastSaid) > 5*time.Second || c.done == total {
		c.lastSaid = time.Now()
		c.project.Sayf("%d of %d nodes: %s", c.done, total, c.merged.Tally())
	}
}

// reportOf decides some proofs of one node, as a report of their own.
func (c *cluster) reportOf(machine *verdict.Machine, proofs ...*Proof) *report.Report {
	var subjects []verdict.Subject
	for _, p := range proofs {
		subjects = append(subjects, p.Decide(nil))
	}
	made := report.New(c.project.Profile.Policy, c.project.Began, true, subjects)
	made.Host, made.Only = machine, c.project.Options.Only
	return made
}
