package document

import (
	"encoding"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Defaulter is a struct that sets its defaults before its keys are read.
type Defaulter interface{ SetDefaults() }

// Decode fills target, a pointer, from node. Keys are the `json` tags, in exactly that case: encoding/json would
// let "Readonly" override "readonly", and a reviewer would see the other one.
func Decode(node *Node, target any) error {
	return DecodeNamed(node, target, "the document")
}

// DecodeNamed is Decode for a part of a document, which errors call by name.
func DecodeNamed(node *Node, target any, name string) error {
	return (&decoder{}).decode(node, reflect.ValueOf(target).Elem(), name)
}

// DecodeForeign is Decode for a format that somebody else defines. Null is any type's zero, and unknown keys are
// returned, unless one differs from a known key only in case.
func DecodeForeign(node *Node, target any) (unknown []Entry, err error) {
	d := &decoder{foreign: true}
	err = d.decode(node, reflect.ValueOf(target).Elem(), "the document")
	return d.unknown, err
}

type decoder struct {
	foreign bool
	unknown []Entry
}

func (d *decoder) decode(node *Node, target reflect.Value, name string) error {
	if node.Kind == Null && d.foreign {
		return nil
	} else if node.Kind == Null {
		return decodeNull(node, target, name)
	}
	switch custom := target.Addr().Interface().(type) {
	case **Node:
		*custom = node
		return nil
	case encoding.TextUnmarshaler:
		if node.Kind != Scalar {
			return wrongShape(node, name, "a single value")
		}
		return verdict.At(node.Position, custom.UnmarshalText([]byte(node.Text)))
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return d.decode(node, target.Elem(), name)
	case reflect.Struct:
		return d.decodeStruct(node, target, name)
	case reflect.Map:
		return d.decodeMap(node, target, name)
	case reflect.Slice:
		return d.decodeSlice(node, target, name)
	case reflect.Interface:
		target.Set(reflect.ValueOf(node.Plain()))
		return nil
	default:
		return decodeScalar(node, target, name)
	}
}

// decodeNull takes null where JSON writes it for "nothing". Anywhere else it is more likely a value that was
// forgotten than a wish for the default.
func decodeNull(node *Node, target reflect.Value, name string) error {
	switch target.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Interface:
		target.SetZero()
		return nil
	default:
		return node.Errorf("give it one, or remove it", "%s has no value", name)
	}
}

func (d *decoder) decodeStruct(node *Node, target reflect.Value, name string) error {
	if node.Kind != Map {
		return wrongShape(node, name, "a map of keys and values")
	}
	if defaulter, ok := target.Addr().Interface().(Defaulter); ok {
		defaulter.SetDefaults()
	}
	fields := fieldsByKey(target.Type())
	for _, entry := range node.Entries {
		index, ok := fields[entry.Key.Text]
		if !ok {
			if d.foreign && !slices.ContainsFunc(slices.Collect(maps.Keys(fields)), func(key string) bool {
				return strings.EqualFold(key, entry.Key.Text)
			}) {
				d.unknown = append(d.unknown, entry)
				continue
			}
			return unknownKey(entry.Key, target.Type(), name)
		}
		if err := d.decode(entry.Value, target.FieldByIndex(index), entry.Key.Text); err != nil {
			return err
		}
	}
	return nil
}

func unknownKey(key *Node, structType reflect.Type, name string) error {
	known := slices.Sorted(maps.Keys(fieldsByKey(structType)))
	return key.Errorf(Suggest(key.Text, known), "unknown key %q in %s", key.Text, name)
}

// knownFields has what fieldsByKey found for each type.
var knownFields sync.Map

func fieldsByKey(structType reflect.Type) map[string][]int {
	if fields, known := knownFields.Load(structType); known {
		return fields.(map[string][]int)
	}
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(structType) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
			fields[key] = field.Index
		}
	}
	knownFields.Store(structType, fields)
	return fields
}

func (d *decoder) decodeMap(node *Node, target reflect.Value, name string) error {
	if node.Kind != Map {
		return wrongShape(node, name, "a map of names and values")
	}
	target.Set(reflect.MakeMap(target.Type()))
	for _, entry := range node.Entries {
		value := reflect.New(target.Type().Elem()).Elem()
		if err := d.decode(entry.Value, value, entry.Key.Text); err != nil {
			return err
		}
		target.SetMapIndex(reflect.ValueOf(entry.Key.Text), value)
	}
	return nil
}

func (d *decoder) decodeSlice(node *Node, target reflect.Value, name string) error {
	if node.Kind != List {
		return wrongShape(node, name, "a list, such as [a, b]")
	}
	target.Set(reflect.MakeSlice(target.Type(), len(node.Items), len(node.Items)))
	for i, item := range node.Items {
		if err := d.decode(item, target.Index(i), "an item of "+name); err != nil {
			return err
		}
	}
	return nil
}

// decodeScalar goes by the text, so a quoted number is a number. Its errors never repeat the value.
func decodeScalar(node *Node, target reflect.Value, name string) error {
	if node.Kind != Scalar {
		return wrongShape(node, name, "a single value")
	}
	switch text := strings.TrimSpace(node.Text); {
	case target.Kind() == reflect.String:
		target.SetString(node.Text)
	case target.Kind() == reflect.Bool:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return wrongShape(node, name, "true or false")
		}
		target.SetBool(strings.EqualFold(text, "true"))
	case target.CanInt():
		number, err := strconv.ParseInt(text, 10, target.Type().Bits())
		if err != nil {
			return wrongShape(node, name, "a whole number")
		}
		target.SetInt(number)
	case target.CanUint():
		number, err := strconv.ParseUint(text, 10, target.Type().Bits())
		if err != nil {
			return wrongShape(node, name, "a whole number that is not negative")
		}
		target.SetUint(number)
	default:
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return wrongShape(node, name, "a number")
		}
		target.SetFloat(number)
	}
	return nil
}

func wrongShape(node *Node, name, want string) error {
	return node.Errorf("make it "+want, "%s has the wrong form", name)
}
