package release

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsnet/compress/bzip2"
	"github.com/klauspost/compress/zstd"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

const version = "20261116.0"

var here = architectures[runtime.GOARCH]

// testMirror serves files by their path below the release.
type testMirror struct {
	files    map[string]http.HandlerFunc
	requests atomic.Int64
	temp     string
}

func newMirror(t *testing.T) *testMirror {
	m := &testMirror{files: map[string]http.HandlerFunc{}, temp: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		if serve := m.files[strings.TrimPrefix(r.URL.Path, "/releases/release/"+version+"/")]; serve != nil {
			serve(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv(MirrorVariable, strings.Replace(server.URL, "//", "//user:secret@", 1)+"/releases/")
	t.Setenv("TMPDIR", m.temp)
	client.Pause = time.Millisecond
	// Whatever is asked for, only this server is ever dialled.
	transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}}
	return m
}

func serving(content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { testkit.Must(w.Write(content)) }
}

func (m *testMirror) publish(path string, content []byte) {
	m.files[path] = serving(content)
	m.files[path+".sha512"] = serving(fmt.Appendf(nil, "%x  %s\n", sha512.Sum512(content), filepath.Base(path)))
}

// packed gives each regular file its own name for content, after a prefix.
func packed(prefix string, headers ...tar.Header) []byte {
	var out bytes.Buffer
	compressed := testkit.Must(bzip2.NewWriter(&out, nil))
	entries := tar.NewWriter(compressed)
	for _, header := range headers {
		content := prefix + filepath.Base(header.Name)
		if header.Typeflag != 0 {
			content = ""
		}
		header.Size = int64(len(content))
		testkit.Check(entries.WriteHeader(&header))
		testkit.Must(entries.Write([]byte(content)))
	}
	testkit.Check(errors.Join(entries.Close(), compressed.Close()))
	return out.Bytes()
}

var whole = []tar.Header{
	{Name: "./runsc", Mode: 0o4700}, {Name: "containerd-shim-runsc-v1"}, {Name: "gvisor-bin/", Typeflag: tar.TypeDir},
	{Name: "gvisor-bin/gvisor_sentry"}, {Name: "../outside"}, {Name: "gvisor-bin/../../outside"},
}

func buildOf(prefix string) spec.Build {
	return spec.Build{
		"runsc":                    spec.DigestOf([]byte(prefix + "runsc")),
		"gvisor-bin/gvisor_sentry": spec.DigestOf([]byte(prefix + "gvisor_sentry")),
	}
}

func newStore(t *testing.T) Store { return Store{t.TempDir(), runtimes.NewDigests(nil)} }

func (s Store) fetch(t *testing.T, near string, builds ...spec.Build) (*runtimes.Installed, error) {
	return s.Fetch(t.Context(), Wanted{version, builds}, near, func(string) {})
}

func isEmpty(dir string) is.Comparison { return is.Len(testkit.Must(os.ReadDir(dir)), 0) }

func TestEachArchitectureIsPinnedInEveryLayout(t *testing.T) {
	m := newMirror(t)
	_, err := Pin(t.Context(), version)
	assert.ErrorContains(t, err, "has no release "+version)

	m.publish("aarch64/runsc", []byte("loose"))
	loose := Pinned{"aarch64", spec.Build{"runsc": spec.DigestOf([]byte("loose"))}}
	assert.DeepEqual(t, testkit.Must(Pin(t.Context(), version)), []Pinned{{"x86_64", nil}, loose})

	m.publish("x86_64/runsc", []byte("not all of it"))
	m.publish("x86_64/"+archive, packed("x", whole...))
	assert.DeepEqual(t, testkit.Must(Pin(t.Context(), version)), []Pinned{{"x86_64", buildOf("x")}, loose})

	plain := testkit.Must(io.ReadAll(testkit.Must(bzip2.NewReader(bytes.NewReader(packed("z", whole...)), nil))))
	m.publish("x86_64/"+quickArchive, testkit.Must(zstd.NewWriter(nil)).EncodeAll(plain, nil))
	assert.DeepEqual(t, testkit.Must(Pin(t.Context(), version)), []Pinned{{"x86_64", buildOf("z")}, loose})
	assert.Check(t, isEmpty(m.temp))
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func cut(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "1000")
	testkit.Must(w.Write([]byte("BZh")))
}

// failOnce spoils the first request for a file.
func (m *testMirror) failOnce(path string, fail http.HandlerFunc) {
	var hasFailed atomic.Bool
	serve := m.files[path]
	m.files[path] = func(w http.ResponseWriter, r *http.Request) {
		if hasFailed.Swap(true) {
			serve(w, r)
		} else {
			fail(w, r)
		}
	}
}

func TestADownloadIsTriedAgainUnlessItsAnswerIsFinal(t *testing.T) {
	fetchAfter := func(suffix string, fail http.HandlerFunc) error {
		m := newMirror(t)
		m.publish(here+"/"+archive, packed("", whole...))
		m.failOnce(here+"/"+archive+suffix, fail)
		_, err := newStore(t).fetch(t, "", buildOf(""))
		return err
	}
	for _, suffix := range []string{"", ".sha512"} {
		assert.Check(t, fetchAfter(suffix, cut))
		assert.Check(t, fetchAfter(suffix, status(http.StatusServiceUnavailable)))
		assert.Check(t, fetchAfter(suffix, status(http.StatusTooManyRequests)))
	}
	assert.ErrorContains(t, fetchAfter("", serving([]byte("\x00other"))), "does not match its published SHA-512")
	assert.ErrorContains(t, fetchAfter("", status(http.StatusNotFound)), "HTTP 404")
	assert.ErrorContains(t, fetchAfter(".sha512", status(http.StatusNotFound)), "has no gVisor")
}

func TestABadDownloadIsRefusedByNameAndLeavesNothing(t *testing.T) {
	page := serving([]byte("<!DOCTYPE html><html>Sign in to the proxy</html>"))
	for _, file := range []string{quickArchive, archive, program} {
		for _, each := range []struct {
			suffix string
			serve  http.HandlerFunc
			want   string
		}{
			{"", page, "is text, such as an error page"},
			{"", serving([]byte("\x00other")), "does not match its published SHA-512"},
			{"", serving(nil), "does not match its published SHA-512"},
			{"", cut, "was cut short"},
			{"", status(http.StatusNotFound), "HTTP 404"},
			{"", http.RedirectHandler("http://mirror.invalid/", http.StatusFound).ServeHTTP, "only on loopback"},
			{".sha512", page, "is not a checksum"},
			{".sha512", cut, "was cut short"},
			{".sha512", status(http.StatusForbidden), "HTTP 403"},
			{".sha512", status(http.StatusBadGateway), "HTTP 502"},
		} {
			m, store := newMirror(t), newStore(t)
			m.publish(here+"/"+file, packed("", whole...))
			m.files[here+"/"+file+each.suffix] = each.serve
			_, pinErr := Pin(t.Context(), version)
			_, fetchErr := store.fetch(t, "", buildOf(""))
			for _, err := range []error{pinErr, fetchErr} {
				assert.ErrorContains(t, err, file+each.suffix+" of gVisor "+version+" for "+here)
				assert.ErrorContains(t, err, each.want)
				assert.Check(t, !strings.Contains(err.Error(), "secret"), err)
			}
			assert.Check(t, isEmpty(m.temp))
			assert.Check(t, isEmpty(store.Dir))
		}
	}
}

func TestAnArchiveThatMatchesItsChecksumIsStillNotTrusted(t *testing.T) {
	link := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: "/"} }
	for want, content := range map[string][]byte{
		`"runsc" is not a regular file`:         packed("", link("runsc")),
		`"gvisor-bin/x" is not a regular file`:  packed("", whole[0], link("gvisor-bin/x")),
		"it has no runsc":                       packed("", whole[1:]...),
		"file exists":                           packed("", whole[0], whole[0]),
		"cannot be unpacked":                    []byte("BZh9 and no more"),
		"is not a build that the lock approves": packed("swapped ", whole...),
	} {
		m, store := newMirror(t), newStore(t)
		m.publish(here+"/"+archive, content)
		_, err := store.fetch(t, "", buildOf(""))
		assert.Check(t, is.ErrorContains(err, want))
		assert.Check(t, isEmpty(store.Dir))
	}
}

func TestAStoreFetchesOnceAndMendsWhatIsDamaged(t *testing.T) {
	m, store := newMirror(t), newStore(t)
	builds := []spec.Build{buildOf("another machine's "), buildOf("")}
	_, err := store.fetch(t, "", builds...)
	assert.ErrorContains(t, err, "has no gVisor "+version)
	_, err = store.fetch(t, "")
	assert.ErrorContains(t, err, "approves no build")

	m.publish(here+"/"+archive, packed("", whole...))
	m.requests.Store(0)
	var together sync.WaitGroup
	for range 4 {
		together.Go(func() { testkit.Must(store.fetch(t, "", builds...)) })
	}
	together.Wait()
	assert.Equal(t, m.requests.Load(), int64(3))
	folder := filepath.Join(store.Dir, version+"-"+builds[1].ID())
	testkit.Check(filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		assert.Check(t, is.Equal(info.Mode()&^fs.ModeDir, fs.FileMode(0o755)), path)
		return err
	}))

	// Another store takes its copy from this one, and holds it to the lock all the same.
	assert.DeepEqual(t, testkit.Must(newStore(t).fetch(t, store.Dir, builds...)).Build, builds[1])
	assert.Equal(t, m.requests.Load(), int64(3))
	testkit.Check(os.WriteFile(folder+"/gvisor-bin/gvisor_sentry", []byte("edited"), 0o755))
	_, err = newStore(t).fetch(t, store.Dir, builds...)
	assert.ErrorContains(t, err, "is not a build that the lock approves")

	assert.DeepEqual(t, testkit.Must(store.fetch(t, "", builds...)).Build, builds[1])
	testkit.Check(os.WriteFile(folder+"/gvisor-bin/added", nil, 0o755))
	assert.DeepEqual(t, testkit.Must(store.fetch(t, "", builds...)).Build, builds[1])
	assert.Equal(t, m.requests.Load(), int64(9))
	testkit.Check(os.Chmod(folder+"/gvisor-bin/gvisor_sentry", 0o744))
	testkit.Must(store.fetch(t, "", builds...))
	assert.Equal(t, m.requests.Load(), int64(12))
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(store.Dir)), 1))
}

func TestOneReleaseNeverStandsInForAnother(t *testing.T) {
	m, store := newMirror(t), newStore(t)
	m.publish(here+"/"+archive, packed("", whole...))
	testkit.Must(store.fetch(t, "", buildOf("")))
	renamed := Wanted{"20270101.0", []spec.Build{buildOf("")}}
	for _, each := range []Store{store, newStore(t)} {
		_, err := each.Fetch(t.Context(), renamed, store.Dir, func(string) {})
		assert.Check(t, is.ErrorContains(err, "has no gVisor 20270101.0"))
	}
}
