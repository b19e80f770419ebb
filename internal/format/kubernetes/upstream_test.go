package kubernetes

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"
)

// fieldsOf returns the JSON keys of some structs together.
func fieldsOf(types ...reflect.Type) (keys []string) {
	for _, each := range types {
		for _, field := range reflect.VisibleFields(each) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
				keys = append(keys, key)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

// A field that we do not list is reported as one that does not exist. When this fails for a new field, work out what it
// lets a Pod do before you list it.
func TestWeKnowEveryFieldOfAPod(t *testing.T) {
	// These were in an earlier release of Kubernetes, which still takes them.
	dropped := []string{"workloadRef"}
	for name, lists := range map[string][2][]string{
		"pod": {podFields, fieldsOf(reflect.TypeFor[core.PodSpec]())},
		"container": {
			containerFields, fieldsOf(reflect.TypeFor[core.Container](), reflect.TypeFor[core.EphemeralContainer]()),
		},
		"pod security":       {podSecurityFields, fieldsOf(reflect.TypeFor[core.PodSecurityContext]())},
		"container security": {containerSecurityFields, fieldsOf(reflect.TypeFor[core.SecurityContext]())},
	} {
		ours := slices.DeleteFunc(slices.Sorted(slices.Values(lists[0])),
			func(key string) bool { return slices.Contains(dropped, key) })
		assert.Check(t, is.DeepEqual(ours, lists[1]), name)
	}
}
