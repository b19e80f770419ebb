package podedit

import (
	"fmt"
	"maps"
	"path"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/json"
)

// object is a Pod or a part of one. It is plain JSON, so that a field that is newer than we are is sent as it came.
type object map[string]any

// Pod is a whole one.
type Pod = object

// Decode reads a Pod.
func Decode(data []byte) (Pod, error) {
	var pod map[string]any
	err := json.Unmarshal(data, &pod)
	return pod, err
}

func jsonOf(value any) []byte {
	data, _ := json.Marshal(value) // it was made of JSON
	return data
}

// JSON writes a Pod.
func (o object) JSON() []byte { return jsonOf(o) }

func (o object) clone() object {
	copied, _ := Decode(o.JSON())
	return copied
}

// merge applies a JSON merge patch in place, in which null removes a key. Each %s in it takes a value, as JSON.
// The patch must be our own text. Whatever was taken from inside the object before is stale afterwards.
func (o object) merge(patch string, values ...any) object {
	var texts []any
	for _, value := range values {
		texts = append(texts, jsonOf(value))
	}
	merged, err := jsonpatch.MergePatch(o.JSON(), fmt.Appendf(nil, patch, texts...))
	if err != nil {
		panic(fmt.Sprintf("an edit's patch is JSON: %s: %v", patch, err))
	}
	result, _ := Decode(merged)
	clear(o)
	maps.Copy(o, result)
	return o
}

// in returns the map under these keys, or nil.
func (o object) in(keys ...string) object {
	for _, key := range keys {
		o, _ = o[key].(map[string]any)
	}
	return o
}

func (o object) text(key string) string {
	text, _ := o[key].(string)
	return text
}

func (o object) list(key string) (items []object) {
	all, _ := o[key].([]any)
	for _, each := range all {
		if item, isMap := each.(map[string]any); isMap {
			items = append(items, item)
		}
	}
	return items
}

func (o object) add(key string, item object) object {
	items, _ := o[key].([]any)
	o[key] = append(items, map[string]any(item))
	return item
}

// drop takes out of a list the items whose field has this value, or is another spelling of this path.
func (o object) drop(key, field, value string) {
	items, _ := o[key].([]any)
	o[key] = slices.DeleteFunc(items, func(item any) bool {
		fields, _ := item.(map[string]any)
		return path.Clean(object(fields).text(field)) == value
	})
}

// quantity returns zero for one that is missing.
func (o object) quantity(key string) *resource.Quantity {
	parsed, _ := resource.ParseQuantity(fmt.Sprint(o[key]))
	return &parsed
}

func literal(text string, values ...any) object { return object{}.merge(text, values...) }

func (o object) spec() object { return o.in("spec") }

// task is the first container.
func (o object) task() object { return o.spec().list("containers")[0] }

func (o object) containers() []object {
	return slices.Concat(o.spec().list("containers"), o.spec().list("initContainers"))
}

// running lists the containers that run together.
func (o object) running() []object {
	sidecars := slices.DeleteFunc(o.spec().list("initContainers"),
		func(init object) bool { return init.text("restartPolicy") != "Always" })
	return slices.Concat(o.spec().list("containers"), sidecars)
}

// Private lists the values that no output may repeat: the arguments and the environment.
func (o object) Private() (values []string) {
	for _, container := range o.containers() {
		for _, variable := range container.list("env") {
			values = append(values, variable.text("value"))
		}
		for _, key := range []string{"command", "args"} {
			words, _ := container[key].([]any)
			for _, word := range words {
				values = append(values, fmt.Sprint(word))
			}
		}
	}
	return values
}

// IsLabelledLike reports whether two Pods agree on these labels.
func (o object) IsLabelledLike(other Pod, keys []string) bool {
	ours, theirs := o.in("metadata", "labels"), other.in("metadata", "labels")
	return !slices.ContainsFunc(keys, func(key string) bool { return ours[key] != theirs[key] })
}
