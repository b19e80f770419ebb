package enginetest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/spec"
)

// timeout is there only so that a broken engine ends its test.
const timeout = 3 * time.Minute

// openDir is in the root file system, and anyone may write to it.
const openDir = spec.ScaffoldDir + "/open"

// task is a sandbox, with the far ends of its streams.
type task struct {
	engine.Sandbox
	t     *testing.T
	setup Setup
	nonce string
	input *os.File

	// readers end once the engine has closed every copy of the task's output.
	readers    sync.WaitGroup
	errorBytes int64
	destroy    func()

	mutex sync.Mutex
	facts probe.Facts
}

func (s Setup) prepare(t *testing.T, path engine.Path, edit func(*spec.Spec)) *task {
	t.Helper()
	launch := s.Launcher.Spec().Clone()
	if edit != nil {
		edit(launch)
	}
	pipe := func() (from, to *os.File) {
		from, to, err := os.Pipe()
		assert.NilError(t, err)
		t.Cleanup(func() { engine.Streams{Stdin: from, Stdout: to}.Close() })
		return from, to
	}
	made := &task{t: t, setup: s, nonce: rand.Text(), facts: probe.Facts{}}
	var streams engine.Streams
	var stdout, stderr *os.File
	streams.Stdin, made.input = pipe()
	stdout, streams.Stdout = pipe()
	stderr, streams.Stderr = pipe()

	var err error
	made.Sandbox, err = s.Launcher.Prepare(t.Context(), engine.Request{
		Spec: launch, Runtime: s.Runtime, Path: path, Streams: streams,
	})
	streams.Close()
	assert.NilError(t, err)
	made.destroy = sync.OnceFunc(func() { made.requireGone(stdout, stderr) })
	t.Cleanup(made.destroy)
	assert.Assert(t, made.Spec() != launch && made.Spec().Equal(launch), "a sandbox has its own copy of the spec")
	assert.NilError(t, made.AddGuest())

	made.readers.Go(func() { made.readFacts(stdout) })
	made.readers.Go(func() {
		var err error
		made.errorBytes, err = io.Copy(io.Discard, stderr)
		assert.Check(t, err, "standard error was left open")
	})
	return made
}

func (k *task) readFacts(stdout io.Reader) {
	for lines := json.NewDecoder(stdout); ; {
		var facts probe.Facts
		if err := lines.Decode(&facts); err != nil {
			assert.Check(k.t, errors.Is(err, io.EOF), "standard output: %v", err)
			return
		}
		k.mutex.Lock()
		maps.Copy(k.facts, facts)
		k.mutex.Unlock()
	}
}

// requireGone destroys the sandbox, and looks for what is left of it.
func (k *task) requireGone(outputs ...*os.File) {
	assert.Check(k.t, k.Destroy())
	for _, output := range outputs {
		assert.Check(k.t, output.SetReadDeadline(time.Now().Add(timeout)))
	}
	k.readers.Wait()
	for _, folder := range append(k.setup.Launcher.Host().Cgroups.Folders(k.Run().ID), k.Run().Dir) {
		_, err := os.Lstat(folder)
		assert.Check(k.t, errors.Is(err, fs.ErrNotExist), "%s is left", folder)
	}
}

func (k *task) create(request probe.Request) error {
	request.Nonce = k.nonce
	image := k.setup.Image
	return k.Create(k.t.Context(), engine.Task{Root: image.Root, Env: image.Env, Args: request.Args(spec.GuestPath)})
}

// fact returns what the probe has reported under a key, or nil.
func (k *task) fact(key string) any {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.facts[key]
}

func (k *task) await(key string) {
	k.t.Helper()
	poll.WaitOn(k.t, func(poll.LogT) poll.Result {
		if k.fact(key) == nil {
			return poll.Continue("the probe has not %s", key)
		}
		return poll.Success()
	}, poll.WithTimeout(timeout), poll.WithDelay(time.Millisecond))
}

func (k *task) wait() int {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.t.Context(), timeout)
	defer cancel()
	status, err := k.Wait(ctx)
	assert.NilError(k.t, err)
	return status
}
