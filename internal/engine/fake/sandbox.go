package fake

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/guest/probe"
)

type sandbox struct {
	*local.Contents
	launcher *launcher
	request  engine.Request
	// task and process are set by Create.
	task    engine.Task
	process *Process

	kill     context.CancelFunc
	deadline time.Time
	// ended is closed when the task has ended, and status is then its own.
	ended   chan struct{}
	status  int
	expired atomic.Bool
}

func (l *launcher) Prepare(_ context.Context, request engine.Request) (engine.Sandbox, error) {
	request.Path = cmp.Or(request.Path, engine.StartPath)
	if !slices.Contains(l.Traits().Paths, request.Path) {
		return nil, engine.CannotExpress("the path " + string(request.Path))
	}
	contents, err := local.NewContents(l.host, request.Spec)
	if err != nil {
		return nil, err
	}
	s := &sandbox{Contents: contents, launcher: l, request: request, ended: make(chan struct{})}
	s.request.Streams, err = local.Duplicate(request.Streams)
	if err = errors.Join(err, s.KeepOnDisk()); err != nil {
		return nil, errors.Join(err, s.Destroy())
	}
	return s, nil
}

func (*sandbox) StartCanary(probe.Request, uint32) (engine.Canary, error) {
	return engine.Canary{}, engine.CannotExpress("a process of the host")
}

func (s *sandbox) Create(_ context.Context, task engine.Task) error {
	fake, asked := s.launcher.engine, s.Spec()
	if fake.FailCreate != nil {
		if err := fake.FailCreate(task.Args); err != nil {
			return err
		}
	}
	if err := engine.RequireExpressed(local.AsBundle(s.launcher.base, asked), asked); err != nil {
		return err
	}
	has := asked.Clone()
	config, err := s.Config(asked, task)
	if err != nil {
		return err
	}
	s.task, has.OCI = task, config
	if fake.Tamper != nil && !s.request.Runtime.HostKernel {
		fake.Tamper(has, s.request.Path)
	}
	s.process = &Process{Spec: has, Args: task.Args, Env: has.Process().Env, Streams: s.request.Streams}
	return nil
}

func (s *sandbox) Start(context.Context) error {
	fake := s.launcher.engine
	if fake.FailStart != nil {
		s.expired.Store(true)
		return fake.FailStart
	}
	fake.mutex.Lock()
	fake.started = append(fake.started, s.process.Args)
	fake.mutex.Unlock()

	s.deadline = time.Now().Add(time.Duration(s.Spec().Supervision.Wall))
	if fake.NoDeadline {
		s.deadline = s.deadline.Add(time.Hour)
	}
	ctx, kill := context.WithDeadline(context.Background(), s.deadline)
	s.kill = kill
	go func() {
		defer close(s.ended)
		s.status = s.process.run(ctx, fake.Program)
		if ctx.Err() != nil || fake.DiesLate != nil && fake.DiesLate() {
			s.status = engine.KilledStatus
			s.expired.Store(errors.Is(ctx.Err(), context.DeadlineExceeded))
		}
	}()
	return nil
}

func (s *sandbox) Wait(ctx context.Context) (int, error) {
	select {
	case <-s.ended:
		return s.status, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (s *sandbox) Crash(context.Context) string { return s.process.Crash }

func (s *sandbox) Expired() bool { return s.expired.Load() }

func (s *sandbox) Kill() error {
	if s.kill != nil {
		s.kill()
		<-s.ended
	}
	return nil
}

func (s *sandbox) Destroy() error {
	err := s.Kill()
	// A real volume goes with its mount. This one is a folder, which may hold some that are read-only.
	_ = filepath.WalkDir(s.Run().Dir, func(path string, entry fs.DirEntry, err error) error { // Remove reports it
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, 0o700)
		}
		return err
	})
	err = errors.Join(err, s.Run().Remove())
	s.request.Streams.Close()
	if fail := s.launcher.engine.FailDestroy; fail != nil && s.process != nil {
		err = errors.Join(err, fail(s.process.Args))
	}
	return err
}

func (s *sandbox) TimeLeft() (time.Duration, error) { return time.Until(s.deadline), nil }
func (s *sandbox) Lifelines() []*os.File            { return []*os.File{s.Run().Lock} }
func (*sandbox) HasMounts() bool                    { return false }
func (*sandbox) LauncherNetwork() string            { return "" }
func (s *sandbox) Witness() engine.Witness          { return seen{s} }
