package kubernetes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Directions are the two that a NetworkPolicy can govern.
var Directions = []string{"Egress", "Ingress"}

// network needs a policy that closes each direction, and none that opens one: policies only ever add.
func (d podDraft) network() {
	for _, port := range d.list(d.container.Get("ports")) {
		if host := port.Get("hostPort"); !host.IsZero() {
			format.AppendAt(d.Draft, "/ports", &d.Ports, host.Text, host.Position)
		}
	}
	d.probeHosts()
	closed := map[string]bool{}
	if owner := d.pod.owner; owner.groupKind() == templateKind &&
		owner.Get("spec", "networkPolicyManagement").String() != "Unmanaged" {
		if own := owner.Get("spec", "networkPolicy"); own.IsSet() {
			d.checkRules(own, Directions, "the template's networkPolicy")
		} else {
			d.Fail("network/template", positionIn(owner.Get("spec")),
				"with no networkPolicy, the controller's default one lets the task reach the internet")
		}
		closed["Egress"], closed["Ingress"] = true, true
	}
	policies := &d.cluster.policies
	for _, i := range policies.candidates(d.pod.owner.namespace(), d.pod.metadata.Get("labels")) {
		policy := policies.get(i)
		// An object with no namespace may be applied to any. So such a policy may open, and is not relied on to close.
		ours, theirs := d.pod.owner.namespace(), policy.namespace()
		may, must := selects(policy.Get("spec", "podSelector"), d.pod.metadata.Get("labels"))
		if !mayMeet(ours, theirs) || !may {
			continue
		}
		replaced := policies.last[policy.key()] != i
		governed := governedBy(policy.Get("spec"))
		d.checkRules(policy.Get("spec"), governed, "the NetworkPolicy "+policy.name())
		for _, direction := range governed {
			closed[direction] = closed[direction] || must && !replaced && sameNamespace(ours, theirs) &&
				d.cluster.goesWith(policy, d.pod.owner.Position.File)
		}
	}
	open := slices.DeleteFunc(slices.Clone(Directions), func(direction string) bool { return closed[direction] })
	if len(open) > 0 {
		d.unselected(strings.ToLower(strings.Join(open, " and ")))
	}
	d.SuppressWithNote("network",
		"a NetworkPolicy never stops traffic from the Pod's own node, and some network plugins enforce none")
	for _, policy := range d.cluster.foreignPolicies {
		if clusterWide.MatchString(policy.kind) || mayMeet(policy.namespace(), d.pod.owner.namespace()) {
			d.Unmodelled("network", policy.kind+"/"+policy.name(), policy.Position)
		}
	}
}

// clusterWide matches the other plugins' policies that no namespace confines.
var clusterWide = regexp.MustCompile(`Cluster|Global|Admin`)

func (d podDraft) unselected(open string) {
	remark := d.Remark(verdict.Fail, "network/attached", d.atPod(),
		"no NetworkPolicy among these files selects the Pod and denies "+open)
	if namespace := d.cluster.namespace; namespace != "" {
		remark.Message = "no NetworkPolicy in the cluster's namespace " + namespace + " selects the Pod and denies " +
			open
		remark.Fix = "apply one for the Pod's labels, with `policyTypes: [Ingress, Egress]` and no rules"
	}
}

// probeHosts is for what the kubelet dials on a Pod's behalf. That leaves from the node, outside any NetworkPolicy.
func (d podDraft) probeHosts() {
	for _, keys := range Handlers {
		for _, action := range []string{"httpGet", "tcpSocket"} {
			if host := d.container.Get(keys...).Get(action, "host"); host.String() != "" {
				d.Fail("network/probe", host.Position,
					"the kubelet connects to "+host.Text+" for the Pod, outside any NetworkPolicy", host.Text)
			}
		}
	}
}

// Handlers are where a container asks the kubelet to act.
var Handlers = [][]string{
	{"livenessProbe"}, {"readinessProbe"}, {"startupProbe"}, {"lifecycle", "postStart"}, {"lifecycle", "preStop"},
}

// governedBy applies the default: ingress always, and egress only if it has a rule.
func governedBy(spec *document.Node) (governed []string) {
	for _, direction := range spec.Get("policyTypes").Elements() {
		governed = append(governed, direction.Text)
	}
	if governed == nil && len(spec.Get("egress").Elements()) > 0 {
		return Directions
	} else if governed == nil {
		return []string{"Ingress"}
	}
	return governed
}

func (d podDraft) checkRules(spec *document.Node, governed []string, policy string) {
	for _, direction := range governed {
		key, peers := strings.ToLower(direction), map[string]string{"Egress": "to", "Ingress": "from"}[direction]
		rules := spec.Get(key)
		if rules.IsSet() && rules.Kind != document.List {
			d.Fail("network/rule", rules.Position, fmt.Sprintf("%s of %s is not a list", key, policy))
		}
		for _, rule := range rules.Elements() {
			if len(rule.Get(peers).Elements()) > 0 {
				d.Fail("network/rule", rule.Position, fmt.Sprintf("%s allows some %s", policy, key), key)
			} else { // no waiver's match covers this one
				d.Fail("network/rule", rule.Position,
					fmt.Sprintf("%s has an %s rule with no `%s`, which reaches the whole internet", policy, key, peers))
			}
		}
	}
}

// controllersLabel matches the labels that controllers add to a Pod, which its template does not show.
var controllersLabel = regexp.MustCompile(
	`^(job-name|controller-uid|controller-revision-hash|pod-template-(hash|generation))$|(kubernetes|x-k8s)\.io/`)

func addedByController(label string) bool {
	return controllersLabel.MatchString(label) && !strings.HasPrefix(label, "app.kubernetes.io/")
}

// selects reports whether a label selector may select the Pod, and whether it must. An empty one selects every Pod.
func selects(selector, labels *document.Node) (may, must bool) {
	may, must = true, true
	for _, each := range requirementsOf(selector) {
		if have := labels.Get(each.Key); have == nil && addedByController(each.Key) {
			must = false
		} else if !each.holds(have) {
			may, must = false, false
		}
	}
	return may, must
}
