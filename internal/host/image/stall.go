package image

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// longestStall is how long a registry may send nothing, before the download counts as broken off.
const longestStall = 20 * time.Second

var errStalled = errors.New("the download stalled")

// impatient ends a request whose answer has stopped coming. The time in which nobody is reading does not count.
type impatient struct {
	next  http.RoundTripper
	limit time.Duration
}

func (t impatient) RoundTrip(request *http.Request) (*http.Response, error) {
	// A registry may well take long over an upload.
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		return t.next.RoundTrip(request)
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &watchedBody{ctx: ctx, cancel: cancel, limit: t.limit}
	body.timer = time.AfterFunc(t.limit, func() { cancel(errStalled) })
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err = body.settle(err); err != nil {
		cancel(nil)
		return nil, err
	}
	body.ReadCloser, response.Body = response.Body, body
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	limit  time.Duration
}

// settle stops the timer, and says so if that is what caused an error.
func (b *watchedBody) settle(err error) error {
	b.timer.Stop()
	if err != nil && errors.Is(context.Cause(b.ctx), errStalled) {
		return errStalled
	}
	return err
}

func (b *watchedBody) Read(buffer []byte) (int, error) {
	b.timer.Reset(b.limit)
	n, err := b.ReadCloser.Read(buffer)
	return n, b.settle(err)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
