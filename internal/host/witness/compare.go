package witness

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// plumbingFlags say only where the runtime keeps its own state and errors.
var plumbingFlags = []string{"root", "log", "log-format"}

// UnlistedFlags returns those of a sandbox's flags that are off the spec's allowlist.
func UnlistedFlags(flags []string, launch *spec.Spec) (unlisted []string, err error) {
	showsNetwork := false
	for _, argument := range flags {
		flag := spec.ParseFlag(argument)
		showsNetwork = showsNetwork || flag.Name == "network"
		isPlumbing := slices.Contains(plumbingFlags, flag.Name) || strings.HasSuffix(flag.Name, "-fd")
		if !launch.AllowsFlag(flag) && !isPlumbing {
			unlisted = append(unlisted, safetext.Shorten(argument, 60))
		}
	}
	// gVisor's default is a network, and a default is not on the command line.
	if !showsNetwork && !launch.AllowsFlag(spec.Flag{Name: "network", Value: spec.OwnStack}) {
		err = errors.New("the sandbox's command line does not show its network mode")
	}
	return unlisted, err
}

// FlagMismatch is UnlistedFlags as an error.
func FlagMismatch(flags []string, launch *spec.Spec) error {
	unlisted, err := UnlistedFlags(flags, launch)
	if len(unlisted) > 0 {
		return errors.New("gVisor is running with flags that are not on the allowlist: " + strings.Join(unlisted, " "))
	}
	return err
}

// LimitMismatch names each limit that the kernel does not hold the sandbox to, or returns nil.
//
// Recent gVisor leaves the CPU uncapped while it boots, and sets the quota as it starts the task. So the quota is
// judged only after Start, and a caller has to ask both before and after.
func LimitMismatch(have cgroup.Limits, launch *spec.Spec, started bool) error {
	want := launch.Resources()
	if !started {
		have.Quota, have.Period = *want.CPU.Quota, spec.CPUPeriod
	}
	var wrong []string
	for _, limit := range []struct {
		name       string
		have, want int64
	}{
		{"CPU quota", QuotaOf(have), *want.CPU.Quota},
		{"memory limit", have.Memory, *want.Memory.Limit},
		{"swap limit", have.Swap, 0},
		{"pids limit", have.Pids, *want.Pids.Limit},
	} {
		if limit.have == cgroup.Unknown {
			wrong = append(wrong, "no "+limit.name)
		} else if limit.have > limit.want {
			wrong = append(wrong, fmt.Sprintf("a %s of %d, not %d", limit.name, limit.have, limit.want))
		}
	}
	if len(wrong) > 0 {
		return errors.New("the sandbox's cgroup has " + strings.Join(wrong, ", and "))
	}
	return nil
}

// QuotaOf returns a CPU limit in microseconds per spec.CPUPeriod, rounded up, or cgroup.Unknown.
func QuotaOf(limits cgroup.Limits) int64 {
	if limits.Quota <= 0 || limits.Period <= 0 {
		return cgroup.Unknown
	}
	return (limits.Quota*spec.CPUPeriod + limits.Period - 1) / limits.Period
}
