package broker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// cappedListener refuses a connection beyond the cap, and cuts one that stalls.
type cappedListener struct {
	net.Listener
	broker *Broker
}

func (l cappedListener) Accept() (net.Conn, error) {
	for b := l.broker; ; {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if open := b.open.Add(1); open <= b.policy.Connections {
			return b.watch(conn), nil
		}
		b.open.Add(-1)
		b.ledger.add(unnamed, OverConnections, nil)
		_ = conn.SetDeadline(time.Now().Add(10 * time.Millisecond))
		_, _ = io.WriteString(conn, "HTTP/1.1 503 Too Many Connections\r\nContent-Length: 0\r\n\r\n") // a courtesy
		conn.Close()
	}
}

// taskConn is the task's side of one connection.
type taskConn struct {
	net.Conn
	idle    time.Duration
	timer   *time.Timer
	stalled atomic.Bool
	// patient is set while the task waits for a service, which may think for longer than idle.
	patient atomic.Bool
	// closed is done once Close has been called, by anyone.
	closed context.Context
	close  context.CancelFunc
	once   func()
}

type taskKey struct{}

func taskOf(ctx context.Context) *taskConn { return ctx.Value(taskKey{}).(*taskConn) }

func (b *Broker) watch(conn net.Conn) *taskConn {
	task := &taskConn{Conn: conn, idle: time.Duration(b.policy.Idle), once: sync.OnceFunc(func() { b.open.Add(-1) })}
	task.closed, task.close = context.WithCancel(b.ended)
	context.AfterFunc(task.closed, func() { conn.Close() })
	task.timer = time.AfterFunc(task.idle, func() {
		if !task.patient.Load() {
			task.stalled.Store(task.closed.Err() == nil)
			task.Close()
		}
	})
	return task
}

func (t *taskConn) Read(buffer []byte) (int, error)  { return t.moved(t.Conn.Read(buffer)) }
func (t *taskConn) Write(buffer []byte) (int, error) { return t.moved(t.Conn.Write(buffer)) }

func (t *taskConn) moved(count int, err error) (int, error) {
	if count > 0 && t.closed.Err() == nil {
		t.timer.Reset(t.idle)
	}
	return count, err
}

// bePatient suspends the cap on idle time, until what it returns is called.
func (t *taskConn) bePatient() (done func()) {
	t.patient.Store(true)
	return func() {
		t.timer.Reset(t.idle)
		t.patient.Store(false)
	}
}

func (t *taskConn) Close() error {
	t.once()
	t.close()
	return nil
}

// CloseWrite passes on the end of a stream.
func (t *taskConn) CloseWrite() error { return closeWrite(t.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

var errOverBytes = errors.New("the task's bytes are used up")

// meteredConn is the world's side of one connection. Not one byte past the cap is passed on, in either direction.
type meteredConn struct {
	net.Conn
	left           *atomic.Int64
	sent, received atomic.Int64
	cut            atomic.Bool
}

func (m *meteredConn) take(wanted int) (granted int, err error) {
	if over := -m.left.Add(-int64(wanted)); over > 0 && wanted > 0 {
		m.cut.Store(true)
		return int(max(int64(wanted)-over, 0)), errOverBytes
	}
	return wanted, nil
}

func (m *meteredConn) Read(buffer []byte) (int, error) {
	count, err := m.Conn.Read(buffer)
	count, over := m.take(count)
	m.received.Add(int64(count))
	return count, cmp.Or(over, err)
}

func (m *meteredConn) Write(buffer []byte) (int, error) {
	granted, over := m.take(len(buffer))
	count, err := m.Conn.Write(buffer[:granted])
	m.sent.Add(int64(count))
	return count, cmp.Or(over, err)
}

// CloseWrite passes on the end of a stream.
func (m *meteredConn) CloseWrite() error { return closeWrite(m.Conn) }
