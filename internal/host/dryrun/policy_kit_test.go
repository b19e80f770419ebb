package dryrun

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"gotest.tools/v3/assert"
	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"sigs.k8s.io/yaml"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// oldestKubernetes is the release that a policy's header says it needs. A newer function of CEL does not compile.
var oldestKubernetes = version.MajorMinor(1, 30)

// compiledPolicy is a printed ValidatingAdmissionPolicy, compiled with the API server's own CEL libraries and limits.
type compiledPolicy struct {
	resources                          []string
	conditions, variables, validations []expression
}

// expression is one program, with its name in the policy. A validation's name is its message.
type expression struct {
	name    string
	program cel.Program
}

func compilePolicy(t *testing.T, printed []byte) *compiledPolicy {
	t.Helper()
	text, _, _ := strings.Cut(string(printed), "\n---\n") // the binding comes second
	var policy admission.ValidatingAdmissionPolicy
	assert.NilError(t, yaml.UnmarshalStrict([]byte(text), &policy))

	env := testkit.Must(environment.MustBaseEnvSet(oldestKubernetes).NewExpressionsEnv().Extend(
		cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType)))
	compile := func(name, source string) (expression, *cel.Type) {
		checked, issues := env.Compile(source)
		assert.NilError(t, issues.Err(), name)
		return expression{name, testkit.Must(env.Program(checked))}, checked.OutputType()
	}
	compileTest := func(name, source string) expression {
		compiled, resultType := compile(name, source)
		assert.Assert(t, resultType.IsExactType(cel.BoolType), "%q gives %s", name, resultType)
		return compiled
	}

	compiled := &compiledPolicy{resources: policy.Spec.MatchConstraints.ResourceRules[0].Resources}
	for _, condition := range policy.Spec.MatchConditions { // these cannot use the variables
		compiled.conditions = append(compiled.conditions, compileTest(condition.Name, condition.Expression))
	}
	for _, variable := range policy.Spec.Variables { // each can use those before it
		program, resultType := compile("variables."+variable.Name, variable.Expression)
		compiled.variables = append(compiled.variables, program)
		env = testkit.Must(env.Extend(cel.Variable(program.name, resultType)))
	}
	for _, validation := range policy.Spec.Validations {
		compiled.validations = append(compiled.validations, compileTest(validation.Message, validation.Expression))
	}
	return compiled
}

// refusals returns the message of every validation that refuses a request. The old Pod is nil for a new one. An error
// in any expression fails the test: the API server would refuse the Pod, but would refuse a harmless one too.
func (p *compiledPolicy) refusals(t *testing.T, route podedit.Route, pod, old *core.Pod) (messages []string) {
	t.Helper()
	if route != podedit.Create && !slices.Contains(p.resources, string(route)) {
		return nil
	}
	values := map[string]any{"object": unstructured(pod), "oldObject": nil}
	if old != nil {
		values["oldObject"] = unstructured(old)
	}
	var cost uint64
	evaluate := func(each expression) any {
		result, details, err := each.program.Eval(values)
		assert.NilError(t, err, "%q cannot be evaluated for %v", each.name, values["object"])
		cost += *details.ActualCost()
		assert.Assert(t, cost <= celconfig.RuntimeCELCostBudget, "the policy costs more than the API server allows")
		return result
	}
	for _, condition := range p.conditions {
		if evaluate(condition) != types.True {
			return nil
		}
	}
	for _, variable := range p.variables {
		values[variable.name] = evaluate(variable)
	}
	for _, validation := range p.validations {
		if evaluate(validation) != types.True {
			messages = append(messages, validation.name)
		}
	}
	return messages
}

func unstructured(pod *core.Pod) map[string]any {
	return testkit.Must(runtime.DefaultUnstructuredConverter.ToUnstructured(pod))
}

// asAdmissionSees decodes a Pod strictly, and adds what the API server adds before it asks a policy: the defaults that
// a rule reads, and the service account's token.
func asAdmissionSees(t *testing.T, sent []byte) *core.Pod {
	t.Helper()
	pod := &core.Pod{}
	assert.NilError(t, yaml.UnmarshalStrict(sent, pod))
	spec := &pod.Spec
	spec.EnableServiceLinks = cmp.Or(spec.EnableServiceLinks, new(true))
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, new(int64(30)))

	const token = "kube-api-access-abcde"
	hasToken := *cmp.Or(spec.AutomountServiceAccountToken, new(true))
	if hasToken {
		sources := []core.VolumeProjection{{ServiceAccountToken: &core.ServiceAccountTokenProjection{Path: "token"}}}
		spec.Volumes = append(spec.Volumes, core.Volume{
			Name: token, VolumeSource: core.VolumeSource{Projected: &core.ProjectedVolumeSource{Sources: sources}},
		})
	}
	for _, containers := range [][]core.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			container := &containers[i]
			container.TerminationMessagePath = cmp.Or(container.TerminationMessagePath, "/dev/termination-log")
			requests := core.ResourceList{}
			maps.Copy(requests, container.Resources.Limits)
			maps.Copy(requests, container.Resources.Requests)
			container.Resources.Requests = requests
			if hasToken {
				container.VolumeMounts = append(container.VolumeMounts, core.VolumeMount{
					Name: token, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true,
				})
			}
		}
	}
	return pod
}
