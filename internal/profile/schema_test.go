package profile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

var classSchema = testkit.Must(document.FromJSON(Schema)).Get("definitions", "class")

func sameKeys(t *testing.T, schema *document.Node, written reflect.Type, where string) {
	t.Helper()
	switch written.Kind() {
	case reflect.Slice:
		sameKeys(t, schema.Get("items"), written.Elem(), where)
	case reflect.Map:
		sameKeys(t, schema.Get("additionalProperties"), written.Elem(), where)
	case reflect.Struct:
		fields := map[string]bool{}
		for _, field := range reflect.VisibleFields(written) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
				fields[key] = true
				assert.Check(t, schema.Get("properties", key, "description").String() != "",
					"the schema does not describe %s/%s", where, key)
				sameKeys(t, schema.Get("properties", key), field.Type, where+"/"+key)
			}
		}
		assert.Check(t, is.Len(schema.Get("properties").Fields(), len(fields)), "%s has %v", where,
			slices.Sorted(maps.Keys(fields)))
	}
}

func listed(schema *document.Node) (values []string) {
	for _, item := range schema.Get("enum").Elements() {
		values = append(values, item.Text)
	}
	return values
}

func TestSchemaHasWhatTheCodeReads(t *testing.T) {
	sameKeys(t, classSchema, reflect.TypeFor[writtenClass](), "")
	keys := classSchema.Get("properties")
	sameKeys(t, keys.Get("network", "oneOf").Items[1], reflect.TypeFor[writtenEgress](), "/network")
	sameKeys(t, keys.Get("tools", "additionalProperties", "properties", "denyRead", "items", "oneOf").Items[1],
		reflect.TypeFor[writtenHidden](), "/tools/denyRead")
	assert.DeepEqual(t, listed(keys.Get("mutations", "items", "properties", "denied-by", "items")), control.IDs())
	assert.DeepEqual(t, listed(keys.Get("targets", "items", "properties", "waivers", "items", "properties", "control")),
		slices.DeleteFunc(control.IDs(), func(id string) bool { return !verdict.Waivable(id) }))
	assert.Equal(t, fmt.Sprint(listed(keys.Get("denials", "items", "properties", "lift", "anyOf").Items[0])),
		fmt.Sprint(spec.Lifts))
	var denials []string
	for _, right := range confine.Rights {
		for _, mechanism := range append([]string{""}, confine.Mechanisms[right]...) {
			denials = append(denials, confine.Denial{Right: right, Mechanism: mechanism}.String())
		}
	}
	assert.DeepEqual(t, listed(keys.Get("tools", "additionalProperties", "properties", "deny", "items")), denials)
}

// defaultsIn writes out every default that a schema states.
func defaultsIn(schema *document.Node) map[string]any {
	defaults := map[string]any{}
	for _, key := range schema.Get("properties").Fields() {
		if value := key.Value.Get("default"); value != nil {
			defaults[key.Key.Text] = value.Plain()
		} else if inner := defaultsIn(key.Value); len(inner) > 0 {
			defaults[key.Key.Text] = inner
		}
	}
	return defaults
}

func TestSchemaStatesTheRealDefaults(t *testing.T) {
	class := defaultsIn(classSchema)
	class["image"] = Defaults().Image
	text := fmt.Sprintf(`{"version": 1, "policy": "example", "classes": {"example": %s}}`,
		testkit.Must(json.Marshal(class)))
	read := testkit.Must(Decode(DefaultPath, testkit.Must(document.FromJSON([]byte(text)))))
	assert.DeepEqual(t, read.Classes[0].Class, Defaults().Class)
}

func TestSchemaTakesTheExampleAndNoTypo(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	assert.NilError(t, compiler.AddResource("schema.json",
		testkit.Must(jsonschema.UnmarshalJSON(bytes.NewReader(Schema)))))
	schema := testkit.Must(compiler.Compile("schema.json"))
	example := testkit.Must(
		json.Marshal(testkit.Must(document.ReadFile("../../suites/python-offline-small/sandvet.yaml", "")).Plain()))
	assert.NilError(t, schema.Validate(testkit.Must(jsonschema.UnmarshalJSON(bytes.NewReader(example)))))
	validate := func(text string) error {
		data := testkit.Must(json.Marshal(testkit.Must(document.Read("", strings.NewReader(text))).Plain()))
		return schema.Validate(testkit.Must(jsonschema.UnmarshalJSON(bytes.NewReader(data))))
	}
	assert.NilError(t, validate(string(testkit.Must(os.ReadFile("../../suites/coding-agent/sandvet.yaml")))))
	assert.ErrorContains(t, validate("{version: 1, policy: p, defaults: {user: 7}, classes: {a: {}}}"), "image")
	assert.ErrorContains(t,
		schema.Validate(testkit.Must(
			jsonschema.UnmarshalJSON(
				bytes.NewReader(bytes.Replace(example, []byte("hostPids"), []byte("hostpids"), 1))))), "hostpids")
}
