//go:build live

package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// The tests look only for what their own project left, so that they pass beside any other use of sandvet.

// watchRuns has the kernel note each run of this project, since a cgroup says only which run it is of.
func (p *project) watchRuns() {
	must(os.MkdirAll(p.path("state", "runs"), 0o711))
	events := testkit.Must(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))
	p.t.Cleanup(func() { must(unix.Close(events)) })
	testkit.Must(unix.InotifyAddWatch(events, p.path("state", "runs"), unix.IN_CREATE))

	runID, seen := regexp.MustCompile(`sandvet-[a-z2-7]{20}`), map[string]bool{}
	p.runs = func() map[string]bool {
		for buffer := make([]byte, 1<<16); ; {
			length, err := unix.Read(events, buffer)
			if errors.Is(err, unix.EAGAIN) {
				return seen
			}
			must(err)
			for _, id := range runID.FindAll(buffer[:length], -1) {
				seen[string(id)] = true
			}
		}
	}
}

// cgroups lists those of this project's runs, wherever they are.
func (p *project) cgroups() (found []string) {
	runs := p.runs()
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error { // others come and go
		if err == nil && entry.IsDir() && runs[entry.Name()] {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// processes lists those that mention this project's runs, in their arguments or their mount table. The second finds
// watchdogs, and so also every mount and namespace.
func (p *project) processes() (found []string) {
	for _, file := range append(testkit.Must(filepath.Glob("/proc/[0-9]*/cmdline")),
		testkit.Must(filepath.Glob("/proc/[0-9]*/mountinfo"))...) {
		if text, _ := os.ReadFile(file); bytes.Contains(text, []byte(p.path("state", "runs"))) {
			found = append(found, file)
		}
	}
	return found
}

func (p *project) requireNothingLeft() {
	p.t.Helper()
	assert.Check(p.t, is.Len(p.processes(), 0))
	assert.Check(p.t, is.Len(p.cgroups(), 0))
	runs, _ := os.ReadDir(p.path("state", "runs"))
	assert.Check(p.t, is.Len(runs, 0))
	_, err := os.Stat(p.path("state", "images", "partial"))
	assert.Check(p.t, os.IsNotExist(err), "half an image is left")
}

// ownCgroup makes a cgroup of the unified hierarchy to start processes in, and fails the test if they leave one below
// it. It returns nil on a host that has not mounted that hierarchy.
func ownCgroup(t *testing.T) *os.File {
	mounts := testkit.Must(mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2")))
	_, own, _ := strings.Cut(string(testkit.Must(os.ReadFile("/proc/self/cgroup"))), "0::")
	if len(mounts) == 0 {
		return nil
	}
	parent := filepath.Join(mounts[0].Mountpoint, strings.TrimPrefix(strings.TrimSpace(own), mounts[0].Root))
	dir := testkit.Must(os.MkdirTemp(parent, "test-"))
	opened := testkit.Must(os.Open(dir))
	t.Cleanup(func() {
		assert.Check(t, is.Len(testkit.Must(filepath.Glob(dir+"/*/cgroup.procs")), 0), "a cgroup is left")
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		assert.Check(t, errors.Join(opened.Close(), cgroup.Remove(ctx, dir)))
	})
	return opened
}

func TestLeftoversAreLookedForByProject(t *testing.T) {
	t.Parallel()
	ours, theirs := liveProject(t), liveProject(t)
	id := "sandvet-" + strings.ToLower(rand.Text()[:20])
	must(os.Mkdir(ours.path("state", "runs", id), 0o700))
	must(os.Remove(ours.path("state", "runs", id)))
	left := testkit.Must(cgroup.Detect()).Folders(id)[0]
	must(os.Mkdir(left, 0o755))
	defer func() { must(os.Remove(left)) }()

	assert.Check(t, is.DeepEqual(ours.cgroups(), []string{left}))
	theirs.requireNothingLeft()
}
