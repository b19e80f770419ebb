package image

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/compression"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

type entry = testkit.Entry

// testRegistry is the library's own, with a hook that can answer in its place.
type testRegistry struct {
	*httptest.Server
	honest    http.Handler
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func newRegistry(t *testing.T) *testRegistry {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	registry := &testRegistry{honest: testkit.RegistryHandler()}
	registry.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hook := registry.intercept.Load(); hook == nil || !(*hook)(w, r) {
			registry.honest.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(registry.Close)
	return registry
}

func (r *testRegistry) reference() string { return r.Listener.Addr().String() + "/agent:1" }

func (r *testRegistry) on(pathPart string, answer http.HandlerFunc) {
	r.intercept.Store(new(func(w http.ResponseWriter, request *http.Request) bool {
		matches := strings.Contains(request.URL.Path, pathPart)
		if matches {
			answer(w, request)
		}
		return matches
	}))
}

// capturing returns a transport that connects to this registry, whatever address is asked for.
func (r *testRegistry) capturing() http.RoundTripper {
	return &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, r.Listener.Addr().String())
	}}
}

func digest(of interface{ Digest() (v1.Hash, error) }) string {
	return testkit.Must(of.Digest()).String()
}

func source(reference string, options Options) *Source {
	options.backoff = time.Millisecond
	return testkit.Must(Parse(reference, options))
}

// obtain resolves and unpacks, and checks that a failure leaves nothing in the store.
func obtain(t *testing.T, reference string, options Options) (string, error) {
	t.Helper()
	from, store := source(reference, options), Store{Dir: t.TempDir()}
	pin, err := from.Resolve(t.Context())
	if err != nil {
		return "", err
	}
	manifest, err := ManifestFor(reference, pin, HostPlatform)
	if err != nil {
		return "", err
	}
	unpacked, err := store.Unpack(t.Context(), from, manifest)
	if err != nil {
		assert.Check(t, is.Len(testkit.Must(os.ReadDir(store.Dir)), 0))
		return "", err
	}
	return unpacked.Root, nil
}

func small(content string) v1.Image {
	return testkit.Image(testkit.Layer(entry{Name: "file", Content: content}))
}

func indexOf(images map[string]v1.Image) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for platform, image := range images {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: testkit.Must(v1.ParsePlatform(platform))},
		})
	}
	return index
}

func TestAnIndexIsPinnedWithEachPlatform(t *testing.T) {
	registry, ours, theirs := newRegistry(t), small("ours"), testkit.ImageFor("s390x")
	index := indexOf(map[string]v1.Image{
		HostPlatform: ours, "linux/s390x": theirs, "unknown/unknown": small("attestation"),
	})
	testkit.Push(registry.reference(), index)
	pin, err := source(registry.reference(), Options{}).Resolve(t.Context())
	assert.NilError(t, err)
	assert.DeepEqual(t, pin, lockfile.Image{
		Digest: digest(index), Platforms: map[string]string{HostPlatform: digest(ours), "linux/s390x": digest(theirs)},
	})

	// The pull goes by digest, so it does not matter where the tag has moved, and it happens once.
	testkit.Push(registry.reference(), small("moved"))
	store := Store{Dir: t.TempDir()}
	for range 2 {
		unpacked, err := store.Unpack(t.Context(), source(registry.reference(), Options{}), pin.Platforms[HostPlatform])
		assert.NilError(t, err)
		assert.Equal(t, content(unpacked.Root, "file"), "ours")
		assert.DeepEqual(t, unpacked.Env, []string{"FROM_IMAGE=image-value"})
		registry.Close()
	}
}

func TestAPlatformMustBePartOfThePinnedIndex(t *testing.T) {
	registry, ours, other := newRegistry(t), small("ours"), small("other")
	index := indexOf(map[string]v1.Image{HostPlatform: ours})
	testkit.Push(registry.reference(), other)
	testkit.Push(registry.reference(), index)
	store, from, pulled := Store{Dir: t.TempDir()}, source(registry.reference(), Options{}), t.TempDir()
	for _, pinned := range []string{digest(index), digest(ours)} {
		assert.ErrorContains(t, store.Confirm(t.Context(), from, pinned, digest(other)), "is not part of")
		assert.ErrorContains(t, from.Pull(t.Context(), pinned, digest(other), pulled), "is not part of")
	}
	assert.NilError(t, from.Pull(t.Context(), digest(index), digest(ours), pulled))
	registry.Close()
	assert.NilError(t, store.Confirm(t.Context(), source(registry.reference(), Options{Pulled: pulled}), digest(index),
		digest(ours)))
	assert.NilError(t, store.Confirm(t.Context(), from, digest(index), digest(ours)), "it is asked only once")
}

func TestADigestHeaderIsNotBelieved(t *testing.T) {
	registry, image := newRegistry(t), small("real")
	testkit.Push(registry.reference(), image)
	registry.on("/manifests/1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Docker-Content-Digest", "sha256:"+strings.Repeat("0", 64))
		testkit.Must(w.Write(testkit.Must(image.RawManifest())))
	})
	assert.Equal(t, testkit.Must(source(registry.reference(), Options{}).Resolve(t.Context())).Digest, digest(image))
}

func TestAnotherArchitectureIsRefused(t *testing.T) {
	registry := newRegistry(t)
	testkit.Push(registry.reference(), testkit.ImageFor("s390x"))
	_, err := obtain(t, registry.reference(), Options{})
	assert.ErrorContains(t, err, "is built for linux/s390x, not for linux/"+runtime.GOARCH)

	testkit.Push(registry.reference(), indexOf(map[string]v1.Image{HostPlatform: testkit.ImageFor("s390x")}))
	_, err = obtain(t, registry.reference(), Options{})
	assert.ErrorContains(t, err, `it is built for "linux/s390x"`)
}

func TestEveryCompressionUnpacks(t *testing.T) {
	registry := newRegistry(t)
	compressed := func(kind compression.Compression) v1.Layer {
		open := func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(testkit.Tar(entry{Name: string(kind), Content: "ok"}))), nil
		}
		return testkit.Must(tarball.LayerFromOpener(open, tarball.WithCompression(kind)))
	}
	testkit.Push(registry.reference(),
		testkit.Image(compressed(compression.GZip), compressed(compression.ZStd),
			testkit.Layer(entry{Name: "none", Content: "ok"})))
	root := testkit.Must(obtain(t, registry.reference(), Options{}))
	assert.Equal(t, content(root, "gzip")+content(root, "zstd")+content(root, "none"), "okokok")
}

func TestABadBlobIsNotHiddenByACleanEndOfArchive(t *testing.T) {
	registry, layer := newRegistry(t), testkit.Layer(entry{Name: "file", Content: "good"})
	testkit.Push(registry.reference(), testkit.Image(layer))
	for name, body := range map[string][]byte{
		"swapped":   testkit.Tar(entry{Name: "file", Content: "evil"}),
		"cut short": testkit.Tar(entry{Name: "file", Content: "good"})[:1024],
	} {
		registry.on(digest(layer), func(w http.ResponseWriter, _ *http.Request) { testkit.Must(w.Write(body)) })
		_, err := obtain(t, registry.reference(), Options{})
		assert.Check(t, is.ErrorContains(err, "cannot unpack the image"), name)
		pinned := digest(testkit.Image(layer))
		err = source(registry.reference(), Options{}).Pull(t.Context(), pinned, pinned, t.TempDir())
		assert.Check(t, err != nil, name)
	}
}

func TestAStalledRegistryTimesOut(t *testing.T) {
	registry, layer := newRegistry(t), testkit.Layer(entry{Name: "file"})
	testkit.Push(registry.reference(), testkit.Image(layer))
	stall := func(w http.ResponseWriter, request *http.Request) {
		w.(http.Flusher).Flush()
		<-request.Context().Done()
	}
	from := source(registry.reference(), Options{Timeout: 200 * time.Millisecond})
	registry.on(digest(layer), stall)
	_, err := Store{Dir: t.TempDir()}.Unpack(t.Context(), from, digest(testkit.Image(layer)))
	assert.ErrorContains(t, err, "it took longer than 200ms")
	registry.on("/manifests/", stall)
	_, err = from.Resolve(t.Context())
	assert.ErrorContains(t, err, "it took longer than 200ms")
}

func TestRetriesAreBounded(t *testing.T) {
	registry := newRegistry(t)
	var requests atomic.Int32
	registry.on("/manifests/", func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		http.Error(w, "::error::the registry's own words", http.StatusServiceUnavailable)
	})
	_, err := source(registry.reference(), Options{}).Resolve(t.Context())
	assert.ErrorContains(t, err, "the registry answered 503 Service Unavailable; ")
	assert.Equal(t, requests.Load(), int32(3))
}

func TestDockerCredentialsAreUsedAndPullsStandInForThem(t *testing.T) {
	registry, image := newRegistry(t), small("private")
	testkit.Push(registry.reference(), image)
	registry.intercept.Store(new(func(w http.ResponseWriter, request *http.Request) bool {
		if user, password, _ := request.BasicAuth(); user == "me" && password == "hunter2" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}))
	_, err := obtain(t, registry.reference(), Options{})
	assert.ErrorContains(t, err, "the registry refused access; check the name, and run `docker login`")

	config := `{"auths": {"` + registry.Listener.Addr().String() + `": {"auth": "` +
		base64.StdEncoding.EncodeToString([]byte("me:hunter2")) + `"}}}`
	assert.NilError(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(config), 0o600))
	pulled := t.TempDir()
	assert.NilError(t, source(registry.reference(), Options{}).Pull(t.Context(), digest(image), digest(image), pulled))
	registry.Close()
	unpacked, err := Store{Dir: t.TempDir()}.Unpack(t.Context(), source(registry.reference(), Options{Pulled: pulled}),
		digest(image))
	assert.NilError(t, err)
	assert.Equal(t, content(unpacked.Root, "file"), "private")

	_, err = Parse("me:hunter2@"+registry.reference(), Options{})
	assert.Check(t, err != nil && !strings.Contains(err.Error(), "hunter2"))
}

func TestPlainHTTPIsRefusedOffLoopback(t *testing.T) {
	registry := newRegistry(t)
	testkit.Push(registry.reference(), small("x"))
	var plainRequests atomic.Int32
	registry.on("/", func(http.ResponseWriter, *http.Request) { plainRequests.Add(1) })
	_, err := source("10.0.0.1:5000/agent:1", Options{transport: registry.capturing()}).Resolve(t.Context())
	assert.ErrorContains(t, err, "HTTPS")
	assert.Equal(t, plainRequests.Load(), int32(0))
}

func TestRedirectsAreBoundedAndExplained(t *testing.T) {
	registry := newRegistry(t)
	options := Options{Timeout: 10 * time.Second, transport: registry.capturing()}
	for location, problem := range map[string]string{
		"/v2/agent/manifests/1?token=secret":       "redirected it more than 10 times",
		"http://127.0.0.2/manifests/?token=secret": "redirected it to a private address",
	} {
		registry.on("/manifests/", http.RedirectHandler(location, http.StatusTemporaryRedirect).ServeHTTP)
		_, err := source(registry.reference(), options).Resolve(t.Context())
		assert.ErrorContains(t, err, problem)
		assert.Check(t, !strings.Contains(err.Error(), "secret"))
	}
}

// The library lets only four blobs be open at once, so one that we did not close would stall a larger image.
func TestAnImageMayHaveManyLayers(t *testing.T) {
	registry, layers := newRegistry(t), []v1.Layer{}
	for _, name := range strings.Split("abcdefghij", "") {
		layers = append(layers, testkit.Layer(entry{Name: name, Content: name}))
	}
	image, options := testkit.Image(layers...), Options{Timeout: time.Minute}
	testkit.Push(registry.reference(), image)
	assert.Equal(t, content(testkit.Must(obtain(t, registry.reference(), options)), "j"), "j")
	assert.NilError(t, source(registry.reference(), options).
		Pull(t.Context(), digest(image), digest(image), t.TempDir()))
}
