package engine

import (
	"context"
	"os"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/spec"
)

// Launcher starts one workload on one host.
type Launcher interface {
	Traits() Traits
	Host() *Host
	// Spec returns what it launches when nothing is edited. Callers edit a copy.
	Spec() *spec.Spec
	// Prepare makes everything that a sandbox needs short of starting the runtime. The caller must call Destroy.
	Prepare(ctx context.Context, request Request) (Sandbox, error)
}

// KeepsImages is a Launcher that unpacks images into a store of its own, which it does not check again.
type KeepsImages interface {
	// ImageChanges lists the paths at which a container's root differs from the layers of its image.
	ImageChanges(ctx context.Context) ([]string, error)
}

// Request asks for one sandbox.
type Request struct {
	// Spec is the launcher's own, with any edits.
	Spec    *spec.Spec
	Runtime *runtimes.Installed
	// Path is one of the launcher's. The zero value is StartPath.
	Path    Path
	Streams Streams
}

// Streams are the task's ends of its standard streams. The caller closes its own copies after Prepare.
type Streams struct{ Stdin, Stdout, Stderr *os.File }

// Close closes those that are set.
func (s Streams) Close() {
	for _, stream := range []*os.File{s.Stdin, s.Stdout, s.Stderr} {
		stream.Close()
	}
}

// Path is the way that a process gets into a sandbox.
type Path string

// The paths.
const (
	StartPath Path = "start" // it is the sandbox's first process
	ExecPath  Path = "exec"  // it is started in a sandbox that is already running
)
