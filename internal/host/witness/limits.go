package witness

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/spec"
)

// LimitMismatch returns an error that names each limit which is missing, or is higher than the one asked for.
//
// Recent gVisor leaves the CPU uncapped while it boots, and sets the quota as it starts the task. So the quota is
// judged only after Start, and a caller has to ask both before and after.
func LimitMismatch(have cgroup.Limits, launch *spec.Spec, started bool) error {
	want := launch.Resources()
	if !started {
		have.Quota, have.Period = *want.CPU.Quota, spec.CPUPeriod
	}
	// The same share of a longer period lets a task have every core for a while. A user's own file may ask for that.
	period := have.Period
	if launch.Foreign || period == cgroup.Unknown {
		period = spec.CPUPeriod
	}
	var wrong []string
	for _, limit := range []struct {
		name       string
		have, want int64
	}{
		{"CPU quota", QuotaOf(have), *want.CPU.Quota},
		{"CPU period", period, spec.CPUPeriod},
		{"CPU burst", have.Burst, 0},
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

// RoundLikeSystemd returns the quota that a runtime asks systemd for, which keeps only whole percents of a CPU.
func RoundLikeSystemd(quota int64) int64 {
	const percent = spec.CPUPeriod / 100
	return (quota + percent - 1) / percent * percent
}
