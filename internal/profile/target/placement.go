package target

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Pod is a Kubernetes workload, with its waivers.
type Pod struct {
	Workload *format.Workload
	Waivers  []verdict.Waiver
}

// Placement is the Pods that one class has in one namespace.
type Placement struct {
	// Class is nil for files that are checked with none.
	Class *spec.Class
	Pods  []Pod
	// Namespace is as the profile or the Pods say, and empty until Settle if neither does.
	Namespace string
	// Neighbours are the labels of the other classes that say the same.
	Neighbours []string
}

// Rendered stands where a file's name would, for the Pod that `render` prints.
const Rendered = "<render --as kubernetes>"

// PodsOf returns a class's Kubernetes targets. A class that has none has the Pod that `render` prints, unless all that
// it has are targets of other formats. context names more files that describe the cluster.
func PodsOf(class *spec.Class, targets []*Target, context []string) (pods []Pod, err error) {
	for _, each := range targets {
		for _, workload := range each.Workloads {
			if kubernetes.SourceOf(workload) != nil {
				pods = append(pods, Pod{workload, each.Waivers})
			}
		}
	}
	unread := slices.ContainsFunc(targets, func(t *Target) bool { return verdict.AnyProblem(t.Inputs) })
	if pods != nil || unread || len(targets) > 0 && class.Kubernetes == (spec.Kubernetes{}) {
		return pods, nil
	}
	// The Pod names no namespace, so that --namespace can send it to another.
	anywhere := *class
	anywhere.Kubernetes.Namespace = ""
	text, err := kubernetes.Render(&anywhere, false)
	if err != nil {
		return nil, err
	}
	found := formats.Read(formats.Request{
		Paths: []string{"-"}, Stream: bytes.NewReader(text), StreamName: Rendered, Context: context,
	})
	if err := verdict.Problems(found.Inputs); err != nil {
		return nil, err
	}
	return []Pod{{Workload: found.Workloads[0]}}, nil
}

// Place sorts a class's Pods by their namespace. The class may be nil.
func Place(class *spec.Class, pods []Pod) (placements []*Placement, err error) {
	declared := cmp.Or(class, &spec.Class{}).Kubernetes.Namespace
	for _, pod := range pods {
		own := kubernetes.SourceOf(pod.Workload).Namespace()
		if own != "" && !kubernetes.IsNamespace(own) {
			return nil, verdict.BadInput(pod.Workload.Position, fmt.Sprintf("%q cannot be a namespace", own),
				kubernetes.FixNamespace)
		} else if err := pod.requireNamespace(declared, "`kubernetes.namespace`"); err != nil {
			return nil, err
		}
		namespace := cmp.Or(declared, own)
		i := slices.IndexFunc(placements, func(p *Placement) bool { return p.Namespace == namespace })
		if i < 0 {
			i, placements = len(placements), append(placements, &Placement{Class: class, Namespace: namespace})
		}
		placements[i].Pods = append(placements[i].Pods, pod)
	}
	return placements, nil
}

// requireNamespace keeps a proof about one namespace from being taken for one about where the Pod really goes.
func (p Pod) requireNamespace(namespace, namedBy string) error {
	if own := kubernetes.SourceOf(p.Workload).Namespace(); own != "" && namespace != "" && own != namespace {
		return verdict.BadInput(p.Workload.Position,
			fmt.Sprintf("%s is in the namespace %s, and %s says %s", p.Workload.Name, own, namedBy, namespace),
			"make them the same")
	}
	return nil
}

// Introduce tells each of a profile's placements its neighbours.
func Introduce(placements []*Placement) error {
	for _, ours := range placements {
		for _, theirs := range placements {
			label := format.NameOf(theirs.Class)
			switch {
			case ours == theirs || ours.Namespace != theirs.Namespace:
			case label == format.NameOf(ours.Class):
				return verdict.BadUsage(fmt.Sprintf("the classes %s and %s are both %s to Kubernetes, in one namespace",
					ours.Class.Name, theirs.Class.Name, label), "rename one")
			default:
				ours.Neighbours = append(ours.Neighbours, label)
			}
		}
		slices.Sort(ours.Neighbours)
	}
	return nil
}

// Settle takes the namespace that a flag gave, if any, and the one for Pods that nothing else places.
func (p *Placement) Settle(given, fallback string) error {
	if given != "" && !kubernetes.IsNamespace(given) {
		return verdict.BadUsage(fmt.Sprintf("%q cannot be a namespace", given), kubernetes.FixNamespace)
	}
	for _, pod := range p.Pods {
		if err := pod.requireNamespace(given, "--namespace"); err != nil {
			return err
		}
	}
	p.Namespace = cmp.Or(given, p.Namespace, fallback)
	if !kubernetes.IsNamespace(p.Namespace) {
		return verdict.BadUsage(fmt.Sprintf("the kubeconfig's namespace cannot be %q", fallback),
			kubernetes.FixNamespace)
	}
	return nil
}

// Policy returns the admission policy that lets these Pods in, and nothing weaker. It takes NetworkPolicies from the
// Pods' own files, and from more.
func (p *Placement) Policy(now time.Time, more ...*kubernetes.Cluster) kubernetes.Admission {
	policy := kubernetes.Admission{Class: p.Class, Namespace: p.Namespace, Neighbours: p.Neighbours}
	var known []kubernetes.NetworkPolicy
	for _, pod := range p.Pods {
		source := kubernetes.SourceOf(pod.Workload)
		subject := pod.Workload.Subject(p.Class)
		Waive(&subject, pod.Waivers, now)
		runtimeClass := source.RuntimeClass()
		if subject.Control(verdict.BindingControl).Result == verdict.Fail {
			runtimeClass = kubernetes.RuntimeClassOf(p.Class)
		}
		policy.RuntimeClasses = append(policy.RuntimeClasses, runtimeClass)
		policy.Waived = append(policy.Waived, exceptionsIn(subject, source)...)
		for _, cluster := range append(slices.Clone(more), source.Files) {
			known = append(known, cluster.NetworkPolicies(p.Namespace)...)
			policy.Swaps = policy.Swaps || cluster.Swaps()
		}
	}
	policy.RuntimeClasses = slices.Compact(slices.Sorted(slices.Values(policy.RuntimeClasses)))
	for _, each := range known {
		if slices.ContainsFunc(p.Pods, func(pod Pod) bool { return each.Selects(kubernetes.SourceOf(pod.Workload)) }) {
			policy.Governing = append(policy.Governing, each)
		} else if each.Opens {
			policy.Opening = append(policy.Opening, each)
		}
	}
	// Where the files do not say what closes a Pod's network, it must keep every label that it has.
	for _, pod := range p.Pods {
		source := kubernetes.SourceOf(pod.Workload)
		open := slices.DeleteFunc(slices.Clone(kubernetes.Directions), func(direction string) bool {
			return slices.ContainsFunc(known, func(each kubernetes.NetworkPolicy) bool {
				return each.Selects(source) && slices.Contains(each.Governs, direction)
			})
		})
		policy.Governing = append(policy.Governing, kubernetes.NetworkPolicy{Selector: source.Labels(), Governs: open})
	}
	return policy
}

func exceptionsIn(subject verdict.Subject, source *kubernetes.Source) (exceptions []kubernetes.Exception) {
	for _, outcome := range subject.Controls {
		for _, finding := range outcome.Findings {
			if finding.Waived && finding.Result != verdict.Elsewhere {
				exceptions = append(exceptions, kubernetes.Exception{
					Check: control.RuleOf(outcome.ID, finding), About: finding.About, Spec: source.Spec(),
				})
			}
		}
	}
	return exceptions
}
