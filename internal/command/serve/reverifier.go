package serve

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	// renewal is how long before its expiry a receipt is earned again: once a day.
	renewal = 12 * time.Hour
	// longestPause is the most that the time between failed verifications doubles to.
	longestPause = time.Hour
	pruneEvery   = time.Hour
)

// tick is how often receipts are looked at, and the first pause after a failure. Tests shorten it.
var tick = time.Minute

// keeper holds the profile, and keeps its classes admitted. It can only add to what each launch checks for itself: a
// class is launched if its receipt stands, and this server's last verification of it did not fail.
type keeper struct {
	Options

	mutex   sync.Mutex
	read    *profile.Profile
	classes map[string]*standing
	// changed is closed, and made anew, whenever a standing does.
	changed chan struct{}
	// interrupt ends the verification of a profile that has been replaced.
	interrupt context.CancelFunc
}

type standing struct {
	// hasVerdict is false until the class, as it now is, has a receipt or has been verified. failure is nil if it was
	// admitted. mustPass keeps a reload from undoing a failure.
	hasVerdict, mustPass bool
	failure              error
	// awaited says that a request is waiting for the verdict.
	awaited bool
	// isDue has it verified whatever its receipt says, though not before notBefore.
	isDue     bool
	notBefore time.Time
	pause     time.Duration
}

func newKeeper(options Options) *keeper {
	return &keeper{Options: options, changed: make(chan struct{}), interrupt: func() {}}
}

// load makes the file the profile. A class whose receipt stands is launched while it is verified again.
func (k *keeper) load() error {
	read, err := profile.Load(k.Verify.Profile)
	if err != nil {
		return err
	}
	if err := requireTrusted(read.Path); err != nil {
		return err
	}
	if _, err := lockfile.Load(lockfile.Beside(read.Path)); err != nil {
		return err
	}
	machine, classes := k.Machine(), map[string]*standing{}
	for _, class := range read.Classes {
		classes[class.Name] = &standing{isDue: true, hasVerdict: machine.Standing(read, class).Denial == nil}
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for name, class := range classes {
		old := k.classes[name]
		class.mustPass = old != nil && (old.failure != nil || old.mustPass)
		class.hasVerdict = class.hasVerdict && !class.mustPass
	}
	k.read, k.classes = read, classes
	k.interrupt()
	k.announce()
	return nil
}

func (k *keeper) announce() {
	close(k.changed)
	k.changed = make(chan struct{})
}

func (k *keeper) profile() *profile.Profile {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.read
}

// standing returns the profile to launch a class by, or a channel to wait on, or why it is refused. A class that the
// profile lacks is for the launch to refuse.
func (k *keeper) standing(name string) (read *profile.Profile, verifying <-chan struct{}, err error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	switch class := k.classes[name]; {
	case class == nil:
		return k.read, nil, nil
	case !class.hasVerdict:
		class.awaited = true
		return nil, k.changed, nil
	default:
		return k.read, nil, class.failure
	}
}

func (k *keeper) awaitVerdict(ctx context.Context, name string) error {
	for {
		_, verifying, err := k.standing(name)
		if verifying == nil {
			return err
		}
		select {
		case <-verifying:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// keep looks at the clock again and again, since a long timer would stand still while the host is suspended.
func (k *keeper) keep(ctx context.Context) {
	for pruned := (time.Time{}); ctx.Err() == nil; {
		round, interrupt := context.WithCancel(ctx)
		k.mutex.Lock()
		read, classes := k.read, k.classes
		k.interrupt = interrupt
		k.mutex.Unlock()

		for left := slices.Clone(read.Classes); len(left) > 0; left = left[1:] {
			k.sortByNeed(left, classes)
			k.renew(round, read, left[0], classes[left[0].Name])
		}
		if round.Err() == nil && time.Since(pruned) > pruneEvery {
			k.prune(round)
			pruned = time.Now()
		}
		select {
		case <-round.Done():
		case <-time.After(tick):
		}
		interrupt()
	}
}

// sortByNeed puts first the classes that a request is waiting for, and then the others that cannot be launched yet.
func (k *keeper) sortByNeed(classes []*profile.Class, kept map[string]*standing) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	rank := func(class *profile.Class) int {
		switch standing := kept[class.Name]; {
		case standing.hasVerdict:
			return 2
		case standing.awaited:
			return 0
		default:
			return 1
		}
	}
	slices.SortStableFunc(classes, func(a, b *profile.Class) int { return rank(a) - rank(b) })
}

// renew verifies a class if that is due. Only keep's goroutine changes a standing that is in use.
func (k *keeper) renew(ctx context.Context, read *profile.Profile, class *profile.Class, kept *standing) {
	if ctx.Err() != nil || time.Now().Before(kept.notBefore) {
		return
	}
	// A class that would be refused has no expiry, and so is due.
	if !kept.isDue && time.Until(k.Machine().Standing(read, class).Expires) > renewal {
		return
	}
	k.Log(class.Name + ": verifying")
	failure := k.verify(ctx, read, class)
	if ctx.Err() != nil {
		return
	}
	k.mutex.Lock()
	kept.hasVerdict, kept.mustPass, kept.failure, kept.isDue = true, false, failure, failure != nil
	k.announce()
	k.mutex.Unlock()
	if failure == nil {
		kept.pause = 0
		k.Log(class.Name + ": admitted")
		return
	}
	kept.pause = min(max(2*kept.pause, tick), longestPause)
	kept.notBefore = time.Now().Add(kept.pause)
	k.Log(fmt.Sprintf("%s: not admitted, so its tasks are refused; the next try is in %s", class.Name, kept.pause))
}

// verify returns the refusal that the class's requests are to get, or nil. The details are for the operator's log.
func (k *keeper) verify(ctx context.Context, read *profile.Profile, class *profile.Class) error {
	options := k.Verify
	options.Loaded, options.Class, options.Live = read, class.Name, true
	options.Engine, options.NoTargets = engines.Default(), true
	result, err := verify.Run(ctx, options)
	var details string
	switch standing := k.Machine().Standing(read, class); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		details = err.Error()
	case result.Exit != 0:
		details = result.Text(false)
	case standing.Denial != nil:
		details = standing.Denial.String()
	default:
		return nil
	}
	for line := range strings.Lines(strings.TrimSpace(details)) {
		k.Log(strings.TrimSuffix(line, "\n"))
	}
	return refusal{verdict.NotDemonstrated, verdict.HostCannot("the server's last verification of the class failed",
		"its log says why; correct that, and send it SIGHUP")}
}
