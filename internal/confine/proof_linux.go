package confine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/mechanism"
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
	if !p.denies(Write) {
		return s, nil
	}
	if s.Dir, err = mechanism.Scratch(p.Writable); err != nil {
		return s, err
	}
	s.file, err = os.OpenFile(s.path("canary"), os.O_WRONLY|os.O_CREATE, 0o600)
	s.File = int(s.file.Fd())
	return s, mechanism.Call("making a canary", errors.Join(err, os.WriteFile(s.path("renamed"), nil, 0o600)))
}

func (s *stage) close() {
	s.file.Close()
	s.socket.Close()
	s.peer.Close()
	os.RemoveAll(s.Dir)
}

// baseline makes every attempt on a right from this process, which has the tool's rights and no restriction.
func baseline(right string, writable []string) error {
	s, err := newStage(plan{Ways: map[string]way{right: {First: "nothing"}}, Writable: writable})
	defer s.close()
	for _, attempt := range attempts[right] {
		if err == nil {
			err = mechanism.Call(attempt.action, attempt.try(s.canaries))
		}
	}
	return err
}

// prove enters the plan in a child, which then becomes our own program in the tool's place, and makes the attempts.
func prove(ctx context.Context, p plan) (found findings) {
	lost := func(err error) findings {
		return findings{Unapplied: new(mechanism.Failed(mechanism.Seccomp, mechanism.StepBaseline, err))}
	}
	// A child would start by asking just this, and under gVisor each child is a fifth of our time.
	if p.uses(mechanism.Landlock) && !p.uses(mechanism.MountNamespace) {
		if _, err := mechanism.LandlockABI(); err != nil {
			return findings{Unapplied: new(mechanism.Failed(mechanism.Landlock, mechanism.StepApplied, err))}
		}
	}
	s, err := newStage(p)
	defer s.close()
	if err != nil {
		return lost(err)
	}
	ctx, cancel := context.WithTimeout(ctx, mechanism.Patience)
	defer cancel()
	s.File, s.Socket = canaryDescriptor, socketDescriptor
	attempt := mechanism.Self(ctx, attemptCommand, s.canaries)
	c := newChild(ctx, entry{Plan: p, Path: attempt.Path, Args: attempt.Args, Proof: true})
	c.pass(canaryDescriptor, s.file)
	c.pass(socketDescriptor, s.socket)
	var output bytes.Buffer
	// Left to itself, exec.Cmd would open /dev/null for writing, which an outer confine may refuse.
	c.Stdin, c.Stdout, c.Stderr = s.peer, &output, new(bytes.Buffer)
	if found.Unapplied = c.start(); found.Unapplied == nil {
		if err := cmp.Or(c.Wait(), json.Unmarshal(output.Bytes(), &found)); err != nil {
			found = lost(fmt.Errorf("the child process gave no result: %w", err))
		}
	}
	if err := c.cleanUp(); err != nil {
		return findings{Unapplied: new(mechanism.Failed(mechanism.CgroupDevice, mechanism.StepAllowed, err))}
	}
	return found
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
		case f.Unapplied != nil && (f.Unapplied.ID == mechanism.Seccomp || f.Unapplied.ID == way.First || f.Unapplied.ID == way.Second):
			failures[right] = *f.Unapplied
		}
	}
	return failures
}
