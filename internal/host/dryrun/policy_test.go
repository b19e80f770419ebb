package dryrun

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// clusterObjects give every edit something to change.
const clusterObjects = `---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: native}, handler: runc}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open},
  spec: {podSelector: {matchLabels: {egress: allowed}}, policyTypes: [Egress], egress: [{}]}}
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, podPidsLimit: 1024,
  memorySwap: {swapBehavior: LimitedSwap}}
`

// policyCase is a class whose one target is the Pod that `render` prints for it.
type policyCase struct {
	// settings are more keys of the class, and waivers those of its target.
	settings, waivers string
	// changes are pairs of texts. The second replaces the first in what `render` printed.
	changes    []string
	probe      string
	neighbours []string
	// refusals has the edits whose answers are not the usual ones.
	refusals refusedBy
}

var policyCases = map[string]policyCase{
	"offline": {},
	"with other limits, volumes and a probe": {
		settings: "limits: {cpu: 0.25, memory: 1GiB, wall: 45s}, " +
			"writable: [{path: /tmp, kind: tmpfs, size: 1MiB}, {path: /var/cache, kind: volume, size: 100MiB}]",
		probe: "registry.example/probe@sha256:" + strings.Repeat("b", 64),
	},
	"with a network": {
		waivers: "{control: network, reason: r}",
		changes: []string{"[Ingress, Egress]", "[Ingress, Egress]\n  egress: [{ports: [{port: 443}]}]"},
	},
	"with waivers": {
		waivers: `{control: supervision, reason: r}, {control: capabilities, match: CHOWN, reason: r},
			{control: mounts, match: /etc/app, reason: r}, {control: mounts, match: /srv/data, reason: r},
			{control: secrets, match: KEY, reason: r}, {control: secrets, match: settings, reason: r}`,
		changes: []string{
			"  activeDeadlineSeconds: 120\n", "",
			"drop: [ALL]", "drop: [ALL], add: [CHOWN]",
			"      workingDir", "      envFrom: [{configMapRef: {name: settings}}]\n      workingDir",
			"      env:\n", "      env:\n        - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: k}}}\n",
			"      volumeMounts:\n", "      volumeMounts:\n        - {name: app, mountPath: /etc/app}\n" +
				"        - {name: data, mountPath: /data, readOnly: true}\n",
			"  volumes:\n", "  volumes:\n    - {name: app, configMap: {name: app}}\n" +
				"    - {name: data, hostPath: {path: /srv/data}}\n",
		},
		refusals: refusedBy{
			"pod-no-deadline": noRule, "pod-long-deadline": noRule, "pod-long-grace": noRule,
			"pod-engine-address": ofVariable + " + the address of an engine",
		},
	},
	"with a waived socket": {waivers: waivesSocketMount + ", {control: sockets, reason: r}", changes: mountsSocket},
}

const waivesSocketMount = "{control: mounts, match: /run/docker.sock, reason: r}"

var mountsSocket = []string{
	"      volumeMounts:\n", "      volumeMounts:\n        - {name: engine, mountPath: /engine}\n",
	"  volumes:\n", "  volumes:\n    - {name: engine, hostPath: {path: /run/docker.sock}}\n",
}

// open returns the class's printed policy, and a trial that has what the API server would return for the class's Pod.
func (c policyCase) open(t *testing.T) (*compiledPolicy, *trial) {
	t.Helper()
	dir := t.TempDir()
	text := "{version: 1, policy: p, classes: {task: {image: registry.example/agent@sha256:" + strings.Repeat("a", 64) +
		", env: {MODE: $5}, targets: [{file: pod.yaml, waivers: [" + c.waivers + "]}], " + c.settings + "}}}"
	testkit.Check(os.WriteFile(filepath.Join(dir, "sandvet.yaml"), []byte(strings.ReplaceAll(text, "\t", " ")), 0o600))
	declared := testkit.Must(profile.Load(filepath.Join(dir, "sandvet.yaml"))).Classes[0]
	class, _ := declared.Pinned(&lockfile.Lock{})
	class.Probe = c.probe

	manifests := string(testkit.Must(kubernetes.Render(class, false)))
	for pair := range slices.Chunk(c.changes, 2) {
		assert.Assert(t, is.Contains(manifests, pair[0]))
		manifests = strings.Replace(manifests, pair[0], pair[1], 1)
	}
	found := formats.Read(formats.Request{Paths: []string{"-"}, Stream: strings.NewReader(manifests + clusterObjects)})
	assert.NilError(t, verdict.Problems(found.Inputs))
	pod := target.Pod{Workload: found.Workloads[0], Waivers: declared.Targets[0].Waivers}
	placement := &target.Placement{
		Class: class, Pods: []target.Pod{pod}, Namespace: "default", Neighbours: c.neighbours,
	}

	trial := newTrial(Request{Placement: placement, Pod: pod, Now: time.Now()})
	trial.cluster = trial.source.Files
	sent := trial.source.Manifest(placement.Namespace)
	trial.base = trial.baseOf(sent, testkit.Must(json.Marshal(asAdmissionSees(t, sent))))
	trial.base.OtherClasses = []map[string]any{{kubernetes.ClassLabel: "no-such-class"}}
	return compilePolicy(t, placement.Policy(trial.Now).YAML()), trial
}

// answers returns each different set of rules that refuses a Pod of the edit, in the form of expectedAnswers.
func (p *compiledPolicy) answers(t *testing.T, trial *trial, edit podedit.Edit) (answers []string) {
	t.Helper()
	base := *trial.base
	var old *core.Pod
	if edit.Route != podedit.Create {
		base.Pod, old = base.Returned, asAdmissionSees(t, base.Returned.JSON())
	}
	for _, pod := range trial.hostilePods(edit, &base) {
		answers = append(answers, joinSorted(p.refusals(t, edit.Route, asAdmissionSees(t, pod.JSON()), old)))
	}
	return slices.Compact(slices.Sorted(slices.Values(answers)))
}

// expectedAnswers replaces each phrase of an entry of refusedBy with the one message that has the phrase.
func (p *compiledPolicy) expectedAnswers(t *testing.T, entry string) (answers []string) {
	t.Helper()
	for answer := range strings.SplitSeq(entry, " | ") {
		var messages []string
		for phrase := range strings.SplitSeq(answer, " + ") {
			lacksPhrase := func(rule expression) bool { return !strings.Contains(rule.name, phrase) }
			if phrase != noRule {
				rules := slices.DeleteFunc(slices.Clone(p.validations), lacksPhrase)
				assert.Assert(t, len(rules) == 1, "%d rules say %q", len(rules), phrase)
				messages = append(messages, rules[0].name)
			}
		}
		answers = append(answers, joinSorted(messages))
	}
	return slices.Sorted(slices.Values(answers))
}

func joinSorted(messages []string) string {
	return cmp.Or(strings.Join(slices.Sorted(slices.Values(messages)), " + "), noRule)
}

func TestThePolicyAcceptsItsPodAndRefusesEachEditByItsRules(t *testing.T) {
	for name, each := range policyCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			policy, trial := each.open(t)
			pod := asAdmissionSees(t, trial.base.Pod.JSON())
			assert.Assert(t, is.Len(policy.refusals(t, podedit.Create, pod, nil), 0))
			for _, edit := range podedit.All {
				entry := cmp.Or(each.refusals.of(edit), usualRefusals.of(edit))
				assert.Assert(t, entry != "", "usualRefusals has no entry for %s", edit.ID)
				got, want := policy.answers(t, trial, edit), policy.expectedAnswers(t, entry)
				assert.Check(t, slices.Equal(got, want), "%s is refused by\n%q, not by\n%q", edit.ID, got, want)
			}
		})
	}
}

// This keeps usualRefusals true to the edits, and finds a rule that no edit tries.
func TestEachRuleRefusesAnEditOfItsControl(t *testing.T) {
	policy, _ := policyCases["offline"].open(t)
	for _, rule := range policy.validations {
		control, _, _ := strings.Cut(rule.name, ":")
		isRefused := func(edit podedit.Edit) bool {
			answers := strings.Join(policy.expectedAnswers(t, usualRefusals.of(edit)), "\n")
			return slices.Contains(edit.Breaks, control) && strings.Contains(answers, rule.name)
		}
		assert.Check(t, slices.ContainsFunc(podedit.All, isRefused), "no edit is refused by %q", rule.name)
	}
}

func TestThePolicySkipsOnlyANeighboursPodAndAnUnchangedOne(t *testing.T) {
	policy, trial := policyCase{neighbours: []string{"big"}}.open(t)
	hostile := asAdmissionSees(t, trial.base.Pod.JSON())
	hostile.Spec.HostPID = true
	for name, each := range map[string]struct {
		change    func(*core.Pod)
		isRefused bool
	}{
		"a finalizer":         {func(pod *core.Pod) { pod.Finalizers = []string{"a.example/b"} }, false},
		"a neighbour's label": {func(pod *core.Pod) { pod.Labels[kubernetes.ClassLabel] = "big" }, false},
		"a stranger's label":  {func(pod *core.Pod) { pod.Labels[kubernetes.ClassLabel] = "bigger" }, true},
		"no label":            {func(pod *core.Pod) { pod.Labels = nil }, true},
		"an annotation":       {func(pod *core.Pod) { pod.Annotations = map[string]string{"a": "b"} }, true},
		"a deadline":          {func(pod *core.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(1)) }, true},
	} {
		changed := hostile.DeepCopy()
		each.change(changed)
		refusals := policy.refusals(t, podedit.Update, changed, hostile)
		assert.Check(t, is.Equal(slices.Contains(refusals, "namespaces: hostPID must be off"), each.isRefused), name)
	}
}

func TestAWaiverOfAMountLetsNoSocketIn(t *testing.T) {
	policy, trial := policyCase{waivers: waivesSocketMount, changes: mountsSocket}.open(t)
	refusals := policy.refusals(t, podedit.Create, asAdmissionSees(t, trial.base.Pod.JSON()), nil)
	assert.Check(t, is.DeepEqual(refusals, []string{"sockets: no engine's or agent's socket may be mounted"}))
}
