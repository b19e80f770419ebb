package serve

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sandvet/sandvet/internal/profile"
)

// queue holds requests that have wholly arrived, until their class is verified and there is room for a task.
type queue struct {
	bounds Bounds
	keeper *keeper
	// running has a token for each task. Go serves a channel's senders in the order in which they came.
	running chan struct{}
	waiting atomic.Int64
}

func newQueue(bounds Bounds, keeper *keeper) *queue {
	return &queue{bounds: bounds, keeper: keeper, running: make(chan struct{}, bounds.Tasks)}
}

// await returns the profile to launch by, and holds a task's place until leave is called.
func (q *queue) await(ctx context.Context, class string) (_ *profile.Profile, leave func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, q.bounds.Wait,
		busy(fmt.Sprintf("the request waited for %s, which is the server's --wait", q.bounds.Wait), "ask again later"))
	defer cancel()
	// The class is looked at again once there is room, since it may have changed or failed meanwhile.
	for hasPlace := false; ; hasPlace = !hasPlace {
		read, verifying, err := q.keeper.standing(class)
		switch {
		case hasPlace && verifying == nil && err == nil:
			return read, sync.OnceFunc(func() { <-q.running }), nil
		case hasPlace:
			<-q.running
		case err != nil:
			return nil, nil, err
		default:
			if err := q.takePlace(ctx, class, verifying != nil); err != nil {
				return nil, nil, err
			}
		}
	}
}

func (q *queue) takePlace(ctx context.Context, class string, isVerifying bool) error {
	if !isVerifying {
		select {
		case q.running <- struct{}{}:
			return nil
		default:
		}
	}
	defer q.waiting.Add(-1)
	if q.waiting.Add(1) > int64(q.bounds.Queue) {
		return busy(fmt.Sprintf("the queue is full: the server's --queue is %d, and its --tasks %d",
			q.bounds.Queue, q.bounds.Tasks), "ask again later")
	}
	if err := q.keeper.awaitVerdict(ctx, class); err != nil {
		return err
	}
	select {
	case q.running <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
