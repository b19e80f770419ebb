package run

import (
	"context"

	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Request is one task, as the command line gives it. Profile and State are the operator's, and a Socket stands for
// both.
type Request struct {
	Profile, State, Socket string

	Task
	In, Out string
	// Apply makes In what the task left.
	Apply bool
	// Say, if set, is told what the user should know and the record does not hold.
	Say func(line string)
	// Record, if set, is a file that gets the record too.
	Record string
}

// Run launches the task or refuses, and returns its record either way.
func Run(ctx context.Context, request Request) *Record {
	return withRecord(request.Record, func(record *Record, file *recordFile) {
		if request.Socket != "" {
			callServer(ctx, request, record, file)
		} else {
			ThisMachine(request.State).runHere(ctx, request, record, file)
		}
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
	record := NewRecord()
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

// runHere uses the request's paths with this process's own rights.
func (m Machine) runHere(ctx context.Context, request Request, record *Record, file *recordFile) {
	read, err := profile.Load(request.Profile)
	if err != nil {
		m.Refuse(record, verdict.PolicyViolation, err)
		return
	}
	files := foldersOf(request)
	// A fault of the job's own is named first.
	if !m.Accepts(read, Job{Task: request.Task, In: files.in, Out: files.out}, record) {
		return
	}
	defer interrupt.Hold()()
	if err := files.open(ctx, request); err != nil {
		m.Refuse(record, verdict.MalformedRequest, err)
		return
	}
	defer files.finish(ctx, record)
	m.Run(ctx, read, Job{Task: request.Task, In: files.in, Out: files.out, Admitted: func(entries int64) error {
		if err := prepareOut(request.Out); err != nil {
			return err
		}
		return cannotWriteRecord(file.reserve(record, entries))
	}}, record)
}
