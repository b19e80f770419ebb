// Package protocol is what `sandvet run` and `sandvet serve` say to each other. docs/serving.md describes it.
//
// A connection carries one request, as frames: a byte for the kind, four for the length, and that many of data. The
// frames of one kind make a stream, which an empty frame ends.
package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// Kind says which stream a frame belongs to.
type Kind byte

// What a client sends.
const (
	// Asking is a Request, and Inputs a tar archive. They come first, in that order.
	Asking Kind = 'Q'
	Inputs Kind = 'F'
	// Stdin is sent only in answer to WantsStdin, one frame for each.
	Stdin Kind = 'I'
	// NoStdout and NoStderr say that nobody reads that stream any more.
	NoStdout Kind = 'O'
	NoStderr Kind = 'E'
)

// What a server sends.
const (
	// Admitted is the record as it stands before the launch.
	Admitted   Kind = 'p'
	WantsStdin Kind = 'i'
	Stdout     Kind = 'o'
	Stderr     Kind = 'e'
	// Artifacts is a tar archive, and Ended the last record. They come last, in that order.
	Artifacts Kind = 'f'
	Ended     Kind = 'r'
	// Alive may come between any two frames.
	Alive Kind = 'a'
)

const (
	// LargestFrame bounds a frame's data.
	LargestFrame = 64 << 10
	// Pulse is how often a server sends Alive.
	Pulse = 10 * time.Second
)

// ErrCut means that a connection ended where more had to come.
var ErrCut = errors.New("the connection ended early")

// Frame is one piece of a stream.
type Frame struct {
	Kind Kind
	Data []byte
}

// Receive reads one frame.
func Receive(from io.Reader) (Frame, error) {
	var header [5]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return Frame{}, cut(err)
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > LargestFrame {
		return Frame{}, fmt.Errorf("a frame is over %d bytes long", LargestFrame)
	}
	frame := Frame{Kind: Kind(header[0]), Data: make([]byte, length)}
	_, err := io.ReadFull(from, frame.Data)
	return frame, cut(err)
}

// cut keeps the end of the connection from passing for the end of a stream.
func cut(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrCut
	}
	return err
}

// Stream reads one stream up to its end, where no other may come between its frames.
func Stream(from io.Reader, kind Kind) io.Reader {
	return Pull(func() ([]byte, error) {
		frame, err := Receive(from)
		if err == nil && frame.Kind != kind {
			err = ErrOutOfTurn
		}
		return frame.Data, err
	})
}

// ErrOutOfTurn is for a frame of a kind that is unknown, or was not expected.
var ErrOutOfTurn = errors.New("a frame came out of turn")

// Pull makes a reader of a stream's frames. It asks for the next only when it has to.
func Pull(next func() ([]byte, error)) io.Reader { return &puller{next: next} }

type puller struct {
	next func() ([]byte, error)
	left []byte
	err  error
}

func (p *puller) Read(buffer []byte) (int, error) {
	if len(p.left) == 0 && p.err == nil {
		p.left, p.err = p.next()
		if len(p.left) == 0 && p.err == nil {
			p.err = io.EOF
		}
	}
	if p.err != nil {
		return 0, p.err
	}
	n := copy(buffer, p.left)
	p.left = p.left[n:]
	return n, nil
}

// Sender lets several goroutines share a connection.
type Sender struct {
	To io.Writer

	mutex sync.Mutex
	// err stays, since after half a frame nothing more could be understood.
	err error
}

// Send writes one frame.
func (s *Sender) Send(kind Kind, data []byte) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.err == nil {
		frame := net.Buffers{binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(data))), data}
		_, s.err = frame.WriteTo(s.To)
	}
	return s.err
}

// Writer adds to a stream, and never ends it.
func (s *Sender) Writer(kind Kind) io.Writer { return streamWriter{s, kind} }

// SendAll sends a whole stream. If the content cannot be read, the stream is left without its end.
func (s *Sender) SendAll(kind Kind, content io.Reader) error {
	if _, err := io.Copy(s.Writer(kind), content); err != nil {
		return err
	}
	return s.Send(kind, nil)
}

type streamWriter struct {
	sender *Sender
	kind   Kind
}

func (w streamWriter) Write(data []byte) (sent int, err error) {
	for sent < len(data) {
		piece := data[sent:min(sent+LargestFrame, len(data))]
		if err := w.sender.Send(w.kind, piece); err != nil {
			return sent, err
		}
		sent += len(piece)
	}
	return sent, nil
}
