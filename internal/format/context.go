package format

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

// Context is what is known of the engine or the node. Where two files disagree, both count against a workload.
type Context struct {
	Daemons []*document.Node
	Images  []*document.Node
	// Handlers holds containerd's runtimes, Installed those that a script gives Docker, and Shims each runsc.toml.
	Handlers, Installed map[string][]Binding
	Shims               []Binding
	// Measured is true where the runtime is about to be launched, so that what its program is called does not matter.
	Measured bool
	// ClaimsNoNewPrivileges stands in for a running daemon's setting, which older ones do not report. A fixture tests
	// it.
	ClaimsNoNewPrivileges bool
}

// Binding is a program, and its flags, that a runtime's name leads to.
type Binding struct {
	Program Option
	Flags   []Option
	// AddSeccompFlag says how to give the program --oci-seccomp. It is set only if the program gets no flag but these.
	AddSeccompFlag string
	// HasConfigPath is for the name of gVisor's shim, which reads its runsc.toml only from there.
	HasConfigPath bool
}

// Lacks reports whether this is runsc, and is known to be started without a flag.
func (b Binding) Lacks(flag string) bool {
	return b.AddSeccompFlag != "" && path.Base(b.Program.Value) == "runsc" &&
		!slices.ContainsFunc(b.Flags, func(given Option) bool { return spec.ParseFlag(given.Value).Name == flag })
}

// NewBinding takes a program's arguments, among which a flag's value may be a word of its own.
func NewBinding(program Option, words []Option, addSeccompFlag string) Binding {
	found := Binding{Program: program, AddSeccompFlag: addSeccompFlag}
	for _, word := range words {
		last := len(found.Flags) - 1
		if last >= 0 && !strings.HasPrefix(word.Value, "-") && !strings.Contains(found.Flags[last].Value, "=") {
			found.Flags[last].Value += "=" + word.Value
		} else {
			found.Flags = append(found.Flags, word)
		}
	}
	return found
}

// ThroughShim follows the name of gVisor's shim to runsc. Any other binding is returned as it is.
func (c *Context) ThroughShim(b Binding) []Binding {
	switch {
	case b.Program.Value == GVisorShim && !b.HasConfigPath:
		b.Program.Value = "runsc"
		b.AddSeccompFlag = "give it the option `ConfigPath`, naming a runsc.toml with `oci-seccomp = \"true\"`: " +
			"the shim reads no other file"
		return append(slices.Clip(c.Shims), b)
	case b.Program.Value == GVisorShim && c.Shims != nil:
		return c.Shims
	default:
		return []Binding{b}
	}
}

// NamesGVisor reports whether text has one of gVisor's names in it. That is never evidence.
func NamesGVisor(text string) bool {
	text = strings.ToLower(text)
	return strings.Contains(text, "runsc") || strings.Contains(text, "gvisor")
}

// Bind follows the runtime's name. With no binding, the name is all there is to go by.
func (d *Draft) Bind(bindings []Binding, context *Context) {
	d.AsksForGVisor = d.AsksForGVisor || NamesGVisor(d.Runtime.Path)
	for i, each := range bindings {
		if each.Lacks("oci-seccomp") && !context.Measured {
			d.lacksSeccompFlag = &each
		}
		// Of several programs, the one that is judged is one that does not claim to be gVisor.
		if i == 0 || !strings.HasSuffix("/"+each.Program.Value, "/runsc") {
			d.Runtime.Path = each.Program.Value
			d.Place(RuntimeField, each.Program.Position)
		}
		for _, flag := range each.Flags {
			AppendAt(d, "/runtime/flags", &d.Runtime.Flags, flag.Value, flag.Position)
		}
	}
}

// GVisorShim is the name that containerd knows gVisor by.
const GVisorShim = "io.containerd.runsc.v1"

// ImageReader takes an image's config as context, from `docker image inspect` or from a registry.
var ImageReader = Reader{
	Format: "image-config",
	Matches: func(root *document.Node) bool {
		return root.Get("RootFS") != nil && root.Get("Config") != nil ||
			root.Get("rootfs") != nil && root.Get("architecture") != nil
	},
	Read: func(file *File, root *document.Node) error {
		if root.Get("RootFS") == nil && !file.Named {
			file.Skip("an image's config does not say which image it is, so it counts only when it is named")
		} else {
			file.Context.Images = append(file.Context.Images, root)
		}
		return nil
	},
}

// ImageEnv returns the variables in an image's config, which may be nil.
func ImageEnv(image *document.Node) (entries []string) {
	for _, entry := range image.Get("Env").Elements() {
		entries = append(entries, entry.Text)
	}
	return entries
}

// ImageConfig returns the settings of the image with this reference, or nil. One that has no names is any image's.
func (c *Context) ImageConfig(reference string) *document.Node {
	name, digest := spec.SplitImage(reference)
	for _, image := range c.Images {
		names := slices.Concat(image.Get("RepoTags").Elements(), image.Get("RepoDigests").Elements())
		if len(names) == 0 || c.Measured || slices.ContainsFunc(names, func(known *document.Node) bool {
			return digest != "" && strings.HasSuffix(known.Text, "@"+digest) ||
				digest == "" && (known.Text == name || known.Text == name+":latest")
		}) {
			return cmp.Or(image.Get("Config"), image.Get("config"), image)
		}
	}
	return nil
}
