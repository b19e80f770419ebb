package pods

import (
	"encoding/json"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func decoded[T any](text string) *T {
	value := new(T)
	testkit.Check(yaml.Unmarshal([]byte(text), value))
	return value
}

// Whatever a hostile edit adds is gone again once its controls are waived.
func TestNoProbeGetsWhatIsWaived(t *testing.T) {
	class := defaultClass()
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
			plan := &Plan{Class: class, Pod: decoded[core.Pod](string(hostile.JSON()))}
			if plan.Pod.Spec.EphemeralContainers != nil || plan.Pod.Spec.Overhead != nil {
				continue // no Pod is created with those
			}
			for i, each := range subject.Controls {
				subject.Controls[i].Waived = each.Result != verdict.Pass
			}
			plan.DropWaived(&subject, nil)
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

func TestAWaivedPodGetsWhatRenderPrints(t *testing.T) {
	class := defaultClass()
	class.Limits.CPU, class.Env = 0.75, map[string]string{"B": "$(A)", "A": "1"}
	want := renderedPod(class)
	plan, subject := &Plan{Class: class, Pod: want.DeepCopy()}, &verdict.Subject{}
	pod, task := &plan.Pod.Spec, &plan.Pod.Spec.Containers[0]
	pod.Volumes, task.VolumeMounts, task.Env, task.SecurityContext = nil, nil, nil, nil
	pod.SecurityContext.RunAsUser, pod.SecurityContext.RunAsGroup, pod.SecurityContext.SeccompProfile = nil, nil, nil
	task.Resources, pod.Containers = core.ResourceRequirements{}, append(pod.Containers, core.Container{Name: "other"})
	for _, id := range control.IDs() {
		subject.Controls = append(subject.Controls, verdict.Control{ID: id, Waived: true})
	}
	plan.DropWaived(subject, nil)
	assert.Check(t, is.DeepEqual(plan.Pod, want))

	plan.DropWaived(subject, core.ResourceList{"cpu": resource.MustParse("50m"), "memory": resource.MustParse("1Mi")})
	limits := pod.Containers[0].Resources.Limits
	assert.Check(t, is.Equal(limits.Cpu().String(), "700m"))
	assert.Check(t, is.Equal(spec.Size(limits.Memory().Value()), class.Limits.Memory-spec.MiB))
}

func TestAWaivedPortDoesNotHideTheNetworkPlugin(t *testing.T) {
	for rule, untested := range map[control.Rule][]string{control.NetworkPort: nil, control.NetworkHost: {"network"}} {
		plan := &Plan{Class: defaultClass(), Pod: renderedPod(defaultClass())}
		waived := verdict.Control{ID: "network", Waived: true, Findings: []verdict.Finding{{Rule: rule.Name()}}}
		plan.DropWaived(&verdict.Subject{Controls: []verdict.Control{waived}}, nil)
		assert.Check(t, is.DeepEqual(plan.Untested, untested), rule.Name())
	}
}
