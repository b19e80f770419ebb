package format

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Option is one setting, and where it was written.
type Option struct {
	Name, Value string
	verdict.Position
}

// NewOption returns one.
func NewOption(name, value string, at verdict.Position) Option { return Option{name, value, at} }

// OptionOf returns the one that a node of a file gives.
func OptionOf(name string, value *document.Node) Option {
	return Option{name, value.Text, value.Position}
}

// IsOn reports whether a switch is on.
func (o Option) IsOn() bool {
	on, _ := ParseBool(o.Value)
	return on
}

// ParseBool takes the spellings of Go's flags, and those of YAML 1.1, which Compose and Kubernetes both honour.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "1", "yes", "y", "on":
		return true, true
	case "false", "f", "0", "no", "n", "off":
		return false, true
	default:
		return false, false
	}
}

// Integer reads the value as Go's flags and YAML do. An empty one is 0.
func (o Option) Integer() (int64, error) {
	if o.Value == "" {
		return 0, nil
	}
	return strconv.ParseInt(strings.TrimSpace(o.Value), 0, 64)
}

// Bytes reads a size. As for Docker, -1 is no limit.
func (o Option) Bytes() (int64, error) {
	if number, err := strconv.ParseInt(o.Value, 10, 64); err == nil || o.Value == "" {
		return number, nil
	}
	size, err := spec.ParseSize(o.Value)
	return int64(size), err
}

// Number reads a decimal.
func (o Option) Number() (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(cmp.Or(o.Value, "0")), 64)
	if err == nil && !(math.Abs(number) < 1e6) {
		return 0, strconv.ErrRange
	}
	return number, err
}

// UnknownID stands in for an ID that a remark has already said is not shown.
const UnknownID = 65534

// ParseID reads a number, or "root". One that does not fit is taken for root, as it can become.
func ParseID(text string) (id uint32, known bool) {
	number, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil && text != "root" {
		return UnknownID, false
	}
	if number < 0 || number > math.MaxInt32 {
		return 0, true
	}
	return uint32(number), true
}

// FirstSet returns the first of these that is there, so a container's setting can be laid over its Pod's.
func FirstSet(nodes ...*document.Node) *document.Node {
	if i := slices.IndexFunc(nodes, (*document.Node).IsSet); i >= 0 {
		return nodes[i]
	}
	return nil
}

// Named returns the item that has this name under these keys, or nil.
func Named(items []*document.Node, name string, keys ...string) *document.Node {
	i := slices.IndexFunc(items, func(item *document.Node) bool { return item.Get(keys...).String() == name })
	if i >= 0 {
		return items[i]
	}
	return nil
}

// FromOutside marks a value that the launcher's environment decides. No file that we read can hold it.
const FromOutside = "\x00"

// AppendUnder adds to the list under a key, and makes the map if there is none yet.
func AppendUnder[K comparable, V any](lists *map[K][]V, key K, value V) {
	if *lists == nil {
		*lists = map[K][]V{}
	}
	(*lists)[key] = append((*lists)[key], value)
}
