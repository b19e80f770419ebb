package broker

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
)

// Pretend is a world for fixtures and tests. It records each look-up and each dial, and has no socket: whatever the
// broker dials, it gets one end of a pipe.
type Pretend struct {
	// Answers gives what a name resolves to, the nth time from 0. By default that is PretendAddress.
	Answers func(name string, n int) []netip.Addr
	// API, if set, answers TLS. Dir is the Outside's, and Own adds to this host's addresses.
	API *PretendAPI
	Dir string
	Own []netip.Addr

	mutex sync.Mutex
	seen  Seen
}

// Seen is what reached a pretend world.
type Seen struct {
	LookUps []string
	Dials   []netip.AddrPort
	// Heads are the requests that its server got, and Hellos the server names that TLS asked it for.
	Heads  []*http.Request
	Hellos []string
}

// These are from the ranges that are kept for documentation.
var (
	PretendAddress = netip.MustParseAddr("203.0.113.10")
	PretendOwn     = netip.MustParseAddr("203.0.113.99")
)

// Outside returns the world as the broker takes it.
func (p *Pretend) Outside() Outside {
	return Outside{
		Resolve: p.resolve, Dial: p.dial, Dir: p.Dir,
		Own: func([]netip.Addr) ([]netip.Addr, error) { return append([]netip.Addr{PretendOwn}, p.Own...), nil },
	}
}

func (p *Pretend) note(record func(*Seen)) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	record(&p.seen)
}

// Seen returns what has arrived so far.
func (p *Pretend) Seen() (seen Seen) {
	p.note(func(s *Seen) { seen = *s })
	return seen
}

func (p *Pretend) resolve(_ context.Context, name string) ([]netip.Addr, error) {
	earlier := 0
	p.note(func(s *Seen) {
		for _, other := range s.LookUps {
			if other == name {
				earlier++
			}
		}
		s.LookUps = append(s.LookUps, name)
	})
	if p.Answers == nil {
		return []netip.Addr{PretendAddress}, nil
	}
	return p.Answers(name, earlier), nil
}

func (p *Pretend) dial(_ context.Context, address netip.AddrPort) (net.Conn, error) {
	p.note(func(s *Seen) { s.Dials = append(s.Dials, address) })
	near, far := net.Pipe()
	go p.serve(far)
	return near, nil
}

// serve answers a TLS hello with a word, /stall with nothing, /broken with half, /redirect with another name, and /N
// with N bytes.
func (p *Pretend) serve(conn net.Conn) {
	const handshakeRecord, mostBytes = 0x16, 4 << 30
	defer conn.Close()
	stream := bufio.NewReader(conn)
	if first, _ := stream.Peek(1); len(first) == 1 && first[0] == handshakeRecord {
		if p.API != nil {
			p.serveAPI(conn, stream)
			return
		}
		name, _ := serverName(stream)
		p.note(func(s *Seen) { s.Hellos = append(s.Hellos, name) })
		_, _ = io.WriteString(conn, "hello") // the task counts what arrives
		return
	}
	request, err := http.ReadRequest(stream)
	if err != nil {
		return
	}
	p.note(func(s *Seen) { s.Heads = append(s.Heads, request) })
	_, _ = io.Copy(io.Discard, request.Body)
	switch size, _ := strconv.ParseInt(strings.TrimPrefix(request.URL.Path, "/"), 10, 64); request.URL.Path {
	case "/stall":
		_, _ = io.Copy(io.Discard, stream) // until the broker hangs up
	case "/broken":
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
	case "/redirect":
		fmt.Fprint(conn, "HTTP/1.1 302 Found\r\nLocation: http://elsewhere.example/\r\nContent-Length: 0\r\n\r\n")
	default:
		size = min(max(size, 0), mostBytes)
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", size)
		_, _ = io.CopyN(conn, zeros{}, size)
	}
}

type zeros struct{}

func (zeros) Read(buffer []byte) (int, error) {
	clear(buffer)
	return len(buffer), nil
}

// Hello returns the first bytes that a TLS client sends to ask for a name.
func Hello(name string) []byte {
	near, far := net.Pipe()
	defer far.Close()
	go func() {
		// It fails when the pipe closes. No certificate ever arrives, so none is left unchecked.
		_ = tls.Client(near, &tls.Config{ServerName: name, InsecureSkipVerify: name == ""}).Handshake()
	}()
	_, hello := serverName(far)
	return hello
}
