package profile

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const mostSkips = 100

// setSkip takes "./build" and "build/" for "build", as people write them in other tools.
func (c *Class) setSkip(w *writtenClass) error {
	const fix = `write a glob from the task's working folder, such as .venv or "**/__pycache__"`
	if len(w.Skip) > mostSkips {
		return c.errorf("/skip", "join them with a glob", "skip has over %d patterns", mostSkips)
	}
	for i, given := range w.Skip {
		at, pattern := fmt.Sprint("/skip/", i), path.Clean(given)
		switch {
		case pattern == "." || !filepath.IsLocal(pattern):
			return c.errorf(at, fix, "%q is not a path inside the working folder", given)
		case strings.HasPrefix(pattern, "!"):
			return c.errorf(at, "list only what to leave out", "skip has no exceptions, such as %q", given)
		case !doublestar.ValidatePattern(pattern):
			return c.errorf(at, fix, "%q is not a glob", given)
		}
		c.Skip = append(c.Skip, pattern)
	}
	return nil
}
