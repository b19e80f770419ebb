// Package docker reads what comes to a `docker run`, such as a command line, inspect output or a Quadlet unit. It also
// reads daemon.json, fixes a command line, and prints a class as one.
// Start with Container, which Compose services become too.
package docker

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/sandvet/sandvet/internal/check/control"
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
	// Unknowns are the settings that can weaken a control, and whose effect is not worked out.
	Unknowns []Unknown
	// IsReached is true if another command of its script has its name where a host's could be.
	IsReached bool
	// CapsLog is true if a setting that is no option bounds what the daemon keeps of the task's output.
	CapsLog bool
	// Program is podman or nerdctl, or empty for Docker.
	Program string
}

// Unknown is one setting, by its name.
type Unknown struct {
	Control control.ID
	Setting string
	verdict.Position
	// Variables names those that decide the setting, if it is one that is otherwise read.
	Variables string
}

// AddUnknown records a setting that can weaken a control.
func (d *Container) AddUnknown(id control.ID, setting string, at verdict.Position) {
	d.Unknowns = append(d.Unknowns, Unknown{Control: id, Setting: setting, Position: at})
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
	// hiddenFlagsOption is a variable that stands for any number of flags.
	hiddenFlagsOption = "hidden-flags"
	// unquotedOption is a flag's value that a shell may split into more flags.
	unquotedOption = "unquoted"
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
func (d *Container) All(names ...string) (options []format.Option) {
	for _, option := range d.Options {
		if slices.Contains(names, option.Name) {
			options = append(options, option)
		}
	}
	return options
}

// Beyond returns the options that this container has and another lacks, under each control that they bear on.
func (d *Container) Beyond(other *Container) map[control.ID][]format.Option {
	found, theirs := map[control.ID][]format.Option{}, map[[2]string]bool{}
	for _, option := range other.Options {
		theirs[[2]string{option.Name, option.Value}] = true
	}
	for _, option := range d.Options {
		for _, id := range controlsOf(option) {
			if !theirs[[2]string{option.Name, option.Value}] {
				found[id] = append(found[id], option)
			}
		}
	}
	return found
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
	if len(d.Options) > format.MostSettings {
		return format.TooManySettings(d.Options[format.MostSettings].Position)
	}
	for _, option := range d.Options {
		var err error
		var want string
		switch flag := flags[option.Name]; {
		case format.IsVariable(option.Value):
		case option.Name == "security-opt" && selectsRuntime.MatchString(option.Value):
			return noRuntimeHere(option.Position)
		case flag.has(isSwitch):
			if _, ok := format.ParseBool(option.Value); !ok {
				err, want = strconv.ErrSyntax, "true or false"
			}
		case flag.has(isInteger):
			_, err = option.Integer()
			want = "a whole number"
		case flag.has(isSize):
			_, err = option.Bytes()
			want = "a size, such as 768m"
		case flag.has(isNumber):
			_, err = option.Number()
			want = "a number"
		case option.Name == "mount":
			_, err = parseMount(option.Value)
			want = "a list such as type=tmpfs,dst=/tmp"
		}
		if err != nil {
			return verdict.BadInput(option.Position, fmt.Sprintf("the value for %s has the wrong form", option.Name),
				"make it "+want)
		}
	}
	return nil
}

var selectsRuntime = regexp.MustCompile(`(?i)^(runtime[=:] ?)?(gvisor|runsc)$`)

// noRuntimeHere is the error for gVisor's name among the security options.
func noRuntimeHere(at verdict.Position) error {
	return verdict.BadInput(at, "a security option selects no runtime, and Docker refuses this one",
		"remove it, and write `runtime: runsc` in the service, or `--runtime=runsc`")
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
