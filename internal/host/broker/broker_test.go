package broker

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// rig is a broker on loopback, in a world that has no network.
type rig struct {
	*Broker
	world   *Pretend
	address string
}

func newRig(edits ...func(*spec.Egress, *Pretend)) *rig {
	policy := spec.Egress{
		Allow: []string{"files.example:80", "Files.Example.:443", "*.cdn.example:443"}, Bytes: spec.MiB, Connections: 8,
		Idle: spec.Duration(time.Minute),
	}
	world, listener := &Pretend{}, testkit.Must(net.Listen("tcp4", "127.0.0.1:0"))
	for _, edit := range edits {
		edit(&policy, world)
	}
	return &rig{Serve(listener, policy, world.Outside()), world, listener.Addr().String()}
}

func (r *rig) dial() net.Conn { return testkit.Must(net.Dial("tcp4", r.address)) }

// say returns all that the broker answers before it hangs up.
func (r *rig) say(text string) string {
	conn := r.dial()
	defer conn.Close()
	_, _ = io.WriteString(conn, text) // it may hang up first
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func get(address string) string {
	return "GET " + address + " HTTP/1.1\r\nHost: files.example\r\nConnection: close\r\n\r\n"
}

func connect(authority string, then []byte) string {
	return "CONNECT " + authority + " HTTP/1.1\r\nHost: files.example:443\r\n\r\n" + string(then)
}

func (r *rig) tunnel(authority string, then []byte) string {
	conn := r.dial().(*net.TCPConn)
	defer conn.Close()
	_, _ = io.WriteString(conn, connect(authority, then))
	// Ending our side too early would read as having gone away.
	answer := bufio.NewReader(conn)
	status, _ := answer.ReadString('\n')
	rest, _ := answer.Peek(len("\r\nhello"))
	return status + string(rest)
}

func decisions(record *Record) (lines []string) {
	for _, entry := range record.Destinations {
		lines = append(lines, fmt.Sprint(entry.Destination, " ", entry.Decision, " ", entry.Requests))
	}
	return lines
}

func TestAllowedRequestsGetThrough(t *testing.T) {
	r := newRig()
	answer := r.say(
		"POST http://FILES.example/1000?never-record-me HTTP/1.1\r\nHost: elsewhere.example\r\nConnection: close, " +
			"Upgrade\r\nUpgrade: h2c\r\n" +
			"Proxy-Authorization: x\r\nAuthorization: never-record-me\r\nContent-Length: 15\r\n\r\nnever-record-me")
	assert.Check(t, strings.HasPrefix(answer, "HTTP/1.1 200") && strings.Count(answer, "\x00") == 1000)
	assert.Check(t, is.Contains(r.tunnel("a.b.cdn.example:443", Hello("A.b.cdn.example")), "hello"))

	record, seen := r.Close(), r.world.Seen()
	assert.Check(t, is.DeepEqual(seen.LookUps, []string{"files.example", "a.b.cdn.example"}))
	assert.Check(t, is.Equal(fmt.Sprint(seen.Dials), "[203.0.113.10:80 203.0.113.10:443]"))
	head := seen.Heads[0]
	assert.Check(t, head.Host == "FILES.example" &&
		head.Header.Get("Upgrade")+head.Header.Get("Proxy-Authorization")+head.Header.Get("X-Forwarded-For") == "",
		"%+v", head)
	assert.Check(t, record.Count(Allowed) == 2 && record.Destinations[0].Received > 1000 &&
		record.Destinations[0].Sent > 15)
	assert.Check(t, !bytes.Contains(testkit.Must(json.Marshal(record)), []byte("never-record-me")))
}

func TestRefusalsAreNeverLookedUp(t *testing.T) {
	for request, want := range map[string]string{
		get("http://other.example/"):                        "other.example:80 not-allowed",
		get("http://files.example:8080/"):                   "files.example:8080 not-allowed",
		get("http://files.example.other.example/"):          "files.example.other.example:80 not-allowed",
		get("http://files.example@other.example/"):          "other.example:80 not-allowed",
		get("http://sub.files.example/"):                    "sub.files.example:80 not-allowed",
		connect("cdn.example:443", nil):                     "cdn.example:443 not-allowed",
		connect("evilcdn.example:443", nil):                 "evilcdn.example:443 not-allowed",
		connect("a.cdn.example:22", nil):                    "a.cdn.example:22 not-allowed",
		connect("203.0.113.10:443", nil):                    "203.0.113.10:443 address-literal",
		connect("[2001:db8::1%25secret]:443", nil):          "[2001:db8::1]:443 address-literal",
		get("http://0xcb00710a/"):                           "(none) address-literal",
		connect("\u212a.cdn.example:443", nil):              "(none) malformed",
		connect("*.cdn.example:443", nil):                   "(none) malformed",
		connect("files.example", nil):                       "(none) malformed",
		get("https://files.example/"):                       "(none) malformed",
		get("/"):                                            "(none) malformed",
		"OPTIONS * HTTP/1.1\r\nHost: files.example\r\n\r\n": "(none) malformed",
	} {
		r := newRig()
		assert.Check(t, is.Contains(r.say(request), "403 Forbidden"), request)
		assert.Check(t, is.DeepEqual(decisions(r.Close()), []string{want + " 1"}), request)
		assert.Check(t, is.Len(r.world.Seen().LookUps, 0), request)
	}
}

func TestWhatIsNotPublic(t *testing.T) {
	own := []netip.Addr{PretendOwn, netip.MustParseAddr("2001:db8::99")}
	for _, text := range strings.Fields(
		`127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 100.127.255.255 224.0.0.1 0.0.0.0 0.1.2.3
		255.255.255.255 198.18.0.1 203.0.113.99`) {
		plain := netip.MustParseAddr(text)
		b := plain.As4()
		for _, form := range []string{
			text, "::ffff:" + text, "64:ff9b::" + text, "64:ff9b:1::" + text, "::" + text,
			fmt.Sprintf("2002:%02x%02x:%02x%02x::1", b[0], b[1], b[2], b[3]),
		} {
			assert.Check(t, !isPublic(netip.MustParseAddr(form), own), form)
		}
	}
	for _, text := range strings.Fields(
		`:: ::1 fe80::1 fc00::1 fd00::1 fec0::1 ff02::1 ff0e::1 2001::1 2001:db8::99 2001:db8::1%eth0`) {
		assert.Check(t, !isPublic(netip.MustParseAddr(text), own), text)
	}
	assert.Check(t, !isPublic(netip.Addr{}, own))
	for _, text := range strings.Fields(
		`203.0.113.10 ::ffff:203.0.113.10 64:ff9b::203.0.113.10 2002:cb00:710a::1 2001:db8::1`) {
		assert.Check(t, isPublic(netip.MustParseAddr(text), own), text)
	}
}

func TestAPrivateAnswerIsNeverDialled(t *testing.T) {
	private := netip.MustParseAddr("10.0.0.1")
	r := newRig(func(_ *spec.Egress, world *Pretend) {
		world.Answers = func(_ string, n int) []netip.Addr {
			return [][]netip.Addr{
				{private}, {PretendAddress}, {private}, {PretendAddress, private}, {PretendOwn}, nil,
			}[n]
		}
	})
	for _, status := range []string{"403", "200", "403", "403", "403", "502"} {
		assert.Check(t, is.Contains(r.say(get("http://files.example/")), "HTTP/1.1 "+status))
	}
	assert.Check(t, is.Equal(r.Close().Count(NotPublic), int64(4)))
	assert.Check(t, is.Equal(fmt.Sprint(r.world.Seen().Dials), "[203.0.113.10:80]"))
}

func TestARedirectIsAskedAboutAgain(t *testing.T) {
	r := newRig()
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: r.address})}}
	answer, err := client.Get("http://files.example/redirect")
	assert.NilError(t, err)
	defer answer.Body.Close()
	assert.Check(t, is.Equal(answer.StatusCode, http.StatusForbidden))
	assert.Check(t, is.Contains(decisions(r.Close()), "elsewhere.example:80 not-allowed 1"))
	assert.Check(t, is.DeepEqual(r.world.Seen().LookUps, []string{"files.example"}))
}

func TestATunnelCarriesOnlyTLSToItsOwnName(t *testing.T) {
	for _, first := range [][]byte{Hello("a.cdn.example"), Hello(""), []byte(get("/"))} {
		r := newRig()
		assert.Check(t, is.Equal(r.say(connect("files.example:443", first)),
			"HTTP/1.1 200 Connection established\r\n\r\n"))
		assert.Check(t, is.DeepEqual(r.Close().Destinations, []Entry{
			{Destination: "files.example:443", Decision: OtherServerName, Requests: 1},
		}))
		assert.Check(t, len(r.world.Seen().Hellos)+len(r.world.Seen().Heads) == 0)
	}
}

func TestBytesAreCappedForTheWholeTask(t *testing.T) {
	for name, request := range map[string]string{
		"down": get("http://files.example/400000"),
		"up": "PUT http://files.example/ HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: 400000\r\n\r\n" +
			strings.Repeat("x", 400000),
	} {
		r := newRig()
		for range 4 {
			r.say(request)
		}
		record, total := r.Close(), int64(0)
		for _, entry := range record.Destinations {
			total += entry.Sent + entry.Received
		}
		assert.Check(t, is.DeepEqual(decisions(record),
			[]string{"files.example:80 allowed 2", "files.example:80 byte-cap 2"}), name)
		assert.Check(t, total <= 1<<20 && total > 1<<20-100, "%s: %d", name, total)
		assert.Check(t, is.Len(r.world.Seen().LookUps, 3), name)
	}
}

func TestAResponseThatIsCutShortNeverLooksWhole(t *testing.T) {
	r := newRig()
	defer r.Close()
	answer := r.say(get("http://files.example/broken"))
	assert.Check(t, strings.HasSuffix(answer, "half\r\n"), "it ends with the last chunk: %q", answer)
}

func TestConnectionsAreCapped(t *testing.T) {
	r := newRig(func(policy *spec.Egress, _ *Pretend) { policy.Connections = 2 })
	held := []net.Conn{r.dial(), r.dial()}
	assert.Check(t, is.Contains(r.say(""), "503"))
	testkit.Must(io.WriteString(held[0], get("http://files.example/")))
	testkit.Must(io.ReadAll(held[0]))
	assert.Check(t, is.Contains(r.say(get("http://files.example/")), "200 OK"))

	// Closing the broker cuts what is still open, a tunnel included.
	testkit.Must(io.WriteString(held[1], connect("files.example:443", nil)))
	testkit.Must(held[1].Read(make([]byte, 100)))
	assert.Check(t, is.Equal(r.Close().Count(OverConnections), int64(1)))
	_, err := held[1].Read(make([]byte, 1))
	assert.Check(t, err != nil)
}

// Each of these would block for ever if the broker did not hang up.
func TestAStalledConnectionIsCut(t *testing.T) {
	for _, request := range []string{
		"", "GET http://files.example/ HT", get("http://files.example/stall"),
		connect("files.example:443", Hello("files.example")[:50]),
	} {
		r := newRig(func(policy *spec.Egress, _ *Pretend) { policy.Idle = spec.Duration(50 * time.Millisecond) })
		assert.Check(t, !strings.Contains(r.say(request), "200 OK"))
		assert.Check(t, is.Equal(r.Close().Count(Stalled), int64(len(r.world.Seen().Dials))), request)
	}
}

func TestATaskCannotFillTheRecord(t *testing.T) {
	var l ledger
	for i := range 3 * MostEntries {
		l.add(fmt.Sprint(i, ".example:80"), NotAllowed, nil)
	}
	l.add("files.example:80", Allowed, &meteredConn{})
	record := l.record()
	assert.Check(t, len(record.Destinations) == MostEntries/2+2 && record.Count(NotAllowed) == 3*MostEntries)
	assert.Check(t, is.Contains(decisions(record), "files.example:80 allowed 1"))
}

// FuzzRequests sends anything at all. Only an allowed name may be looked up, or asked of the server.
func FuzzRequests(f *testing.F) {
	f.Add([]byte(get("http://files.example/5") + get("http://other.example/")))
	f.Add([]byte(connect("files.example:443", Hello("files.example"))))
	f.Add([]byte(connect("files.example:443", Hello("other.example"))))
	f.Fuzz(func(t *testing.T, sent []byte) {
		r := newRig(func(policy *spec.Egress, _ *Pretend) { policy.Idle = spec.Duration(20 * time.Millisecond) })
		r.say(string(sent))
		r.Close()
		seen := r.world.Seen()
		for _, head := range seen.Heads {
			name, _, _ := strings.Cut(strings.ToLower(head.Host), ":")
			seen.Hellos = append(seen.Hellos, strings.TrimSuffix(name, "."))
		}
		for _, name := range append(seen.Hellos, seen.LookUps...) {
			assert.Assert(t, name == "files.example" || strings.HasSuffix(name, ".cdn.example"), name)
		}
	})
}

// FuzzHello checks that what is passed on is exactly what was judged.
func FuzzHello(f *testing.F) {
	f.Add(Hello("files.example"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		name, consumed := serverName(iotest.OneByteReader(bytes.NewReader(sent)))
		again, _ := serverName(bytes.NewReader(consumed))
		assert.Assert(t, bytes.HasPrefix(sent, consumed) && again == name)
	})
}
