package docker

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

var daemonKeys = strings.Fields(
	`runtimes default-runtime data-root log-driver storage-driver exec-opts registry-mirrors seccomp-profile
	userns-remap no-new-privileges default-shm-size default-ipc-mode default-address-pools insecure-registries
	live-restore`)

// DaemonReader takes daemon.json as context.
var DaemonReader = format.Reader{
	Format: "daemon-settings",
	Matches: func(root *document.Node) bool {
		// The daemon reads only JSON, whose keys have quotes.
		return root.Kind == document.Map && filepath.Base(root.Position.File) == "daemon.json" ||
			slices.ContainsFunc(root.Fields(), func(entry document.Entry) bool {
				return slices.Contains(daemonKeys, entry.Key.Text) && !entry.Key.Bare
			})
	},
	Read: func(file *format.File, root *document.Node) error {
		if file.Named || strings.Contains(filepath.Base(file.Path), "daemon") || definesRuntime(root) {
			file.Context.Daemons = append(file.Context.Daemons, root)
		} else {
			file.Input.Format = ""
			file.Skip("it has a key of daemon.json and not its name, so it counts only when it is named")
		}
		return nil
	},
}

// InstalledReader takes a daemon.json that a script writes. That is not known to be the daemon's, so only the flags of
// its runtimes count.
var InstalledReader = format.Reader{
	Format: DaemonReader.Format, Matches: definesRuntime,
	Read: func(file *format.File, root *document.Node) error {
		for _, runtime := range root.Get("runtimes").Fields() {
			format.AppendUnder(&file.Context.Installed, runtime.Key.Text, bindingOf(runtime))
		}
		return nil
	},
}

func definesRuntime(settings *document.Node) bool {
	return slices.ContainsFunc(settings.Get("runtimes").Fields(), func(runtime document.Entry) bool {
		return anyCase(runtime.Value, "path") != nil || anyCase(runtime.Value, "runtimeType") != nil
	})
}

// WithDaemon returns the context that a running daemon gives, in place of any file's. The settings have the form of
// daemon.json, and the image that of `docker image inspect`.
func WithDaemon(c *format.Context, settings, image *document.Node) *format.Context {
	known := &format.Context{
		Daemons: []*document.Node{settings}, Measured: true, ClaimsNoNewPrivileges: noNewPrivileges(c),
	}
	if image != nil {
		known.Images = []*document.Node{image}
	}
	return known
}

func dockerRuntime(c *format.Context, name string) (bindings []format.Binding) {
	for _, daemon := range c.Daemons {
		if entry := daemon.Get("runtimes").Entry(name); entry.Key != nil {
			bindings = append(bindings, c.ThroughShim(bindingOf(entry))...)
		}
	}
	return append(bindings, c.Installed[name]...)
}

func bindingOf(runtime document.Entry) format.Binding {
	program := cmp.Or(anyCase(runtime.Value, "path"), anyCase(runtime.Value, "runtimeType"), runtime.Key)
	var words []format.Option
	for _, word := range anyCase(runtime.Value, "runtimeArgs").Elements() {
		words = append(words, format.OptionOf("flag", word))
	}
	found := format.NewBinding(format.OptionOf("path", program), words, "add `--oci-seccomp` to its runtimeArgs")
	found.HasConfigPath = anyCase(anyCase(runtime.Value, "options"), "ConfigPath").String() != ""
	return found
}

// daemonSettings returns what each daemon that sets a key has there.
func daemonSettings(c *format.Context, key string) (values []*document.Node) {
	for _, daemon := range c.Daemons {
		if value := anyCase(daemon, key); value.IsSet() {
			values = append(values, value)
		}
	}
	return values
}

// noNewPrivileges reports whether every daemon sets that for a container that does not ask.
func noNewPrivileges(c *format.Context) bool {
	set := daemonSettings(c, "no-new-privileges")
	isOff := func(value *document.Node) bool { return value.Text != "true" }
	return c.ClaimsNoNewPrivileges ||
		len(set) > 0 && len(set) == len(c.Daemons) && !slices.ContainsFunc(set, isOff)
}

// anyCase reads a key as the daemon's decoder does: in any case, and the last one wins.
func anyCase(settings *document.Node, key string) (value *document.Node) {
	for _, entry := range settings.Fields() {
		if strings.EqualFold(entry.Key.Text, key) {
			value = entry.Value
		}
	}
	return value
}
