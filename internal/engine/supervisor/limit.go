package supervisor

import (
	"fmt"
	"time"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/spec"
)

const (
	artifactsKey = "limits.artifacts"
	inBytes      = "bytes"
)

// Limit is the setting of the profile that ended a task.
type Limit struct {
	Key string `json:"key"`
	// Unit is that of Value and Used: bytes, seconds, threads or files.
	Unit  string  `json:"unit"`
	Value float64 `json:"value"`
	// Used is -1 where the kernel keeps no peak.
	Used float64 `json:"used"`
}

func sizeLimit(key string, value, used spec.Size) *Limit {
	return &Limit{Key: key, Unit: inBytes, Value: float64(value), Used: float64(used)}
}

// String gives the key, its value and what was used.
func (l *Limit) String() string {
	amount := func(number float64) string {
		if l.Unit == inBytes {
			return spec.Size(number).String()
		}
		return fmt.Sprintf("%.9g %s", number, l.Unit)
	}
	text := fmt.Sprintf("%s is %s, and it ", l.Key, amount(l.Value))
	if l.Used == cgroup.Unknown {
		return text + "reached that"
	}
	return text + "used " + amount(l.Used)
}

// limit returns the one behind the outcome's cause, or nil.
func (s *supervision) limit() *Limit {
	launch, outcome := s.sandbox.Spec(), s.outcome
	memory, pids := launch.Resources().Memory, launch.Resources().Pids
	switch {
	case outcome.Cause == Timeout:
		return &Limit{
			Key: "limits.wall", Unit: "seconds", Value: time.Duration(launch.Supervision.Wall).Seconds(),
			Used: outcome.Elapsed.Round(time.Millisecond).Seconds(),
		}
	case outcome.Cause == Output:
		return sizeLimit("limits.output", launch.Supervision.Output, spec.Size(s.streams.written.Load()))
	case outcome.Cause == Artifacts:
		return outcome.OverBudget
	case outcome.Cause == OOM && memory != nil && memory.Limit != nil:
		return sizeLimit("limits.memory", spec.Size(*memory.Limit), spec.Size(outcome.Counters.PeakMemory))
	case outcome.Cause == Pids && pids != nil && pids.Limit != nil:
		return &Limit{
			Key: "limits.hostPids", Unit: "threads", Value: float64(*pids.Limit),
			Used: float64(outcome.Counters.PeakPids),
		}
	default:
		return nil
	}
}
