package pods

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// A Pod has no folders until it runs. So the files that a fixture gives it wait in the run's folder, and are put in
// place while the gate is shut.

// AddGuest has nothing to do: every Pod gets it.
func (*sandbox) AddGuest() error { return nil }

// OnHost returns the node's own path to a file in the agent's state folder.
func (s *sandbox) OnHost(path string) string {
	return s.launcher.node.state + strings.TrimPrefix(path, StateFolder)
}

// Volume returns the folder that stands for a volume, or for a folder in one of the Pod's own volumes.
func (s *sandbox) Volume(destination string) (string, error) {
	if folder, made := s.volumes[destination]; made {
		return folder, nil
	}
	folder, user := filepath.Join(s.Run().Dir, fmt.Sprint("volume-", len(s.volumes))), s.Spec().Process().User
	s.volumes[destination] = folder
	if err := state.Mkdir(folder, 0o755); err != nil || s.launcher.node == nil {
		return folder, err // stagedFiles refuses it, if it was asked for in time to matter
	}
	return folder, os.Chown(folder, int(user.UID), int(user.GID))
}

// stagedFiles lists the fixture's files that the Pod does not get from the probe's image.
func (s *sandbox) stagedFiles() (names []string, err error) {
	if len(s.volumes) > 0 {
		err = s.launcher.needNode("read a Pod's volume")
	}
	top, _ := os.ReadDir(s.Overlay("/"))
	entries, _ := os.ReadDir(s.Overlay(spec.ScaffoldDir)) // prepare made both
	for _, entry := range entries {
		switch name := entry.Name(); {
		case len(top) > 1, name != probe.OpenName && name != probe.RootOnlyName && name != probe.SetuidName:
			return nil, engine.CannotExpress("a file in a Pod's root")
		case name == probe.OpenName || s.launcher.byInit:
			names, err = append(names, name), s.launcher.needNode("add this fixture's files to a Pod")
		}
	}
	return names, err
}

// placeFiles copies the fixture's files and volumes into the running Pod.
func (s *sandbox) placeFiles() error {
	names, err := s.stagedFiles()
	for _, name := range names {
		to := filepath.Join(s.launcher.node.emptyDir(s.pod.UID, kubernetes.ProbeName), name)
		if name == probe.OpenName {
			root, err := s.seen[0].RootPath()
			if err != nil {
				return err
			}
			to = root + probe.OpenTarget
		}
		err = errors.Join(err, copyWithOwner(s.Overlay(path.Join(spec.ScaffoldDir, name)), to))
	}
	for destination, folder := range s.volumes {
		err = errors.Join(err, s.placeVolume(destination, folder))
	}
	return err
}

// placeVolume leaves a link to the real folder in the place of the one that stood for it.
func (s *sandbox) placeVolume(destination, folder string) error {
	pod, mounted, below := s.pod, destination, ""
	if volumeAt(pod, mounted) == nil {
		mounted, below = path.Dir(destination), path.Base(destination)
	}
	volume := volumeAt(pod, mounted)
	if volume == nil || volume.EmptyDir == nil {
		return engine.CannotExpress("the host's view of " + destination + ", which is in no emptyDir")
	}
	target := filepath.Join(s.launcher.node.emptyDir(pod.UID, volume.Name), mountAt(pod, mounted).SubPath, below)
	entries, err := os.ReadDir(folder)
	if below != "" {
		err = errors.Join(err, copyWithOwner(folder, target))
	}
	for _, entry := range entries {
		err = errors.Join(err, copyWithOwner(filepath.Join(folder, entry.Name()), filepath.Join(target, entry.Name())))
	}
	// An open folder stays readable, though the kubelet takes a volume away when its Pod ends.
	held, failure := os.Open(target)
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	s.OnClose(func() { held.Close() })
	return errors.Join(os.RemoveAll(folder), os.Symlink(fmt.Sprint("/proc/self/fd/", held.Fd()), folder))
}

// copyWithOwner copies a file, or makes an empty folder, with its owner, mode and time. It follows no link that an
// image has there.
func copyWithOwner(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(to, 0o700)
	} else {
		err = copyFile(from, to)
	}
	if err != nil {
		return err
	}
	owner := sys.InodeOf(info)
	return errors.Join(os.Chown(to, int(owner.UID), int(owner.GID)),
		os.Chmod(to, info.Mode()&(fs.ModePerm|fs.ModeSetuid)), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
