package broker

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

const testKey = "sk-never/print+me=0123456789"

// apiRig is a broker whose one service is a real TLS server on loopback.
type apiRig struct {
	*rig
	dir string
}

func newAPIRig(t *testing.T, handler http.HandlerFunc, edits ...func(*spec.Egress, *spec.Service)) apiRig {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	world := &Pretend{Dir: t.TempDir()}
	testkit.Check(os.WriteFile(world.Dir+"/key", []byte(testKey+"\n"), 0o600))
	testkit.Check(os.WriteFile(world.Dir+"/ca",
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	service := spec.Service{
		URL: "https://example.com/v1/", Header: "Authorization", Scheme: "Bearer", Secret: "key", CA: "ca",
	}
	policy := spec.Egress{Bytes: spec.MiB, Connections: 8, Idle: spec.Duration(time.Minute)}
	for _, edit := range edits {
		edit(&policy, &service)
	}
	policy.Services = map[string]spec.Service{"model": service}
	outside, listener := world.Outside(), testkit.Must(net.Listen("tcp4", "127.0.0.1:0"))
	outside.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) {
		return net.Dial("tcp4", server.Listener.Addr().String())
	}
	r := apiRig{&rig{Serve(listener, policy, outside), world, listener.Addr().String()}, world.Dir}
	t.Cleanup(func() { r.Close() })
	return r
}

func TestAServiceGetsItsKeyAndTheTasksRequest(t *testing.T) {
	got := make(chan string, 10)
	r := newAPIRig(t, func(w http.ResponseWriter, request *http.Request) {
		request.Header.Del("Accept-Encoding")
		got <- fmt.Sprint(request.Method, " ", request.Host, request.RequestURI, " ", request.Header, " ",
			string(testkit.Must(io.ReadAll(request.Body))))
		next := map[string]string{"/v1/in": "/v1/in/?a", "/v1/out": "/v10"}[request.URL.Path]
		http.Redirect(w, request, next, http.StatusTemporaryRedirect)
	})
	r.say("POST /model/a%2Fb/c?x=1;y HTTP/1.1\r\nHost: other.example\r\nAuthorization: mine\r\nX-Kept: 1\r\n" +
		"X-Forwarded-Host: other.example\r\nX-Original-URL: /admin\r\nRange: bytes=0-1\r\nUpgrade: h2c\r\n" +
		"Connection: close, Upgrade, Authorization\r\nContent-Length: 4\r\n\r\nbody")
	assert.Check(t, is.Equal(<-got, "POST example.com/v1/a%2Fb/c?x=1;y map[Authorization:[Bearer "+testKey+
		"] Connection:[close] Content-Length:[4] X-Kept:[1]] body"))
	assert.Check(t, is.Contains(r.say(get(spec.ServiceURL("model")+"/in")),
		"Location: "+spec.ServiceURL("model")+"/in/?a\r\n"))
	assert.Check(t, is.Contains(r.say(get("/model/out")), "Location: https://example.com/v10\r\n"))
	assert.Check(t, is.DeepEqual(decisions(r.Close()), []string{"example.com:443 allowed 3"}))
	assert.Check(t, is.Len(got, 2), "the broker followed a redirect")
}

func TestAKeyGoesToNoOtherPath(t *testing.T) {
	for request, want := range map[string]string{
		get("/model/../admin"): "other-path", get("/model/a/%2E%2e/%2e./admin"): "other-path",
		get("/model/..%2fadmin"): "other-path", get("/model/..;x/admin"): "other-path", get("/model/.."): "other-path",
		get("/model/..%5cadmin"): "other-path", get("/model/%252e%252e/admin"): "other-path",
		get("/model/%c0%ae%c0%ae/admin"): "other-path", get("/model/%EF%BC%8E%EF%BC%8E/admin"): "other-path",
		get("/model/..%20/admin"): "other-path", get("/model/..%00/admin"): "other-path",
		get("/model/..%3f"): "other-path", get("/model-2/a"): "malformed", get("/model%2f..%2fa"): "malformed",
		get("//other.example/model/a"): "malformed", get("http://example.com:443/v1/a"): "not-allowed",
		"TRACE /model/a HTTP/1.1\r\nHost: x\r\n\r\n": "malformed", connect("example.com:443", nil): "not-allowed",
	} {
		r := newAPIRig(t, func(http.ResponseWriter, *http.Request) { t.Errorf("%q arrived", request) })
		assert.Check(t, is.Contains(r.say(request), ": "+want+"\n"), request)
	}
	for _, path := range []string{"", "/", "/a..b/.well-known/x.json", "/models/gpt-4.1:run", "/100%", "/é"} {
		assert.Check(t, spec.IsPlainPath(path), path)
	}
}

func TestAnEchoOfTheKeyNeverArrives(t *testing.T) {
	for name, answer := range map[string]func(w http.ResponseWriter){
		"plain":  func(w http.ResponseWriter) { fmt.Fprint(w, "bad key: ", testKey) },
		"a URL":  func(w http.ResponseWriter) { fmt.Fprint(w, url.QueryEscape(testKey)) },
		"JSON":   func(w http.ResponseWriter) { fmt.Fprint(w, strings.ReplaceAll(testKey, "/", `\/`)) },
		"base64": func(w http.ResponseWriter) { fmt.Fprint(w, base64.StdEncoding.EncodeToString([]byte("B"+testKey))) },
		"header": func(w http.ResponseWriter) { w.Header().Set("Location", "/?key="+testKey) },
		"a mix of escapes": func(w http.ResponseWriter) {
			fmt.Fprint(w, strings.NewReplacer("+", "%2B", "=", `\\u003d`, "/", "&#x2F;").Replace(testKey))
		},
		"in pieces": func(w http.ResponseWriter) {
			for _, char := range "key: " + testKey {
				fmt.Fprintf(w, "%c", char)
				w.(http.Flusher).Flush()
			}
		},
		"gzip": func(w http.ResponseWriter) {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			fmt.Fprint(zipped, testKey)
		},
		"another encoding, not counted": func(w http.ResponseWriter) {
			w.Header().Set("Content-Encoding", "br")
			fmt.Fprint(w, "never")
		},
		"gzip twice, not counted": func(w http.ResponseWriter) {
			w.Header()["Content-Encoding"] = []string{"gzip", "gzip"}
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			fmt.Fprint(zipped, "never")
		},
		"a hint, not counted": func(w http.ResponseWriter) {
			w.Header().Set("Link", testKey)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del("Link")
		},
		"a trailer, not counted": func(w http.ResponseWriter) {
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"X-Key", testKey)
		},
		"no HTTP, not counted": func(w http.ResponseWriter) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, testKey+"\r\n\r\n")
		},
	} {
		r := newAPIRig(t, func(w http.ResponseWriter, _ *http.Request) { answer(w) })
		said := r.say("GET /model/a HTTP/1.0\r\nAccept-Encoding: br\r\n\r\n")
		assert.Check(t, !strings.Contains(said, "never") && !strings.Contains(said, "sk-"), "%s: %s", name, said)
		assert.Check(t, (r.Close().Count(KeyEchoed) == 1) != strings.HasSuffix(name, "not counted"), name)
	}
}

func TestAnEmptyAnswerMayNameAnEncoding(t *testing.T) {
	r := newAPIRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(http.StatusNoContent)
	})
	assert.Check(t, is.Contains(r.say(get("/model/a")), "204 No Content"))
}

func TestWhatIsHeldBackSaysNothingOfTheKey(t *testing.T) {
	for _, word := range []string{testKey[:10], "0123456789"} {
		answer := io.MultiReader(strings.NewReader("data: "+word), iotest.ErrReader(io.ErrUnexpectedEOF))
		passed, _ := io.ReadAll(&echoFilter{ReadCloser: io.NopCloser(answer), echoes: echoesOf(testKey)})
		assert.Check(t, is.Equal(string(passed), "data: "))
	}
}

func TestASlowAnswerIsStreamedAndOutlastsIdle(t *testing.T) {
	const idle = 200 * time.Millisecond
	heard := make(chan struct{})
	r := newAPIRig(t, func(w http.ResponseWriter, request *http.Request) {
		time.Sleep(2 * idle)
		fmt.Fprint(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		select {
		case <-heard:
		case <-request.Context().Done():
		}
		time.Sleep(2 * idle)
		fmt.Fprint(w, strings.Repeat("x", 100_000))
	}, func(policy *spec.Egress, _ *spec.Service) { policy.Idle = spec.Duration(idle) })
	conn := r.dial()
	defer conn.Close()
	fmt.Fprint(conn, "GET /model HTTP/1.1\r\nHost: x\r\n\r\n")
	stream := bufio.NewReader(conn)
	answer, err := http.ReadResponse(stream, nil)
	assert.NilError(t, err)
	defer answer.Body.Close()
	body := bufio.NewReader(answer.Body)
	assert.Equal(t, testkit.Must(body.ReadString('\n')), "data: first\n")
	close(heard)
	assert.Equal(t, len(testkit.Must(io.ReadAll(body))), 100_001)
	// Between requests, the cap counts again.
	_, err = stream.ReadByte()
	assert.ErrorIs(t, err, io.EOF)
}

func TestNoKeyIsSentToAServerThatIsNotTrusted(t *testing.T) {
	for want, edit := range map[string]func(*spec.Egress, *spec.Service){
		"example.com:443: untrusted-server": func(_ *spec.Egress, s *spec.Service) { s.CA = "" },
		"b.example:443: untrusted-server":   func(_ *spec.Egress, s *spec.Service) { s.URL = "https://b.example" },
		"no-key":                            func(_ *spec.Egress, s *spec.Service) { s.Secret = "nowhere" },
		"out-of-range": func(e *spec.Egress, _ *spec.Service) {
			e.Private = map[string][]string{"example.com:443": {"10.9.0.0/24"}}
		},
	} {
		r := newAPIRig(t, func(http.ResponseWriter, *http.Request) { t.Error(want, "arrived") }, edit)
		assert.Check(t, is.Contains(r.say(get("/model/a")), want))
	}
}

func TestAKeysFileReadsAsPeopleSaveIt(t *testing.T) {
	dir := t.TempDir()
	read := func(content string) (*Key, error) {
		testkit.Check(os.WriteFile(dir+"/key", []byte(content), 0o600))
		return ReadKey(dir, "model", spec.Service{Secret: "key"})
	}
	for _, content := range []string{
		"12345678", "12345678\n", " 12345678\r\n\r\n", "\ufeff12345678",
		"\xff\xfe" + strings.Join(strings.Split("12345678\r\n", ""), "\x00") + "\x00",
	} {
		assert.Check(t, is.Equal(testkit.Must(read(content)).header, "12345678"))
	}
	for _, content := range []string{"", "short", "Bearer never-print-me", "never-print-me\nsecond-line"} {
		_, err := read(content)
		assert.Check(t, is.ErrorContains(err, "must hold one word"))
		assert.Check(t, !strings.Contains(err.Error(), "never-print-me"))
	}
	_, err := ReadKey(dir, "model", spec.Service{Secret: "never-print-me"})
	assert.Check(t, strings.Contains(err.Error(), "no such file") && !strings.Contains(err.Error(), "never-print-me"))
}

func TestAPrivateNameHasOnlyItsAddresses(t *testing.T) {
	for answer, want := range map[string]Decision{
		"10.9.0.7": Allowed, "::ffff:10.9.0.7": Allowed, "fd00:9::7": Allowed, "10.9.0.7 fd00:9::7": Allowed,
		"10.9.1.7": OutOfRange, "203.0.113.10": OutOfRange, "10.9.0.7 10.0.0.1": OutOfRange,
		"10.9.0.1": NotPublic, "127.0.0.1": NotPublic, "::1": NotPublic, "::ffff:127.0.0.1": NotPublic,
		"169.254.0.1": NotPublic, "fd00:ec2::1": NotPublic, "64:ff9b::7f00:1": NotPublic, "0.0.0.0": NotPublic,
	} {
		r := newRig(func(policy *spec.Egress, world *Pretend) {
			// The control refuses the last three ranges. The broker must not rely on that.
			policy.Private = map[string][]string{
				"Files.Example:80": {"10.9.0.0/24", "fd00::/8", "127.0.0.0/8", "169.254.0.0/16", "::/1"},
			}
			world.Own = []netip.Addr{netip.MustParseAddr("10.9.0.1")}
			world.Answers = func(string, int) (addresses []netip.Addr) {
				for address := range strings.FieldsSeq(answer) {
					addresses = append(addresses, netip.MustParseAddr(address))
				}
				return addresses
			}
		})
		r.say(get("http://files.example/"))
		assert.Check(t, is.Equal(r.Close().Count(want), int64(1)), answer)
		assert.Check(t, (len(r.world.Seen().Dials) == 1) == (want == Allowed), answer)
	}
}
