package serve

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (s *served) expireIn(left time.Duration) {
	issued := testkit.Must(receipt.Load(s.Host.State, "task"))
	issued.Expires = time.Now().Add(left)
	testkit.Check(issued.Save(s.Host.State))
}

func TestItRenewsItsReceiptAndStopsWhenThatFails(t *testing.T) {
	setFor(t, &checkInterval, time.Millisecond)
	s := newServer(t)
	var broken atomic.Bool
	s.Engine.Tamper = func(launch *spec.Spec, _ engine.Path) {
		if broken.Load() {
			launch.OCI.Linux.Resources.Memory = nil
		}
	}
	s.start().requireLaunches()

	s.expireIn(renewBefore - time.Minute)
	s.awaitLog("task: admitted", 2)
	assert.Check(t, time.Until(testkit.Must(receipt.Load(s.Host.State, "task")).Expires) > 2*renewBefore)

	broken.Store(true)
	s.expireIn(renewBefore - time.Minute)
	s.awaitLog("its tasks are refused", 1)
	requireRefusal(t, s.call(task("hold")), verdict.NotDemonstrated, "last verification of the class failed")
	assert.Check(t, is.Len(s.started, 0))

	broken.Store(false)
	s.awaitLog("task: admitted", 3)
	s.requireLaunches()
}

// A verification that stops on an error leaves the old receipt, which `sudo sandvet run` would take.
func TestAnOldReceiptIsNotEnough(t *testing.T) {
	s := newServer(t)
	s.Admitted()
	s.Options.Verify.Only = []string{"no-such-check"}
	s.start().awaitLog("its tasks are refused", 1)
	requireRefusal(t, s.call(task("true")), verdict.NotDemonstrated, "last verification")
	s.reload <- struct{}{}
	s.awaitLog("the profile was reloaded", 1)
	requireRefusal(t, s.call(task("true")), verdict.NotDemonstrated, "last verification")
	assert.Check(t, is.Equal(s.Receipts(), "task"))
	assert.Check(t, is.Contains(s.logged(), "no-such-check"))
}

func TestTheProfileChangesOnlyOnReload(t *testing.T) {
	s := newServer(t).start()
	s.requireLaunches()
	other := task("true")
	other.Class = "other"
	original := s.Read("sandvet.yaml")

	s.Write("sandvet.yaml", "broken: [")
	s.requireLaunches()
	s.reload <- struct{}{}
	s.awaitLog("the old one stands", 1)
	s.requireLaunches()

	s.Write("sandvet.yaml", strings.Replace(original, "4KiB", "8KiB", 1)+onfake.Class("other"))
	requireRefusal(t, s.call(other), verdict.UnknownClass, "other")
	assert.Check(t, is.Equal(s.call(task("write", "file", "5000")).Limit.String(),
		"limits.fileSize is 4KiB, and it used 4.883KiB"))
	s.reload <- struct{}{}
	s.awaitLog("the profile was reloaded", 1)
	assert.Check(t, s.call(other).Status() == 0 && s.call(task("write", "file", "5000")).Status() == 0)

	s.Write("sandvet.yaml", regexp.MustCompile(`user: .*`).ReplaceAllString(original, "user: 0"))
	s.reload <- struct{}{}
	s.awaitLog("the profile was reloaded", 2)
	requireRefusal(t, s.call(task("true")), verdict.NotDemonstrated, "last verification")
	requireRefusal(t, s.call(other), verdict.UnknownClass, "other")
}

func TestPruning(t *testing.T) {
	s := newServer(t)
	s.Admitted()
	long := time.Now().Add(-37 * time.Hour)
	hex := func(digit string) string { return strings.Repeat(digit, 64) }
	record := func(name, schema string, expires time.Time) string {
		path := "state/records/" + long.UTC().Format("20060102T150405Z") + "-" + name + ".json"
		s.Write(path, fmt.Sprintf(`{"schema": %q, "expires": %q}`, schema, expires.Format(time.RFC3339)))
		return path
	}
	age := func(pattern string) []string {
		paths := testkit.Must(filepath.Glob(pattern))
		for _, path := range paths {
			testkit.Check(os.Chtimes(path, long, long))
		}
		return paths
	}
	kept := append(age("state/images/*"), age("state/guests/*")...)
	for _, digit := range []string{"1", "2", "3"} {
		s.Write("state/images/"+hex(digit)+"/rootfs/file", "")
		s.Write("state/guests/"+hex(digit), "")
	}
	gone, inUse := age("state/*/"+hex("1")), age("state/*/"+hex("2"))
	gone = append(gone, record("expired", "sandvet.record/v1", long))
	running := record("running", "sandvet.record/v1", long)
	for _, path := range []string{inUse[0], inUse[1] + "/rootfs", running} {
		defer testkit.Must(sys.SharePath(path)).Close()
	}
	kept = append(kept, inUse[0], inUse[1], running, "state/images/"+hex("3"), "state/guests/"+hex("3"),
		record("later", "sandvet.record/v2", long), record("current", "sandvet.record/v1", time.Now().Add(time.Hour)))
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}

	s.Write("state/receipts/damaged.json", "{")
	newReverifier(s.Options).prune(t.Context())
	assert.Check(t, exists(gone[0]) && exists(gone[1]) && strings.Contains(s.logged(), "damaged.json"))
	assert.NilError(t, os.Remove("state/receipts/damaged.json"))
	newReverifier(s.Options).prune(t.Context())
	assert.Check(t, is.Contains(s.logged(), "pruned 1 image, 1 guest and 0 records"))
	for _, path := range gone {
		assert.Check(t, !exists(path), path)
	}
	for _, path := range kept {
		assert.Check(t, exists(path), path)
	}

	s.expireIn(-time.Hour)
	newReverifier(s.Options).prune(t.Context())
	assert.Check(t, !exists(s.Host.Guest.Path))
}

func TestItStartsOnlyWhereItIsSafe(t *testing.T) {
	s := newServer(t)
	folder := filepath.Dir(s.Socket)
	s.Write(folder+"/open/file", "")
	s.Write(folder+"/file", "mine")
	assert.NilError(t, os.Chmod(folder+"/open", 0o775))
	for text, spoil := range map[string]func(*Options){
		"could replace the socket": func(o *Options) { o.Socket = folder + "/open/socket" },
		"is no socket of ours":     func(o *Options) { o.Socket = folder + "/file" },
		"over 107 bytes":           func(o *Options) { o.Socket += strings.Repeat("x", 100) },
		`no group "no-such-group"`: func(o *Options) { o.Group = "no-such-group" },
		"--tasks is out of range":  func(o *Options) { o.Tasks = 0 },
		"--spool is out of range":  func(o *Options) { o.Spool = 1 },
		"nowhere.yaml":             func(o *Options) { o.Verify.Profile = "nowhere.yaml" },
	} {
		options := s.Options
		spoil(&options)
		err := Run(options, Signals{})
		assert.Check(t, is.ErrorContains(err, text))
		assert.Check(t, is.Equal(verdict.ExitOf(err), verdict.ExitBadInput), text)
	}
	assert.Check(t, is.Equal(s.Read(folder+"/file"), "mine"))

	killed := testkit.Must(net.ListenUnix("unix", &net.UnixAddr{Name: s.Socket}))
	killed.SetUnlinkOnClose(false)
	killed.Close()
	s.start()
	second := s.Options
	second.Socket += "2"
	assert.Check(t, is.ErrorContains(Run(second, Signals{}), "another server is using the state folder"))
	second.Socket, second.Machine = s.Socket, func() run.Machine {
		return run.Machine{Host: testkit.Must(fake.NewHost("other-state"))}
	}
	assert.Check(t, is.ErrorContains(Run(second, Signals{}), "a server is already listening"))
	s.requireLaunches()
}

func TestAProfileThatOthersCanChangeIsRefused(t *testing.T) {
	s := newServer(t)
	here := testkit.Must(sys.RealPath("."))
	for _, name := range []string{"open/file", "sticky/sandvet.yaml"} {
		s.Write(name, s.Read("sandvet.yaml"))
	}
	assert.NilError(t, errors.Join(os.Chmod("open", 0o777), os.Chmod("sticky", os.ModeSticky|0o777),
		os.Symlink("../sandvet.yaml", "open/link.yaml"), os.Symlink("open/link.yaml", "through.yaml")))
	refusal := func(profile string) error {
		options := s.Options
		options.Verify.Profile = profile
		return Run(options, Signals{})
	}
	// Anybody could make the lock that the last one lacks.
	for profile, open := range map[string]string{
		"open/file": "open", "open/link.yaml": "open", "through.yaml": "open", "sticky/sandvet.yaml": "sticky",
	} {
		assert.Check(t, is.ErrorContains(refusal(profile), "another user can change "+here+"/"+open+","), profile)
	}
	for _, name := range []string{"sandvet.yaml", "sandvet.lock"} {
		assert.NilError(t, os.Chmod(name, 0o664))
		assert.Check(t, is.ErrorContains(refusal("sandvet.yaml"), name+", and so could have any program run as root"))
		assert.NilError(t, os.Chmod(name, 0o644))
	}

	s.start().requireLaunches()
	s.Write("sandvet.yaml", s.Read("sandvet.yaml")+onfake.Class("other"))
	assert.NilError(t, os.Chmod("sandvet.yaml", 0o666))
	s.reload <- struct{}{}
	s.awaitLog("the old one stands: another user can change", 1)
	other := task("true")
	other.Class = "other"
	requireRefusal(t, s.call(other), verdict.UnknownClass, "other")
}

func TestAClassWithAReceiptWaitsForNoVerification(t *testing.T) {
	s := newServer(t)
	s.Admitted()
	s.Write("sandvet.yaml", s.Read("sandvet.yaml")+onfake.Class("new", "smoke: [[hold]]")+onfake.Class("unused")+
		onfake.Class("wanted"))
	s.Queue = 0
	s.start()
	<-s.started // the verification of "new" goes first, and is now stuck
	s.requireLaunches()

	wanted := task("true")
	wanted.Class = "wanted"
	requireRefusal(t, s.call(wanted), verdict.Busy, "--queue is 0")
	s.release <- struct{}{}
	s.awaitLog("task: admitted", 1)
	assert.Check(t, is.DeepEqual(regexp.MustCompile(`\w+: verifying`).FindAllString(s.logged(), -1),
		[]string{"new: verifying", "wanted: verifying", "unused: verifying", "task: verifying"}))
}
