package image

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/sandvet/sandvet/internal/host/download"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

type registryStore struct {
	reference name.Reference
	// puller is made at its first use, so that a command that only parses a reference reads no certificate.
	puller func() (*remote.Puller, error)
	pause  time.Duration
}

func newRegistryStore(reference string, options Options) (*registryStore, error) {
	const fix = "write REGISTRY/NAME:TAG, oci:PATH[:TAG] or docker-archive:PATH"
	parsed, err := name.ParseReference(reference)
	if strings.Contains(reference, "@") || strings.Contains(reference, "://") {
		// Not repeated, since it may be user:password@host.
		return nil, verdict.BadUsage(
			"an image reference has no scheme and no credentials, and a digest is sha256: with 64 hex digits", fix)
	} else if err != nil {
		return nil, verdict.BadUsage(fmt.Sprintf("%q is not an image reference", reference), fix)
	}
	if beside, err := name.ParseReference(options.InsecureBeside); err == nil {
		options.Insecure = options.Insecure || beside.Context().Registry == parsed.Context().Registry
	}
	if options.Insecure {
		parsed, _ = name.ParseReference(reference, name.Insecure)
	}
	puller := sync.OnceValues(func() (*remote.Puller, error) {
		settings, err := settingsFor(parsed, options)
		if err != nil {
			return nil, err
		}
		return remote.NewPuller(settings...)
	})
	return &registryStore{parsed, puller, cmp.Or(options.backoff, time.Second)}, nil
}

func settingsFor(reference name.Reference, options Options) ([]remote.Option, error) {
	base, err := transportFor(reference.Context().RegistryStr(), options)
	if err != nil {
		return nil, err
	}
	guard := guarded{next: download.Impatient{Next: base, Limit: cmp.Or(options.stall, longestStall)}}
	if options.Insecure {
		guard.plain = reference.Context().RegistryStr()
	}
	settings := []remote.Option{
		remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(guard),
		remote.WithUserAgent("sandvet"),
	}
	if options.backoff > 0 {
		settings = append(settings,
			remote.WithRetryBackoff(remote.Backoff{Duration: options.backoff, Factor: 1, Steps: 3}))
	}
	return settings, nil
}

func (r *registryStore) get(ctx context.Context, reference name.Reference) (*remote.Descriptor, error) {
	puller, err := r.puller()
	if err != nil {
		return nil, err
	}
	tries := &retries{ctx: ctx, pause: r.pause}
	return retry(tries, func() (*remote.Descriptor, error) { return puller.Get(ctx, reference) })
}

// tagged hashes the manifest itself: a HEAD request would only repeat a header that nothing vouches for.
func (r *registryStore) tagged(ctx context.Context) (string, error) {
	descriptor, err := r.get(ctx, r.reference)
	if err != nil {
		return "", err
	}
	return spec.DigestOf(descriptor.Manifest), nil
}

func (r *registryStore) manifest(ctx context.Context, digest string) (io.ReadCloser, error) {
	descriptor, err := r.get(ctx, r.reference.Context().Digest(digest))
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(descriptor.Manifest)), nil
}

func (r *registryStore) blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	puller, err := r.puller()
	if err != nil {
		return nil, err
	}
	layer, err := puller.Layer(ctx, r.reference.Context().Digest(digest))
	if err != nil {
		return nil, err
	}
	stream := &resuming{retries: retries{ctx: ctx, pause: r.pause}, open: layer.Compressed}
	if stream.ReadCloser, err = retry(&stream.retries, stream.open); err != nil {
		return nil, err
	}
	return stream, nil
}

const (
	mostRedirects = 10
	fixTrust      = "serve the registry over HTTPS, with a certificate that this host trusts, " +
		"or whose authority is in " + dockerCertificates
	fixPlain    = "; or give lock, cluster init or verify --insecure-registry"
	fixRedirect = "correct the registry's storage settings, or copy the image to an OCI layout and name that"
)

var (
	errPlainHTTP    = errors.New("plain HTTP is allowed only on loopback")
	errRedirectLoop = verdict.BadUsage(fmt.Sprintf("the registry redirected it more than %d times", mostRedirects),
		fixRedirect)
)

// guarded stops two things that the library does. It falls back to plain HTTP on private addresses, where anyone on
// the path could choose the digest that gets pinned, and read the credentials. And it follows redirects without end.
type guarded struct {
	next http.RoundTripper
	// plain is the one host that the user has allowed plain HTTP for, if any.
	plain string
}

func (t guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	mayBePlain := sys.IsLoopback(request.URL.Hostname()) || request.URL.Host == t.plain
	if request.URL.Scheme != "https" && !mayBePlain {
		return nil, errPlainHTTP
	}
	if redirectsBefore(request) > mostRedirects {
		return nil, errRedirectLoop
	}
	return t.next.RoundTrip(request)
}

func redirectsBefore(request *http.Request) (count int) {
	for ; request != nil && request.Response != nil; request = request.Response.Request {
		count++
	}
	return count
}

// explainForeign words an error from a library or the system.
func explainForeign(err error) *verdict.Error {
	// This comes first, since the library goes on to try plain HTTP, whose failure says less.
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return verdict.BadUsage("the connection failed: "+untrusted.Error(), fixTrust)
	}
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusNotFound:
			return verdict.BadUsage("the registry does not have it",
				"check the name and the tag; if a locked digest was deleted, run `sandvet lock`")
		case http.StatusUnauthorized, http.StatusForbidden:
			return verdict.BadUsage("the registry refused access",
				"check the name, and run `docker login`; sudo hides your credentials unless you pass "+
					"DOCKER_CONFIG through it")
		default:
			return verdict.BadUsage(fmt.Sprintf("the registry answered %d %s", refusal.StatusCode,
				http.StatusText(refusal.StatusCode)), "try again once it is healthy")
		}
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return verdict.BadUsage("the registry cannot be reached: "+network.Err.Error(),
			"check its address and the network")
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		if strings.HasPrefix(request.Err.Error(), "SSRF protection") { // the library has no type for it
			return verdict.BadUsage("the registry redirected it to a private address, which is followed only by name",
				fixRedirect)
		}
		if errors.Is(err, http.ErrSchemeMismatch) || errors.Is(err, errPlainHTTP) {
			return verdict.BadUsage("the connection failed: "+request.Err.Error(), fixTrust+fixPlain)
		}
		// The URL is left out: after a redirect it can hold a signed token.
		return verdict.BadUsage("the connection failed: "+request.Err.Error(), fixTrust)
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return verdict.HostCannot("the disk is full", "free some space, or choose another --state folder")
	}
	return verdict.BadUsage(err.Error(), "check that the image is whole, and build or push it again if not")
}
