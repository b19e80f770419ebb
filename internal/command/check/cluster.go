package check

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/host/dryrun"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// DryRun is a Pod that was sent to the cluster, with its decision.
type DryRun struct {
	Workload *format.Workload
	verdict.Subject
}

var errNoPod = verdict.BadUsage("there is no Pod to send to the cluster",
	"name Kubernetes manifests, as files or as a class's targets, or give the class a `kubernetes` key")

// sendClasses sends the Pods of the classes to the cluster.
func sendClasses(ctx context.Context, p *project.Project, classes []*Class) error {
	placements, err := p.Placements(ctx)
	if err != nil {
		return err
	}
	// With no Pod, a target that could not be read is the thing to report.
	isUnread := func(class *Class) bool { return verdict.AnyProblem(class.Inputs()) }
	if len(placements) == 0 && slices.ContainsFunc(classes, isUnread) {
		return nil
	}
	sent, err := sendAll(ctx, p.Options, placements, classLabels(p.Profile), p.Began)
	for _, class := range classes {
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
	for _, run := range c.DryRuns {
		c.ReplaceSubject(run.Workload, run.Subject)
	}
	if len(c.DryRuns) == 0 {
		c.Note("Nothing was sent to the cluster for this class: it has no Pod.")
	} else if c.IsLeftOut() {
		c.DryRuns[0].Notes = append(c.DryRuns[0].Notes, "The class itself was left out, since no build of gVisor is "+
			"pinned. The API does not say what a node runs, so this check needs none.")
	}
}

// IsLeftOut is true of a class that was locked on a laptop with no gVisor, and whose Pods stand for it in a cluster.
func (c *Class) IsLeftOut() bool {
	return len(c.DryRuns) > 0 && verdict.OnlyBroken(&c.Subject, verdict.RuleUnpinned)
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
	return sendAll(ctx, options.ofProject(), placements, labels, time.Now())
}

// sendAll sends each Pod and its hostile edits as dry runs. classes has the label of each class of the profile.
func sendAll(ctx context.Context, options project.Options, placements []*target.Placement, classes []string,
	now time.Time,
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
			if !report.DecideStatic(&subject, ids, options.Only) {
				return nil, verdict.BadUsage("--only selects nothing that applies to "+subject.Name,
					"name a control, or an edit that the Pod and the cluster can have")
			}
			sent = append(sent, DryRun{pod.Workload, subject})
		}
	}
	return sent, nil
}

// fixFor gives the command that closes what an edit got through.
func fixFor(placement *target.Placement, options project.Options) string {
	command := "sandvet render --as admission-policy"
	if placement.Class == nil {
		return "make a class of the Pod with `sandvet init --from FILE`, and apply what `" + command + "` prints"
	}
	add := func(flag, value string) {
		quoted, _ := syntax.Quote(value, syntax.LangBash) // only a NUL cannot be, and no path has one
		command += " --" + flag + " " + quoted
	}
	profilePath, where := cmp.Or(options.Profile, profile.DefaultPath), ""
	// A suite has the path from its own folder.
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
