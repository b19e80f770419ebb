package image

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// cut breaks off the first answers for a path, each at an earlier or a later place. It returns the count of requests.
func (r *testRegistry) cut(pathPart string, times int64) *atomic.Int64 {
	var asked atomic.Int64
	r.on(pathPart, func(w http.ResponseWriter, request *http.Request) {
		whole := httptest.NewRecorder()
		r.honest.ServeHTTP(whole, request)
		body := whole.Body.Bytes()
		w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
		w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		if count := asked.Add(1); count <= times {
			body = body[:len(body)*[]int{3, 2, 1}[count%3]/4]
		}
		_, _ = w.Write(body)
	})
	return &asked
}

func TestADownloadThatBreaksOffIsTriedAgain(t *testing.T) {
	var content strings.Builder
	for range 10_000 {
		content.WriteString(rand.Text())
	}
	registry, image := newRegistry(t), small(content.String())
	testkit.Push(registry.reference(), image)
	for _, part := range []string{
		digest(testkit.Must(image.Layers())[0]), testkit.Must(image.ConfigName()).String(), "/manifests/",
	} {
		registry.cut(part, mostDownloads-1)
		root, err := obtain(t, registry.reference(), Options{})
		assert.NilError(t, err, part)
		assert.Check(t, string(testkit.Must(os.ReadFile(filepath.Join(root, "file")))) == content.String())

		asked := registry.cut(part, 1000)
		_, err = obtain(t, registry.reference(), Options{})
		assert.Check(t, is.ErrorContains(err, "the download stalled or broke off 4 times; check the network"), part)
		assert.Check(t, is.Equal(asked.Load(), int64(mostDownloads)), part)
	}
}

func TestADownloadThatStallsIsTriedAgain(t *testing.T) {
	registry, image := newRegistry(t), small("whole")
	testkit.Push(registry.reference(), image)
	for _, part := range []string{digest(testkit.Must(image.Layers())[0]), "/manifests/"} {
		var asked atomic.Int64
		registry.on(part, func(w http.ResponseWriter, request *http.Request) {
			switch asked.Add(1) {
			case 1: // not even a status
			case 2:
				w.(http.Flusher).Flush()
			default:
				registry.honest.ServeHTTP(w, request)
				return
			}
			<-request.Context().Done()
		})
		root, err := obtain(t, registry.reference(), Options{stall: 500 * time.Millisecond})
		assert.NilError(t, err, part)
		assert.Check(t, content(root, "file") == "whole" && asked.Load() > 2)
	}
}

func TestAStalledImageHoldsUpNoOther(t *testing.T) {
	registry, stuck, dir, store := newRegistry(t), small("stuck"), t.TempDir(), Store{Dir: t.TempDir()}
	testkit.Push(registry.reference(), stuck)
	testkit.WriteLayout(dir, "1", small("other"))
	stalled, ended := make(chan struct{}, mostDownloads), make(chan error)
	registry.on(digest(testkit.Must(stuck.Layers())[0]), func(_ http.ResponseWriter, request *http.Request) {
		stalled <- struct{}{}
		<-request.Context().Done()
	})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, err := store.Unpack(ctx, source(registry.reference(), Options{stall: time.Hour}), digest(stuck))
		ended <- err
	}()
	<-stalled
	_, err := store.Unpack(t.Context(), source("oci:"+dir, Options{Timeout: time.Minute}), digest(small("other")))
	assert.Check(t, err)
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(store.Dir)), 2), "the other's work in progress was removed")
	cancel()
	assert.Check(t, is.ErrorIs(<-ended, context.Canceled))
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(store.Dir)), 1))
}

func TestARefusalIsNotTriedAgain(t *testing.T) {
	registry, image := newRegistry(t), small("x")
	testkit.Push(registry.reference(), image)
	var asked atomic.Int64
	registry.on(digest(testkit.Must(image.Layers())[0]), func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			w.Header().Set("Content-Length", "100")
			return
		}
		w.WriteHeader(http.StatusForbidden)
	})
	_, err := obtain(t, registry.reference(), Options{})
	assert.Check(t, is.ErrorContains(err, "the registry refused access"))
	assert.Check(t, is.Equal(asked.Load(), int64(2)))
}

func TestDockersAuthoritiesCountForTheirOwnRegistry(t *testing.T) {
	registry := newRegistry(t)
	testkit.Push(registry.reference(), small("x"))
	secure := httptest.NewTLSServer(registry.honest)
	defer secure.Close()
	address, options := secure.Listener.Addr().String(), Options{certificates: t.TempDir()}
	trustFor := func(name string) {
		assert.NilError(t, os.Mkdir(filepath.Join(options.certificates, name), 0o700))
		assert.NilError(t, os.WriteFile(filepath.Join(options.certificates, name, "ca.crt"),
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	}
	trustFor("another.example")
	_, err := obtain(t, address+"/agent:1", options)
	assert.Check(t, is.ErrorContains(err, dockerCertificates))

	trustFor(address)
	_, err = obtain(t, address+"/agent:1", options)
	assert.NilError(t, err)

	assert.NilError(t, os.WriteFile(filepath.Join(options.certificates, address, "client.cert"), nil, 0o600))
	_, err = obtain(t, address+"/agent:1", options)
	assert.Check(t, is.ErrorContains(err, "client.key: no such file"))
}
