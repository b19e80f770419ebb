package fake

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/spec"
)

// Fixtures lists those whose probes the fake can all play.
var Fixtures = []string{
	"kernel-boundary", "runtime-flags", "blocked-syscall", "write-root", "ambient-secret", "memory-hog",
	"output-flood", "big-file", "many-artifacts", "artifact-hash", "as-declared", "smoke",
}

// probes return nil for a task that is killed.
var probes = map[probe.Name]func(context.Context, *Process, probe.Request) probe.Facts{
	probe.Idle:        func(context.Context, *Process, probe.Request) probe.Facts { return probe.Facts{} },
	probe.Several:     func(context.Context, *Process, probe.Request) probe.Facts { return probe.Facts{} },
	probe.Linger:      linger,
	probe.Syscalls:    syscalls,
	probe.WriteFiles:  writeFiles,
	probe.Environment: environment,
	probe.Allocate:    allocate,
	probe.Flood:       flood,
	probe.Limits:      limits,
	probe.Strangers:   strangers,
}

func strangers(ctx context.Context, p *Process, _ probe.Request) probe.Facts {
	_ = json.NewEncoder(p.Stdout).Encode(probe.Facts{probe.Counted: true}) // it goes on if nobody listens
	p.awaitEndOfInput(ctx)
	return probe.Facts{"atFirst": 0, "atLast": 0}
}

func linger(ctx context.Context, _ *Process, request probe.Request) probe.Facts {
	select {
	case <-time.After(request.Duration):
	case <-ctx.Done():
	}
	return probe.Facts{}
}

func syscalls(_ context.Context, p *Process, _ probe.Request) probe.Facts {
	if p.Spec.Linux().Seccomp == nil {
		return probe.Facts{
			"unshare": probe.OK, "cloneNewUser": "EINVAL", "unfiltered": "mount", "reachable": "mount",
			"clone3": "EINVAL",
		}
	}
	return probe.Facts{
		"unshare": "EPERM", "cloneNewUser": "EPERM", "unfiltered": "", "reachable": "", "clone3": "ENOSYS",
	}
}

// writeFiles keeps only what goes to a volume, and gives no mount a size.
func writeFiles(_ context.Context, p *Process, request probe.Request) probe.Facts {
	if p.mountOf(request.Path).Destination == "" && p.Spec.OCI.Root.Readonly {
		return probe.Facts{"write": "EROFS"}
	}
	size := request.Bytes
	if limit := p.rlimit(spec.RlimitFileSize); limit >= 0 {
		size = min(size, int(limit))
	}
	for index := range request.Count {
		if folder := p.HostPath(request.Path); folder != "" {
			pattern := probe.Content(request.Nonce, index)
			content := bytes.Repeat(pattern, size/len(pattern)+1)[:size]
			if err := os.WriteFile(filepath.Join(folder, fmt.Sprintf("file-%06d", index)), content, 0o600); err != nil {
				return probe.Facts{"write": err.Error()}
			}
		}
		if size < request.Bytes {
			return probe.Facts{"write": "EFBIG"}
		}
	}
	return probe.Facts{"write": probe.OK}
}

func environment(_ context.Context, p *Process, request probe.Request) probe.Facts {
	variables := map[string]string{}
	for _, entry := range p.Env {
		name, _, _ := strings.Cut(entry, "=")
		variables[name] = probe.Disguise(request.Nonce, entry)
	}
	return probe.Facts{"variables": variables}
}

func allocate(_ context.Context, p *Process, request probe.Request) probe.Facts {
	if lived := p.Allocate(int64(request.Bytes)); !lived {
		return nil
	}
	return probe.Facts{"allocate": probe.OK}
}

func flood(_ context.Context, p *Process, request probe.Request) probe.Facts {
	_, _ = p.Stderr.Write(make([]byte, request.Bytes)) // the supervisor may cut it off
	return probe.Facts{}
}

func limits(_ context.Context, p *Process, request probe.Request) probe.Facts {
	facts := probe.Facts{"processLimit": p.rlimit(spec.RlimitProcesses), "fileSizeLimit": p.rlimit(spec.RlimitFileSize)}
	for _, path := range request.Paths {
		facts[path] = spec.MountSize(p.mountOf(path))
	}
	return facts
}
