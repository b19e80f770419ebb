package broker

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"unicode"
)

// tunnel carries TLS to the authorised name, and nothing else. One address can serve many names, so a tunnel that
// asked for another would reach it.
func tunnel(w http.ResponseWriter, task *taskConn, name string, upstream *meteredConn) Decision {
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return Malformed
	}
	defer task.Close()
	context.AfterFunc(task.closed, func() { upstream.Close() })
	if _, err := io.WriteString(task, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return Allowed
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered()) // it is there already
	fromTask := io.MultiReader(bytes.NewReader(early), task)
	asked, hello := serverName(fromTask)
	switch {
	case len(hello) == 0:
		return Allowed // it sent nothing
	case asked != name:
		return OtherServerName
	}
	var directions sync.WaitGroup
	pass := func(to net.Conn, from io.Reader) {
		// The wrapper hides ReadFrom, and so keeps the copy to our own, larger buffer.
		_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 256<<10))
		if err == nil {
			err = closeWrite(to)
		}
		if err != nil {
			task.Close()
		}
	}
	directions.Go(func() { pass(upstream, io.MultiReader(bytes.NewReader(hello), fromTask)) })
	pass(task, upstream)
	directions.Wait()
	return Allowed
}

var errHeard = errors.New("the hello is all that we need")

// serverName has crypto/tls read the start of a stream. It returns the name asked for, if any, and all that it read.
func serverName(stream io.Reader) (name string, consumed []byte) {
	const longestHello = 128 << 10
	var heard bytes.Buffer
	// It always ends in an error.
	_ = tls.Server(listenOnly{reader: io.TeeReader(io.LimitReader(stream, longestHello), &heard)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if !strings.ContainsFunc(hello.ServerName, func(char rune) bool { return char > unicode.MaxASCII }) {
				name = strings.ToLower(hello.ServerName)
			}
			return nil, errHeard
		},
	}).Handshake()
	return name, heard.Bytes()
}

// listenOnly is a connection that answers nothing.
type listenOnly struct {
	net.Conn
	reader io.Reader
}

func (l listenOnly) Read(buffer []byte) (int, error) { return l.reader.Read(buffer) }
func (listenOnly) Write([]byte) (int, error)         { return 0, io.ErrClosedPipe }
