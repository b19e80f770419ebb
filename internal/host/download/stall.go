package download

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// ErrStalled is the error of a request that Impatient ended.
var ErrStalled = errors.New("the download stalled")

// Impatient ends a request whose answer has stopped coming. The time in which nobody is reading does not count.
type Impatient struct {
	Next  http.RoundTripper
	Limit time.Duration
}

// RoundTrip watches a download, and passes any other request on.
func (t Impatient) RoundTrip(request *http.Request) (*http.Response, error) {
	// A server may well take long over an upload.
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		return t.Next.RoundTrip(request)
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &watchedBody{ctx: ctx, cancel: cancel, limit: t.Limit}
	body.timer = time.AfterFunc(t.Limit, func() { cancel(ErrStalled) })
	response, err := t.Next.RoundTrip(request.WithContext(ctx))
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
	if err != nil && errors.Is(context.Cause(b.ctx), ErrStalled) {
		return ErrStalled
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
