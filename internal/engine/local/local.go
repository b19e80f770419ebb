// Package local holds the parts of a sandbox that are the same for every engine on this host: its folder, its overlay
// and volumes, and its watchdog. Start with Prepare.
package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/guest/watchdog"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// CreateTimeout bounds one command that creates, starts or ends a sandbox.
const CreateTimeout = time.Minute

// Sandbox is a run's folder and its watchdog. An engine embeds it, and adds the runtime.
type Sandbox struct {
	*Contents
	Watchdog *watchdog.Client
	// Seen is for the engine to fill in, as Create finds the sandbox's process.
	Seen witness.Sandbox
	// Canaries are the pids, in the watchdog's namespace, of what StartCanary started.
	Canaries []int

	inUse []*os.File
}

// Prepare journals the run and starts its watchdog. It then calls more, the engine's own preparation. services maps the
// engine's name to the address of anything outside this host's kernel in which the run will make things.
func Prepare(
	ctx context.Context, host *engine.Host, request engine.Request, services map[string]string,
	more func(*Sandbox) error,
) (*Sandbox, error) {
	contents, err := NewContents(host, request.Spec)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Contents: contents, Seen: witness.Sandbox{Digests: host.Digests}}
	if err = s.startWatchdog(ctx, host, request.Streams, services); err == nil {
		err = more(s)
	}
	if err != nil {
		return nil, errors.Join(CannotPrepare(err.Error()+" "+s.Log()), s.Destroy())
	}
	return s, nil
}

// Use keeps a guest or an image from being pruned, until Destroy.
func (s *Sandbox) Use(path string) error {
	file, err := sys.SharePath(path)
	if err == nil {
		s.inUse = append(s.inUse, file)
	}
	return err
}

// CannotPrepare is the error for a host on which a sandbox's folders or mounts cannot be made.
func CannotPrepare(reason string) error {
	return verdict.HostCannot("cannot prepare a sandbox: "+strings.TrimSpace(reason),
		"run `sandvet doctor`; in a container, run privileged")
}

func (s *Sandbox) startWatchdog(
	ctx context.Context, host *engine.Host, streams engine.Streams, services map[string]string,
) error {
	if err := s.Use(s.guest); err != nil {
		return err
	}
	journal, err := s.run.Journal(ctx, host.Cgroups.Folders(s.run.ID), services)
	if err != nil {
		return err
	}
	defer journal.Close()
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	s.Watchdog, err = watchdog.Start(s.guest, watchdog.Files{
		Stdin: streams.Stdin, Stdout: streams.Stdout, Stderr: streams.Stderr, Log: log, Journal: journal,
	})
	if err != nil {
		return err
	}
	return s.Watchdog.SetDeadline(engine.SetUpTimeout)
}

func (s *Sandbox) logPath() string { return filepath.Join(s.run.Dir, "log") }

// Log returns what the watchdog and its children have said.
func (s *Sandbox) Log() string {
	text, _ := os.ReadFile(s.logPath()) // it only ever adds detail to another error
	return string(text)
}

// StartCanary makes the canary a child of the watchdog, so that it ends with the run. Its Pid is the one in the
// watchdog's namespace.
func (s *Sandbox) StartCanary(request probe.Request, uid uint32) (engine.Canary, error) {
	pid, err := s.Watchdog.Spawn(watchdog.Program{Argv: request.Args("/proc/self/exe"), UID: uid})
	s.Canaries = append(s.Canaries, pid)
	wait := func(ctx context.Context) (int, error) { return s.Watchdog.Wait(ctx, pid) }
	return engine.Canary{Pid: pid, Wait: wait}, err
}

// SetDeadline gives the task its own deadline. It is the first step of Start.
func (s *Sandbox) SetDeadline() error {
	if s.Watchdog.Expired() {
		return engine.ErrSetUpExpired
	}
	return s.Watchdog.SetDeadline(time.Duration(s.spec.Supervision.Wall))
}

// Witness returns Seen.
func (s *Sandbox) Witness() engine.Witness { return &s.Seen }

// Destroy ends the watchdog, and removes all that the journal lists.
func (s *Sandbox) Destroy() (err error) {
	if s.Watchdog != nil {
		err = s.Watchdog.Close()
	}
	for _, file := range s.inUse {
		file.Close()
	}
	return errors.Join(err, s.run.Remove())
}
