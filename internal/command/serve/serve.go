// Package serve launches tasks for callers that have no root. It holds the profile and the state folder, keeps the
// host admitted, and takes from a caller only what package protocol can say. Start with Run.
package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Bounds limit what all callers together can make the server hold.
type Bounds struct {
	// Tasks run at once, and Queue more may wait, each for as long as Wait.
	Tasks, Queue int
	Wait         time.Duration
	// RequestSize bounds one request's inputs, and Spool those of all requests that have not been launched.
	RequestSize, Spool spec.Size
}

// Options are the settings that the operator gives the server.
type Options struct {
	Socket, Group string
	Bounds
	// Verify names the profile and the state folder.
	Verify verify.Options
	// Machine returns the current state of the host. It is called again for each request.
	Machine func() run.Machine
	Log     func(line string)
}

// Signals are how the operator steers a running server.
type Signals struct {
	Reload <-chan struct{}
	// Cancelling Drain makes the server accept no more requests. Cancelling Stop also ends the running tasks.
	Drain, Stop context.Context
}

// server is the state that all calls share.
type server struct {
	Options
	Signals
	reverifier *reverifier
	queue      *queue
	idle       *idleConns
	spool      *spool
	// refusalRecords limits the stored records of requests that launched nothing, since those are cheap to send.
	refusalRecords hourlyLimit
	// connections counts the open connections.
	connections atomic.Int64
}

// Run serves requests until Drain is cancelled and the last task has ended.
func Run(options Options, signals Signals) error {
	if err := options.validate(); err != nil {
		return err
	}
	log := newLogQueue(options.Log)
	defer log.close()
	options.Log = log.add
	reverifier := newReverifier(options)
	if err := reverifier.load(); err != nil {
		return err
	}
	machine := options.Machine()
	if machine.Unhealthy != nil {
		return machine.Unhealthy
	}
	stateLock, err := lockStateFolder(machine.Host.State)
	if err != nil {
		return err
	}
	defer stateLock.Close()
	listener, err := listen(options.Socket, options.Group)
	if err != nil {
		return err
	}
	defer context.AfterFunc(signals.Drain, func() { listener.Close() })()
	options.Log(fmt.Sprintf("listening on %s, for the group %s", options.Socket, options.Group))

	s := &server{
		Options: options, Signals: signals, reverifier: reverifier, queue: newQueue(options.Bounds, reverifier),
		idle: &idleConns{calls: map[*call]bool{}}, spool: &spool{state: machine.Host.State, bounds: options.Bounds},
	}
	var work sync.WaitGroup
	work.Go(func() {
		reverifier.run(signals.Drain)
		stateLock.Close() // the next server may start while the last tasks finish
	})
	work.Go(s.reloadOnSignal)
	s.accept(listener, &work)
	options.Log("draining: no more requests are taken")
	work.Wait()
	options.Log("stopped")
	return nil
}

// validate returns an error for the first limit that is out of range.
func (o Options) validate() error {
	for _, bound := range []struct {
		flag, valid string
		inRange     bool
	}{
		{"--tasks", "a number from 1 to 4096", o.Tasks >= 1 && o.Tasks <= 4096},
		{"--queue", "a number from 0 to 65536", o.Queue >= 0 && o.Queue <= 65536},
		{"--wait", "a time such as 10m", o.Wait > 0},
		{"--request-size", "a size of 4KiB or more", o.RequestSize >= 4*spec.KiB},
		{"--spool", "a size that is no less than --request-size", o.Spool >= o.RequestSize},
	} {
		if !bound.inRange {
			return verdict.BadUsage(bound.flag+" is out of range", "give "+bound.valid)
		}
	}
	return nil
}

// accept starts a goroutine for each connection, until the listener is closed.
func (s *server) accept(listener *net.UnixListener, work *sync.WaitGroup) {
	for {
		s.awaitDescriptors()
		socket, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// The likely cause is a lack of descriptors, which passes as requests end.
			s.Log("cannot take a request: " + err.Error())
			time.Sleep(time.Second)
			continue
		}
		s.connections.Add(1)
		work.Go(func() {
			defer s.connections.Add(-1)
			s.handle(socket)
		})
	}
}

// reloadOnSignal reloads the profile each time the operator asks, until the server drains.
func (s *server) reloadOnSignal() {
	for {
		select {
		case <-s.Drain.Done():
			return
		case <-s.Reload:
		}
		if err := s.reverifier.load(); err != nil {
			s.Log("the profile was not reloaded, and the old one stands: " + err.Error())
		} else {
			s.Log("the profile was reloaded")
		}
	}
}

// busy returns the refusal for a request that may succeed if it is sent again.
func busy(problem, fix string) error { return refusal{verdict.Busy, verdict.HostCannot(problem, fix)} }

// refusal is an error with a denial class. Any other error counts as a malformed request.
type refusal struct {
	class verdict.Denial
	error
}

var errDraining = busy("the server is stopping", "ask again once it is back")
