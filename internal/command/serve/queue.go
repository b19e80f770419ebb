package serve

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/sandvet/sandvet/internal/profile"
)

// queue holds complete requests until their class is verified and a slot for a task is free.
type queue struct {
	bounds     Bounds
	reverifier *reverifier
	// slots has one for each task that may run, and gives them out in the order in which they were asked for.
	slots   *semaphore.Weighted
	waiting atomic.Int64
}

func newQueue(bounds Bounds, reverifier *reverifier) *queue {
	return &queue{bounds: bounds, reverifier: reverifier, slots: semaphore.NewWeighted(int64(bounds.Tasks))}
}

// await waits until a task of the class may start, and returns the profile to launch it from. The task keeps its slot
// until release is called.
func (q *queue) await(ctx context.Context, class string) (_ *profile.Profile, release func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, q.bounds.Wait,
		busy(fmt.Sprintf("the request waited for %s, which is the server's --wait", q.bounds.Wait), "ask again later"))
	defer cancel()
	// Check the class again after getting a slot, since it may have changed or failed during the wait.
	for hasSlot := false; ; hasSlot = !hasSlot {
		current, verifying, err := q.reverifier.admission(class)
		switch {
		case hasSlot && verifying == nil && err == nil:
			return current, sync.OnceFunc(func() { q.slots.Release(1) }), nil
		case hasSlot:
			q.slots.Release(1)
		case err != nil:
			return nil, nil, err
		default:
			if err := q.acquireSlot(ctx, class, verifying != nil); err != nil {
				return nil, nil, err
			}
		}
	}
}

// acquireSlot waits for the class's verdict and then for a free slot. It refuses a request that would have to wait when
// the queue is full.
func (q *queue) acquireSlot(ctx context.Context, class string, isVerifying bool) error {
	if !isVerifying {
		if acquired := q.slots.TryAcquire(1); acquired {
			return nil
		}
	}
	defer q.waiting.Add(-1)
	if q.waiting.Add(1) > int64(q.bounds.Queue) {
		return busy(fmt.Sprintf("the queue is full: the server's --queue is %d, and its --tasks %d",
			q.bounds.Queue, q.bounds.Tasks), "ask again later")
	}
	if err := q.reverifier.awaitVerdict(ctx, class); err != nil {
		return err
	}
	if err := q.slots.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	return nil
}
