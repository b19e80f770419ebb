// Package confine runs one tool with narrower rights, or not at all. For each denial it proves a mechanism in a child
// process, along the very path that the tool then takes. Start with Run.
//
// The package is linked into the guest, so it must not import net or os/user.
package confine

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Source is part of the guest's fingerprint.
//
//go:embed request.go outcome.go tool.go *_linux.go
var Source embed.FS

// The first arguments that start confine, and those that only sandvet starts it with.
const (
	Command         = "confine"
	toolCommand     = "confine-tool"
	announceCommand = "confine-announce"
	enterCommand    = "confine-enter"
	attemptCommand  = "confine-attempt"
)

// Usage is the command line after the program's name.
const Usage = "confine --deny write,network,devices [--allow-write DIR]... [--deny-read PATH]... -- COMMAND..."

// RefusedStatus is the exit status when the tool was not launched.
const RefusedStatus = 125

// ErrFlags does not repeat the command line, which may hold the tool's arguments.
var ErrFlags = verdict.BadUsage("the request has a flag that confine does not take, or one with no value",
	"write `"+Usage+"`")

// What can be denied.
const (
	Write   = "write"
	Network = "network"
	Devices = "devices"
	// Read is denied only for the paths that are named.
	Read = "read"
)

// Rights lists what can be denied as a whole.
var Rights = []string{Write, Network, Devices}

// Mechanisms lists, for each right, those that can take it away, best first.
var Mechanisms = map[string][]string{
	// seccomp goes last, since it refuses even /dev/null, which stops git.
	Write: {mechanism.Landlock, mechanism.MountNamespace, mechanism.Seccomp},
	// Landlock can only list what is allowed.
	Read: {mechanism.MountNamespace},
	// Landlock covers only TCP, and a socket filter only a socket that already exists.
	Network: {mechanism.Seccomp},
	Devices: {mechanism.MountNamespace, mechanism.CgroupDevice},
}

// Denial is one right to take away, and the mechanism that is insisted on, if any.
type Denial struct{ Right, Mechanism string }

// String returns what ParseDenial reads.
func (d Denial) String() string { return strings.TrimSuffix(d.Right+"="+d.Mechanism, "=") }

// ParseDenial reads "write" or "write=landlock". The earlier ones are those of the same tool.
func ParseDenial(text string, earlier []Denial) (Denial, error) {
	right, insisted, insists := strings.Cut(text, "=")
	denial := Denial{strings.TrimSpace(right), strings.TrimSpace(insisted)}
	known := Mechanisms[denial.Right]
	switch {
	case denial.Right == Read:
		return denial, verdict.BadUsage("a tool that can read nothing cannot start",
			"name the paths, with --deny-read or denyRead")
	case known == nil:
		return denial, verdict.BadUsage(fmt.Sprintf("%q is nothing that can be denied", denial.Right),
			"use "+either(Rights))
	case insists && !slices.Contains(known, denial.Mechanism):
		return denial, verdict.BadUsage(fmt.Sprintf("%q is no mechanism that can deny %s", denial.Mechanism,
			denial.Right), "use "+either(known))
	case slices.ContainsFunc(earlier, func(other Denial) bool { return other.Right == denial.Right }):
		return denial, verdict.BadUsage(denial.Right+" is denied twice", "keep one of the two")
	}
	return denial, nil
}

func either(words []string) string {
	last := len(words) - 1
	return strings.TrimPrefix(strings.Join(words[:last], ", ")+" or "+words[last], " or ")
}

// Request is a command line of confine.
type Request struct {
	// Deny holds lists such as "write,network".
	Deny, AllowWrite, DenyRead []string
	Command                    []string
	// Format is how the outcome is written to standard error: text or json.
	Format string

	// absent has the optional paths of a tool that this task lacks. They are not in DenyRead.
	absent []string
}

func (r Request) denials() (denials []Denial, err error) {
	switch {
	case r.Format != "text" && r.Format != "json":
		return nil, verdict.BadUsage(fmt.Sprintf("confine has no format %q", r.Format), "use text or json")
	case len(r.Deny)+len(r.DenyRead)+len(r.absent) == 0:
		return nil, verdict.BadUsage("nothing is denied", "write `"+Usage+"`")
	case len(r.Command) == 0:
		return nil, verdict.BadUsage("there is no command", "write `"+Usage+"`")
	}
	for _, list := range r.Deny {
		for text := range strings.SplitSeq(list, ",") {
			denial, err := ParseDenial(text, denials)
			if err != nil {
				return nil, err
			}
			denials = append(denials, denial)
		}
	}
	if len(r.DenyRead)+len(r.absent) > 0 {
		denials = append(denials, Denial{Right: Read})
	}
	write := slices.IndexFunc(denials, func(d Denial) bool { return d.Right == Write })
	switch {
	case len(r.AllowWrite) > 0 && write < 0:
		return nil, verdict.BadUsage("--allow-write is given, and writing is not denied", "add --deny write")
	case len(r.AllowWrite) > 0 && denials[write].Mechanism == mechanism.Seccomp:
		return nil, verdict.BadUsage("seccomp cannot see paths, so it cannot spare a folder",
			"leave out --allow-write, or write plain --deny write")
	}
	return denials, nil
}
