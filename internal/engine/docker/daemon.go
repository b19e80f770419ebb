package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Daemon is a daemon on this machine.
type Daemon struct {
	*client.Client
	info system.Info
	// user is what the user's own docker command would add.
	user clientSettings
	// pulled are the images that were not there before, and holds keep a signal from leaving them there.
	pulled []string
	holds  []func()
	// configs is for hasConfig, and changes for changedImage.
	configs, changes sync.Map
}

const answerTimeout, headerTimeout = 30 * time.Second, 5 * time.Minute

// Connect reaches the daemon that DOCKER_HOST names. A remote one is refused before anything is sent to it.
func Connect(ctx context.Context) (*Daemon, error) {
	const fixRemote = "run sandvet on the daemon's own machine, with DOCKER_HOST unset or naming its Unix socket"
	if name := os.Getenv("DOCKER_CONTEXT"); name != "" && name != "default" && os.Getenv(client.EnvOverrideHost) == "" {
		return nil, verdict.HostCannot("DOCKER_CONTEXT is set, and sandvet does not follow contexts", fixRemote)
	}
	api, err := newClient(cmp.Or(os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost))
	if err != nil {
		return nil, verdict.HostCannot("DOCKER_HOST is not an address that can be used", fixRemote)
	}
	if !strings.HasPrefix(api.DaemonHost(), "unix://") {
		return nil, verdict.HostCannot(
			"DOCKER_HOST is not a Unix socket, and the host's own witnesses need the daemon on this machine", fixRemote)
	}
	return askInfo(ctx, api)
}

// askInfo returns the daemon behind a client, once that has answered.
func askInfo(ctx context.Context, api *client.Client) (*Daemon, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer, err := api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, verdict.HostCannot(fmt.Sprintf("the Docker daemon at %s does not answer", api.DaemonHost()),
			"start it, or name another with DOCKER_HOST")
	}
	return &Daemon{Client: api, info: answer.Info}, nil
}

// newClient returns a client that bounds each request up to its answer's headers. The caller's context bounds a stream.
func newClient(host string) (*client.Client, error) {
	// With HTTP/2 a transport gets settings for TLS, which the client takes as a wish for it.
	transport := &http.Transport{ResponseHeaderTimeout: headerTimeout, Protocols: &http.Protocols{}}
	transport.Protocols.SetHTTP1(true)
	return client.New(client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithHost(host), client.WithAPIVersionFromEnv())
}

// requireDocker refuses Podman's copy of the API, which takes a runtime's name and drops it.
func (d *Daemon) requireDocker(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	version, _ := d.ServerVersion(ctx, client.ServerVersionOptions{}) // one that does not say is left to the fixtures
	for _, component := range version.Components {
		if strings.HasPrefix(component.Name, "Podman") {
			return verdict.HostCannot(
				fmt.Sprintf("%s is Podman %s, whose Docker API ignores `runtime: runsc` "+
					"and starts its default runtime, such as runc", d.DaemonHost(), component.Version),
				"start the container with `podman --runtime runsc run`, and check it with `sudo sandvet audit`, "+
					"with no --engine")
		}
	}
	return nil
}

// IsAt reports whether an address leads to this daemon's socket.
func (d *Daemon) IsAt(address string) bool {
	path, isSocket := strings.CutPrefix(address, "unix://")
	theirs, _ := os.Stat(path)
	ours, _ := os.Stat(strings.TrimPrefix(d.DaemonHost(), "unix://"))
	return isSocket && os.SameFile(theirs, ours)
}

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

// runtimeWith returns the name under which the daemon has the named runtime with these flags added.
func (d *Daemon) runtimeWith(name string, added []string) (string, error) {
	if len(added) == 0 {
		return name, nil
	}
	path, flags := d.Runtime(name)
	wanted := slices.Sorted(slices.Values(slices.Concat(flags, added)))
	for _, other := range slices.Sorted(maps.Keys(d.info.Runtimes)) {
		otherPath, otherFlags := d.Runtime(other)
		if path != "" && otherPath == path && slices.Equal(slices.Sorted(slices.Values(otherFlags)), wanted) {
			return other, nil
		}
	}
	return "", fmt.Errorf("%w: the daemon has no runtime with %s", engine.ErrUnknownFlag, strings.Join(added, " "))
}
