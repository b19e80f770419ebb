package platform

import (
	"cmp"
	"fmt"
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

func optionOf(name string, value *document.Node) Option {
	return Option{name, value.Text, value.Position}
}

// Docker is one container, as the long flags of `docker run` that would make it. A Compose service and inspect output
// are put in the same terms, so Docker's rules are written once.
type Docker struct {
	Options []Option
	// Dir is what a relative path starts from.
	Dir string
	// Created is true for a container that exists, whose settings already hold its image's and the daemon's.
	Created bool
}

// These settings have no flag.
const (
	imageOption = "image"
	// inheritOption names a variable whose value comes from the launcher's environment.
	inheritOption = "inherit"
	secretOption  = "secret"
	configOption  = "config"
	// fileOption is the host path that Compose mounts for a secret or a config.
	fileOption = "file"
	// ClientProxyOption names a variable that the docker command adds from its own settings.
	ClientProxyOption = "client-proxy"
	// builtOption says that Compose may build the image in place of pulling it.
	builtOption = "built"
	// unmodelledOption is followed by the control that its value, a setting's name, bears on.
	unmodelledOption = "unmodelled:"
	// hiddenFlagsOption is a variable that stands for any number of flags.
	hiddenFlagsOption = "hidden-flags"
	// DaemonOption says that the command chooses its daemon. The value is its address, where that is what was written.
	DaemonOption = "daemon"
	// variableRuntimeOption says that a variable chose the runtime.
	variableRuntimeOption = "variable-runtime"
)

func (d *Docker) add(name, value string, at verdict.Position) {
	d.Options = append(d.Options, Option{name, value, at})
}

// All returns each use of these flags, in order.
func (d *Docker) All(names ...string) []Option {
	return slices.DeleteFunc(slices.Clone(d.Options), func(o Option) bool { return !slices.Contains(names, o.Name) })
}

// Last returns the use of a flag that counts, or an empty Option.
func (d *Docker) Last(name string) Option {
	for _, option := range slices.Backward(d.Options) {
		if option.Name == name {
			return option
		}
	}
	return Option{}
}

// Image returns the image's reference.
func (d *Docker) Image() string { return d.Last(imageOption).Value }

// IsOn reports whether a switch is on.
func (o Option) IsOn() bool {
	on, _ := parseBool(o.Value)
	return on
}

// parseBool takes the spellings of Go's flags, and those of YAML 1.1, which Compose and Kubernetes both honour.
func parseBool(text string) (value, ok bool) {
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

// validate refuses a value that Docker would. Its errors never repeat the value.
func (d *Docker) validate() error {
	for _, option := range d.Options {
		var err error
		var want string
		switch kind := dockerFlags[option.Name].kind; {
		case isVariable(option.Value):
		case kind == switchFlag:
			if _, ok := parseBool(option.Value); !ok {
				err, want = strconv.ErrSyntax, "true or false"
			}
		case kind == integerFlag:
			_, err = option.Integer()
			want = "a whole number"
		case kind == sizeFlag:
			_, err = option.Bytes()
			want = "a size, such as 768m"
		case kind == numberFlag:
			_, err = option.Number()
			want = "a number"
		case option.Name == "mount":
			_, err = ParseMount(option.Value)
			want = "a list such as type=tmpfs,dst=/tmp"
		}
		if err != nil {
			return verdict.BadInput(option.Position, fmt.Sprintf("the value for %s has the wrong form", option.Name), "make it "+want)
		}
	}
	return nil
}

func (c *collection) addDocker(name, format string, at verdict.Position, docker *Docker) (*Workload, error) {
	if err := docker.validate(); err != nil {
		return nil, err
	}
	workload := NewDocker(name, format, at, docker)
	c.Workloads = append(c.Workloads, workload)
	return workload, nil
}

// NewDocker returns the workload for one container, with no context.
func NewDocker(name, format string, at verdict.Position, docker *Docker) *Workload {
	return &Workload{Name: name, Format: format, Position: at, Docker: docker, Context: &Context{}, build: func(context *Context) []*draft {
		return []*draft{dockerDraft{newDraft(name, at), docker, context, context.imageConfig(docker.Image())}.fill()}
	}}
}
