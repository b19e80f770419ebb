package broker

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"sync/atomic"
	"time"
)

// PretendAPI is the server of a service, in a pretend world.
type PretendAPI struct {
	// Authority is its certificate, in PEM.
	Authority []byte
	// Echo is what it answers a path that ends in /echo with, and Elsewhere where it sends one that ends in /redirect.
	Echo, Elsewhere string

	own, impostors tls.Certificate
	// isImpostor is set by a path that ends in /turn. It then shows a certificate that no authority vouches for.
	isImpostor atomic.Bool
}

// NewPretendAPI returns one that has a certificate for this name.
func NewPretendAPI(name string) *PretendAPI {
	api := &PretendAPI{own: selfSigned(name), impostors: selfSigned(name)}
	api.Authority = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.own.Certificate[0]})
	return api
}

// selfSigned makes a certificate. Neither step can fail for these values, and if one did the handshake would.
func selfSigned(name string) tls.Certificate {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private}
}

// readingAhead is a connection whose peer can write while we do. A pipe has no buffer, and TLS counts on one.
type readingAhead struct {
	net.Conn
	arrived io.Reader
}

func (r readingAhead) Read(buffer []byte) (int, error) { return r.arrived.Read(buffer) }

func (p *Pretend) serveAPI(conn net.Conn, stream io.Reader) {
	arrived, arriving := io.Pipe()
	defer arrived.Close()
	go func() {
		_, err := io.Copy(arriving, stream)
		arriving.CloseWithError(err)
	}()
	certificate := p.API.own
	if p.API.isImpostor.Load() {
		certificate = p.API.impostors
	}
	secure := tls.Server(readingAhead{conn, arrived},
		&tls.Config{Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true})
	request, err := http.ReadRequest(bufio.NewReader(secure))
	if err != nil {
		return
	}
	request.TLS = new(secure.ConnectionState())
	p.note(func(s *Seen) { s.Heads = append(s.Heads, request) })
	status, header, body := "200 OK", "", ""
	switch path.Base(request.URL.Path) {
	case "echo":
		body = `{"error": "bad key: ` + p.API.Echo + `"}`
	case "echo-header":
		header = "X-Echo: " + p.API.Echo + "\r\n"
	case "redirect":
		status, header = "307 Temporary Redirect", "Location: "+p.API.Elsewhere+"\r\n"
	case "turn":
		p.API.isImpostor.Store(true)
	}
	fmt.Fprintf(secure, "HTTP/1.1 %s\r\n%sContent-Length: %d\r\n\r\n%s", status, header, len(body), body)
}
