package run

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/oci"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/host/broker"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Request is one task. Profile and State are the operator's; the rest may come from an agent.
type Request struct {
	Profile, State string

	Class string
	// Tool, if set, names one of the class's tools.
	Tool    *string
	Command []string
	In, Out string
	// Record, if set, is a file that gets the record too.
	Record         string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run launches the task or refuses, and returns its record either way.
func Run(ctx context.Context, request Request) *Record {
	return withRecord(request.Record, func(record *Record, file *recordFile) {
		on := machine{engine: oci.Name, newLauncher: oci.NewLauncher}
		dir, err := engines.OpenState(request.State)
		if err == nil {
			on.host, err = engine.OpenHostWithoutGuest(dir, nil)
		}
		on.unhealthy = err
		on.run(ctx, request, record, file)
	})
}

// RefuseMalformed returns the record of a request that could not be read, and writes it to the file if one is named.
func RefuseMalformed(recordPath string, reason error) *Record {
	return withRecord(recordPath, func(record *Record, _ *recordFile) {
		record.refuseFor(verdict.MalformedRequest, reason)
	})
}

// withRecord opens the record's file first, since a task whose record cannot be written must not run.
func withRecord(path string, fill func(*Record, *recordFile)) *Record {
	record := newRecord()
	file, err := openRecordFile(path, record)
	if err != nil {
		record.refuseFor(verdict.MalformedRequest, err)
	} else {
		fill(record, file)
	}
	if err := file.finish(record); err != nil {
		record.Error = "cannot write --record, though the state folder has the record: " + err.Error()
	}
	return record
}

// machine is where tasks are launched, and by which engine.
type machine struct {
	engine      string
	newLauncher func(*engine.Host, *spec.Spec) engine.Launcher
	// host is nil where unhealthy says why.
	host      *engine.Host
	unhealthy error
}

func (m machine) run(ctx context.Context, request Request, record *Record, file *recordFile) {
	admitted, denial := m.decide(request, record)
	defer interrupt.Hold()()
	if denial != nil {
		m.refuse(record, denial)
		return
	}
	record.Cleanup = cleanupPending
	entries := admitted.spec.Supervision.Artifacts
	if admitted.spec.Egress != nil {
		entries += broker.MostEntries
	}
	if err := file.reserve(record, entries); err != nil {
		m.refuse(record, deny(verdict.MalformedRequest, cannotWriteRecord(err)))
		return
	}
	kept, err := store(m.host.State, record, entries)
	if err != nil {
		m.refuse(record, deny(verdict.HostUnhealthy, verdict.HostCannot("cannot keep a record: "+err.Error(),
			"free some space; no task is launched without one")))
		return
	}
	m.launch(ctx, request, admitted, record)
	record.Finished = now()
	if err := kept.finish(record); err != nil {
		record.Error = "cannot finish the record: " + err.Error()
	}
}

// refuse tells the caller whether or not there is room to keep the record.
func (m machine) refuse(record *Record, denial *Denial) {
	record.Cleanup = cleanupComplete
	record.refuse(denial)
	if m.host != nil {
		kept, _ := store(m.host.State, record, 0)
		_ = kept.finish(record)
	}
}

func (m machine) decide(request Request, record *Record) (*admission, *Denial) {
	read, err := profile.Load(request.Profile)
	if err != nil {
		return nil, deny(verdict.PolicyViolation, err)
	}
	record.Policy = read.Policy
	// Anything else could be a prompt, and is not repeated.
	if !profile.IsClassName(request.Class) {
		return nil, deny(verdict.MalformedRequest,
			verdict.BadUsage("that cannot be the name of a class", "write `sandvet run CLASS -- COMMAND`"))
	}
	record.Class = request.Class
	class, err := read.SelectOne(request.Class)
	if err != nil {
		return nil, deny(verdict.UnknownClass, err)
	}
	record.UserNamespaces = class.UserNamespaces
	if err := checkRequest(request, class.Spec()); err != nil {
		return nil, deny(verdict.MalformedRequest, err)
	}
	var tool confine.Tool
	if request.Tool != nil {
		if tool, err = class.Tool(*request.Tool); err != nil {
			return nil, deny(verdict.MalformedRequest, err)
		}
	}
	record.Tool = tool.Name
	if m.unhealthy != nil {
		return nil, deny(verdict.HostUnhealthy, m.unhealthy)
	}
	admitted, denial := admit(*m.host, m.engine, read, class)
	if denial != nil {
		return nil, denial
	}
	if err := prepareOut(request.Out); err != nil {
		return nil, deny(verdict.MalformedRequest, err)
	}
	admitted.tool = tool
	_, record.Image = spec.SplitImage(admitted.spec.Image)
	record.ImageManifest = admitted.receipt.Manifest
	record.Runtime = &verdict.Runtime{
		Path: class.Runtime.Path, Files: admitted.runtime.Build, Flags: admitted.spec.Runtime.Flags,
	}
	return admitted, nil
}

func (m machine) launch(ctx context.Context, request Request, admitted *admission, record *Record) {
	args := request.Command
	if request.Tool != nil {
		args = admitted.tool.Args(spec.GuestPath, "text", args)
	}
	outcome, err := supervisor.Run(ctx, m.newLauncher(admitted.host, admitted.spec), supervisor.Task{
		Spec: admitted.spec, NeedsGuest: request.Tool != nil, Outside: broker.Host,
		Runtime: func() (*runtimes.Installed, error) { return admitted.runtime, nil },
		Image:   func(context.Context) (*image.Unpacked, error) { return admitted.image, nil },
		Args:    args, In: request.In, Out: request.Out, Stdin: request.Stdin, Stdout: request.Stdout,
		Stderr: request.Stderr,
	})
	record.Cleanup = cleanupComplete
	if outcome.Cleanup != nil {
		record.Cleanup = cleanupIncomplete
	}
	if refusal, refused := errors.AsType[*supervisor.Refusal](err); refused {
		if ctx.Err() == nil {
			record.refuseFor(refusal.Denial, refusal.Err)
		}
		return
	}
	if err != nil && ctx.Err() == nil {
		record.Error = err.Error()
	}
	record.Cause, record.ExitCode, record.Network = outcome.Cause, outcome.ExitCode, outcome.Egress
	if ctx.Err() != nil && outcome.Cause == supervisor.Exited {
		record.Cause = supervisor.Cancelled // its artifacts or its output may have been cut short
	}
	record.Change, record.Skipped = outcome.Change, outcome.Skipped
	record.SkippedCount = outcome.SkippedCount
	record.Artifacts = append(record.Artifacts, outcome.Artifacts...)
	record.Peaks = &Peaks{
		Memory: outcome.Counters.PeakMemory, HostPids: outcome.Counters.PeakPids, Output: outcome.OutputBytes,
		CPUSeconds:  outcome.Counters.CPU.Round(time.Millisecond).Seconds(),
		WallSeconds: outcome.Elapsed.Round(time.Millisecond).Seconds(),
	}
}
