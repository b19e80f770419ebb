package mutation

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sandvet/sandvet/internal/document"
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

// Apply returns an edited copy of base, which shares with it all that was not edited. An edit to a field that a launch
// spec does not have is an error.
func Apply(base *spec.Spec, edits []Edit) (*spec.Spec, error) {
	if len(edits) == 0 {
		return base, nil
	}
	// The copy is in no file.
	launch := *base
	launch.Origin, launch.Wording, launch.Foreign, launch.Remarks = nil, 0, false, spec.Remarks{}
	for _, edit := range edits {
		if err := edit.apply(&launch); errors.Is(err, document.ErrNoPlace) {
			return nil, fmt.Errorf("the launch spec has nothing to edit at %s", edit.Pointer)
		} else if err != nil {
			return nil, fmt.Errorf("the edit at %s does not fit a launch spec: %w", edit.Pointer, err)
		}
	}
	return &launch, nil
}

func (e Edit) apply(launch *spec.Spec) error {
	switch {
	case e.Pointer == "/schema":
		return errors.New("its schema cannot change")
	case e.JSON == "":
		return document.Edit(launch, e.Pointer, nil)
	case !json.Valid([]byte(e.JSON)):
		return errors.New("the value is not JSON")
	default:
		value, _ := document.FromJSON([]byte(e.JSON)) // it is valid
		return document.Edit(launch, e.Pointer, value)
	}
}
