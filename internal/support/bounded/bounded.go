// Package bounded puts an end to waits that no context reaches, such as one in a system call or in a library.
package bounded

import (
	"context"
	"time"
)

// grace lets work that does heed its context finish tidily.
const grace = 2 * time.Second

// Call returns what work does, or gives up on it shortly after the context has ended. The work then goes on unseen, so
// it must share nothing with its caller but its result.
func Call[T any](ctx context.Context, work func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := work()
		done <- result{value, err}
	}()
	select {
	case ended := <-done:
		return ended.value, ended.err
	case <-ctx.Done():
	}
	select {
	case ended := <-done:
		return ended.value, ended.err
	case <-time.After(grace):
		return *new(T), context.Cause(ctx)
	}
}
