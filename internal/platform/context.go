package platform

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Context is what is known of the engine or the cluster. Where two files disagree, both count against a workload.
type Context struct {
	daemons []*document.Node
	images  []*document.Node
	// handlers holds containerd's runtime types, and shims each runsc.toml.
	handlers map[string][]binding
	shims    []binding
	cluster  cluster
	// measured is true where the runtime is about to be launched, so that what its program is called does not matter.
	measured bool
	// claimsNoNewPrivileges stands in for a running daemon's setting, which older ones do not report. A fixture tests it.
	claimsNoNewPrivileges bool
}

// binding is a program, and its flags, that a runtime's name leads to.
type binding struct {
	program Option
	flags   []Option
}

// bind follows the runtime's name. With no binding, the name is all there is to go by.
func (d *draft) bind(bindings []binding) {
	for i, each := range bindings {
		// Of several programs, the one that is judged is one that does not claim to be gVisor.
		if i == 0 || !strings.HasSuffix("/"+each.program.Value, "/runsc") {
			d.Runtime.Path = each.program.Value
			d.place(runtimeField, each.program.Position)
		}
		for _, flag := range each.flags {
			appendAt(d, "/runtime/flags", &d.Runtime.Flags, flag.Value, flag.Position)
		}
	}
}

var daemonKeys = strings.Fields(`runtimes default-runtime data-root log-driver storage-driver exec-opts registry-mirrors seccomp-profile userns-remap
	no-new-privileges default-shm-size default-ipc-mode default-address-pools insecure-registries live-restore`)

var daemonReader = reader{
	format: "daemon-settings",
	matches: func(root *document.Node) bool {
		return root.Kind == document.Map && filepath.Base(root.Position.File) == "daemon.json" ||
			slices.ContainsFunc(root.Fields(), func(entry document.Entry) bool { return slices.Contains(daemonKeys, entry.Key.Text) })
	},
	read: func(c *collection, _ *source, root *document.Node) error {
		c.context.daemons = append(c.context.daemons, root)
		return nil
	},
}

// WithEngine returns the context that a running daemon gives, in place of any file's. The settings have the form of
// daemon.json, and the image that of `docker image inspect`.
func (c *Context) WithEngine(settings, image *document.Node) *Context {
	known := &Context{daemons: []*document.Node{settings}, measured: true, claimsNoNewPrivileges: c.noNewPrivileges()}
	if image != nil {
		known.images = []*document.Node{image}
	}
	return known
}

func (c *Context) dockerRuntime(name string) (bindings []binding) {
	for _, daemon := range c.daemons {
		entry := daemon.Get("runtimes").Entry(name)
		if entry.Key == nil {
			continue
		}
		program := cmp.Or(anyCase(entry.Value, "path"), anyCase(entry.Value, "runtimeType"), entry.Key)
		found := binding{program: optionOf("path", program)}
		for _, word := range anyCase(entry.Value, "runtimeArgs").Elements() {
			// A flag's value may be a word of its own.
			if last := len(found.flags) - 1; last >= 0 && !strings.HasPrefix(word.Text, "-") && !strings.Contains(found.flags[last].Value, "=") {
				found.flags[last].Value += "=" + word.Text
			} else {
				found.flags = append(found.flags, optionOf("flag", word))
			}
		}
		if bindings = append(bindings, found); anyCase(entry.Value, "runtimeType").String() == gVisorShim {
			bindings = append(bindings, c.shims...)
		}
	}
	return bindings
}

const gVisorShim = "io.containerd.runsc.v1"

// daemonSettings returns what each daemon that sets a key has there.
func (c *Context) daemonSettings(key string) (values []*document.Node) {
	for _, daemon := range c.daemons {
		if value := anyCase(daemon, key); value.IsSet() {
			values = append(values, value)
		}
	}
	return values
}

// noNewPrivileges reports whether every daemon sets that for a container that does not ask.
func (c *Context) noNewPrivileges() bool {
	set := c.daemonSettings("no-new-privileges")
	return c.claimsNoNewPrivileges || len(set) > 0 && len(set) == len(c.daemons) && !slices.ContainsFunc(set, (*document.Node).IsZero)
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

var imageReader = reader{
	format: "image-config",
	matches: func(root *document.Node) bool {
		return root.Get("RootFS") != nil && root.Get("Config") != nil || root.Get("rootfs") != nil && root.Get("architecture") != nil
	},
	read: func(c *collection, file *source, root *document.Node) error {
		if root.Get("RootFS") == nil && !file.named {
			c.skip(file, "an image's config does not say which image it is, so it counts only when it is named")
		} else {
			c.context.images = append(c.context.images, root)
		}
		return nil
	},
}

// imageConfig returns the settings of the image with this reference, or nil. One that has no names is any image's.
func (c *Context) imageConfig(reference string) *document.Node {
	name, digest := spec.SplitImage(reference)
	for _, image := range c.images {
		names := slices.Concat(image.Get("RepoTags").Elements(), image.Get("RepoDigests").Elements())
		if len(names) == 0 || c.measured || slices.ContainsFunc(names, func(known *document.Node) bool {
			return digest != "" && strings.HasSuffix(known.Text, "@"+digest) || digest == "" && (known.Text == name || known.Text == name+":latest")
		}) {
			return cmp.Or(image.Get("Config"), image.Get("config"), image)
		}
	}
	return nil
}

var runscSettings = regexp.MustCompile(`(?m)^\s*(\[runsc_config\]|binary_name\s*=|runsc_config\s*[.=]|\[plugins\..*runtimes)`)

// addTOML reads a runsc.toml, or containerd's config.toml.
func (c *Context) addTOML(file *source) error {
	var settings struct {
		Binary  string         `toml:"binary_name"`
		Flags   map[string]any `toml:"runsc_config"`
		Plugins map[string]struct {
			Containerd struct {
				Runtimes map[string]struct {
					Type string `toml:"runtime_type"`
					Shim string `toml:"runtime_path"`
				}
			}
		}
	}
	keys, err := toml.Decode(file.text, &settings)
	if err != nil {
		at := verdict.Position{File: file.path}
		if parse, ok := errors.AsType[toml.ParseError](err); ok {
			at.Line, at.Column = parse.Position.Line, parse.Position.Col
		}
		return verdict.BadInput(at, "this is not valid TOML, or a setting has the wrong form", "check the quotes and brackets")
	}
	at := func(name, value, pattern string) Option { return Option{name, value, positionOf(file, pattern)} }
	for _, plugin := range settings.Plugins {
		for handler, runtime := range plugin.Containerd.Runtimes {
			if c.handlers == nil {
				c.handlers = map[string][]binding{}
			}
			if runtime.Shim != "" && filepath.Base(runtime.Shim) != "containerd-shim-runsc-v1" {
				runtime.Type = runtime.Shim // it is started in place of the one that the type names
			}
			c.handlers[handler] = append(c.handlers[handler], binding{program: at("type", runtime.Type, `runtimes\."?`+regexp.QuoteMeta(handler))})
		}
	}
	if settings.Plugins != nil {
		return nil
	}
	shim := binding{program: at("path", cmp.Or(settings.Binary, "runsc"), "binary_name")}
	for _, key := range keys.Keys() {
		if len(key) == 2 && key[0] == "runsc_config" {
			shim.flags = append(shim.flags, at("flag", fmt.Sprintf("--%s=%v", key[1], settings.Flags[key[1]]), regexp.QuoteMeta(key[1])+`["']?\s*=`))
		}
	}
	c.shims = append(c.shims, shim)
	return nil
}

// positionOf finds a key outside any comment, since the TOML library keeps no positions.
func positionOf(file *source, pattern string) verdict.Position {
	at := verdict.Position{File: file.path, Line: 1, Column: 1}
	if match := regexp.MustCompile(`(?m)^(?:[^#\n]*?[^\w#-])??(` + pattern + `)`).FindStringSubmatchIndex(file.text); match != nil {
		before := file.text[:match[2]]
		at.Line, at.Column = strings.Count(before, "\n")+1, len(before)-strings.LastIndex(before, "\n")
	}
	return at
}
