package profile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/verdict"
)

type writtenTool struct {
	Deny []string `json:"deny"`
}

// A tool's name goes into the IDs of its fixtures, and so into the names of files and Go functions.
var toolName = regexp.MustCompile(`^[a-z0-9]+([-_][a-z0-9]+)*$`)

// IsToolName reports whether a tool could be called this.
func IsToolName(name string) bool { return toolName.MatchString(name) && len(name) <= 63 }

func (c *Class) setTools(w *writtenClass) error {
	for _, name := range slices.Sorted(maps.Keys(w.Tools)) {
		at := document.Pointer("tools", name)
		switch {
		case !IsToolName(name):
			return c.errorf(at,
				"use up to 63 lower-case letters and digits, with single dashes or underscores between them",
				"%q cannot be the name of a tool", name)
		case len(w.Tools[name].Deny) == 0:
			return c.errorf(at, "list what it may not do, such as `deny: [write, network]`",
				"the tool %s is denied nothing", name)
		}
		tool := confine.Tool{Name: name}
		for i, text := range w.Tools[name].Deny {
			denial, err := confine.ParseDenial(text, tool.Deny)
			if err != nil {
				return verdict.At(c.Locate(fmt.Sprintf("%s/deny/%d", at, i)), err)
			}
			tool.Deny = append(tool.Deny, denial)
		}
		c.Tools = append(c.Tools, tool)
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
