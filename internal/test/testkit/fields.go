package testkit

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"pgregory.net/rapid"
)

// FieldChange is a change to one field of an OCI spec. It goes by the Go type, so it also reaches a field that is not
// set, and one that a later specification adds.
type FieldChange struct {
	// Choices pick a field or an item at each level.
	Choices []uint16
}

// AnyFieldChange draws one.
func AnyFieldChange(t *rapid.T) FieldChange {
	const deepest = 12
	// rapid favours small numbers, which would favour the first fields.
	spread := func(n uint32) uint16 { return uint16(n * 2654435761 >> 16) }
	return FieldChange{rapid.SliceOfN(rapid.Map(rapid.Uint32(), spread), deepest, deepest).Draw(t, "choices")}
}

// Apply makes the change, and returns the field's path.
func (c FieldChange) Apply(config *specs.Spec) string {
	// Most of what a sandbox has is under two of the spec's dozen fields.
	switch top := reflect.ValueOf(config).Elem(); c.Choices[0] % 4 {
	case 0:
		return "/process" + change(top.FieldByName("Process"), c.Choices[1:])
	case 1:
		return change(top, c.Choices[1:])
	default:
		return "/linux" + change(top.FieldByName("Linux"), c.Choices[1:])
	}
}

func change(value reflect.Value, choices []uint16) string {
	choice := int(choices[0])
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		return change(value.Elem(), choices)
	case reflect.Struct:
		index := choice % value.NumField()
		name, _, _ := strings.Cut(value.Type().Field(index).Tag.Get("json"), ",")
		return "/" + name + change(value.Field(index), choices[1:])
	case reflect.Slice:
		return changeList(value, choices)
	case reflect.Map:
		item := reflect.New(value.Type().Elem()).Elem()
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(reflect.ValueOf("x"), item)
	case reflect.Interface:
		value.Set(reflect.ValueOf("x"))
	case reflect.String:
		value.SetString(value.String() + "x")
	case reflect.Bool:
		value.SetBool(!value.Bool())
	default:
		if value.CanInt() {
			value.SetInt(value.Int() + 1)
		} else {
			value.SetUint(value.Uint() + 1)
		}
	}
	return ""
}

// changeList changes an item, adds one, or takes the last away.
func changeList(list reflect.Value, choices []uint16) string {
	index := int(choices[0]) % (list.Len() + 2)
	switch {
	case index > list.Len() && list.Len() > 0:
		list.SetLen(list.Len() - 1)
		return ""
	case index >= list.Len():
		index = list.Len()
		list.Set(reflect.Append(list, reflect.Zero(list.Type().Elem())))
	}
	return fmt.Sprint("/", index, change(list.Index(index), choices[1:]))
}
