package docker

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	dockerformat "github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Running lists the running containers of the daemon that DOCKER_HOST names. Unlike Connect, it removes nothing.
func (e *Engine) Running(ctx context.Context) (containers []running.Container, err error) {
	daemon, err := Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := daemon.requireDocker(ctx); err != nil {
		return nil, err
	}
	e.daemon = daemon
	return daemon.allRunning(ctx)
}

// RunningAnywhere is Running for every daemon on this host. It finds them among the host's processes, since sudo drops
// DOCKER_HOST, and a host may have several.
func RunningAnywhere(ctx context.Context, table *witness.Table) (containers []running.Container, err error) {
	daemons, asked := table.DockerSockets(), map[string]bool{}
	for _, sockets := range daemons {
		daemon := firstToAnswer(ctx, sockets)
		if daemon == nil {
			return nil, errNoAnswer
		}
		listed, err := daemon.allRunning(ctx)
		if err != nil {
			return nil, err
		}
		containers, asked[daemon.info.ID] = append(containers, listed...), true
	}
	// This one may go by another name than dockerd.
	if socket, isLocal := strings.CutPrefix(os.Getenv(client.EnvOverrideHost), "unix://"); isLocal {
		if daemon := firstToAnswer(ctx, []string{socket}); daemon != nil && !asked[daemon.info.ID] {
			if notDocker := daemon.requireDocker(ctx); notDocker == nil {
				listed, err := daemon.allRunning(ctx)
				return append(containers, listed...), err
			}
		}
	}
	if len(daemons) == 0 && table.HasDockerContainers() {
		return nil, errNoAnswer
	}
	return containers, nil
}

var errNoAnswer = verdict.HostCannot("Docker runs on this host, and its daemon does not answer on a Unix socket",
	"start it, or name its socket with DOCKER_HOST and --engine docker")

func firstToAnswer(ctx context.Context, sockets []string) *Daemon {
	for _, socket := range sockets {
		if api, err := newClient("unix://" + socket); err == nil {
			if daemon, err := askInfo(ctx, api); err == nil {
				return daemon
			}
		}
	}
	return nil
}

// allRunning inspects each running container that has these labels, each of which is NAME or NAME=value.
func (d *Daemon) allRunning(ctx context.Context, labels ...string) (containers []running.Container, err error) {
	listing, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	options := client.ContainerListOptions{}
	if labels != nil {
		options.Filters = client.Filters{}.Add("label", labels...)
	}
	listed, err := d.ContainerList(listing, options)
	if err != nil {
		return nil, cannotAsk(err)
	}
	for _, each := range listed.Items {
		found, err := d.running(ctx, each.ID)
		if err != nil {
			return nil, err
		}
		containers = append(containers, found...)
	}
	return containers, nil
}

func cannotAsk(err error) error {
	return verdict.HostCannot("the Docker daemon does not say what is running: "+err.Error(), "see its log")
}

// running returns the container with this ID or name, or none if it is not running.
func (d *Daemon) running(ctx context.Context, id string) ([]running.Container, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer, err := d.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	has := answer.Container
	if errdefs.IsNotFound(err) || err == nil && (has.State == nil || has.State.Pid == 0 && !has.State.Restarting) {
		return nil, nil
	} else if err != nil {
		return nil, cannotAsk(err)
	}
	found := running.Container{
		ID: has.ID, Name: strings.TrimPrefix(has.Name, "/"), Pid: has.State.Pid, Runtime: has.HostConfig.Runtime,
		Image: has.Config.Image, Digests: []string{has.Image}, Labels: has.Config.Labels,
	}
	found.LimitsTasks = slices.ContainsFunc(has.HostConfig.Ulimits,
		func(limit *container.Ulimit) bool { return limit.Name == "nproc" })
	found.Program, _ = d.Runtime(found.Runtime)
	if id := spec.ImageID(found.Image); id != "" {
		found.Image = "by-id@" + id
	}
	// An image that has been removed says nothing, and then none of the variables is taken to be its own.
	if image, err := d.ImageInspect(ctx, has.Image); err == nil && image.Config != nil {
		found.ImageEnv = image.Config.Env
		for _, reference := range image.RepoDigests {
			_, digest := spec.SplitImage(reference)
			found.Digests = append(found.Digests, digest)
		}
	}
	if found.Violations, err = d.execLapses(ctx, has.ExecIDs, has.Config.User); err != nil {
		return nil, cannotAsk(err)
	}
	if d.hasContainerdStore() {
		found.HasConfig = func(ctx context.Context, digest string) bool { return d.hasConfig(ctx, has.Image, digest) }
	}
	found.Fate = func(ctx context.Context) running.Fate { return d.fateOf(ctx, found) }
	found.Findings = func(ctx context.Context) []verdict.Consequence {
		findings := slices.Concat(settingsFindings(answer.Raw), d.sharedVolumes(ctx, has))
		if has.HostConfig.ReadonlyRootfs { // in any other, the task may have made the changes
			findings = append(findings, d.changedImage(ctx, has.Image, has.ID)...)
		}
		return findings
	}
	return []running.Container{found}, nil
}

// notOnHost are the rules that the host cannot judge, or cannot put a name to: which network an interface is on, the
// ports, where a volume really comes from, and what the daemon does with the kernel's OOM killer.
var notOnHost = []control.Rule{
	control.NetworkAttached, control.NetworkPort, control.NetworkHost, control.MountsHostPath, control.MountsShared,
	control.MountsOtherType, control.Unmodelled.Of(control.Memory),
}

// settingsFindings judges `docker inspect` output as `check` would, so that a waiver means the same.
func settingsFindings(inspected []byte) (found []verdict.Consequence) {
	root, _ := document.FromJSON(inspected) // the client has decoded it
	workload, err := dockerformat.ReadInspect(root)
	if err != nil {
		return notShown(control.Network, "the daemon's settings for it cannot be read", err)
	}
	for _, outcome := range workload.Subject(nil).Controls {
		for _, finding := range outcome.Findings {
			// The host shows which cgroup holds it, and what that allows.
			if slices.Contains(notOnHost, control.RuleOf(outcome.ID, finding)) &&
				!slices.Contains(finding.About, "cgroup-parent") {
				found = append(found, verdict.Consequence{Control: outcome.ID, Finding: finding})
			}
		}
	}
	return found
}

func notShown(id control.ID, problem string, err error) []verdict.Consequence {
	return []verdict.Consequence{control.Unread.Of(id).Found(verdict.Finding{
		Result: verdict.NotShown, Message: problem + ": " + verdict.FindingOf(err).Message,
		Fix: "see the daemon's log",
	})}
}

// sharedVolumes finds a volume that another container has too, whether or not that one is running.
func (d *Daemon) sharedVolumes(ctx context.Context, has container.InspectResponse) (found []verdict.Consequence) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for _, point := range has.Mounts {
		// One with a name is reported as shared already.
		if spec.ImageID(point.Name) == "" {
			continue
		}
		users, err := d.ContainerList(ctx,
			client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("volume", point.Name)})
		if err != nil {
			return notShown(control.Mounts, "the daemon does not say who else has its volumes", err)
		}
		for _, user := range users.Items {
			if name := strings.TrimPrefix(strings.Join(user.Names, ""), "/"); user.ID != has.ID {
				found = append(found, verdict.Consequence{Control: "mounts", Finding: verdict.Finding{
					Rule: control.MountsShared.Name(), Result: verdict.Fail, About: []string{name},
					Fix:          "give each its own",
					Message:      "the container " + name + " has the volume on " + point.Destination + " too",
					SharedVolume: point.Destination,
				}})
			}
		}
	}
	return found
}

// changedImage fails an image whose files in the daemon's store are not those of its layers. It reads each image once,
// through the first of its containers that lasts long enough.
func (d *Daemon) changedImage(ctx context.Context, imageID, containerID string) []verdict.Consequence {
	type reading struct {
		sync.Mutex
		paths  []string
		isDone bool
	}
	stored, _ := d.changes.LoadOrStore(imageID, &reading{})
	read := stored.(*reading)
	read.Lock()
	defer read.Unlock()
	if !read.isDone {
		paths, err := d.imageChanges(ctx, imageID, containerID)
		if err != nil {
			return notShown(control.Image, "the daemon's copy of the image cannot be checked", err)
		}
		read.paths, read.isDone = paths, true
	}
	if len(read.paths) == 0 {
		return nil
	}
	return []verdict.Consequence{{Control: "image", Finding: verdict.Finding{
		Rule: control.ImageChanged.Name(), Result: verdict.Fail,
		Message: "the daemon's copy of the image is not what its digest says, at " +
			safetext.Shorten(strings.Join(read.paths, ", "), 400),
		Fix: "find out what wrote to the daemon's store; then remove the image, and pull it again",
	}}}
}

// fateOf says whether a container has ended or restarted. The daemon hears of that after the host, so it gets a moment.
func (d *Daemon) fateOf(ctx context.Context, was running.Container) running.Fate {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(pollInterval) {
		switch now, err := d.running(ctx, was.ID); {
		case err != nil:
		case len(now) == 0:
			return running.Ended
		case now[0].Pid != was.Pid || was.Pid == 0:
			return running.Restarts
		}
	}
	return running.StillRuns
}
