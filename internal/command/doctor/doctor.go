// Package doctor finds what a host lacks for verifying and launching, and says how to get it. It admits nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/oci"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// enoughDisk is room for one ordinary image, unpacked.
const enoughDisk = spec.GiB

// Check is one thing that the host needs.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Checks are those of one visit.
type Checks []Check

// Add takes the detail for when there is no error.
func (c *Checks) Add(name, detail string, err error) {
	check := Check{Name: name, OK: err == nil, Detail: detail}
	if err != nil {
		finding := verdict.FindingOf(err)
		check.Detail, check.Fix = finding.Message, finding.Fix
	}
	*c = append(*c, check)
}

// Examine checks everything, so that one visit is enough. With no profile, it looks for runsc.
func Examine(
	ctx context.Context, under engine.Engine, dir string, classes []*profile.Class, stateDir string,
) (checks Checks) {
	add := func(name string, check func() (string, error)) {
		detail, err := check()
		checks.Add(name, detail, err)
	}
	if len(classes) == 0 {
		classes = []*profile.Class{profile.Defaults()}
	}
	if under.Name() != engines.Default() {
		checks.Add(under.Name(), "it answers on this machine", under.Connect(ctx))
	}
	digests := runtimes.NewDigests(nil)
	for _, class := range classes {
		add("runtime", func() (string, error) {
			if engine.FetchesRelease(under, class) {
				return "gVisor " + class.Release + ", which `sandvet verify` fetches for its own launcher", nil
			}
			installed, err := engine.MeasureRuntime(under, class, dir, digests)
			if err != nil {
				return "", err
			}
			return fmt.Sprintf("%s (files: %d); only `sandvet verify` shows that it is gVisor", installed.Executable,
				len(installed.Build)), nil
		})
	}
	add("runc", runtimes.Runc)
	add("root", func() (string, error) { return "this is root, on Linux", state.RequireRoot() })
	add("cgroups", checkCgroups)
	hasCgroups := checks[len(checks)-1].OK
	add("disk", func() (string, error) { return checkDisk(cmp.Or(stateDir, state.Default())) })
	if err := state.RequireRoot(); err == nil && hasCgroups {
		add("sandbox", func() (string, error) { return checkSandbox(ctx, stateDir, classes[0].Spec(), digests) })
	}
	return checks
}

func checkCgroups() (string, error) {
	hierarchy, err := cgroup.Detect()
	if err == nil {
		err = hierarchy.RequireRoom()
	}
	if err != nil {
		return "", err
	}
	return hierarchy.Mode() + ", with the cpu, memory and pids controllers", nil
}

func checkDisk(stateDir string) (string, error) {
	existing := stateDir
	for _, err := os.Stat(existing); err != nil && existing != filepath.Dir(existing); _, err = os.Stat(existing) {
		existing = filepath.Dir(existing)
	}
	free, err := sys.FreeBytes(existing)
	detail := fmt.Sprintf("%s is free for %s", spec.Size(free), stateDir)
	if err != nil || spec.Size(free) < enoughDisk {
		return "", verdict.HostCannot("only "+detail,
			fmt.Sprintf("free %s or more, or choose another folder with --state", enoughDisk))
	}
	return detail, nil
}

func checkSandbox(ctx context.Context, stateDir string, launch *spec.Spec, digests *runtimes.Digests) (string, error) {
	host, err := engines.OpenHost(ctx, stateDir, digests)
	if err != nil {
		return "", err
	}
	return "the guest, the state folder, namespaces and overlay mounts all work", oci.Rehearse(ctx, host, launch)
}
