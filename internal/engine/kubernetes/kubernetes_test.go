package kubernetes

import (
	"encoding/json"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func decoded[T any](text string) *T {
	value := new(T)
	testkit.Check(yaml.Unmarshal([]byte(text), value))
	return value
}

func TestWhichNodesAreExpected(t *testing.T) {
	const inPool, keptOff = "metadata: {name: a, labels: {pool: x}}\n", "spec: {taints: [{effect: NoSchedule, key: "
	for _, each := range []struct {
		node, pod string
		want      bool
	}{
		{inPool, "", true},
		{inPool, "nodeSelector: {pool: x}", true},
		{inPool, "nodeSelector: {pool: z}", false},
		{inPool, "nodeName: b", false},
		{inPool + keptOff + "gpu}]}", "nodeName: a", true},
		{keptOff + "gpu}]}", "", false},
		{keptOff + "gpu}]}", "tolerations: [{key: gpu, operator: Exists}]", true},
		{"spec: {taints: [{effect: PreferNoSchedule, key: gpu}]}", "", true},
		{keptOff + "node.kubernetes.io/not-ready}]}", "", true},
		{keptOff + "node.kubernetes.io/unschedulable}]}", "", true},
		{keptOff + "node.cilium.io/agent-not-ready}]}", "", true},
	} {
		got := canTake(decoded[core.Node](each.node), decoded[core.Pod]("spec: {"+each.pod+"}"))
		assert.Check(t, is.Equal(got, each.want), "%v", each)
	}
}

// Whatever a hostile edit adds is gone again once its controls are waived.
func TestNoProbeGetsWhatIsWaived(t *testing.T) {
	class := &profile.Defaults().Class
	class.Image += "@" + spec.DigestOf(nil)
	text, policy, _ := strings.Cut(string(testkit.Must(kubernetes.Render(class, false))), "---\n")
	judge := func(pod []byte) verdict.Subject {
		stream := strings.NewReader(string(testkit.Must(yaml.JSONToYAML(pod))) + "---\n" + policy)
		return formats.Read(formats.Request{Paths: []string{"-"}, Stream: stream}).Workloads[0].Subject(class)
	}
	base, tried := &podedit.Base{Class: class}, 0
	base.Pod = testkit.Must(podedit.Decode(testkit.Must(yaml.YAMLToJSON([]byte(text)))))
	base.Returned = base.Pod
	for _, edit := range podedit.All {
		for _, hostile := range edit.Pods(base) {
			subject := judge(hostile.JSON())
			plan := &pods.Plan{Class: class, Pod: decoded[core.Pod](string(hostile.JSON()))}
			if plan.Pod.Spec.EphemeralContainers != nil || plan.Pod.Spec.Overhead != nil {
				continue // no Pod is created with those
			}
			for i, each := range subject.Controls {
				subject.Controls[i].Waived = each.Result != verdict.Pass
			}
			assert.NilError(t, withoutWaived(plan, &subject, nil))
			for _, each := range judge(testkit.Must(json.Marshal(plan.Pod))).Controls {
				for _, finding := range each.Findings {
					isKept := finding.Rule == "termination-log" || finding.Rule == "attached" // by its labels
					assert.Check(t, replacements[each.ID] == nil || isKept, "%s: %s", edit.ID, finding.Message)
				}
			}
			tried++
		}
	}
	assert.Check(t, tried > len(control.All), "only %d Pods were tried", tried)
}

func TestAnAnswerMustEndItsLog(t *testing.T) {
	var whole strings.Builder
	fixture := Fixture{Fixture: verdict.Fixture{Evidence: map[string]any{"limit": 805306368}}}
	assert.NilError(t, (&Answer{Run: "a", Results: []Result{{Fixtures: []Fixture{fixture}}}}).Write(&whole))
	answer := answerIn([]byte("progress\n" + whole.String()))
	assert.Assert(t, answer != nil)
	assert.Check(t, is.Equal(answer.Results[0].Fixtures[0].Evidence["limit"], 805306368))
	for _, log := range []string{"", "{}", whole.String()[:40], whole.String() + "more", answerMark + "null"} {
		assert.Check(t, answerIn([]byte(log)) == nil, log)
	}
}

func TestAnOrderOfAnotherVersionIsRefused(t *testing.T) {
	order, err := DecodeOrder((&Order{Version: Version(), Full: true}).encode())
	assert.Check(t, err == nil && order.Full)
	for _, text := range []string{"", "not base64", (&Order{Version: "older"}).encode()} {
		_, err := DecodeOrder(text)
		assert.Check(t, is.ErrorContains(err, "cluster init"))
	}
}
