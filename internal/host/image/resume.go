package image

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/sandvet/sandvet/internal/host/download"
	"github.com/sandvet/sandvet/internal/verdict"
)

const mostDownloads = 4

// longestStall is how long a registry may send nothing, before the download counts as broken off.
const longestStall = 20 * time.Second

var errBrokeOff = verdict.BadUsage(fmt.Sprintf("the download stalled or broke off %d times", mostDownloads),
	"check the network, and any proxy on the way, and try again")

// retries counts the tries at one download.
type retries struct {
	ctx   context.Context
	pause time.Duration
	made  int
}

// after waits, and returns nil if a download that ended with this error is to be tried again.
func (r *retries) after(err error) error {
	r.made++
	if !download.BrokeOff(err) || r.ctx.Err() != nil {
		return err
	} else if r.made >= mostDownloads {
		return errBrokeOff
	}
	select {
	case <-time.After(r.pause << (r.made - 1)):
		return nil
	case <-r.ctx.Done():
		return err
	}
}

// resuming is a blob that is asked for again when it breaks off. The library cannot ask for a range, so what was
// already read is passed over. Whoever reads it checks the digest of the whole.
type resuming struct {
	io.ReadCloser
	retries
	open func() (io.ReadCloser, error)
	// passedOn is how much our reader has had, and skip how much of that is yet to come again.
	passedOn, skip int64
	// failed is final.
	failed error
}

func (r *resuming) Read(buffer []byte) (n int, err error) {
	for n == 0 && r.failed == nil && len(buffer) > 0 {
		if r.skip > 0 {
			_, err = io.CopyN(io.Discard, r.ReadCloser, r.skip)
			r.skip = 0
		} else {
			n, err = r.ReadCloser.Read(buffer)
			r.passedOn += int64(n)
		}
		if err != nil {
			r.failed = r.reopen(err)
		}
	}
	return n, r.failed
}

func (r *resuming) reopen(cause error) error {
	if err := r.after(cause); err != nil {
		return err
	}
	again, err := retry(&r.retries, r.open)
	if err != nil {
		return err
	}
	r.Close()
	r.ReadCloser, r.skip = again, r.passedOn
	return nil
}

// retry calls try until it works, or until its error is final.
func retry[T any](r *retries, try func() (T, error)) (T, error) {
	for {
		value, err := try()
		if err == nil {
			return value, nil
		} else if err := r.after(err); err != nil {
			return value, err
		}
	}
}
