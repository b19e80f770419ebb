package profile

import (
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
)

// A release is a date, and then a point release unless the latest of that date is meant. That could move.
var releaseName = regexp.MustCompile(`^\d{8}\.\d{1,3}$`)

// IsRelease reports whether an official release of gVisor could be called this.
func IsRelease(name string) bool { return releaseName.MatchString(name) }

// FixRelease says how one is written.
const FixRelease = `write its date and its point release, such as "20261116.0"`

func (c *Class) setRuntime(w *writtenClass) error {
	c.Runtime, c.RuntimeFiles = spec.Runtime{Path: "runsc", Flags: w.Runtime.Flags}, w.Runtime.Files
	if w.Runtime.Path != nil {
		c.Runtime.Path = strings.TrimSpace(*w.Runtime.Path)
	}
	if w.Runtime.Release != nil {
		c.Release = strings.TrimSpace(*w.Runtime.Release)
	}
	// One with no value drops what was inherited, to make way for the other. By itself it was more likely forgotten.
	for _, key := range []string{"path", "release"} {
		written := c.root.Get("classes", c.Name, "runtime", key)
		if written != nil && w.Runtime.Path == nil && w.Runtime.Release == nil {
			return written.Errorf("give it one, or remove it", "%s has no value", key)
		}
	}
	switch {
	case c.Runtime.Path == "":
		return c.errorf("/runtime/path", "write `path: runsc`", "the runtime's path is empty")
	case w.Runtime.Release == nil:
		return nil
	case !IsRelease(c.Release):
		return c.errorf("/runtime/release", FixRelease, "%q is not the name of a release of gVisor", c.Release)
	case w.Runtime.Path != nil || len(c.RuntimeFiles) > 0:
		return c.errorf("/runtime/release",
			"keep either `release`, or `path` and `files`; `path: null` drops one that is inherited",
			"a release is fetched whole, so it has no path and no further files")
	default:
		return nil
	}
}

// RuntimeKey is what the lock lists the runtime's builds under.
func (c *Class) RuntimeKey() string {
	if c.Release != "" {
		return "release " + c.Release
	}
	return c.Runtime.Path
}
