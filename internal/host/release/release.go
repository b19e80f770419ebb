// Package release gets an official release of gVisor. Pin trusts the published checksums, once. After that only the
// lock is trusted: a Store keeps no build that the lock does not approve.
package release

import (
	"archive/tar"
	"bufio"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Since July 2026 a release is one archive, and later ones also come in a form that is far quicker to unpack.
// Before that, the program was a loose file.
const quickArchive, archive, program = "gvisor.tar.zstd", "gvisor.tar.bz2", "runsc"

// architectures has gVisor's name for each of Go's.
var architectures = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

const (
	// timeout is for one architecture's download.
	timeout = 20 * time.Minute
	// mostBytes bounds a download, and what it unpacks to.
	mostBytes = 2 << 30
)

// Pinned is a release's build for one architecture. Build is nil if it has none.
type Pinned struct {
	Architecture string
	Build        spec.Build
}

// Builds leaves out the architectures that a release lacks.
func Builds(pins []Pinned) (builds []spec.Build) {
	for _, pin := range pins {
		if pin.Build != nil {
			builds = append(builds, pin.Build)
		}
	}
	return builds
}

// NotPublished is the error for a lock whose builds under this key are not that release's.
func NotPublished(key string) error {
	return &verdict.Error{
		Exit: verdict.ExitFailed, Problem: "under " + key + ", the lock has builds that were not published as that",
		Fix: "never rename a release in the lock: take it out, run `sandvet lock`, and commit sandvet.lock",
	}
}

// Pin downloads a release for each architecture, and keeps only the digests.
func Pin(ctx context.Context, version string) (pins []Pinned, err error) {
	for _, architecture := range []string{architectures["amd64"], architectures["arm64"]} {
		build, err := measureDownload(ctx, version, architecture)
		if err != nil && !errors.Is(err, errAbsent) {
			return nil, err
		}
		pins = append(pins, Pinned{architecture, build})
	}
	if Builds(pins) == nil {
		return nil, verdict.BadUsage(fmt.Sprintf("%s has no release %s of gVisor", mirrorName(), version),
			"name one of the tags at https://github.com/google/gvisor/tags, less its `release-`")
	}
	return pins, nil
}

func measureDownload(ctx context.Context, version, architecture string) (spec.Build, error) {
	dir, err := os.MkdirTemp("", "sandvet-gvisor-")
	if err != nil {
		return nil, cannotWrite(err)
	}
	defer os.RemoveAll(dir)
	if err := downloadBuild(ctx, version, architecture, dir); err != nil {
		return nil, err
	}
	return runtimes.BuildAt(filepath.Join(dir, program), runtimes.NewDigests(nil))
}

// downloadBuild fills an empty folder. Nothing is unpacked before its checksum has held.
func downloadBuild(ctx context.Context, version, architecture, dir string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took over %s", timeout))
	defer cancel()
	for _, name := range []string{quickArchive, archive} {
		file, packed := remote{version, architecture, name}, filepath.Join(dir, name)
		if err := file.save(ctx, packed); errors.Is(err, errAbsent) {
			continue
		} else if err != nil {
			return err
		}
		if err := unpack(ctx, packed, dir); err != nil {
			return file.refuse("cannot be unpacked: " + err.Error())
		}
		return os.Remove(packed)
	}
	return remote{version, architecture, program}.save(ctx, filepath.Join(dir, program))
}

// unpack takes runsc and its sidecars, which is what a build is. The shim is containerd's to start, and is left out.
func unpack(ctx context.Context, packed, dir string) error {
	file, err := os.Open(packed)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	plain := bzip2.NewReader(bufio.NewReader(file))
	if filepath.Base(packed) == quickArchive {
		decoder, err := zstd.NewReader(file)
		if err != nil {
			return err
		}
		defer decoder.Close()
		plain = decoder
	}
	err = filetree.EachMember(io.LimitReader(plain, mostBytes), func(entry *tar.Header, content io.Reader) error {
		name := path.Clean(entry.Name)
		if name != program && path.Dir(name) != runtimes.Sidecars {
			return nil
		} else if entry.Typeflag != tar.TypeReg {
			return fmt.Errorf("%q is not a regular file", name)
		}
		return write(filepath.Join(dir, name), content)
	})
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, program)); err != nil {
		return errors.New("it has no " + program)
	}
	return nil
}

// write makes a program that anybody may run, since runsc starts itself again as nobody.
func write(path string, content io.Reader) error {
	if err := state.Mkdir(filepath.Dir(path), 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.LimitReader(content, mostBytes))
	return errors.Join(err, file.Chmod(0o755), file.Close())
}

func cannotWrite(err error) error {
	return verdict.HostCannot("cannot store gVisor: "+err.Error(), "free some space")
}
