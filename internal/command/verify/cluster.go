package verify

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/host/dryrun"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Cluster says which one to send each Pod to.
type Cluster struct {
	// Ask turns that on. Without it, no kubeconfig is read.
	Ask bool
	kubeapi.Options
	Namespace string
}

// Validate refuses a cluster that would not be asked, since the pass would then be taken for that cluster's.
func (c Cluster) Validate(switchName string) error {
	if !c.Ask && c != (Cluster{}) {
		return verdict.BadUsage("a kubeconfig, a context or a namespace was given, and no cluster would be asked",
			"add "+switchName)
	}
	return nil
}

// DryRun is a Pod that was sent to the cluster, with its decision.
type DryRun struct {
	Workload *format.Workload
	verdict.Subject
}

var errNoPod = verdict.BadUsage("there is no Pod to send to the cluster",
	"name Kubernetes manifests, as files or as a class's targets, or give the class a `kubernetes` key")

// Placements returns where the Pods of the session's classes go, with no namespace settled yet.
func (s *Session) Placements(ctx context.Context) (ours []*target.Placement, err error) {
	// A class that was not asked for is still a neighbour of those that were.
	var all []*target.Placement
	for _, declared := range s.profile.Classes {
		i := slices.IndexFunc(s.Classes, func(class *Class) bool { return class.declared == declared })
		class := &Class{session: s, declared: declared}
		if i >= 0 {
			class = s.Classes[i]
		} else {
			class.Policy, _ = declared.Pinned(s.lock)
			class.readTargetsWith(ctx, func(profile.Target) *target.Ambient { return nil })
		}
		placements, err := class.place()
		if err != nil {
			return nil, err
		} else if i >= 0 {
			ours = append(ours, placements...)
		}
		all = append(all, placements...)
	}
	return ours, target.Introduce(all)
}

func (c *Class) place() ([]*target.Placement, error) {
	pods, err := target.PodsOf(c.Policy, c.Targets, absolute(c.session.options.Context))
	if err != nil {
		return nil, err
	}
	return target.Place(c.Policy, pods)
}

func (s *Session) askCluster(ctx context.Context) error {
	placements, err := s.Placements(ctx)
	if err != nil {
		return err
	}
	// With no Pod, a target that could not be read is the thing to report.
	unread := slices.ContainsFunc(s.Classes, func(class *Class) bool {
		_, inputs := class.decideTargets()
		return verdict.AnyProblem(inputs)
	})
	if len(placements) == 0 && unread {
		return nil
	}
	sent, err := sendAll(ctx, s.options, placements, classLabels(s.profile), s.began)
	for _, class := range s.Classes {
		class.takeDryRuns(sent)
	}
	return err
}

func classLabels(read *profile.Profile) (labels []string) {
	for _, class := range read.Classes {
		labels = append(labels, format.NameOf(&class.Class))
	}
	return labels
}

// takeDryRuns puts the Pod that came back in the place of the one that was read, which had only the files as context.
func (c *Class) takeDryRuns(sent []DryRun) {
	c.DryRuns = slices.DeleteFunc(slices.Clone(sent), func(run DryRun) bool { return run.Class != c.Name })
	for _, each := range c.Targets {
		for i, workload := range each.Workloads {
			if run := dryRunOf(c.DryRuns, workload); run != nil {
				each.Subjects[i] = run.Subject
			}
		}
	}
	if len(c.DryRuns) == 0 {
		c.subject.Notes = append(c.subject.Notes, "Nothing was sent to the cluster for this class: it has no Pod.")
	} else if c.IsLeftOut() {
		c.DryRuns[0].Notes = append(c.DryRuns[0].Notes, "The class itself was left out, since no build of gVisor is "+
			"pinned. The API does not say what a node runs, so this check needs none.")
	}
}

// IsLeftOut is true of a class that was locked on a laptop with no gVisor, and whose Pods stand for it in a cluster.
func (c *Class) IsLeftOut() bool {
	return len(c.DryRuns) > 0 && verdict.OnlyBroken(&c.subject, verdict.RuleUnpinned)
}

func dryRunOf(runs []DryRun, workload *format.Workload) *DryRun {
	if i := slices.IndexFunc(runs, func(run DryRun) bool { return run.Workload == workload }); i >= 0 {
		return &runs[i]
	}
	return nil
}

// sendFiles is for the Pods among a user's files. The class may be nil.
func sendFiles(ctx context.Context, options Options, workloads []*format.Workload, class *spec.Class,
) ([]DryRun, error) {
	var pods []target.Pod
	for _, workload := range workloads {
		if kubernetes.SourceOf(workload) != nil {
			pods = append(pods, target.Pod{Workload: workload})
		}
	}
	placements, err := target.Place(class, pods)
	if err != nil {
		return nil, err
	}
	var labels []string
	if class != nil {
		read, err := profile.Load(cmp.Or(options.Profile, profile.DefaultPath))
		if err != nil {
			return nil, err
		}
		labels = classLabels(read)
	}
	return sendAll(ctx, options, placements, labels, time.Now())
}

func sendAll(ctx context.Context, options Options, placements []*target.Placement, classes []string, now time.Time,
) (sent []DryRun, err error) {
	if len(placements) == 0 {
		return nil, errNoPod
	}
	client, err := kubeapi.New(options.Cluster.Options)
	if err != nil {
		return nil, err
	}
	for _, placement := range placements {
		if err := placement.Settle(options.Cluster.Namespace, client.Namespace); err != nil {
			return nil, err
		}
	}
	edits := slices.DeleteFunc(slices.Clone(podedit.All), func(edit podedit.Edit) bool {
		return len(options.Only) > 0 && !slices.Contains(options.Only, edit.ID)
	})
	for _, placement := range placements {
		for _, pod := range placement.Pods {
			subject, ids, err := dryrun.Check(ctx, dryrun.Request{
				Client: client, Placement: placement, Pod: pod, Edits: edits, Classes: classes, Now: now,
				Fix: fixFor(placement, options),
			})
			if err != nil {
				return nil, err
			}
			required := verdict.Required{
				Controls: control.IDs(), Mutations: ids, Cluster: true, Filtered: len(options.Only) > 0,
			}
			keepOnly(options.Only, &subject, &required)
			if len(required.Controls)+len(required.Mutations) == 0 {
				return nil, verdict.BadUsage("--only selects nothing that applies to "+subject.Name,
					"name a control, or an edit that the Pod and the cluster can have")
			}
			verdict.Decide(&subject, required)
			sent = append(sent, DryRun{pod.Workload, subject})
		}
	}
	return sent, nil
}

// fixFor gives the command that closes what an edit got through.
func fixFor(placement *target.Placement, options Options) string {
	command := "sandvet render --as admission-policy"
	if placement.Class == nil {
		return "make a class of the Pod with `sandvet init --from FILE`, and apply what `" + command + "` prints"
	}
	add := func(flag, value string) {
		quoted, _ := syntax.Quote(value, syntax.LangBash) // only a NUL cannot be, and no path has one
		command += " --" + flag + " " + quoted
	}
	profilePath, where := cmp.Or(options.Profile, profile.DefaultPath), ""
	// A suite has the path from its own folder, which may be a temporary one.
	if !filepath.IsLocal(profilePath) && options.Context == nil {
		profilePath, where = filepath.Base(profilePath), ", in the profile's folder"
	}
	if profilePath != profile.DefaultPath {
		add("profile", profilePath)
	}
	for _, path := range options.Context {
		add("context", path)
	}
	add("class", placement.Class.Name)
	add("namespace", placement.Namespace)
	return fmt.Sprintf("apply the class's policy%s: `%s | kubectl apply -f -`", where, command)
}
