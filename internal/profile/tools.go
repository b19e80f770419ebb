package profile

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

type writtenTool struct {
	Deny       []string `json:"deny"`
	AllowWrite []string `json:"allowWrite"`
	// DenyRead has paths, and maps that are each a writtenHidden.
	DenyRead []*document.Node `json:"denyRead"`
	Wrapper  []string         `json:"wrapper"`
}

type writtenHidden struct {
	Path     string `json:"path"`
	Optional bool   `json:"optional"`
}

// A tool's name goes into the IDs of its fixtures, and so into the names of files and Go functions.
var toolName = regexp.MustCompile(`^[a-z0-9]+([-_][a-z0-9]+)*$`)

// IsToolName reports whether a tool could be called this.
func IsToolName(name string) bool { return toolName.MatchString(name) && len(name) <= 63 }

func (c *Class) setTools(w *writtenClass) error {
	for _, name := range slices.Sorted(maps.Keys(w.Tools)) {
		at, written := document.Pointer("tools", name), w.Tools[name]
		switch {
		case !IsToolName(name):
			return c.errorf(at,
				"use up to 63 lower-case letters and digits, with single dashes or underscores between them",
				"%q cannot be the name of a tool", name)
		case len(written.Deny)+len(written.DenyRead) == 0:
			return c.errorf(at, "list what it may not do, such as `deny: [write, network]`",
				"the tool %s is denied nothing", name)
		case written.Wrapper != nil && !IsCommand(written.Wrapper):
			return c.errorf(at+"/wrapper", "write the program and the arguments that go before the tool's command",
				"the wrapper of the tool %s is empty", name)
		}
		tool := confine.Tool{Name: name, Wrapper: written.Wrapper}
		for i, text := range written.Deny {
			denial, err := confine.ParseDenial(text, tool.Deny)
			if err == nil && denial.Mechanism != "" && tool.Wrapper != nil {
				err = verdict.BadUsage("a wrapper chooses its own mechanism", "write plain `"+denial.Right+"`")
			}
			if err != nil {
				return verdict.At(c.Locate(fmt.Sprintf("%s/deny/%d", at, i)), err)
			}
			tool.Deny = append(tool.Deny, denial)
		}
		if err := cmp.Or(c.setAllowWrite(&tool, written, at), c.setDenyRead(&tool, written, at)); err != nil {
			return err
		}
		c.Tools = append(c.Tools, tool)
	}
	return nil
}

func (c *Class) setAllowWrite(tool *confine.Tool, written writtenTool, at string) error {
	if len(written.AllowWrite) == 0 {
		return nil
	}
	at += "/allowWrite"
	switch {
	case slices.Contains(tool.Deny, confine.Denial{Right: confine.Write, Mechanism: mechanism.Seccomp}):
		return c.errorf(at, "write plain `write`", "seccomp cannot see paths, so it cannot spare a folder")
	case !slices.ContainsFunc(tool.Deny, func(d confine.Denial) bool { return d.Right == confine.Write }):
		return c.errorf(at, "add write to its `deny`", "the tool %s is not denied writing", tool.Name)
	}
	var places []string
	for _, place := range c.Writable {
		places = append(places, place.Path)
	}
	for i, folder := range written.AllowWrite {
		folder = path.Clean(folder)
		if !IsCommand([]string{folder}) || !mechanism.WithinAny(folder, places) {
			return c.errorf(fmt.Sprint(at, "/", i), "name a folder in one of: "+strings.Join(places, ", "),
				"the class lets no task write to %q", folder)
		}
		tool.AllowWrite = append(tool.AllowWrite, folder)
	}
	if !slices.ContainsFunc(places, func(place string) bool { return !mechanism.WithinAny(place, tool.AllowWrite) }) {
		return c.errorf(at, "allow less, or take write out of its `deny`",
			"the tool %s may write wherever any task may, so nothing is left to deny", tool.Name)
	}
	return nil
}

// setDenyRead keeps a last slash, which says that the path is a folder.
func (c *Class) setDenyRead(tool *confine.Tool, written writtenTool, at string) error {
	for i, item := range written.DenyRead {
		entry := writtenHidden{Path: item.String()}
		if item != nil && item.Kind != document.Scalar {
			if err := document.DecodeNamed(item, &entry, "an item of denyRead"); err != nil {
				return err
			}
		}
		given := entry.Path
		at, hidden := fmt.Sprint(at, "/denyRead/", i), path.Clean(given)
		covers := func(other string) bool { return mechanism.Within(other, hidden) }
		switch {
		case !path.IsAbs(hidden) || strings.ContainsAny(hidden, "\x00*?[{$"):
			return c.errorf(at, "write one in full, with no wildcard, such as /workspace/.env or /workspace/secrets/",
				"%q is not one absolute path", given)
		case covers(c.Spec().Process().Cwd) || covers(spec.GuestPath) || slices.ContainsFunc(tool.AllowWrite, covers):
			return c.errorf(at, "name something below it", "%q holds a folder that the tool needs", given)
		case strings.HasSuffix(given, "/"):
			hidden += "/"
		}
		tool.DenyRead = append(tool.DenyRead, hidden)
		if entry.Optional {
			tool.Optional = append(tool.Optional, hidden)
		}
	}
	return nil
}

// Tool returns the tool with this name.
func (c *Class) Tool(name string) (confine.Tool, error) {
	var names []string
	for _, tool := range c.Tools {
		names = append(names, tool.Name)
		if tool.Name == name {
			return tool, nil
		}
	}
	// The name is not repeated: it came with a request, and could be anything.
	if len(names) == 0 {
		return confine.Tool{}, verdict.BadUsage("the class declares no tools",
			"add the tool under `tools` in the profile, and verify again")
	}
	return confine.Tool{}, verdict.BadUsage("the class has no such tool", "use one of: "+strings.Join(names, ", "))
}
