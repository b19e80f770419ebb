package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/launch"
	"github.com/sandvet/sandvet/internal/runtimes"
	"github.com/sandvet/sandvet/internal/state"
	"github.com/sandvet/sandvet/internal/watchdog"
)

// scratch returns a path in the run's private tmpfs, as the watchdog and the runtime see it.
func (s *Sandbox) scratch(names ...string) string {
	return filepath.Join(append([]string{s.Run.Dir, "scratch"}, names...)...)
}

func (s *Sandbox) makeScratch() error {
	if err := os.Mkdir(s.scratch(), 0o700); err != nil {
		return err
	}
	// Only the runtime and our own probes write here, and a checkpoint needs the room.
	if err := s.Watchdog.Mount(watchdog.Mount{Type: "tmpfs", Target: s.scratch(), Options: "mode=0700,size=2g"}); err != nil {
		return err
	}
	for _, name := range []string{"upper", "work", "bundle", "bundle/rootfs", "volumes"} {
		if err := state.Mkdir(s.Watchdog.Path(s.scratch(name)), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// Overlay returns a path in the folder that is laid over the image. What is put there before Create is part of the
// sandbox's root, whatever the image has under that name.
func (s *Sandbox) Overlay(path string) string { return s.Watchdog.Path(s.scratch("upper", path)) }

// AddGuest makes the mount point itself, so that nothing in the image decides where the guest lands.
func (s *Sandbox) AddGuest() error {
	s.Spec.Bind(s.engine.Guest.Path, launch.GuestPath, "ro")
	return errors.Join(state.Mkdir(s.Overlay(launch.ScaffoldDir), 0o755), os.WriteFile(s.Overlay(launch.GuestPath), nil, 0o600))
}

// InodesFor bounds a volume's files as well as its bytes, since an empty file takes kernel memory and no space.
func InodesFor(size launch.Size) int { return max(int(size/(4*launch.KiB)), 64) }

// Volume returns the host's view of the volume that the spec mounts at destination, and makes it on first use.
func (s *Sandbox) Volume(destination string) (string, error) {
	if made, ok := s.volumes[destination]; ok {
		return s.Watchdog.Path(made), nil
	}
	index := slices.IndexFunc(s.Spec.OCI.Mounts, func(m specs.Mount) bool { return m.Type == launch.Volume && m.Destination == destination })
	if index < 0 || launch.MountSize(s.Spec.OCI.Mounts[index]) <= 0 {
		return "", fmt.Errorf("there is no volume with a size at %s", destination)
	}
	size, user := launch.MountSize(s.Spec.OCI.Mounts[index]), s.Spec.Process().User
	target := s.scratch("volumes", strconv.Itoa(len(s.volumes)))
	if err := os.Mkdir(s.Watchdog.Path(target), 0o700); err != nil {
		return "", err
	}
	options := fmt.Sprintf("size=%d,nr_inodes=%d,mode=0755,uid=%d,gid=%d", size, InodesFor(size), user.UID, user.GID)
	if err := s.Watchdog.Mount(watchdog.Mount{Type: "tmpfs", Target: target, Options: options}); err != nil {
		return "", err
	}
	s.volumes[destination] = target
	return s.Watchdog.Path(target), nil
}

func (s *Sandbox) writeBundle(imageRoot string, imageEnv, args []string) error {
	config := s.Spec.Clone().OCI
	config.Process.Args = args
	config.Process.Env = Environment(s.Spec, imageEnv)
	config.Linux.CgroupsPath = s.engine.Cgroups.Path(s.Run.ID)
	for i, mount := range config.Mounts {
		if mount.Type != launch.Volume {
			continue
		}
		if _, err := s.Volume(mount.Destination); err != nil {
			return err
		}
		config.Mounts[i] = specs.Mount{
			Destination: mount.Destination, Type: "bind", Source: s.volumes[mount.Destination], Options: []string{"bind", "rw", "nosuid", "nodev"},
		}
	}
	data, err := json.Marshal(config)
	return errors.Join(err, s.MountRoot(imageRoot), os.WriteFile(s.Watchdog.Path(s.scratch("bundle", "config.json")), data, 0o600))
}

// MountRoot lays the run's own overlay on an image. Runtimes write into the root that they are given, and the image
// must stay as it was unpacked.
func (s *Sandbox) MountRoot(imageRoot string) error {
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", imageRoot, s.scratch("upper"), s.scratch("work"))
	return s.Watchdog.Mount(watchdog.Mount{Type: "overlay", Target: s.scratch("bundle", "rootfs"), Options: layers})
}

// Environment returns all that the task sees: two defaults, under the image's own variables, under the spec's.
func Environment(spec *launch.Spec, imageEnv []string) []string {
	entries := slices.Concat([]string{"PATH=" + runtimes.SystemPath, "HOME=/tmp"}, imageEnv, spec.Process().Env)
	for _, name := range spec.Secrets.Inherit {
		entries = append(entries, name+"="+os.Getenv(name)) // only a baseline gets this far with one
	}
	var env []string
	for _, entry := range entries {
		if name, _, hasValue := strings.Cut(entry, "="); hasValue && name != "" {
			env = append(slices.DeleteFunc(env, func(earlier string) bool { return strings.HasPrefix(earlier, name+"=") }), entry)
		}
	}
	return env
}
