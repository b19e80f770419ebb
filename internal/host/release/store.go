package release

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Store is a folder with one folder for each build of a release. The name is only a hint: the files are measured at
// every use.
type Store struct {
	Dir     string
	Digests *runtimes.Digests
}

// Wanted is a release, with the builds of it that the lock approves.
type Wanted struct {
	Version string
	Builds  []spec.Build
}

// folder has the version, so that a lock in which the release was only renamed does not find the old one's files.
func (w Wanted) folder(dir string, build spec.Build) string {
	return filepath.Join(dir, w.Version+"-"+build.ID())
}

// Measure is runtimes.Measure for a class as its lock pins it. It downloads nothing.
func Measure(
	class *profile.Class, builds []spec.Build, dir string, in *state.Dir, digests *runtimes.Digests,
) (*runtimes.Installed, error) {
	if class.Release == "" {
		return runtimes.Measure(class.Runtime.Path, class.RuntimeFiles, dir, digests)
	}
	if found := (Store{in.Path(state.Runtimes), digests}).find(Wanted{class.Release, builds}); found != nil {
		return found, nil
	}
	return nil, verdict.HostCannot("the state folder has no intact copy of gVisor "+class.Release,
		"run `sudo sandvet verify`, which fetches it")
}

// find passes over a copy that is damaged.
func (s Store) find(wanted Wanted) *runtimes.Installed {
	for _, build := range wanted.Builds {
		folder := wanted.folder(s.Dir, build)
		found, err := runtimes.Measure(filepath.Join(folder, program), nil, ".", s.Digests)
		if err == nil && found.Build.In([]spec.Build{build}) && anyoneCanRun(folder, build) {
			return found
		}
	}
	return nil
}

// anyoneCanRun looks at what no digest covers. A sandbox may start these files as nobody.
func anyoneCanRun(folder string, build spec.Build) bool {
	for name := range build {
		if info, err := os.Stat(filepath.Join(folder, name)); err != nil || info.Mode()&0o555 != 0o555 {
			return false
		}
	}
	return true
}

// Fetch returns this host's build of a release. If the store has no intact copy, it takes one from the store in the
// folder near, which may be empty, and otherwise from the mirror.
func (s Store) Fetch(ctx context.Context, wanted Wanted, near string, say func(string)) (*runtimes.Installed, error) {
	if len(wanted.Builds) == 0 {
		return nil, verdict.HostCannot("the lock approves no build of gVisor "+wanted.Version, "run `sandvet lock`")
	} else if found := s.find(wanted); found != nil {
		_ = os.Chtimes(filepath.Dir(found.Executable), time.Now(), time.Now()) // only so that no cache prunes it
		return found, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*timeout) // another process may be at it first
	defer cancel()
	lock, err := sys.LockPath(ctx, s.Dir)
	if err != nil {
		return nil, cannotWrite(err)
	}
	defer lock.Close()
	if found := s.find(wanted); found != nil {
		return found, nil
	}

	// Only its maker can enter this before it is checked.
	partial := filepath.Join(s.Dir, "partial")
	defer os.RemoveAll(partial)
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o700)); err != nil {
		return nil, cannotWrite(err)
	}
	if source, build := nearby(near, wanted); build != nil {
		err = copyBuild(source, build, partial)
	} else {
		say("fetching gVisor " + wanted.Version)
		err = downloadBuild(ctx, wanted.Version, architectures[runtime.GOARCH], partial)
	}
	if errors.Is(err, errAbsent) {
		return nil, verdict.HostCannot(
			fmt.Sprintf("%s has no gVisor %s for %s", mirrorName(), wanted.Version, runtime.GOARCH),
			"name a release that has it, or set $"+MirrorVariable+" to a mirror that does")
	} else if err != nil {
		return nil, err
	}
	return s.keep(partial, wanted)
}

// nearby goes by names alone, since keep measures the copy.
func nearby(dir string, wanted Wanted) (folder string, build spec.Build) {
	for _, build := range wanted.Builds {
		folder := wanted.folder(dir, build)
		if _, err := os.Stat(folder); err == nil && dir != "" {
			return folder, build
		}
	}
	return "", nil
}

// copyBuild reads a folder that is not root's, so no link may lead out of it.
func copyBuild(from string, build spec.Build, to string) error {
	root, err := os.OpenRoot(from)
	if err != nil {
		return cannotWrite(err)
	}
	defer root.Close()
	for name := range build {
		file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			err = errors.Join(write(filepath.Join(to, filepath.Clean("/"+name)), file), file.Close())
		}
		if err != nil {
			return cannotWrite(err)
		}
	}
	return nil
}

func (s Store) keep(partial string, wanted Wanted) (*runtimes.Installed, error) {
	build, err := runtimes.BuildAt(filepath.Join(partial, program), s.Digests)
	if err != nil {
		return nil, err
	} else if !build.In(wanted.Builds) {
		return nil, verdict.HostCannot(
			fmt.Sprintf("gVisor %s for %s, from %s, is not a build that the lock approves", wanted.Version,
				runtime.GOARCH, mirrorName()),
			"a release never changes, so find out why this one has; if the lock was edited, or only lacks this "+
				"architecture, take the release out of it, and run `sandvet lock`")
	}
	final := wanted.folder(s.Dir, build)
	if err := errors.Join(os.RemoveAll(final), os.Chmod(partial, 0o755), os.Rename(partial, final)); err != nil {
		return nil, cannotWrite(err)
	}
	return runtimes.Measure(filepath.Join(final, program), nil, ".", s.Digests)
}
