package broker

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandvet/sandvet/internal/spec"
)

// service is an API that the broker calls for the task. It adds the key and makes the TLS connection itself.
type service struct {
	name, header string
	base         *url.URL
	server       spec.Destination
	// key is read when it is first needed, and once for a task.
	key func() (*Key, error)
}

func servicesOf(policy spec.Egress, dir string) map[string]*service {
	services := map[string]*service{}
	for name, written := range policy.Services {
		if base, server, err := written.Endpoint(); err == nil {
			services[name] = &service{
				name: name, header: written.Header, base: base, server: server,
				key: sync.OnceValues(func() (*Key, error) { return ReadKey(dir, name, written) }),
			}
		}
	}
	return services
}

// serviceFor finds the service that a request calls. A client may send that to the broker as to a server or to a proxy.
func (b *Broker) serviceFor(request *http.Request) (*service, bool) {
	target := request.URL
	isToBroker := target.Host == "" || target.Scheme == "http" && target.Host == spec.BrokerAddress.String()
	name, _, _ := strings.Cut(strings.TrimPrefix(target.EscapedPath(), "/"), "/")
	called := b.services[name]
	return called, called != nil && isToBroker && strings.HasPrefix(target.Path, "/")
}

func (s *service) authorise(request *http.Request) Decision {
	// TRACE asks for the key back, and CONNECT for a way to another server.
	if slices.Contains([]string{http.MethodConnect, http.MethodTrace, "TRACK"}, strings.ToUpper(request.Method)) {
		return Malformed
	} else if !spec.IsPlainPath(request.URL.Path) {
		return OtherPath
	} else if _, err := s.key(); err != nil {
		return NoKey
	}
	return Allowed
}

// steering matches the headers with which a task could have a server route the request elsewhere, switch protocols, or
// send an answer in pieces or in an encoding that would hide the key from us.
var steering = regexp.MustCompile(`(?i)^(x[-_](forwarded|original|rewrite|envoy|override|http[-_](method|host|dest))` +
	`.*|x[-_](host|method[-_]override|url)|upgrade|connection|te|range|accept[-_](encoding|charset))$`)

// call sends one request over the connection that was checked for it, and follows no redirect. decision is a pointer
// because the reverse proxy panics to cut an answer off.
func (s *service) call(w http.ResponseWriter, request *http.Request, upstream net.Conn, decision *Decision) {
	defer taskOf(request.Context()).bePatient()()
	key, _ := s.key() // authorise has read it
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return upstream, nil },
		TLSClientConfig:   &tls.Config{ServerName: s.server.Name, RootCAs: key.roots, MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true, DisableCompression: true, TLSHandshakeTimeout: dialTimeout,
		MaxResponseHeaderBytes: longestHead,
	}
	proxy := httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { s.rewrite(r, key) },
		Transport:      screen{transport, key, func() { *decision = KeyEchoed }},
		ModifyResponse: s.redirectToBroker,
		// An error's own words can quote the answer.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err); isUntrusted {
				*decision = Untrusted
			} else if *decision == Allowed {
				*decision = BadAnswer
			}
			refuse(w, s.server.String(), *decision)
		},
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
	// An API may start its answer while the request is still being sent.
	_ = http.NewResponseController(w).EnableFullDuplex() // every HTTP/1 connection can
	proxy.ServeHTTP(w, request)
}

func (s *service) rewrite(r *httputil.ProxyRequest, key *Key) {
	target, prefix := *s.base, "/"+s.name
	target.Path += strings.TrimPrefix(r.In.URL.Path, prefix)
	target.RawPath = s.base.EscapedPath() + strings.TrimPrefix(r.In.URL.EscapedPath(), prefix)
	target.RawQuery = r.In.URL.RawQuery
	r.Out.URL, r.Out.Host, r.Out.Trailer = &target, "", nil
	maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool { return steering.MatchString(name) })
	r.Out.Header.Set("Accept-Encoding", "identity")
	r.Out.Header.Set(s.header, key.header)
}

// redirectToBroker lets the task follow a redirect that stays within the service. Any other is an ordinary request,
// which has no key, and needs its name to be allowed.
func (s *service) redirectToBroker(answer *http.Response) error {
	if next, err := answer.Location(); err == nil {
		location := next.String()
		rest, isWithin := strings.CutPrefix(location, s.base.String())
		if isWithin && (rest == "" || strings.ContainsAny(rest[:1], "/?#")) {
			location = spec.ServiceURL(s.name) + rest
		}
		answer.Header.Set("Location", location)
	}
	return nil
}

// screen lets through only the parts of an answer that it has searched for the key.
type screen struct {
	next   http.RoundTripper
	key    *Key
	echoed func()
}

func (s screen) RoundTrip(request *http.Request) (*http.Response, error) {
	// The request's own context has a hook that would pass each 1xx answer straight on.
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(request.Context(), cancel)
	answer, err := s.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	// Trailers are added to the original as its body ends.
	screened := *answer
	if s.isInHead(answer) {
		s.echoed()
		err = errEchoed
	} else {
		err = makeSearchable(&screened)
	}
	if err != nil {
		answer.Body.Close()
		return nil, err
	}
	screened.Trailer = nil
	screened.Body = &echoFilter{ReadCloser: screened.Body, echoes: s.key.echoes(), echoed: s.echoed}
	return &screened, nil
}

// makeSearchable undoes gzip, which some servers use unasked, and refuses any other encoding.
func makeSearchable(answer *http.Response) error {
	switch encoding := strings.ToLower(strings.Join(answer.Header.Values("Content-Encoding"), ",")); {
	case answer.StatusCode == http.StatusSwitchingProtocols:
	case encoding == "" || encoding == "identity" || answer.Body == http.NoBody:
		return nil
	case encoding == "gzip":
		unzipped, err := gzip.NewReader(answer.Body)
		answer.Body, answer.ContentLength = struct {
			io.Reader
			io.Closer
		}{unzipped, answer.Body}, -1
		answer.Header.Del("Content-Encoding")
		answer.Header.Del("Content-Length")
		return err
	}
	return errors.New("the answer cannot be searched")
}

// isInHead also looks for the key in another case, since Go changes that in a header's name.
func (s screen) isInHead(answer *http.Response) bool {
	head := fmt.Append(nil, map[string][]string(answer.Header))
	return s.key.echoes().areIn(head) || bytes.Contains(bytes.ToLower(head), []byte(strings.ToLower(s.key.secret)))
}
