package mechanism

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// trial is what the parent hands to the child that tries one mechanism.
type trial struct {
	ID string
	// Scratch is a folder of the trial's own. It has one subfolder, open, that stays writable.
	Scratch string
	// Mounts names the parent's mount namespace, and Cgroup the cgroup that the child may make.
	Mounts, Cgroup string
}

func (t trial) open() string { return filepath.Join(t.Scratch, "open") }

// writeSteps returns the trial of a mechanism that leaves one folder writable, and gives this errno elsewhere.
func (t trial) writeSteps(apply func() error, want unix.Errno) steps {
	writeIn := func(dir string) func() error {
		return func() error { return os.WriteFile(filepath.Join(dir, "canary"), []byte("x"), 0o600) }
	}
	return steps{
		action: "writing a file", try: writeIn(t.Scratch), apply: apply, want: want, allowed: writeIn(t.open()),
	}
}

var trials = map[string]func(trial) verdict.Mechanism{
	Landlock: tryLandlock, SocketFilter: trySocketFilter, CgroupDevice: tryCgroupDevice,
	Seccomp: trySeccomp, SeccompNotify: trySeccompNotify, MountNamespace: tryMountNamespace,
}

// Here tries every mechanism in the sandbox that this process is in, and adds what was found of a wrapper.
func Here(ctx context.Context, ofWrapper []verdict.Mechanism) ([]verdict.Subject, error) {
	var results []verdict.Mechanism
	for _, id := range IDs() {
		results = append(results, Try(ctx, id))
	}
	name := fmt.Sprintf("here, as uid %d", os.Geteuid())
	return []verdict.Subject{Subject(name, append(results, ofWrapper...))}, ctx.Err()
}

// Timeout bounds a child that tries a mechanism. None needs more than milliseconds.
const Timeout = 30 * time.Second

// Try tries one mechanism, in a child process that has this one's rights.
func Try(ctx context.Context, id string) (result verdict.Mechanism) {
	scratch, err := Scratch(nil)
	if err != nil {
		return Failed(id, StepBaseline, err)
	}
	defer os.RemoveAll(scratch)
	t := trial{ID: id, Scratch: scratch, Mounts: OwnMounts(), Cgroup: CgroupName()}
	if err := os.Mkdir(t.open(), 0o700); err != nil {
		return Failed(id, StepBaseline, Call("making a folder", err))
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	child := Self(ctx, TrialCommand, t)
	if id == MountNamespace {
		InNewMounts(child, !HasSysAdmin())
	}
	output, err := child.Output()
	if id == CgroupDevice {
		if left := RemoveCgroup(t.Cgroup); left != nil {
			return Failed(id, StepAllowed, left)
		}
	}
	unreadable := json.Unmarshal(output, &result)
	switch {
	case child.Process == nil && id == MountNamespace:
		return Failed(id, StepApplied, Call(CloneCall, err))
	case err != nil || unreadable != nil:
		return Failed(id, StepBaseline,
			fmt.Errorf("the child process gave no result: %w", cmp.Or(err, errors.New("it printed none"))))
	}
	return result
}

// RunTrial is the child's side of a trial.
func RunTrial(encoded string) error {
	var t trial
	if err := json.Unmarshal([]byte(encoded), &t); err != nil || trials[t.ID] == nil {
		return errors.New("this is not a trial; run `survey --here`")
	}
	// Landlock, seccomp and namespaces belong to a thread.
	runtime.LockOSThread()
	return json.NewEncoder(os.Stdout).Encode(trials[t.ID](t))
}

// CgroupName returns a name that no cgroup has had.
func CgroupName() string { return "sandvet-devices-" + strings.ToLower(rand.Text()[:12]) }
