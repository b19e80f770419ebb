package kubernetes

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandvet/sandvet/internal/check/control"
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
	owner, labels := d.pod.owner, d.pod.metadata.Get("labels")
	rulesLeft := mostPolicyFindings
	isManaged := owner.groupKind() == templateKind &&
		owner.Get("spec", "networkPolicyManagement").String() != "Unmanaged"
	if own := owner.Get("spec", "networkPolicy"); isManaged && own.IsSet() {
		d.checkRules(own, Directions, "the template's networkPolicy", &rulesLeft)
	} else if isManaged {
		d.Fail(control.NetworkTemplate, positionIn(owner.Get("spec")),
			"with no networkPolicy, the controller's default one lets the task reach the internet")
	}
	// An object with no namespace may be applied to any. So such a policy may open, and is not relied on to close.
	tried := 0
	for policy := range d.cluster.policies.opening.candidates(owner.namespace(), labels) {
		tried++
		if tried > mostPolicies {
			d.NotShown(control.NetworkRule, policy.Position,
				fmt.Sprintf("from here on, policies are past the limit of %d that could select one Pod", mostPolicies))
		}
		if rulesLeft < 0 || tried > mostPolicies {
			break
		} else if may, _ := selects(policy.Selector, labels); may {
			d.checkRules(policy.Get("spec"), policy.Governs, "the NetworkPolicy "+policy.name(), &rulesLeft)
		}
	}
	var open []string
	for i, direction := range Directions {
		if !isManaged && !d.isClosedBy(&d.cluster.policies.closing[i]) {
			open = append(open, strings.ToLower(direction))
		}
	}
	if hasForeign := d.foreignPolicies(); open != nil {
		d.unselected(strings.Join(open, " and "), hasForeign)
	}
	d.Note(control.Network,
		"a NetworkPolicy never stops traffic from the Pod's own node, and some network plugins enforce none")
}

// These bound how many policies are tried on one Pod, and what it is told of them, since each may select every Pod.
const mostPolicies, mostPolicyFindings = 500, 25

func (d podDraft) isClosedBy(policies *selectorIndex[*policy]) bool {
	owner, labels := d.pod.owner, d.pod.metadata.Get("labels")
	tried := 0
	for policy := range policies.candidates(cmp.Or(owner.namespace(), "default"), labels) {
		tried++
		if tried > mostPolicies {
			break
		} else if _, must := selects(policy.Selector, labels); must && !policy.isReplaced &&
			sameNamespace(owner.namespace(), policy.namespace()) &&
			d.cluster.goesWith(policy.object, owner.Position.File) {
			return true
		}
	}
	return false
}

const fixForeignPolicy = "review it, and waive `network` on a target; or write the same as a NetworkPolicy"

// foreignPolicies reports whether a policy of Cilium's, Calico's or the like may apply.
func (d podDraft) foreignPolicies() bool {
	left := mostPolicyFindings
	for policy := range d.cluster.foreignPolicies.candidates(d.pod.owner.namespace(), nil) {
		name := policy.kind + "/" + policy.name()
		if left == 0 {
			name = "more policies"
		}
		d.Add(control.Unmodelled.Of(control.Network), verdict.Finding{
			Result: verdict.NotShown, Position: policy.Position, About: []string{name}, Fix: fixForeignPolicy,
			Message: "sandvet does not read " + name + ", which may close the Pod's network, or open it",
		})
		left--
		if left < 0 {
			break
		}
	}
	return left < mostPolicyFindings
}

// clusterWide matches the other plugins' policies that no namespace confines.
var clusterWide = regexp.MustCompile(`Cluster|Global|Admin`)

func (d podDraft) unselected(open string, hasForeignPolicy bool) {
	found := verdict.Finding{
		Result: verdict.Fail, Position: d.atPod(),
		Message: "no NetworkPolicy among these files selects the Pod and denies " + open,
	}
	if namespace := d.cluster.namespace; namespace != "" {
		found.Message = "no NetworkPolicy in the cluster's namespace " + namespace + " selects the Pod and denies " +
			open
		found.Fix = "apply one for the Pod's labels, with `policyTypes: [Ingress, Egress]` and no rules"
	}
	if hasForeignPolicy {
		found.Result, found.Message = verdict.NotShown, found.Message+", but the network plugin's own policy may"
		found.Fix = fixForeignPolicy
	}
	d.Add(control.NetworkAttached, found)
}

// probeHosts is for what the kubelet dials on a Pod's behalf. That leaves from the node, outside any NetworkPolicy.
func (d podDraft) probeHosts() {
	for _, keys := range Handlers {
		for _, action := range []string{"httpGet", "tcpSocket"} {
			if host := d.container.Get(keys...).Get(action, "host"); host.String() != "" {
				d.Fail(control.NetworkProbe, host.Position,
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

func (d podDraft) checkRules(spec *document.Node, governed []string, policy string, left *int) {
	for _, direction := range governed {
		key, peers := strings.ToLower(direction), map[string]string{"Egress": "to", "Ingress": "from"}[direction]
		rules := spec.Get(key)
		if rules.IsSet() && rules.Kind != document.List {
			d.Fail(control.NetworkRule, rules.Position, fmt.Sprintf("%s of %s is not a list", key, policy))
			*left--
		}
		for _, rule := range rules.Elements() {
			*left--
			if *left < 0 {
				d.Fail(control.NetworkRule, rule.Position, "from here on, more rules allow some traffic")
				return
			}
			if len(rule.Get(peers).Elements()) > 0 {
				d.Fail(control.NetworkRule, rule.Position, fmt.Sprintf("%s allows some %s", policy, key), key)
			} else { // no waiver's match covers this one
				d.Fail(control.NetworkRule, rule.Position,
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
func selects(selector []Requirement, labels *document.Node) (may, must bool) {
	may, must = true, true
	for _, each := range selector {
		if have := labels.Get(each.Key); have == nil && addedByController(each.Key) {
			must = false
		} else if !each.holds(have) {
			return false, false
		}
	}
	return may, must
}

const noNetworkLabel = "sandvet-network"

// network closes it only where nothing says that the Pod is meant to have one.
func (f *podFixer) network() {
	if !f.MayAdd(control.Network) ||
		f.Has(control.NetworkRule, control.NetworkHost, control.NetworkProbe, control.Unmodelled.Of(control.Network)) {
		return
	}
	// With a label of its own, the policy takes no other Pod's network away.
	if !f.Has(control.NetworkAttached) || f.file.IsJSON() || f.metadata.Get("labels", noNetworkLabel) != nil {
		return
	}
	isLabelled := f.file.Set(f.atMetadata.To("labels", noNetworkLabel), "none")
	if !isLabelled {
		return
	}
	name := strings.TrimSuffix(f.owner.name(), "-") + "-no-network"
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		name = "no-network"
	}
	metadata := "name: " + name
	if namespace := f.owner.namespace(); namespace != "" {
		metadata += "\n  namespace: " + document.Quote(namespace)
	}
	f.file.Below += fmt.Sprintf(noNetworkPolicy, metadata)
}

const noNetworkPolicy = `---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  %s
spec:
  podSelector:
    matchLabels:
      ` + noNetworkLabel + `: none
  policyTypes: [Ingress, Egress]
`

func (p Admission) networkRules() []rule {
	var governed, handlers []string
	for _, direction := range Directions {
		selected := celSelects(slices.DeleteFunc(slices.Clone(p.Governing), func(n NetworkPolicy) bool {
			return !slices.Contains(n.Governs, direction)
		}))
		if selected != "true" {
			governed = append(governed, "("+selected+")")
		}
	}
	closed, unopened := "true", "true"
	if governed != nil {
		closed = strings.Join(slices.Compact(governed), " &&\n")
	}
	if p.Opening != nil {
		unopened = "!(" + celSelects(p.Opening) + ")"
	}
	for _, keys := range Handlers {
		handlers = append(handlers, "c.?"+strings.Join(keys, ".?"))
	}
	return []rule{
		{checks: of(control.NetworkHost), says: "hostNetwork must be off", holds: isOff("hostNetwork")},
		{checks: of(control.NetworkPort), says: "no hostPort may be set",
			loops: each("p", "ports"), holds: "p.?hostPort.orValue(0) == 0",
			excuses: sameName("string(p.?hostPort.orValue(0))")},
		{checks: of(control.NetworkAttached), says: "the Pod must have the labels that its NetworkPolicy selects",
			holds: closed},
		// A Pod's own waived NetworkPolicies are not among Opening, so no finding lifts this.
		{checks: of(control.NetworkJoined),
			says:  "the Pod may not have the labels of a NetworkPolicy that allows traffic",
			holds: unopened},
		{checks: of(control.NetworkProbe), says: "no probe or hook may name a host",
			loops: over(containers, indent("["+strings.Join(handlers, ", ")+"].all(h,"),
				indent("[h.?httpGet.?host.orValue(''), h.?tcpSocket.?host.orValue('')].all(host,")),
			holds: "host == ''", excuses: sameName("host")},
		annotationRule(control.Network),
	}
}
