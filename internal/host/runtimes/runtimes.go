// Package runtimes finds a container runtime on this host, and measures every file of it.
package runtimes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Sidecars is the folder, beside runsc, that holds gVisor's kernel and its helpers.
const Sidecars = "gvisor-bin"

// Installed is a runtime as this host has it.
type Installed struct {
	// Executable has its links resolved, so that what is started is what was measured, with the same sidecars.
	Executable string
	Build      spec.Build
	// HostKernel marks runc, which only ever runs our probes.
	HostKernel bool
}

// morePrefix keeps a wrapper called runsc apart from the runsc that it starts.
const morePrefix = "files/"

// HasWrapper reports whether Executable starts other files than its own sidecars.
func (i *Installed) HasWrapper() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(i.Build)), func(name string) bool {
		return strings.HasPrefix(name, morePrefix)
	})
}

// Measure finds a runtime and the further files that go with it, and hashes them all. Relative paths start from dir.
func Measure(name string, files []string, dir string, digests *Digests) (*Installed, error) {
	executable, err := Find(name, dir)
	if err != nil {
		return nil, verdict.HostCannot(fmt.Sprintf("the runtime %s is not on this host", name),
			"install gVisor (https://gvisor.dev/docs/user_guide/install/), or set runtime.release or runtime.path; "+
				"no other runtime is ever used in its place")
	}
	installed := &Installed{Executable: executable, Build: spec.Build{}}
	if err := installed.add(path.Base(name), executable, digests); err != nil {
		return nil, err
	}
	for _, file := range files {
		resolved, err := locate(file, dir)
		if err != nil && !strings.Contains(file, "/") {
			resolved, err = Find(file, dir)
		}
		if err != nil {
			return nil, verdict.HostCannot(fmt.Sprintf("the runtime's file %s is not on this host", file),
				"install it, or correct runtime.files")
		}
		if err := installed.add(morePrefix+strings.TrimPrefix(file, "/"), resolved, digests); err != nil {
			return nil, err
		}
	}
	return installed, nil
}

// BuildAt measures a runtime that is only to be pinned, and may be for another machine.
func BuildAt(executable string, digests *Digests) (spec.Build, error) {
	installed := &Installed{Build: spec.Build{}}
	return installed.Build, installed.add(filepath.Base(executable), executable, digests)
}

// MeasureBelow is Measure for the host whose root is this folder. name is the profile's, for the file at executable.
func MeasureBelow(root, name, executable string, files []string, digests *Digests) (*Installed, error) {
	var err error
	below := func(file string) string {
		ours, failure := securejoin.SecureJoin(root, file)
		err = errors.Join(err, failure)
		return ours
	}
	installed := &Installed{Executable: executable, Build: spec.Build{}}
	failures := []error{installed.add(path.Base(name), below(executable), digests)}
	for _, file := range files {
		failures = append(failures, installed.add(morePrefix+strings.TrimPrefix(file, "/"), below(file), digests))
	}
	return installed, cmp.Or(append(failures, err)...)
}

func (i *Installed) add(name, file string, digests *Digests) error {
	paths := map[string]string{name: file}
	folder := filepath.Join(filepath.Dir(file), Sidecars)
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, entry := range entries {
		paths[strings.TrimSuffix(name, path.Base(name))+Sidecars+"/"+entry.Name()] = filepath.Join(folder, entry.Name())
	}
	for name, file := range paths {
		digest, failure := digests.Of(file)
		if earlier, taken := i.Build[name]; failure == nil && taken && earlier != digest {
			failure = fmt.Errorf("two different files would both be pinned as %s", name)
		}
		i.Build[name], err = digest, errors.Join(err, failure)
	}
	if err != nil {
		return verdict.HostCannot("cannot measure the runtime: "+err.Error(),
			"each file of it must be a readable, regular file")
	}
	return nil
}

// Find returns the real path of a program, given its name on PATH, or a path from dir.
func Find(name, dir string) (string, error) {
	if strings.Contains(name, "/") {
		file, err := locate(name, dir)
		if err != nil {
			return "", err
		}
		return exec.LookPath(file)
	}
	for _, folder := range filepath.SplitList(os.Getenv("PATH") + ":" + spec.SystemPath) {
		if file, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(folder) {
			return filepath.EvalSymlinks(file)
		}
	}
	return "", exec.ErrNotFound
}

func locate(file, dir string) (string, error) {
	if !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	return filepath.EvalSymlinks(file)
}

// Runc finds the runtime that stands for the host's kernel in baselines. No task ever runs under it.
func Runc() (string, error) {
	runc, err := Find("runc", "")
	if err != nil {
		return "", verdict.HostCannot("runc is not on this host, and some baselines need it to show that a probe works",
			"install it: apt-get install runc")
	}
	return runc, nil
}
