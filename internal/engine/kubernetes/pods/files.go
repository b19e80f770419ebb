package pods

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// files are what a fixture gives a sandbox. A Pod has no folders until it runs, so they wait in the run's own, and are
// put in place while its gate is shut.
type files struct {
	of   *Launcher
	spec *spec.Spec
	run  *state.Run
	// volumes maps a path in the sandbox to the folder that stands for it.
	volumes map[string]string
	// held keeps each of those readable, since the kubelet takes a volume away when its Pod ends.
	held []*os.File
}

func newFiles(l *Launcher, launch *spec.Spec) (*files, error) {
	run, err := l.host.State.NewRun()
	if err != nil {
		return nil, err
	}
	f := &files{of: l, spec: launch.Clone(), run: run, volumes: map[string]string{}}
	if err := os.MkdirAll(f.Overlay(spec.ScaffoldDir), 0o700); err != nil {
		return nil, errors.Join(err, run.Remove())
	}
	return f, nil
}

func (f *files) Spec() *spec.Spec           { return f.spec }
func (f *files) Run() *state.Run            { return f.run }
func (f *files) Overlay(path string) string { return filepath.Join(f.run.Dir, "upper", path) }

// AddGuest has nothing to do: every Pod gets it.
func (*files) AddGuest() error { return nil }

func (f *files) OnHost(path string) string {
	return f.of.node.state + strings.TrimPrefix(path, StateFolder)
}

// Volume also takes a folder in one of the Pod's own volumes.
func (f *files) Volume(destination string) (string, error) {
	if folder, made := f.volumes[destination]; made {
		return folder, nil
	}
	folder, user := filepath.Join(f.run.Dir, fmt.Sprint("volume-", len(f.volumes))), f.spec.Process().User
	f.volumes[destination] = folder
	if err := state.Mkdir(folder, 0o755); err != nil || f.of.node == nil {
		return folder, err // staged refuses it, if it was asked for in time to matter
	}
	return folder, os.Chown(folder, int(user.UID), int(user.GID))
}

// staged lists what the Pod does not get from the probe's image.
func (f *files) staged() (names []string, err error) {
	if len(f.volumes) > 0 {
		err = f.of.needNode("read a Pod's volume")
	}
	top, _ := os.ReadDir(f.Overlay("/"))
	entries, _ := os.ReadDir(f.Overlay(spec.ScaffoldDir)) // newFiles made both
	for _, entry := range entries {
		switch name := entry.Name(); {
		case len(top) > 1, name != probe.OpenName && name != probe.RootOnlyName && name != probe.SetuidName:
			return nil, engine.CannotExpress("a file in a Pod's root")
		case name == probe.OpenName || f.of.byInit:
			names, err = append(names, name), f.of.needNode("add this fixture's files to a Pod")
		}
	}
	return names, err
}

func (f *files) place(pod *core.Pod, seen *witness.Sandbox) error {
	names, err := f.staged()
	for _, name := range names {
		to := filepath.Join(f.of.node.emptyDir(pod.UID, kubernetes.ProbeName), name)
		if name == probe.OpenName {
			root, err := seen.RootPath()
			if err != nil {
				return err
			}
			to = root + probe.OpenTarget
		}
		err = errors.Join(err, copyAsItIs(f.Overlay(path.Join(spec.ScaffoldDir, name)), to))
	}
	for destination, folder := range f.volumes {
		err = errors.Join(err, f.placeVolume(pod, destination, folder))
	}
	return err
}

// placeVolume leaves a link to the real folder in the place of the one that stood for it.
func (f *files) placeVolume(pod *core.Pod, destination, folder string) error {
	mounted, below := destination, ""
	if volumeAt(pod, mounted) == nil {
		mounted, below = path.Dir(destination), path.Base(destination)
	}
	volume := volumeAt(pod, mounted)
	if volume == nil || volume.EmptyDir == nil {
		return engine.CannotExpress("the host's view of " + destination + ", which is in no emptyDir")
	}
	target := filepath.Join(f.of.node.emptyDir(pod.UID, volume.Name), mountAt(pod, mounted).SubPath, below)
	entries, err := os.ReadDir(folder)
	if below != "" {
		err = errors.Join(err, copyAsItIs(folder, target))
	}
	for _, entry := range entries {
		err = errors.Join(err, copyAsItIs(filepath.Join(folder, entry.Name()), filepath.Join(target, entry.Name())))
	}
	held, failure := os.Open(target)
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	f.held = append(f.held, held)
	return errors.Join(os.RemoveAll(folder), os.Symlink(fmt.Sprint("/proc/self/fd/", held.Fd()), folder))
}

// copyAsItIs makes a file, or an empty folder, with its owner, mode and time. It follows no link that an image has
// there.
func copyAsItIs(from, to string) error {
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

func (f *files) remove() error {
	for _, held := range f.held {
		held.Close()
	}
	return f.run.Remove()
}
