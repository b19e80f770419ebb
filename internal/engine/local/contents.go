package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Contents are the folders on the host that become part of one sandbox.
type Contents struct {
	// Upper is the host's view of the folder that is laid over the image.
	Upper string
	// MakeVolume returns the new volume's path as the runtime sees it, and as we do.
	MakeVolume func(name string, size spec.Size) (source, fromHost string, err error)
	// ServesTmpfs has each of the spec's own tmpfs mounts made as a volume is.
	ServesTmpfs bool

	spec  *spec.Spec
	run   *state.Run
	guest string
	// volumes maps a path in the sandbox to its volume.
	volumes map[string]volume
}

type volume struct{ source, fromHost string }

// NewContents makes a run's folder, and takes a copy of the spec. The caller must remove the run.
func NewContents(host *engine.Host, launch *spec.Spec) (*Contents, error) {
	run, err := host.State.NewRun()
	if err != nil {
		return nil, verdict.HostCannot("cannot write to the state folder: "+err.Error(), "free some space")
	}
	return &Contents{spec: launch.Clone(), run: run, guest: host.Guest.Path, volumes: map[string]volume{}}, nil
}

// KeepOnDisk puts the overlay and the volumes in the run's folder, for a runtime that shares no mount table with the
// watchdog. A volume there has no size, so only our own probes may get one: they stop by themselves.
func (c *Contents) KeepOnDisk() error {
	c.Upper = filepath.Join(c.run.Dir, "upper")
	volumes := filepath.Join(c.run.Dir, "volumes")
	c.MakeVolume = func(name string, _ spec.Size) (string, string, error) {
		folder, user := filepath.Join(volumes, name), c.spec.Process().User
		return folder, folder, errors.Join(state.Mkdir(folder, 0o755), os.Chown(folder, int(user.UID), int(user.GID)))
	}
	return errors.Join(state.Mkdir(c.Upper, 0o700), state.Mkdir(volumes, 0o700))
}

// Spec returns the sandbox's own copy.
func (c *Contents) Spec() *spec.Spec { return c.spec }

// Run returns its folder.
func (c *Contents) Run() *state.Run { return c.run }

// Overlay returns a path in Upper.
func (c *Contents) Overlay(path string) string { return filepath.Join(c.Upper, path) }

// AddGuest makes the mount point itself, so that nothing in the image decides where the guest lands.
func (c *Contents) AddGuest() error {
	c.spec.Bind(c.guest, spec.GuestPath, "ro")
	return errors.Join(
		state.Mkdir(c.Overlay(spec.ScaffoldDir), 0o755),
		os.WriteFile(c.Overlay(spec.GuestPath), nil, 0o600))
}

// Volume returns the host's view of the volume that the spec mounts at destination, and makes it on first use.
func (c *Contents) Volume(destination string) (string, error) {
	if made, ok := c.volumes[destination]; ok {
		return made.fromHost, nil
	}
	mounts := c.spec.OCI.Mounts
	index := slices.IndexFunc(mounts, func(m specs.Mount) bool {
		return c.isServed(m) && m.Destination == destination
	})
	if index < 0 || spec.MountSize(mounts[index]) <= 0 {
		return "", fmt.Errorf("there is no volume with a size at %s", destination)
	}
	if mounts[index].Type == spec.Volume && mounts[index].Source != "" {
		return "", engine.CannotExpress("a volume that is shared with other tasks")
	}
	source, fromHost, err := c.MakeVolume(strconv.Itoa(len(c.volumes)), spec.MountSize(mounts[index]))
	if err == nil && mounts[index].Type == spec.Tmpfs {
		err = os.Chmod(fromHost, os.ModeSticky|0o777)
	}
	if err != nil {
		return "", err
	}
	c.volumes[destination] = volume{source, fromHost}
	return fromHost, nil
}

func (c *Contents) isServed(mount specs.Mount) bool {
	return mount.Type == spec.Volume || c.ServesTmpfs && mount.Type == spec.Tmpfs && !spec.IsSystemMount(mount)
}

// BindVolumes makes each volume whose path starts with prefix, and puts a bind mount of it in its place.
func (c *Contents) BindVolumes(mounts []specs.Mount, prefix string) error {
	for i, mount := range mounts {
		if !c.isServed(mount) || !strings.HasPrefix(mount.Destination, prefix) {
			continue
		}
		if _, err := c.Volume(mount.Destination); err != nil {
			return err
		}
		mounts[i] = specs.Mount{
			Destination: mount.Destination, Type: "bind", Source: c.volumes[mount.Destination].source,
			Options: []string{"bind", "rw", "nosuid", "nodev"},
		}
	}
	return nil
}

// Config returns the OCI config for a task, with each volume made and bound.
func (c *Contents) Config(launch *spec.Spec, task engine.Task) (specs.Spec, error) {
	config := launch.Clone().OCI
	config.Process.Args, config.Process.Env = task.Args, launch.Environment(task.Env)
	return config, c.BindVolumes(config.Mounts, "/")
}

// AsBundle returns a spec as a bundle and a runtime's command line can say it. The image and the runtime come as
// files, so their names in base choose nothing, and cannot be edited.
func AsBundle(base, asked *spec.Spec) *spec.Spec {
	launched := *base
	launched.OCI, launched.Runtime.Flags = asked.OCI, asked.Runtime.Flags
	launched.Egress, launched.Supervision = asked.Egress, asked.Supervision
	launched.Privileged, launched.Ports, launched.Secrets = false, nil, spec.Secrets{Inherit: asked.Secrets.Inherit}
	return &launched
}
