package broker

import (
	"slices"
	"sync"
)

// Decision is what the broker did about a request.
type Decision string

// The decisions. The last six cut a connection that had been allowed.
const (
	Allowed         Decision = "allowed"
	NotAllowed      Decision = "not-allowed"
	AddressLiteral  Decision = "address-literal"
	Malformed       Decision = "malformed"
	NotPublic       Decision = "not-public"
	OutOfRange      Decision = "out-of-range"
	OtherPath       Decision = "other-path"
	NoKey           Decision = "no-key"
	Unreachable     Decision = "unreachable"
	OverConnections Decision = "connection-cap"
	OtherServerName Decision = "other-server-name"
	Untrusted       Decision = "untrusted-server"
	BadAnswer       Decision = "bad-answer"
	KeyEchoed       Decision = "key-echoed"
	OverBytes       Decision = "byte-cap"
	Stalled         Decision = "stalled"
)

// Record is what a task did with the broker. It never holds a path, a header or a body.
type Record struct {
	Destinations []Entry `json:"destinations"`
}

// Entry sums up the requests for one destination that ended the same way.
type Entry struct {
	Destination string   `json:"destination"`
	Decision    Decision `json:"decision"`
	Requests    int64    `json:"requests"`
	Sent        int64    `json:"sent"`
	Received    int64    `json:"received"`
}

// MostEntries keeps a task from filling the record with names. Refusals and all else each get half.
const MostEntries = 512

// These stand for a destination that has no name fit to record, and for all those that did not fit.
const (
	unnamed = "(none)"
	others  = "(others)"
)

type ledger struct {
	mutex   sync.Mutex
	entries []Entry
	// dialled and refused count the entries of each kind, so that neither can crowd out the other.
	dialled, refused int
}

func (l *ledger) add(destination string, decision Decision, upstream *meteredConn) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	find := func() int {
		return slices.IndexFunc(l.entries, func(e Entry) bool {
			return e.Destination == destination && e.Decision == decision
		})
	}
	listed := &l.refused
	if upstream != nil {
		listed = &l.dialled
	}
	if find() < 0 && *listed >= MostEntries/2 {
		destination = others
	}
	if find() < 0 {
		l.entries = append(l.entries, Entry{Destination: destination, Decision: decision})
		*listed++
	}
	entry := &l.entries[find()]
	entry.Requests++
	if upstream != nil {
		entry.Sent += upstream.sent.Load()
		entry.Received += upstream.received.Load()
	}
}

func (l *ledger) record() *Record {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return &Record{Destinations: append([]Entry{}, l.entries...)}
}

// Count returns how many requests ended this way.
func (r *Record) Count(decision Decision) (requests int64) {
	for _, entry := range r.Destinations {
		if entry.Decision == decision {
			requests += entry.Requests
		}
	}
	return requests
}
