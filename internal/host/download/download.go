// Package download gets a file over a network that sometimes fails. It checks nothing: the caller compares the file
// with a digest afterwards, so a file that does not match is never asked for again.
package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	mostTries = 4
	// longestPause limits what a server may ask for with Retry-After.
	longestPause = 30 * time.Second
)

// Client downloads through a transport. Only tests set its times.
type Client struct {
	Transport http.RoundTripper
	// Pause is the first wait between two tries, which then doubles. The default is a second.
	Pause time.Duration
	// Stall is how long a server may send nothing. The default is a minute, since a mirror may get the file first.
	Stall time.Duration
}

// Refusal is any answer but 200.
type Refusal struct {
	Status     int
	retryAfter time.Duration
}

func (r *Refusal) Error() string { return fmt.Sprintf("was refused with HTTP %d", r.Status) }

// IsNotFound reports whether the server answered 404.
func IsNotFound(err error) bool {
	refusal, isRefusal := errors.AsType[*Refusal](err)
	return isRefusal && refusal.Status == http.StatusNotFound
}

// Get calls take with the file's content, and starts again after a failure that may pass. So take may be called several
// times, and must drop what it had. An error reads on from the file's name, and never has the address, which may hold a
// password.
func (c Client) Get(ctx context.Context, address *url.URL, take func(content io.Reader) error) error {
	for try := 1; ; try++ {
		err := c.getOnce(ctx, address, take)
		if !mayPass(err) || ctx.Err() != nil {
			return err
		} else if try == mostTries {
			return fmt.Errorf("%w (tried %d times)", err, mostTries)
		}
		pause := cmp.Or(c.Pause, time.Second) << (try - 1)
		if refusal, isRefusal := errors.AsType[*Refusal](err); isRefusal {
			pause = max(pause, refusal.retryAfter)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w, and was not tried again: %w", err, context.Cause(ctx))
		}
	}
}

func (c Client) getOnce(ctx context.Context, address *url.URL, take func(content io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return errors.New("cannot be asked for")
	}
	client := http.Client{Transport: Impatient{c.Transport, cmp.Or(c.Stall, time.Minute)}}
	response, err := client.Do(request)
	if err != nil {
		// The outer error repeats the address.
		return fmt.Errorf("cannot be fetched: %w", cmp.Or(context.Cause(ctx), errors.Unwrap(err)))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32) // a date gets the usual pause
		return &Refusal{response.StatusCode, min(time.Duration(seconds)*time.Second, longestPause)}
	}
	if err := take(response.Body); err != nil {
		return fmt.Errorf("was cut short: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// mayPass reports whether another try could end differently. A bad certificate or an unknown host name is final.
func mayPass(err error) bool {
	if refusal, isRefusal := errors.AsType[*Refusal](err); isRefusal {
		return refusal.Status >= http.StatusInternalServerError ||
			refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusRequestTimeout
	}
	if lookup, isLookup := errors.AsType[*net.DNSError](err); isLookup {
		return !lookup.IsNotFound
	}
	if network, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		return network.Op != "remote error" // that is a TLS alert
	}
	slow, canTimeOut := errors.AsType[net.Error](err)
	return BrokeOff(err) || errors.Is(err, io.EOF) || canTimeOut && slow.Timeout()
}

// BrokeOff reports whether a connection was lost half way through an answer.
func BrokeOff(err error) bool {
	network, isNetwork := errors.AsType[*net.OpError](err)
	// HTTP/2 has no public type for these two.
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ErrStalled) || isNetwork && network.Op == "read" ||
		err != nil && (strings.Contains(err.Error(), "stream error") || strings.Contains(err.Error(), "GOAWAY"))
}
