package witness

import (
	"errors"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

var errNoFlags = errors.New("the sandbox's command line does not show its flags")

// Flags returns the flags that the sandbox and its gofer are really running with, whoever added them.
func (s *Sandbox) Flags() ([]string, error) {
	if processAt(s.Proc).option("--root") == "" {
		return nil, errNoFlags
	}
	return flagsOf(s.processes()), nil
}

// IsolationFlags returns the Flags that say how the sandbox is isolated, and not where its files are.
func (s *Sandbox) IsolationFlags() ([]string, error) {
	flags, err := s.Flags()
	return append([]string{}, slices.DeleteFunc(flags, isPathFlag)...), err
}

// fileFlags each put a file of the host in the sandbox, with no word of it in the spec. They follow the subcommand.
var fileFlags = []string{"pass-fd", "exec-fd", "fs-restore-fds"}

// readFlags reads the flags of every process. A forbidden flag counts on any process, but a flag that restricts the
// sandbox has an effect only on the sandbox's own process.
func (r *Reading) readFlags(processes []process) {
	r.flags = flagsOf(append(processes, r.sandbox))
	own := flagsOf([]process{r.sandbox})
	if missing := missingFlags(own, spec.Runtime{Flags: r.flags}); missing != nil {
		r.note(control.Unjailed.Of(control.Runtime),
			"gVisor's kernel is running without "+strings.Join(missing, ", ")+", which another of its processes has")
	}
}

// flagsOf returns the flags of some of runsc's processes, sorted. runsc hands each process its whole configuration as
// flags, before the name of a subcommand.
func flagsOf(processes []process) (flags []string) {
	for _, each := range processes {
		configures := true
		for _, argument := range each.args[min(1, len(each.args)):] {
			flag := spec.ParseFlag(argument)
			configures = configures && flag.Name != ""
			if configures || slices.Contains(fileFlags, flag.Name) && flag.Value != "-1" {
				flags = append(flags, argument)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(flags)))
}

// isPathFlag reports whether a flag says only where the runtime keeps its own state and errors.
func isPathFlag(argument string) bool {
	flag := spec.ParseFlag(argument)
	isShims := flag.Name == "panic-log" && strings.HasSuffix(flag.Value, "/gvisor_panic.log") // beside a Pod's logs
	return slices.Contains([]string{"root", "log", "log-format"}, flag.Name) || isShims ||
		strings.HasSuffix(flag.Name, "-fd") && !slices.Contains(fileFlags, flag.Name)
}

// UnlistedFlags returns those of a sandbox's flags that are off the spec's allowlist.
func UnlistedFlags(flags []string, launch *spec.Spec) (unlisted []string, err error) {
	for _, argument := range flags {
		if !launch.AllowsFlag(spec.ParseFlag(argument)) && !isPathFlag(argument) {
			unlisted = append(unlisted, safetext.Shorten(argument, 60))
		}
	}
	// gVisor's default is a network, and a default is not on the command line.
	_, shown := spec.Runtime{Flags: flags}.Flag("network")
	if shown < 0 && !launch.AllowsFlag(spec.Flag{Name: "network", Value: spec.OwnStack}) {
		err = errors.New("the sandbox's command line does not show its network mode")
	}
	return unlisted, err
}

// neverDefaults must be on the command line if they were given. Older builds leave out a flag that has its default
// value, and any other allowed value is some build's default.
var neverDefaults = []string{
	"directfs=false", "file-access=shared", "file-access-mounts=exclusive", "network=none", "oci-seccomp=true",
	"overlay2=root:memory", "platform=kvm", "watchdog-action=panic",
}

// FlagDifferences names each flag that was added to those that the runtime was given, or dropped from them.
func FlagDifferences(flags []string, launch *spec.Spec) (found []string) {
	var unlisted, added []string
	for _, argument := range flags {
		flag := spec.ParseFlag(argument)
		switch given, _ := launch.Runtime.Flag(flag.Name); {
		case given == flag.Value || isPathFlag(argument):
		case launch.AllowsFlag(flag):
			added = append(added, argument)
		default:
			unlisted = append(unlisted, safetext.Shorten(argument, 60))
		}
	}
	return slices.Concat(
		listing("gVisor is running with flags that are not on the allowlist", unlisted),
		listing("gVisor is running with flags that are not under runtime.flags", added),
		listing("gVisor is running without", missingFlags(flags, launch.Runtime)))
}

// missingFlags returns each flag that a runtime was given, that is never a default, and that is not among flags.
func missingFlags(flags []string, given spec.Runtime) (missing []string) {
	for _, argument := range given.Flags {
		name := spec.ParseFlag(argument).Name
		value, _ := given.Flag(name)
		_, shown := spec.Runtime{Flags: flags}.Flag(name)
		if shown < 0 && slices.Contains(neverDefaults, name+"="+value) {
			missing = append(missing, argument)
		}
	}
	return missing
}
