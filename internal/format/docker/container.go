// Package docker reads what comes to a `docker run`, such as a command line, inspect output or a Quadlet unit. It also
// reads daemon.json, fixes a command line, and prints a class as one.
// Start with Container, which Compose services become too.
package docker

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Container is one container, as the long flags of `docker run` that would make it. A Compose service and inspect
// output are put in the same terms, so Docker's rules are written once.
type Container struct {
	Options []format.Option
	// Dir is what a relative path starts from.
	Dir string
	// Created is true for a container that exists, whose settings already hold its image's and the daemon's.
	Created bool
	// ID is set for one that was read from inspect output, and Project for a service of Compose.
	ID, Project string
	// Services names all of that project's.
	Services []string
	// Others names the settings that were given, that can loosen nothing, and that have no option.
	Others []string
	// Program is podman or nerdctl, or empty for Docker.
	Program string
}

// These settings have no flag.
const (
	imageOption = "image"
	// InheritOption names a variable whose value comes from the launcher's environment.
	InheritOption = "inherit"
	SecretOption  = "secret"
	ConfigOption  = "config"
	// FileOption is the host path that Compose mounts for a secret or a config.
	FileOption = "file"
	// ClientProxyOption names a variable that the docker command adds from its own settings.
	ClientProxyOption = "client-proxy"
	// BuiltOption says that Compose may build the image in place of pulling it.
	BuiltOption = "built"
	// UnmodelledOption is followed by the control that its value, a setting's name, can weaken.
	UnmodelledOption = "unmodelled:"
	// hiddenFlagsOption is a variable that stands for any number of flags.
	hiddenFlagsOption = "hidden-flags"
	// DaemonOption says that the command chooses its daemon. The value is its address, where that is what was written.
	DaemonOption = "daemon"
	// VariableRuntimeOption says that a variable chose the runtime.
	VariableRuntimeOption = "variable-runtime"
)

// Add records one use of a flag.
func (d *Container) Add(name, value string, at verdict.Position) {
	d.Options = append(d.Options, format.NewOption(name, value, at))
}

// All returns each use of these flags, in order.
func (d *Container) All(names ...string) []format.Option {
	return slices.DeleteFunc(slices.Clone(d.Options), func(o format.Option) bool {
		return !slices.Contains(names, o.Name)
	})
}

// Last returns the use of a flag that counts, or an empty Option.
func (d *Container) Last(name string) format.Option {
	for _, option := range slices.Backward(d.Options) {
		if option.Name == name {
			return option
		}
	}
	return format.Option{}
}

// Image returns the image's reference.
func (d *Container) Image() string { return d.Last(imageOption).Value }

// Validate refuses a value that Docker would. Its errors never repeat the value.
func (d *Container) Validate() error {
	for _, option := range d.Options {
		var err error
		var want string
		switch kind := dockerFlags[option.Name].kind; {
		case format.IsVariable(option.Value):
		case kind == switchFlag:
			if _, ok := format.ParseBool(option.Value); !ok {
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
			return verdict.BadInput(option.Position, fmt.Sprintf("the value for %s has the wrong form", option.Name),
				"make it "+want)
		}
	}
	return nil
}

// NewWorkload returns the workload for one container, with no context.
func NewWorkload(name, formatName string, at verdict.Position, docker *Container) *format.Workload {
	return &format.Workload{Name: name, Format: formatName, Position: at, Settings: docker, Context: &format.Context{},
		Build: func(context *format.Context) []*format.Draft {
			if docker.Program != "" {
				context = &format.Context{Images: context.Images} // daemon.json is Docker's alone
			}
			return []*format.Draft{
				dockerDraft{
					format.NewDraft(name, at), docker, context, context.ImageConfig(docker.Image()), formatName,
				}.fill(),
			}
		}}
}

// Of returns a workload's container, or nil unless Docker launches that with just these settings.
func Of(workload *format.Workload) *Container {
	container, _ := workload.Settings.(*Container)
	if container == nil || container.Program != "" || workload.Format == format.DevContainer ||
		workload.Format == format.Workflow {
		return nil
	}
	return container
}
