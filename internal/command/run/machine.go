package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/oci"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/host/broker"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Task is what an agent may choose.
type Task struct {
	Class string
	// Tool, if set, names one of the class's tools.
	Tool           *string
	Command        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Job is a task with its data. It has no path and no setting, so it may come from anybody.
type Job struct {
	Task
	In  filetree.Source
	Out filetree.Destination
	// Admitted is the caller's last chance to refuse. It is told how many entries the record may come to have.
	Admitted func(entries int64) error
	// Gone is the supervisor's.
	Gone func()
}

// Machine is where tasks are launched, and by which engine.
type Machine struct {
	Engine      string
	NewLauncher func(*engine.Host, *spec.Spec) engine.Launcher
	// Host is nil where Unhealthy says why.
	Host      *engine.Host
	Unhealthy error
	// MayKeep, if set, is asked before the record of a request that launched nothing is stored.
	MayKeep func() bool
}

// ThisMachine removes what killed runs left, and looks at the host afresh.
func ThisMachine(stateDir string) Machine {
	m := Machine{Engine: oci.Name, NewLauncher: oci.NewLauncher}
	dir, err := engines.OpenState(stateDir)
	if err == nil {
		m.Host, err = engine.OpenHostWithoutGuest(dir, nil)
	}
	m.Unhealthy = err
	return m
}

// Accepts refuses a job that this profile could never launch, before anything is spent on it.
func (m Machine) Accepts(read *profile.Profile, job Job, record *Record) bool {
	_, _, denial := choose(read, job, record)
	if denial != nil {
		m.refuse(record, denial)
	}
	return denial == nil
}

// Run launches the job or refuses, and fills in the record either way.
func (m Machine) Run(ctx context.Context, read *profile.Profile, job Job, record *Record) {
	class, tool, denial := choose(read, job, record)
	var admitted *admission
	if denial == nil {
		admitted, denial = m.admit(read, class)
	}
	defer interrupt.Hold()()
	if denial != nil {
		m.refuse(record, denial)
		return
	}
	_, record.Image = spec.SplitImage(admitted.spec.Image)
	record.ImageManifest, record.Cleanup = admitted.receipt.Manifest, cleanupPending
	record.Runtime = &verdict.Runtime{
		Path: class.Runtime.Path, Files: admitted.runtime.Build, Flags: admitted.spec.Runtime.Flags,
	}
	entries := admitted.spec.Supervision.Artifacts
	if admitted.spec.Egress != nil {
		entries += broker.MostEntries
	}
	if err := job.Admitted(entries); err != nil {
		m.Refuse(record, verdict.MalformedRequest, err)
		return
	}
	kept, err := store(m.Host.State, record, entries)
	if err != nil {
		m.Refuse(record, verdict.HostUnhealthy, verdict.HostCannot("cannot keep a record: "+err.Error(),
			"free some space; no task is launched without one"))
		m.noteRefusal(record)
		return
	}
	if job.Tool != nil {
		job.Command = tool.Args(spec.GuestPath, "text", job.Command)
	}
	m.launch(ctx, job, class, admitted, record)
	record.Finished = now()
	if err := kept.finish(record); err != nil {
		record.Error = "cannot finish the record: " + err.Error()
	}
}

// Refuse makes the record a refusal.
func (m Machine) Refuse(record *Record, class verdict.Denial, reason error) {
	m.refuse(record, deny(class, reason))
}

func (m Machine) refuse(record *Record, denial *Denial) {
	record.Cleanup = cleanupComplete
	record.refuse(denial)
	m.Keep(record)
}

// Keep stores the record of a request that launched nothing. Its caller is told whether or not there is room.
func (m Machine) Keep(record *Record) {
	record.Finished = now()
	if m.Host != nil && (m.MayKeep == nil || m.MayKeep()) {
		kept, _ := store(m.Host.State, record, 0)
		_ = kept.finish(record)
	}
}

// choose finds what a job names.
func choose(read *profile.Profile, job Job, record *Record) (_ *profile.Class, tool confine.Tool, _ *Denial) {
	malformed := func(problem, fix string) *Denial {
		return deny(verdict.MalformedRequest, verdict.BadUsage(problem, fix))
	}
	record.Policy = read.Policy
	// Anything else could be a prompt, and is not repeated.
	if !profile.IsClassName(job.Class) {
		return nil, tool, malformed("that cannot be the name of a class", "write `sandvet run CLASS -- COMMAND`")
	}
	record.Class = job.Class
	class, err := read.SelectOne(job.Class)
	if err != nil {
		return nil, tool, deny(verdict.UnknownClass, err)
	}
	record.UserNamespaces = class.UserNamespaces
	if err := checkCommand(job.Command); err != nil {
		return nil, tool, deny(verdict.MalformedRequest, err)
	}
	if _, hasVolume := supervisor.Workspace(class.Spec()); !hasVolume && (job.In != nil || job.Out != nil) {
		return nil, tool, malformed("the class has no volume for --in or --out", "ask for a class that has one")
	}
	if job.Tool != nil {
		if tool, err = class.Tool(*job.Tool); err != nil {
			return nil, tool, deny(verdict.MalformedRequest, err)
		}
	}
	record.Tool = tool.Name
	return class, tool, nil
}

// checkCommand refuses an argument that would not arrive as it is: a runtime gets its arguments in JSON.
func checkCommand(command []string) error {
	if len(command) == 0 || command[0] == "" {
		return verdict.BadUsage("there is no command", "write `sandvet run CLASS -- COMMAND`")
	}
	for i, word := range command {
		if !utf8.ValidString(word) || strings.ContainsRune(word, 0) {
			return verdict.BadUsage(fmt.Sprintf("word %d of the command is not UTF-8 text", i+1),
				"pass it on standard input, or in a file under --in")
		}
	}
	return nil
}

// noteRefusal lets Status know that a class with a receipt was refused, unless the request itself was at fault.
func (m Machine) noteRefusal(record *Record) {
	if denial := record.Denial; denial.Class != verdict.MalformedRequest {
		_ = receipt.Launch.Note(m.Host.State, record.Class, denial.Message, denial.Fix) // the caller has been told
	}
}

func (m Machine) launch(ctx context.Context, job Job, class *profile.Class, admitted *admission, record *Record) {
	outcome, err := supervisor.Run(ctx, m.NewLauncher(admitted.host, admitted.spec), supervisor.Task{
		Spec: admitted.spec, NeedsGuest: job.Tool != nil, Outside: broker.Host(admitted.dir),
		Runtime: func() (*runtimes.Installed, error) { return admitted.runtime, nil },
		Image:   func(context.Context) (*image.Unpacked, error) { return admitted.image, nil },
		Args:    job.Command, In: withoutKeys(job.In, admitted.keys), Out: job.Out, Skip: class.Skip, Gone: job.Gone,
		Stdin: job.Stdin, Stdout: job.Stdout, Stderr: job.Stderr,
	})
	record.Cleanup = cleanupComplete
	if outcome.Cleanup != nil {
		record.Cleanup = cleanupIncomplete
	}
	if refusal, refused := errors.AsType[*supervisor.Refusal](err); refused {
		if ctx.Err() == nil {
			record.refuseFor(refusal.Denial, refusal.Err)
			m.noteRefusal(record)
		}
		return
	}
	if ctx.Err() == nil {
		_ = receipt.Launch.Clear(m.Host.State, record.Class) // Status then errs on the safe side
	}
	if err != nil && ctx.Err() == nil {
		record.Error = err.Error()
	}
	record.Cause, record.ExitCode, record.Network = outcome.Cause, outcome.ExitCode, outcome.Egress
	if ctx.Err() != nil && outcome.Cause == supervisor.Exited {
		record.Cause = supervisor.Cancelled // its artifacts or its output may have been cut short
	}
	record.Change, record.Crash = outcome.Change, outcome.Crash
	record.Limit, record.Collected = outcome.Limit, outcome.Collected
	record.Artifacts = append([]supervisor.Artifact{}, outcome.Artifacts...) // never null
	record.Peaks = &Peaks{
		Memory: outcome.Counters.PeakMemory, HostPids: outcome.Counters.PeakPids, Output: outcome.OutputBytes,
		CPUSeconds:  outcome.Counters.CPU.Round(time.Millisecond).Seconds(),
		WallSeconds: outcome.Elapsed.Round(time.Millisecond).Seconds(),
	}
}
