package kubernetes

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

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
