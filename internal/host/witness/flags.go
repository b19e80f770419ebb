package witness

import (
	"errors"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

var errNoFlags = errors.New("the sandbox's command line does not show its flags")

// Flags returns the flags that the sandbox and its gofer are really running with, whoever added them.
func (s *Sandbox) Flags() ([]string, error) {
	if processAt(s.Proc).option("root") == "" {
		return nil, errNoFlags
	}
	return flagsOf(s.processes()), nil
}

// IsolationFlags returns the Flags that say how the sandbox is isolated, and not where its files are.
func (s *Sandbox) IsolationFlags() ([]string, error) {
	flags, err := s.Flags()
	return append([]string{}, slices.DeleteFunc(flags, isPlumbing)...), err
}

// handOvers come after the subcommand. Each puts a file of the host in the sandbox, with no word of it in the spec.
var handOvers = []string{"pass-fd", "exec-fd", "fs-restore-fds"}

// flagsOf relies on runsc handing each process its whole configuration as flags, before the name of a subcommand.
func flagsOf(processes []process) (flags []string) {
	for _, each := range processes {
		configures := true
		for _, argument := range each.args[min(1, len(each.args)):] {
			flag := spec.ParseFlag(argument)
			configures = configures && flag.Name != ""
			if configures || slices.Contains(handOvers, flag.Name) && flag.Value != "-1" {
				flags = append(flags, argument)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(flags)))
}

// isPlumbing reports whether a flag says only where the runtime keeps its own state and errors.
func isPlumbing(argument string) bool {
	flag := spec.ParseFlag(argument)
	isShims := flag.Name == "panic-log" && strings.HasSuffix(flag.Value, "/gvisor_panic.log") // beside a Pod's logs
	return slices.Contains([]string{"root", "log", "log-format"}, flag.Name) || isShims ||
		strings.HasSuffix(flag.Name, "-fd") && !slices.Contains(handOvers, flag.Name)
}

// UnlistedFlags returns those of a sandbox's flags that are off the spec's allowlist.
func UnlistedFlags(flags []string, launch *spec.Spec) (unlisted []string, err error) {
	for _, argument := range flags {
		if !launch.AllowsFlag(spec.ParseFlag(argument)) && !isPlumbing(argument) {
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

// FlagDifferences holds a sandbox's flags to the ones that its runtime was given.
func FlagDifferences(flags []string, launch *spec.Spec) (found []string) {
	var unlisted, added, dropped []string
	for _, argument := range flags {
		flag := spec.ParseFlag(argument)
		switch given, _ := launch.Runtime.Flag(flag.Name); {
		case given == flag.Value || isPlumbing(argument):
		case launch.AllowsFlag(flag):
			added = append(added, argument)
		default:
			unlisted = append(unlisted, safetext.Shorten(argument, 60))
		}
	}
	for _, argument := range launch.Runtime.Flags {
		name := spec.ParseFlag(argument).Name
		given, _ := launch.Runtime.Flag(name)
		_, shown := spec.Runtime{Flags: flags}.Flag(name)
		if shown < 0 && slices.Contains(neverDefaults, name+"="+given) {
			dropped = append(dropped, argument)
		}
	}
	return slices.Concat(
		listing("gVisor is running with flags that are not on the allowlist", unlisted),
		listing("gVisor is running with flags that are not under runtime.flags", added),
		listing("gVisor is running without", dropped))
}
