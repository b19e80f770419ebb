package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Daemon is a daemon on this machine.
type Daemon struct {
	*client.Client
	info system.Info
	// user is what the user's own docker command would add.
	user clientSettings
	// pulled are the images that were not there before.
	pulled []string
}

const answerTimeout = 30 * time.Second

// Connect reaches the daemon that DOCKER_HOST names. A remote one is refused before anything is sent to it.
func Connect(ctx context.Context) (*Daemon, error) {
	const fixRemote = "run sandvet on the daemon's own machine, with DOCKER_HOST unset or naming its Unix socket"
	if name := os.Getenv("DOCKER_CONTEXT"); name != "" && name != "default" && os.Getenv(client.EnvOverrideHost) == "" {
		return nil, verdict.HostCannot("DOCKER_CONTEXT is set, and sandvet does not follow contexts", fixRemote)
	}
	api, err := client.New(client.WithHostFromEnv(), client.WithAPIVersionFromEnv())
	if err != nil {
		return nil, verdict.HostCannot("DOCKER_HOST is not an address that can be used", fixRemote)
	}
	if !strings.HasPrefix(api.DaemonHost(), "unix://") {
		return nil, verdict.HostCannot(
			"DOCKER_HOST is not a Unix socket, and the host's own witnesses need the daemon on this machine", fixRemote)
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer, err := api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, verdict.HostCannot(fmt.Sprintf("the Docker daemon at %s does not answer", api.DaemonHost()),
			"start it, or name another with DOCKER_HOST")
	}
	return &Daemon{Client: api, info: answer.Info}, nil
}

// IsAt reports whether an address leads to this daemon's socket.
func (d *Daemon) IsAt(address string) bool {
	path, isSocket := strings.CutPrefix(address, "unix://")
	theirs, _ := os.Stat(path)
	ours, _ := os.Stat(strings.TrimPrefix(d.DaemonHost(), "unix://"))
	return isSocket && os.SameFile(theirs, ours)
}

// Version is the daemon's own.
func (d *Daemon) Version() string { return d.info.ServerVersion }

// Settings returns what the daemon is running with, in the form of daemon.json.
func (d *Daemon) Settings() *document.Node {
	settings := map[string]any{
		"runtimes": d.info.Runtimes, "default-runtime": d.info.DefaultRuntime, "seccomp-profile": "unconfined",
	}
	for _, option := range d.info.SecurityOptions {
		if profile, isSeccomp := strings.CutPrefix(option, "name=seccomp,profile="); isSeccomp {
			settings["seccomp-profile"] = profile
			if profile == "default" {
				settings["seccomp-profile"] = "builtin"
			}
		} else if option == "name=no-new-privileges" {
			settings["no-new-privileges"] = true
		}
	}
	return nodeOf(settings)
}

func nodeOf(value any) *document.Node {
	data, _ := json.Marshal(value) // it came as JSON
	node, _ := document.FromJSON(data)
	return node
}

// Runtime returns the program and the flags that the daemon has under a name.
func (d *Daemon) Runtime(name string) (path string, flags []string) {
	return d.info.Runtimes[name].Path, d.info.Runtimes[name].Args
}

// RuntimeLike returns the name of a runtime that is the named one with these flags added, or nothing.
func (d *Daemon) RuntimeLike(name string, added []string) string {
	path, flags := d.Runtime(name)
	wanted := slices.Sorted(slices.Values(slices.Concat(flags, added)))
	for _, other := range slices.Sorted(maps.Keys(d.info.Runtimes)) {
		otherPath, otherFlags := d.Runtime(other)
		if path != "" && otherPath == path && slices.Equal(slices.Sorted(slices.Values(otherFlags)), wanted) {
			return other
		}
	}
	return ""
}
