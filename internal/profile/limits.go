package profile

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	// hostPidsPerPid leaves room for gVisor's own threads, which count on the host and kill the sandbox at the ceiling.
	hostPidsPerPid = 8
	// mostPids keeps hostPids under the kernel's PID_MAX_LIMIT.
	mostPids = 1 << 19
)

func (c *Class) setLimits(w *writtenClass) error {
	c.Limits = w.Limits
	for _, limit := range []struct {
		key, valid string
		inRange    bool
	}{
		// A limit of zero or less is read, and fails its control as "no limit".
		{
			"cpu", "a number of CPUs from 0.01 to 4096", c.Limits.CPU <= 0 ||
				c.Limits.CPU >= 0.01 && c.Limits.CPU <= 4096,
		},
		{"memory", "a size of 1MiB or more, with its unit", c.Limits.Memory == 0 || c.Limits.Memory >= spec.MiB},
		{"pids", fmt.Sprintf("a number from 1 to %d", mostPids), c.Limits.Pids >= 1 && c.Limits.Pids <= mostPids},
		{
			"hostPids", fmt.Sprintf("a number up to %d", hostPidsPerPid*mostPids),
			c.Limits.HostPids <= hostPidsPerPid*mostPids,
		},
		{"wall", "a time of up to 720h", time.Duration(c.Limits.Wall) <= 720*time.Hour},
		{"artifacts", "a number up to 1000000", c.Limits.Artifacts <= 1_000_000},
	} {
		if !limit.inRange {
			return c.errorf("/limits/"+limit.key, "write "+limit.valid, "%s is out of range", limit.key)
		}
	}
	c.warnOfFilesOverMemory()
	return nil
}

// warnOfFilesOverMemory is for a task that would be killed where its author expects a full disk, or room to spare.
func (c *Class) warnOfFilesOverMemory() {
	var total spec.Size
	for _, place := range c.Writable {
		total = min(total+place.Size, spec.MaxSize)
	}
	if c.Limits.Memory <= 0 || total < c.Limits.Memory {
		return
	}
	c.Warnings = append(c.Warnings, verdict.Finding{
		Rule: "writable-over-memory", Position: c.Locate("/limits/memory"),
		Message: fmt.Sprintf("the writable mounts hold %s in all, and files count towards the memory limit of %s: "+
			"a task that fills them is killed", total, c.Limits.Memory),
		Fix: "raise `limits.memory` above their sizes together, or make them smaller in `writable`",
	})
}

func (c *Class) setWritable(w *writtenClass) error {
	kinds := []string{spec.Volume, spec.Tmpfs}
	for i, place := range w.Writable {
		at := fmt.Sprintf("/writable/%d", i)
		place.Path = path.Clean(place.Path)
		if err := CheckWritablePath(place.Path, c.Writable); err != nil {
			return c.errorf(at+"/path",
				"write an absolute path of its own, outside the other mounts, such as /workspace", "%v", err)
		} else if !slices.Contains(kinds, place.Kind) {
			return c.errorf(at+"/kind", document.Suggest(place.Kind, kinds), "%q is not a kind of writable mount",
				place.Kind)
		}
		c.Writable = append(c.Writable, place)
	}
	return nil
}

// CheckWritablePath returns an error if a clean path cannot be mounted on beside the earlier ones.
func CheckWritablePath(place string, earlier []spec.Writable) error {
	overlaps := func(other string) bool {
		return strings.HasPrefix(place+"/", other+"/") || strings.HasPrefix(other+"/", place+"/")
	}
	switch {
	case !path.IsAbs(place) || place == "/" || strings.ContainsRune(place, 0):
		return errors.New("this is not a path that can be mounted on")
	case slices.ContainsFunc([]string{"/proc", "/sys", spec.ScaffoldDir}, overlaps) || place == "/dev":
		return errors.New(place + " belongs to the system or the launcher")
	case slices.ContainsFunc(earlier, func(other spec.Writable) bool { return overlaps(other.Path) }):
		return errors.New(place + " overlaps an earlier mount")
	default:
		return nil
	}
}
