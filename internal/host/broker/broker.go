// Package broker is a task's one way out: an HTTP proxy, outside the sandbox, that denies by default. It authorises a
// name before it resolves it, and checks the address that it then dials. Start with Serve.
package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
)

// Outside is how the broker reaches the world. Only tests and fixtures give it another than the host's.
type Outside struct {
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, address netip.AddrPort) (net.Conn, error)
	// Own lists this host's addresses, with any of these that it would deliver to itself.
	Own func(among []netip.Addr) ([]netip.Addr, error)
	// Dir is where the paths of services' files start from. Where it is empty, none is read.
	Dir string
}

// Broker serves one task.
type Broker struct {
	policy   spec.Egress
	outside  Outside
	ledger   ledger
	services map[string]*service
	// bytesLeft goes below zero once the cap has cut something.
	bytesLeft, open atomic.Int64

	server *http.Server
	// ended cancels all that is in flight, and handlers waits for it.
	ended    context.Context
	end      context.CancelFunc
	handlers sync.WaitGroup
	closing  sync.Mutex
}

const (
	longestHead = 64 << 10
	dialTimeout = 15 * time.Second
)

// Serve answers on a listener until Close.
func Serve(listener net.Listener, policy spec.Egress, outside Outside) *Broker {
	b := &Broker{policy: policy, outside: outside, services: servicesOf(policy, outside.Dir)}
	b.bytesLeft.Store(int64(policy.Bytes))
	b.ended, b.end = context.WithCancel(context.Background())
	// What a task sends must reach no log.
	b.server = &http.Server{
		Handler: b, MaxHeaderBytes: longestHead, DisableGeneralOptionsHandler: true,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	b.server.BaseContext = func(net.Listener) context.Context { return b.ended }
	// The context must stay the server's own: only then is a response that was cut short aborted, and not ended as if
	// whole.
	b.server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, taskKey{}, conn)
	}
	b.handlers.Go(func() { _ = b.server.Serve(cappedListener{listener, b}) }) // it ends with Close
	return b
}

// Close cuts every connection, and returns what the task did.
func (b *Broker) Close() *Record {
	b.closing.Lock()
	b.end()
	b.closing.Unlock()
	b.server.Close()
	b.handlers.Wait()
	return b.ledger.record()
}

// enter counts a request in, unless Close has begun.
func (b *Broker) enter() bool {
	b.closing.Lock()
	defer b.closing.Unlock()
	if b.ended.Err() == nil {
		b.handlers.Add(1)
	}
	return b.ended.Err() == nil
}

func (b *Broker) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if open := b.enter(); !open {
		return
	}
	defer b.handlers.Done()
	called, isCall := b.serviceFor(request)
	var wanted spec.Destination
	var decision Decision
	if isCall {
		wanted, decision = called.server, called.authorise(request)
	} else {
		wanted, decision = b.authorise(request)
	}
	name := wanted.String()
	if wanted.Name == "" {
		name = unnamed
	}
	var upstream *meteredConn
	if decision == Allowed {
		upstream, decision = b.connect(request.Context(), wanted)
	}
	if decision != Allowed {
		b.ledger.add(name, decision, nil)
		refuse(w, name, decision)
		return
	}
	defer func() {
		upstream.Close()
		b.ledger.add(name, b.howItEnded(request.Context(), decision, upstream), upstream)
	}()
	switch {
	case isCall:
		called.call(w, request, upstream, &decision)
	case request.Method == http.MethodConnect:
		decision = tunnel(w, taskOf(request.Context()), wanted.Name, upstream)
	default:
		forward(w, request, upstream)
	}
}

func refuse(w http.ResponseWriter, destination string, decision Decision) {
	status := http.StatusForbidden
	if slices.Contains([]Decision{Unreachable, NoKey, Untrusted, BadAnswer, KeyEchoed}, decision) {
		status = http.StatusBadGateway
	}
	w.Header().Set("Connection", "close")
	http.Error(w, fmt.Sprintf("sandvet's broker refused %s: %s", destination, decision), status)
}

func (b *Broker) howItEnded(ctx context.Context, decision Decision, upstream *meteredConn) Decision {
	switch {
	case upstream.cut.Load():
		return OverBytes
	case taskOf(ctx).stalled.Load():
		return Stalled
	default:
		return decision
	}
}

// authorise reads only the request line. A Host header never decides anything.
func (b *Broker) authorise(request *http.Request) (spec.Destination, Decision) {
	authority := request.URL.Host
	if request.Method != http.MethodConnect {
		if request.URL.Scheme != "http" {
			return spec.Destination{}, Malformed
		} else if request.URL.Port() == "" {
			authority += ":80"
		}
	}
	wanted, err := spec.ParseDestination(authority)
	switch {
	case errors.Is(err, spec.ErrAddressLiteral):
		return literal(authority), AddressLiteral
	case err != nil:
		return wanted, Malformed
	case !b.policy.Allows(wanted):
		return wanted, NotAllowed
	}
	return wanted, Allowed
}

// literal returns an address in the form that the record has, or nothing for one that is written in an odd way.
func literal(authority string) spec.Destination {
	address, err := netip.ParseAddrPort(authority)
	if err != nil {
		return spec.Destination{}
	}
	name, _ := strings.CutSuffix(netip.AddrPortFrom(address.Addr().WithZone(""), 0).String(), ":0")
	return spec.Destination{Name: name, Port: address.Port()}
}

// connect looks the name up once, and dials only the addresses that it has checked.
func (b *Broker) connect(ctx context.Context, wanted spec.Destination) (*meteredConn, Decision) {
	// A name that is looked up has left the machine too.
	if left := b.bytesLeft.Add(-int64(len(wanted.Name))); left <= 0 {
		return nil, OverBytes
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addresses, err := b.outside.Resolve(ctx, wanted.Name)
	own, ownErr := b.outside.Own(addresses)
	if err != nil || ownErr != nil {
		return nil, Unreachable
	}
	if decision := b.judge(wanted, addresses, own); decision != Allowed {
		return nil, decision
	}
	for i, address := range addresses {
		// Each gets its share of the time, so that one that never answers does not use it all.
		attempt, cancel := context.WithTimeout(ctx, max(dialTimeout/time.Duration(len(addresses)-i), 2*time.Second))
		conn, err := b.outside.Dial(attempt, netip.AddrPortFrom(address.Unmap(), wanted.Port))
		cancel()
		if err == nil {
			return &meteredConn{Conn: conn, left: &b.bytesLeft}, Allowed
		}
	}
	return nil, Unreachable
}

// forward passes one plain request on, over the connection that was checked for it. It follows no redirect: the task
// does, and is asked again.
func forward(w http.ResponseWriter, request *http.Request, upstream net.Conn) {
	proxy := httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			// After an upgrade, the task could ask the same server for any other name.
			r.Out.Header.Del("Upgrade")
			r.Out.Header.Del("Connection")
		},
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return upstream, nil },
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: longestHead,
		},
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
	proxy.ServeHTTP(w, request)
}
