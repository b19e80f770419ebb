package engine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
)

// Overlay returns a path in the folder that is laid over the image. What is put there before Create is part of the
// sandbox's root, whatever the image has under that name.
func (s *Sandbox) Overlay(path string) string { return s.driver.overlay(path) }

// AddGuest makes the mount point itself, so that nothing in the image decides where the guest lands.
func (s *Sandbox) AddGuest() error {
	s.Spec.Bind(s.engine.Guest.Path, spec.GuestPath, "ro")
	return errors.Join(state.Mkdir(s.Overlay(spec.ScaffoldDir), 0o755), os.WriteFile(s.Overlay(spec.GuestPath), nil, 0o600))
}

// InodesFor bounds a volume's files as well as its bytes, since an empty file takes kernel memory and no space.
func InodesFor(size spec.Size) int { return max(int(size/(4*spec.KiB)), 64) }

type volume struct{ source, fromHost string }

// Volume returns the host's view of the volume that the spec mounts at destination, and makes it on first use.
func (s *Sandbox) Volume(destination string) (_ string, err error) {
	made, ok := s.volumes[destination]
	if ok {
		return made.fromHost, nil
	}
	index := slices.IndexFunc(s.Spec.OCI.Mounts, func(m specs.Mount) bool { return m.Type == spec.Volume && m.Destination == destination })
	if index < 0 || spec.MountSize(s.Spec.OCI.Mounts[index]) <= 0 {
		return "", fmt.Errorf("there is no volume with a size at %s", destination)
	}
	if made.source, made.fromHost, err = s.driver.makeVolume(strconv.Itoa(len(s.volumes)), spec.MountSize(s.Spec.OCI.Mounts[index])); err != nil {
		return "", err
	}
	s.volumes[destination] = made
	return made.fromHost, nil
}

// bindVolumes makes each volume whose path starts with prefix, and puts a bind mount of it in its place.
func (s *Sandbox) bindVolumes(mounts []specs.Mount, prefix string) error {
	for i, mount := range mounts {
		if mount.Type != spec.Volume || !strings.HasPrefix(mount.Destination, prefix) {
			continue
		}
		if _, err := s.Volume(mount.Destination); err != nil {
			return err
		}
		mounts[i] = specs.Mount{Destination: mount.Destination, Type: "bind", Source: s.volumes[mount.Destination].source, Options: []string{"bind", "rw", "nosuid", "nodev"}}
	}
	return nil
}

func inherited(launch *spec.Spec) (entries []string) {
	for _, name := range launch.Secrets.Inherit {
		entries = append(entries, name+"="+os.Getenv(name)) // only a baseline gets this far with one
	}
	return entries
}

// Environment returns all that the task sees: two defaults, under the image's own variables, under the spec's.
func Environment(launch *spec.Spec, imageEnv []string) []string {
	entries := slices.Concat([]string{"PATH=" + runtimes.SystemPath, "HOME=/tmp"}, imageEnv, launch.Process().Env, inherited(launch), proxyVariables(launch))
	var env []string
	for _, entry := range entries {
		if name, _, hasValue := strings.Cut(entry, "="); hasValue && name != "" {
			env = append(slices.DeleteFunc(env, func(earlier string) bool { return strings.HasPrefix(earlier, name+"=") }), entry)
		}
	}
	return env
}
