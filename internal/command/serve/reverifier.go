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
	// renewBefore is how long before a receipt expires its class is verified again. That comes to once a day.
	renewBefore = 12 * time.Hour
	// maxBackoff limits the wait after a failed verification, which doubles with each failure.
	maxBackoff = time.Hour
	pruneEvery = time.Hour
)

// checkInterval is how often receipts are checked, and the first backoff. Tests shorten it.
var checkInterval = time.Minute

// reverifier holds the current profile, and verifies each class again before its receipt expires. It can only refuse
// more than a launch's own checks do: a task needs a valid receipt, and this server's last verification of its class
// must not have failed.
type reverifier struct {
	Options

	mutex   sync.Mutex
	current *profile.Profile
	classes map[string]*classState
	// changed is closed and replaced whenever the profile or a verdict changes.
	changed chan struct{}
	// cancelRound stops the verifications of a profile that has been replaced.
	cancelRound context.CancelFunc
}

// classState is what the server knows about the verification of one class.
type classState struct {
	// hasVerdict is true once the class, as the profile now has it, has a receipt or has been verified.
	hasVerdict bool
	// failure is the refusal that its requests get. It is nil if the class was admitted.
	failure error
	// failedBeforeReload means that the class must be verified again before a launch, even if it has a receipt.
	failedBeforeReload bool
	// isAwaited says that a request is waiting for the verdict.
	isAwaited bool
	// isDue means that the class is to be verified whatever its receipt says, but not before notBefore.
	isDue     bool
	notBefore time.Time
	backoff   time.Duration
}

func newReverifier(options Options) *reverifier {
	return &reverifier{Options: options, changed: make(chan struct{}), cancelRound: func() {}}
}

// load reads the profile from its file, makes it the current one, and marks every class for verification. A class with
// a valid receipt can still be launched meanwhile, unless its last verification failed.
func (r *reverifier) load() error {
	loaded, err := profile.Load(r.Verify.Profile)
	if err != nil {
		return err
	}
	if err := requireTrusted(loaded.Path); err != nil {
		return err
	}
	if _, err := lockfile.Load(lockfile.Beside(loaded.Path)); err != nil {
		return err
	}
	machine, classes := r.Machine(), map[string]*classState{}
	for _, class := range loaded.Classes {
		classes[class.Name] = &classState{isDue: true, hasVerdict: machine.Standing(loaded, class).Denial == nil}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for name, class := range classes {
		old := r.classes[name]
		class.failedBeforeReload = old != nil && (old.failure != nil || old.failedBeforeReload)
		class.hasVerdict = class.hasVerdict && !class.failedBeforeReload
	}
	r.current, r.classes = loaded, classes
	r.cancelRound()
	r.notifyWaiters()
	return nil
}

// notifyWaiters wakes the requests that are waiting for a verdict. The caller must hold the mutex.
func (r *reverifier) notifyWaiters() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// profile returns the current profile.
func (r *reverifier) profile() *profile.Profile {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.current
}

// admission says whether a class may be launched now. It returns the profile to launch it from, or a channel to wait on
// while it has no verdict, or its refusal. An unknown class gets the profile, and the launch then refuses it.
func (r *reverifier) admission(name string) (loaded *profile.Profile, verifying <-chan struct{}, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	switch class := r.classes[name]; {
	case class == nil:
		return r.current, nil, nil
	case !class.hasVerdict:
		class.isAwaited = true
		return nil, r.changed, nil
	default:
		return r.current, nil, class.failure
	}
}

// awaitVerdict waits until a class has a verdict. It returns nil if the class was admitted.
func (r *reverifier) awaitVerdict(ctx context.Context, name string) error {
	for {
		_, verifying, err := r.admission(name)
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

// run verifies the classes that are due and prunes the state folder, until ctx is cancelled. It checks the clock at
// short intervals, because a long timer stops while the host is suspended.
func (r *reverifier) run(ctx context.Context) {
	for pruned := (time.Time{}); ctx.Err() == nil; {
		round, cancelRound := context.WithCancel(ctx)
		r.mutex.Lock()
		loaded, classes := r.current, r.classes
		r.cancelRound = cancelRound
		r.mutex.Unlock()

		for left := slices.Clone(loaded.Classes); len(left) > 0; left = left[1:] {
			r.sortByUrgency(left, classes)
			r.renew(round, loaded, left[0], classes[left[0].Name])
		}
		if round.Err() == nil && time.Since(pruned) > pruneEvery {
			r.prune(round)
			pruned = time.Now()
		}
		select {
		case <-round.Done():
		case <-time.After(checkInterval):
		}
		cancelRound()
	}
}

// sortByUrgency puts first the classes that a request is waiting for, and then the others that have no verdict.
func (r *reverifier) sortByUrgency(classes []*profile.Class, states map[string]*classState) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	rank := func(class *profile.Class) int {
		switch state := states[class.Name]; {
		case state.hasVerdict:
			return 2
		case state.isAwaited:
			return 0
		default:
			return 1
		}
	}
	slices.SortStableFunc(classes, func(a, b *profile.Class) int { return rank(a) - rank(b) })
}

// renew verifies a class if that is due, and records the verdict. Only run's goroutine changes the verdict or the
// schedule in a classState that is in use, so renew reads them without the mutex.
func (r *reverifier) renew(ctx context.Context, loaded *profile.Profile, class *profile.Class, state *classState) {
	if ctx.Err() != nil || time.Now().Before(state.notBefore) {
		return
	}
	// A class that would be refused has no expiry, and so is due.
	if !state.isDue && time.Until(r.Machine().Standing(loaded, class).Expires) > renewBefore {
		return
	}
	r.Log(class.Name + ": verifying")
	failure := r.verify(ctx, loaded, class)
	if ctx.Err() != nil {
		return
	}
	r.mutex.Lock()
	state.hasVerdict, state.failedBeforeReload, state.failure, state.isDue = true, false, failure, failure != nil
	r.notifyWaiters()
	r.mutex.Unlock()
	if failure == nil {
		state.backoff = 0
		r.Log(class.Name + ": admitted")
		return
	}
	state.backoff = min(max(2*state.backoff, checkInterval), maxBackoff)
	state.notBefore = time.Now().Add(state.backoff)
	r.Log(fmt.Sprintf("%s: not admitted, so its tasks are refused; the next try is in %s", class.Name, state.backoff))
}

// verify runs a live verification of a class, and returns nil or the refusal that its requests are to get. The details
// of a failure go only to the operator's log.
func (r *reverifier) verify(ctx context.Context, loaded *profile.Profile, class *profile.Class) error {
	options := r.Verify
	options.Loaded, options.Class, options.Live = loaded, class.Name, true
	options.Engine, options.NoTargets = engines.Default(), true
	result, err := verify.Run(ctx, options)
	var details string
	switch standing := r.Machine().Standing(loaded, class); {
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
		r.Log(strings.TrimSuffix(line, "\n"))
	}
	return refusal{verdict.NotDemonstrated, verdict.HostCannot("the server's last verification of the class failed",
		"its log says why; correct that, and send it SIGHUP")}
}
