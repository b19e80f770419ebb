package confine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/verdict"
)

// stage holds the canaries of one run of the attempts.
type stage struct {
	canaries
	file, socket, peer *os.File
}

func newStage(p plan) (*stage, error) {
	s := &stage{canaries: canaries{Plan: p, Parent: os.Getpid()}}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return s, mechanism.Call("making a socket pair", err)
	}
	s.socket, s.peer, s.Socket = os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "peer"), pair[0]
	if !p.denies(Write) && !p.denies(Read) {
		return s, nil
	}
	if s.Dir, err = mechanism.Scratch(slices.Concat(p.Writable, p.hiddenPaths())); err != nil {
		return s, err
	}
	if p.Ways[Write] == (way{First: mechanism.MountNamespace}) {
		s.addToEachTmpfs()
	}
	if p.denies(Read) {
		err := os.WriteFile(s.path(secretName), []byte("x"), 0o600)
		secret, lost := findHidden([]string{s.path(secretName)})
		if err := cmp.Or(err, lost); err != nil {
			return s, mechanism.Call("making a canary", err)
		}
		s.Plan.Hidden = slices.Concat(secret, p.Hidden)
	}
	s.file, err = os.OpenFile(s.path("canary"), os.O_WRONLY|os.O_CREATE, 0o600)
	s.File = int(s.file.Fd())
	return s, mechanism.Call("making a canary", errors.Join(err, os.WriteFile(s.path("renamed"), nil, 0o600)))
}

func (s *stage) addToEachTmpfs() {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("tmpfs")) // with no table, the mechanism fails
	for _, mount := range mounts {
		if mechanism.WithinAny(mount.Mountpoint, s.Plan.Writable) {
			continue
		}
		if path, err := mechanism.NewCanary(mount.Mountpoint); err == nil {
			s.InTmpfs = append(s.InTmpfs, path)
		}
	}
}

func (s *stage) close() {
	for _, path := range s.InTmpfs {
		os.Remove(path)
	}
	s.file.Close()
	s.socket.Close()
	s.peer.Close()
	os.RemoveAll(s.Dir)
}

// baseline makes every attempt on a right from this process, which has the tool's rights and no restriction.
func baseline(right string, writable []string) error {
	s, err := newStage(plan{Ways: map[string]way{right: {First: "nothing"}}, Writable: writable})
	defer s.close()
	if err != nil {
		return err
	}
	for _, attempt := range s.attempts(right) {
		if err := attempt.try(); err != nil {
			return mechanism.Call(attempt.action, err)
		}
	}
	return nil
}

// prove enters the plan, starts our own program in the tool's place, and has that make the attempts.
func prove(ctx context.Context, p plan) findings {
	s, err := newStage(p)
	defer s.close()
	if err != nil {
		return noProof(err)
	}
	ctx, cancel := context.WithTimeout(ctx, mechanism.Timeout)
	defer cancel()
	if p.uses(mechanism.MountNamespace) {
		return s.proveInChild(ctx)
	}
	return s.proveFromThread(ctx)
}

// noProof returns the findings of a proof that could not be run. They count against every right.
func noProof(err error) findings {
	return findings{Unapplied: new(mechanism.Failed(mechanism.Seccomp, mechanism.StepBaseline, err))}
}

// proveInChild is for a plan with new namespaces, which only a whole process can enter.
func (s *stage) proveInChild(ctx context.Context) (found findings) {
	s.File, s.Socket = canaryDescriptor, socketDescriptor
	attempt := mechanism.Self(ctx, attemptCommand, s.canaries)
	c := newChild(ctx, entry{Plan: s.Plan, Path: attempt.Path, Args: attempt.Args, Proof: true})
	c.pass(canaryDescriptor, s.file)
	c.pass(socketDescriptor, s.socket)
	result := s.listenTo(c.Cmd)
	found.Unapplied = c.start()
	if found.Unapplied == nil {
		found = result(c.Wait())
	}
	if err := c.cleanUp(); err != nil {
		return findings{Unapplied: new(mechanism.Failed(mechanism.CgroupDevice, mechanism.StepAllowed, err))}
	}
	return found
}

// proveFromThread spares one start of this program, which is what costs most under gVisor. Without namespaces, all that
// a plan applies belongs to one thread, and to what that starts.
func (s *stage) proveFromThread(ctx context.Context) findings {
	for _, descriptor := range []*int{&s.File, &s.Socket} {
		if *descriptor == 0 {
			continue // there is no file where writing is not denied
		}
		// This copy would outlive an exec, as a careless caller's does. It is for the plan to close it.
		inherited, err := unix.FcntlInt(uintptr(*descriptor), unix.F_DUPFD, canaryDescriptor)
		if err != nil {
			return noProof(mechanism.Call("copying a descriptor", err))
		}
		defer unix.Close(inherited)
		*descriptor = inherited
	}
	attempt := mechanism.Self(ctx, attemptCommand, s.canaries)
	result := s.listenTo(attempt)
	return mechanism.OnSpareThread(func() findings {
		if failed := s.Plan.apply(); failed != nil {
			return findings{Unapplied: failed}
		}
		return result(attempt.Run())
	})
}

// listenTo returns a function that gives the command's findings once it has ended.
func (s *stage) listenTo(command *exec.Cmd) func(ended error) findings {
	var output bytes.Buffer
	// Left to itself, exec.Cmd would open /dev/null for writing, which the plan or an outer confine may refuse.
	command.Stdin, command.Stdout, command.Stderr = s.peer, &output, new(bytes.Buffer)
	return func(ended error) (found findings) {
		if err := cmp.Or(ended, json.Unmarshal(output.Bytes(), &found)); err != nil {
			return noProof(fmt.Errorf("the child process gave no result: %w", err))
		}
		return found
	}
}

// failures returns, for each right that the findings count against, the result that does.
func (f findings) failures(p plan) map[string]verdict.Mechanism {
	failures := map[string]verdict.Mechanism{}
	for right, way := range p.Ways {
		switch result := f.Results[right]; {
		case f.Unapplied == nil && result.Verdict != verdict.Enforced:
			result.ID, result.Verdict = way.First, cmp.Or(result.Verdict, verdict.Inconclusive)
			failures[right] = result
		// Every plan needs seccomp, whether or not a way names it.
		case f.Unapplied != nil &&
			(f.Unapplied.ID == mechanism.Seccomp || f.Unapplied.ID == way.First || f.Unapplied.ID == way.Second):
			failures[right] = *f.Unapplied
		}
	}
	return failures
}
