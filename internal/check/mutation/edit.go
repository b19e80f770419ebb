package mutation

import (
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/sandvet/sandvet/internal/spec"
)

// Edit changes the value at a JSON pointer into the launch spec.
type Edit struct {
	Pointer string
	// JSON is the new value. Empty means that the value is removed.
	JSON string
}

// Set replaces a value, or adds it where it is missing. A pointer that ends in "/-" appends to a list.
func Set(pointer, value string) Edit { return Edit{pointer, value} }

// Remove takes a value out.
func Remove(pointer string) Edit { return Edit{Pointer: pointer} }

func setNumber[T ~int64](pointer string, number T) Edit {
	return Set(pointer, fmt.Sprint(int64(number)))
}

// Apply returns an edited copy of base. An edit to a field that a launch spec does not have is an error.
func Apply(base *spec.Spec, edits []Edit) (*spec.Spec, error) {
	data, launch := base.JSON(), base
	for _, edit := range edits {
		var err error
		if data, err = edit.apply(data); err != nil {
			return nil, fmt.Errorf("the launch spec has nothing to edit at %s: %w", edit.Pointer, err)
		}
		if launch, err = spec.DecodeJSON(data); err != nil {
			return nil, fmt.Errorf("the edit at %s does not fit a launch spec: %w", edit.Pointer, err)
		}
	}
	return launch, nil
}

func (e Edit) apply(data []byte) ([]byte, error) {
	if e.JSON == "" {
		return e.patch("remove", data)
	}
	// JSON Patch's "add" would insert into a list where "replace" overwrites, so it comes second.
	if replaced, err := e.patch("replace", data); err == nil {
		return replaced, nil
	}
	return e.patch("add", data)
}

func (e Edit) patch(op string, data []byte) ([]byte, error) {
	text, err := json.Marshal([]struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value,omitempty"`
	}{{op, e.Pointer, json.RawMessage(e.JSON)}})
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(text)
	if err != nil {
		return nil, err
	}
	return patch.ApplyWithOptions(data, &jsonpatch.ApplyOptions{EnsurePathExistsOnAdd: true})
}
