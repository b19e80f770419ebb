package download

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func get(ctx context.Context, client Client, address string) (text string, err error) {
	err = client.Get(ctx, testkit.Must(url.Parse(address)), func(content io.Reader) error {
		data, err := io.ReadAll(content)
		text = string(data)
		return err
	})
	return text, err
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

// halfWay sends the start of a file, and then fails in the given way.
func halfWay(fail http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "5")
		testkit.Must(io.WriteString(w, "wh"))
		testkit.Check(http.NewResponseController(w).Flush())
		fail(w, r)
	}
}

func stall(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func reset(w http.ResponseWriter, _ *http.Request) {
	connection, _, err := http.NewResponseController(w).Hijack()
	testkit.Check(err)
	testkit.Check(errors.Join(connection.(*net.TCPConn).SetLinger(0), connection.Close()))
}

func TestAFailureThatMayPassIsTriedAgain(t *testing.T) {
	for name, each := range map[string]struct {
		fail          http.HandlerFunc
		want          string
		http2, stalls bool
	}{
		"408":                  {fail: status(408), want: "HTTP 408"},
		"429":                  {fail: status(429), want: "HTTP 429"},
		"500":                  {fail: status(500), want: "HTTP 500"},
		"503":                  {fail: status(503), want: "HTTP 503"},
		"no answer":            {fail: hangUp, want: "cannot be fetched: EOF"},
		"a reset":              {fail: reset, want: "connection reset"},
		"a reset half way":     {fail: halfWay(reset), want: "connection reset"},
		"a cut body":           {fail: halfWay(hangUp), want: "was cut short"},
		"a cut body of HTTP/2": {fail: halfWay(hangUp), want: "stream error", http2: true},
		"a stall":              {fail: stall, want: "cannot be fetched: the download stalled", stalls: true},
		"a stall half way":     {fail: halfWay(stall), want: "was cut short: the download stalled", stalls: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var failuresLeft atomic.Int64
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if failuresLeft.Add(-1) >= 0 {
					each.fail(w, r)
					return
				}
				testkit.Must(io.WriteString(w, "whole"))
			}))
			server.Config.SetKeepAlivesEnabled(each.http2) // on a used connection, net/http tries again itself
			server.EnableHTTP2 = each.http2
			if each.http2 {
				server.StartTLS()
			} else {
				server.Start()
			}
			defer server.Close()
			client := Client{Transport: server.Client().Transport, Pause: time.Millisecond}
			if each.stalls {
				client.Stall = 500 * time.Millisecond
			}

			failuresLeft.Store(1)
			assert.Equal(t, testkit.Must(get(t.Context(), client, server.URL)), "whole")

			failuresLeft.Store(mostTries)
			_, err := get(t.Context(), client, server.URL)
			assert.ErrorContains(t, err, each.want)
			assert.ErrorContains(t, err, "tried 4 times")
		})
	}
}

// answering is a transport with no network behind it.
type answering func() (*http.Response, error)

func (a answering) RoundTrip(*http.Request) (*http.Response, error) { return a() }

// The clock in these tests is not a real one.
func TestThePausesAreBounded(t *testing.T) {
	const usual = (1 + 2 + 4) * time.Second
	for name, each := range map[string]struct {
		status     int
		retryAfter string
		err        error
		want       time.Duration
	}{
		"401":                  {status: 401},
		"403":                  {status: 403},
		"404":                  {status: 404, retryAfter: "5"},
		"502":                  {status: 502, want: usual},
		"a wait that is asked": {status: 429, retryAfter: "5", want: 15 * time.Second},
		"an endless wait":      {status: 429, retryAfter: "99999999999999999999", want: 3 * longestPause},
		"a date":               {status: 503, retryAfter: "Fri, 01 Jan 2100 00:00:00 GMT", want: usual},
		"nobody listens":       {err: &net.OpError{Op: "dial", Err: errors.New("refused")}, want: usual},
		"a slow name server":   {err: &net.OpError{Op: "dial", Err: &net.DNSError{IsTimeout: true}}, want: usual},
		"an unknown name":      {err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, err := get(t.Context(), Client{Transport: answering(func() (*http.Response, error) {
				if each.err != nil {
					return nil, each.err
				}
				header := http.Header{"Retry-After": {each.retryAfter}}
				return &http.Response{StatusCode: each.status, Header: header, Body: http.NoBody}, nil
			})}, "https://mirror.invalid/")
			assert.Check(t, err != nil, name)
			assert.Check(t, is.Equal(time.Since(began), each.want), name)
		})
	}
}

func TestAPauseEndsWithTheContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	client := Client{Pause: time.Hour, Transport: answering(func() (*http.Response, error) { return nil, io.EOF })}
	_, err := get(ctx, client, "https://mirror.invalid/")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestABadCertificateIsFinal(t *testing.T) {
	server := httptest.NewUnstartedServer(status(http.StatusOK))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := get(t.Context(), Client{Transport: &http.Transport{}, Pause: time.Millisecond}, server.URL)
	assert.ErrorContains(t, err, "certificate")
	assert.Check(t, !mayPass(err))
}
