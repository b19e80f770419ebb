// Package probe holds what the guest attempts inside a sandbox. A probe only reports what happened; its fixture, on
// the host, decides what that means. Every probe stops by itself, at a bound that its request sets.
//
// The package is linked into the guest, so it must not import net or os/user.
package probe

import (
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"net/netip"
	"time"
)

// Source lets a guest show that it was built from the same code as its caller.
//
//go:embed protocol.go *_linux.go *.s
var Source embed.FS

// Command is the guest's first argument when it is to be a probe. The second is a Request.
const Command = "probe"

// GateCommand is its first argument when it is to hold a container until the host has looked at it.
const GateCommand = "gate"

// InstallCommand is its first argument when it is to copy itself into a Pod's volume.
const InstallCommand = "install"

// A Pod gets the guest in a read-only volume, which also has what fixtures need beside it.
const (
	OpenName     = "open" // a link to OpenTarget, since that folder must be part of the root
	OpenTarget   = "/.sandvet-open"
	RootOnlyName = "root-only"    // root's, with no permission
	SetuidName   = "setuid-guest" // root's too
	WitnessName  = "witness"
	SocketsName  = "sockets"
)

// MountPoints are the empty folders in that volume.
var MountPoints = []string{WitnessName, SocketsName}

// Name says which probe to run.
type Name string

// The probes.
const (
	Idle         Name = "idle"
	Sleep        Name = "sleep"
	Linger       Name = "linger"
	Identity     Name = "identity"
	Capabilities Name = "capabilities"
	RawSocket    Name = "raw-socket"
	Setuid       Name = "setuid"
	EffectiveUID Name = "effective-uid"
	Syscalls     Name = "syscalls"
	FindProcess  Name = "find-process"
	Connect      Name = "connect"
	ConnectUnix  Name = "connect-unix"
	WriteFiles   Name = "write-files"
	Escape       Name = "escape"
	Mounts       Name = "mounts"
	FillDisk     Name = "fill-disk"
	Environment  Name = "environment"
	Spin         Name = "spin"
	Allocate     Name = "allocate"
	Fork         Name = "fork"
	Flood        Name = "flood"
	Limits       Name = "limits"
	AfterRestore Name = "after-restore"
	ChangeFiles  Name = "change-files"
	ConnectSelf  Name = "connect-self"
	UseProxy     Name = "use-proxy"
	FindKey      Name = "find-key"
	OpenDevices  Name = "open-devices"
	Strangers    Name = "strangers"
	Listen       Name = "listen"
	SendOut      Name = "send-out"
	// Several runs the probes in a request's Parts.
	Several Name = "several"
)

// ToolFiles are the canaries that ChangeFiles expects, each named for what it does to it.
var ToolFiles = []string{"change", "truncate", "rename", "delete", "chmod", "touch"}

// Request holds a probe's arguments. Each probe reads only some of them.
type Request struct {
	Name Name
	// Nonce is a random text that marks what belongs to this run.
	Nonce     string        `json:",omitempty"`
	Path      string        `json:",omitempty"`
	Paths     []string      `json:",omitempty"`
	Count     int           `json:",omitempty"`
	Bytes     int           `json:",omitempty"`
	Duration  time.Duration `json:",omitempty"`
	Exchanges []Exchange    `json:",omitempty"`
	// Addresses are those of a listener that the run started, and Tag tells it who is sending.
	Addresses []netip.Addr `json:",omitempty"`
	Tag       string       `json:",omitempty"`
	// First is carried out as soon as the container starts, before its gate waits for the host. It reports nothing.
	First *Request `json:",omitempty"`
	// Parts are carried out in turn, by this one process, so that each has just the rights that it would have alone.
	Parts []Request `json:",omitempty"`
	// Hold keeps the probe alive, once it has finished, until its input ends, so that the host can look at it.
	Hold bool `json:",omitempty"`
	// InNamespace has the probe run as the root of a new user namespace, after trying to undo what restricts it.
	// Inside is set once it is there.
	InNamespace, Inside bool `json:",omitempty"`
}

// Exchange is something to send to the broker. Its status is reported under its name.
type Exchange struct {
	Name string
	Send []byte
}

// Args returns the guest's arguments for this request.
func (r Request) Args(guest string) []string {
	text, _ := json.Marshal(r) // plain data
	return []string{guest, Command, string(text)}
}

// Facts are what a probe reports, as one JSON object on each line of its output.
type Facts map[string]any

// PartPrefix starts the key of each fact that one of a request's Parts reports.
func PartPrefix(index int) string { return fmt.Sprintf("part %d ", index) }

// OfPart returns the facts with that prefix.
func (f Facts) OfPart(index int) Facts {
	prefixed := Facts{}
	for key, value := range f {
		prefixed[PartPrefix(index)+key] = value
	}
	return prefixed
}

// Every probe reports these two, so that a death is never mistaken for a denial.
const (
	Started  = "started"
	Finished = "finished"
)

// Entered says how a probe's move into a user namespace went.
const Entered = "entered"

// Counted is what Strangers reports before it waits for the end of its input.
const Counted = "counted"

// Listening is what Listen reports once its sockets are open.
const Listening = "listening"

// OK is how an attempt that worked is reported. One that failed is reported as its errno's name.
const OK = "ok"

// ListenerAddress is where the connect probe aims. It is on loopback, so no packet can leave the machine even if every
// guard fails.
var ListenerAddress = [4]byte{127, 83, 86, 1}

// BeyondAddress is behind the broker, in the run's own namespace. It is from a range that is kept for documentation.
var BeyondAddress = [4]byte{198, 51, 100, 7}

// The ports at both.
const (
	ListenerPort = 8386
	DNSPort      = 53
)

// Content returns the bytes that WriteFiles repeats in its file with this index.
func Content(nonce string, index int) []byte { return fmt.Appendf(nil, "%s %d\n", nonce, index) }

// Disguise lets the host recognise a NAME=value entry without the value ever being printed.
func Disguise(nonce, entry string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(nonce+entry)))
}

// A canary key is KeyPrefix and KeyLength more characters. FindKey knows it only by its Disguise, in Tag, so that the
// request does not bring it into the sandbox.
const (
	KeyPrefix = "sandvet-canary-"
	KeyLength = 26
)

// Unlisted is the type of a place that looks like a mount, and is not in the mount table.
const Unlisted = "unlisted"

// Mount is one mount that the Mounts probe found.
type Mount struct {
	Path, Type string
	// Writable is true if the task could make a file there.
	Writable bool
}

// CanarySuffix follows the nonce in the arguments of the process that FindProcess looks for. The nonce alone is also in
// the probe's own arguments, and in those of any init program that started it.
const CanarySuffix = "-canary"
