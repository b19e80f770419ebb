package document

import (
	"encoding"
	"errors"
	"reflect"
	"strconv"
	"strings"
)

// ErrNoPlace means that a JSON pointer leads to nothing that could be edited.
var ErrNoPlace = errors.New("there is no such value")

// Edit changes what a JSON pointer leads to in the Go value that target points at, with keys as Decode has them. A nil
// value removes it. Any other replaces it or adds it, and a last key of "-" appends to a list.
//
// It copies each map, list and struct on the way, and changes none. So editing a shallow copy leaves the original
// alone, and costs far less than a trip through JSON.
func Edit(target any, pointer string, value *Node) error {
	if !strings.HasPrefix(pointer, "/") {
		return ErrNoPlace
	}
	keys := strings.Split(pointer, "/")[1:]
	for i, key := range keys {
		keys[i] = unescapeKey.Replace(key)
	}
	return edit(reflect.ValueOf(target).Elem(), keys, value, "the document")
}

// edit may set target, but nothing that target refers to.
func edit(target reflect.Value, keys []string, value *Node, name string) error {
	if len(keys) == 0 {
		target.SetZero()
		return (&decoder{}).decode(value, target, name)
	} else if _, isText := target.Addr().Interface().(encoding.TextUnmarshaler); isText {
		return ErrNoPlace
	}
	switch target.Kind() {
	case reflect.Pointer:
		copied := reflect.New(target.Type().Elem())
		if !target.IsNil() {
			copied.Elem().Set(target.Elem())
		} else if value == nil {
			return ErrNoPlace
		}
		target.Set(copied)
		return edit(copied.Elem(), keys, value, name)
	case reflect.Struct:
		return editStruct(target, keys, value, name)
	case reflect.Map:
		return editMap(target, keys, value)
	case reflect.Slice:
		return editSlice(target, keys, value, name)
	default:
		return ErrNoPlace
	}
}

func editStruct(target reflect.Value, keys []string, value *Node, name string) error {
	index, known := fieldsByKey(target.Type())[keys[0]]
	if !known && value == nil {
		return ErrNoPlace
	} else if !known {
		return unknownKey(&Node{Text: keys[0]}, target.Type(), name)
	}
	field := target.FieldByIndex(index)
	if value != nil || len(keys) > 1 {
		return edit(field, keys[1:], value, keys[0])
	}
	isEmpty := field.IsZero() || (field.Kind() == reflect.Slice || field.Kind() == reflect.Map) && field.Len() == 0
	if isEmpty && strings.Contains(target.Type().FieldByIndex(index).Tag.Get("json"), ",omit") {
		return ErrNoPlace // JSON leaves it out
	}
	field.SetZero()
	return nil
}

func editMap(target reflect.Value, keys []string, value *Node) error {
	key, item := reflect.ValueOf(keys[0]), reflect.New(target.Type().Elem()).Elem()
	if old := target.MapIndex(key); old.IsValid() {
		item.Set(old)
	} else if value == nil {
		return ErrNoPlace
	}
	copied := reflect.MakeMap(target.Type())
	for key, item := range target.Seq2() {
		copied.SetMapIndex(key, item)
	}
	target.Set(copied)
	if value == nil && len(keys) == 1 {
		copied.SetMapIndex(key, reflect.Value{})
		return nil
	}
	err := edit(item, keys[1:], value, keys[0])
	copied.SetMapIndex(key, item)
	return err
}

func editSlice(target reflect.Value, keys []string, value *Node, name string) error {
	length := target.Len()
	index, err := strconv.Atoi(keys[0])
	if keys[0] == "-" && len(keys) == 1 {
		index, err = length, nil
	}
	if err != nil || index < 0 || index > length || index == length && value == nil {
		return ErrNoPlace
	}
	copied := reflect.MakeSlice(target.Type(), max(length, index+1), length+1)
	reflect.Copy(copied, target)
	if value == nil && len(keys) == 1 {
		target.Set(reflect.AppendSlice(copied.Slice(0, index), target.Slice(index+1, length)))
		return nil
	}
	target.Set(copied)
	return edit(copied.Index(index), keys[1:], value, "an item of "+name)
}
