package dryrun

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandvet/sandvet/internal/host/kubeapi"
)

// The tests against a real server have the plain cases. These are the ones that only look like a refusal.
func TestOnlyAdmissionIsCredited(t *testing.T) {
	const policy = `pods "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: `
	for _, each := range []struct {
		code               int
		message, by, cause string
	}{
		{422, policy + "failed expression: false", "ValidatingAdmissionPolicy p", ""},
		{422, policy + "expression 'a' resulted in error: no such key: a", "", causeCEL},
		{422, policy + "compilation error: compilation failed: ERROR", "", causeCEL},
		{422, policy + "failed to configure binding: no params found for policy binding", "", causeCEL},
		{422, policy + "validation failed due to running out of cost budget", "", causeCEL},
		{422, `pods "a" is forbidden: ValidatingAdmissionPolicy 'p' denied request: failed to configure`, "", causeCEL},
		{400, `admission webhook "w" denied the request without explanation`, "webhook w", ""},
		{500, `admission webhook "w" denied the request: my database is down`, "", causeWebhook},
		{400, `admission webhook "w" does not support dry run`, "", causeOther},
		{403, `pods is forbidden: User "violates PodSecurity "x": " cannot create resource "pods"`, "", causeRight},
		{422, `Pod "a" is invalid: a: Invalid value: admission webhook "w" denied the request`, "", causeSchema},
		{403, `pods "a" is forbidden: pod rejected: Pod's Overhead doesn't match RuntimeClass's`, "", causeOther},
		{403, `pods "a" is forbidden: unable to create new content in namespace a`, "", causeOther},
		{403, "the server answered 403 Forbidden", "", causeOther},
		{409, `pods "a" already exists`, "", causeOther},
	} {
		status := meta.Status{Message: each.message, Details: &meta.StatusDetails{}}
		refused := refusalOf(&kubeapi.Response{Code: each.code, Status: status})
		assert.Check(t, is.DeepEqual([]string{refused.by, refused.cause}, []string{each.by, each.cause}), each.message)
	}
}
