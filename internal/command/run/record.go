package run

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/host/broker"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// recordSchema names the version of the task record's format.
const recordSchema = "sandvet.record/v1"

// RefusedStatus is the exit status of a refusal.
const RefusedStatus = 125

// idTime is how a record's ID starts.
const idTime = "20060102T150405Z"

// The states of clean-up.
const (
	cleanupPending    = "pending"
	cleanupComplete   = "complete"
	cleanupIncomplete = "incomplete"
)

// Record is what the host knows about one task. It never holds the command, its input, its output or its environment.
type Record struct {
	Schema   string           `json:"schema"`
	ID       string           `json:"id"`
	Class    string           `json:"class"`
	Tool     string           `json:"tool,omitempty"`
	Policy   string           `json:"policy"`
	Cause    supervisor.Cause `json:"cause"`
	ExitCode int              `json:"exitCode"`
	Denial   *Denial          `json:"denial,omitempty"`
	// Limit is the one that ended the task, if any did.
	Limit *supervisor.Limit `json:"limit,omitempty"`
	// Caller is set for a request that came through the socket.
	Caller *Caller `json:"caller,omitempty"`
	// UserNamespaces is set where the class allows them.
	UserNamespaces bool `json:"userNamespaces,omitempty"`
	// Change says how the sandbox stopped being as it was declared, where that is the cause.
	Change string `json:"change,omitempty"`
	// Crash says how gVisor failed, where that is the cause.
	Crash string `json:"crash,omitempty"`
	// Applied is set under --apply, and only in the caller's own copy.
	Applied *bool `json:"applied,omitempty"`
	// Error is what went wrong on our side after the task had started.
	Error string `json:"error,omitempty"`

	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished,omitzero"`
	Expires  time.Time `json:"expires"`

	Image         string           `json:"image,omitempty"`
	ImageManifest string           `json:"imageManifest,omitempty"`
	Runtime       *verdict.Runtime `json:"runtime,omitempty"`
	Peaks         *Peaks           `json:"peaks,omitempty"`
	Network       *broker.Record   `json:"network,omitempty"`
	Cleanup       string           `json:"cleanup"`
	supervisor.Collected
}

// Caller is the process that connected, as the kernel gives it.
type Caller struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
	PID int32  `json:"pid"`
}

// Peaks are the host's measurements. One that this kernel does not keep is -1.
type Peaks struct {
	Memory      int64   `json:"memory"`
	HostPids    int64   `json:"hostPids"`
	CPUSeconds  float64 `json:"cpuSeconds"`
	WallSeconds float64 `json:"wallSeconds"`
	Output      int64   `json:"output"`
}

// NewRecord starts the record of a request, as it stays if we are killed. Its ID sorts by time.
func NewRecord() *Record {
	started := now()
	return &Record{
		Schema: recordSchema, ID: started.Format(idTime) + "-" + strings.ToLower(rand.Text()[:12]),
		Started: started, Expires: started.Add(time.Duration(spec.EvidenceExpiry)), Cleanup: cleanupComplete,
		Cause: supervisor.Cancelled, ExitCode: engine.KilledStatus,
		Collected: supervisor.Collected{Artifacts: []supervisor.Artifact{}},
	}
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func (r *Record) refuseFor(class verdict.Denial, reason error) { r.refuse(deny(class, reason)) }

func (r *Record) refuse(denial *Denial) {
	denial.TaskClass, denial.Policy = r.Class, r.Policy
	r.Cause, r.ExitCode, r.Denial, r.Finished = supervisor.Refused, RefusedStatus, denial, now()
}

// Status is what `sandvet run` exits with. A task that a limit ended, or whose artifacts were not all collected,
// never looks like a success, even if it got to exit 0.
func (r *Record) Status() int {
	switch {
	case r.Cause == supervisor.Exited && r.Error == "":
		return r.ExitCode
	case r.Cause == supervisor.Refused:
		return RefusedStatus
	default:
		return engine.KilledStatus
	}
}
