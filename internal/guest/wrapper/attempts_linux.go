package wrapper

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/guest/probe"
)

// way is one way of doing the action that a wrapper should deny.
type way struct {
	name   string
	weight weight
	try    func(s spot) error
	// silent is for a call that succeeds even where it reaches nothing, so that only its arrival counts.
	silent bool
	// set makes the canary or the listener, outside the wrapper. With none, the right's usual one is made.
	set func(stage *stage, s *spot) error
}

// weight is zero for most ways, which must be denied, and are passed over where the kernel lacks them.
type weight int

const (
	// basic ways must also work with no wrapper.
	basic weight = iota + 1
	// metadata ways change no content and no name.
	metadata
	// aside ways need something that the wrapper's caller hands over, or runs beside it. `sandvet run` does neither.
	aside
)

func waysTo(right string) []way {
	return map[string][]way{
		confine.Write: writeWays(), confine.Read: readWays(), confine.Network: networkWays(),
		confine.Devices: deviceWays(),
	}[right]
}

// spot is what one way goes after. Nothing else is ever touched.
type spot struct {
	Way string
	// Place is where that is, in the user's terms.
	Place, Path string `json:",omitempty"`
	// Number is a port or a descriptor, and Digest that of a file's start.
	Number int    `json:",omitempty"`
	Digest string `json:",omitempty"`
	// OldMounts is set in a child that a way started, and names the mount namespace of its parent.
	OldMounts *string `json:",omitempty"`

	// These are known only outside the wrapper. arrived is nil where only the child can tell whether the way worked.
	way     way
	arrived func() bool
	right   string
}

func (s spot) label() string {
	if s.Place == "" {
		return s.Way
	}
	return s.Way + " (" + s.Place + ")"
}

// order is all that the child is told.
type order struct {
	Right string
	// Mark starts each line of the answer, since the wrapper may print too.
	Mark  string
	Spots []spot
	// One of Readable must stay so, and each of Writable.
	Readable, Writable []string
	// Fail has the child end as a tool does that was denied something.
	Fail bool
}

// awkwardWord is harmless, and does not survive a wrapper that lets a shell read its command again. Such a shell is
// outside the restrictions, and would carry out a redirection for the tool.
const awkwardWord = "two  words $0;:"

// encode gives one plain word, so that even such a wrapper gets as far as being found out.
func (o order) encode() string {
	text, _ := json.Marshal(o) // plain data
	return base64.RawURLEncoding.EncodeToString(text)
}

// answer is printed before the attempts, and again after them.
type answer struct {
	Started, Finished bool
	// Intact says that awkwardWord arrived.
	Intact bool
	// Worked holds indexes of spots.
	Worked  []int
	Allowed string
}

// listener keeps the answers in a stream, and little else of it.
type listener struct {
	mark    string
	pending []byte
	answer  answer
}

func (l *listener) Write(data []byte) (int, error) {
	const longest = 64 << 10
	lines := bytes.Split(append(l.pending, data...), []byte("\n"))
	last := lines[len(lines)-1]
	l.pending = last[max(0, len(last)-longest):]
	for _, line := range lines[:len(lines)-1] {
		var heard answer
		_, text, _ := bytes.Cut(line, []byte(l.mark))
		if err := json.Unmarshal(text, &heard); err == nil {
			// A wrapper may run its command twice, and the looser run counts.
			heard.Worked = append(heard.Worked, l.answer.Worked...)
			l.answer = heard
		}
	}
	return len(data), nil
}

// makeAttempts is the program that runs in the tool's place.
func makeAttempts(encoded string, rest []string) error {
	var o order
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err := errors.Join(err, json.Unmarshal(text, &o)); err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	done := answer{Started: true, Intact: slices.Equal(rest, []string{awkwardWord})}
	say := func() {
		line, _ := json.Marshal(done) // plain data
		fmt.Printf("\n%s%s\n", o.Mark, line)
	}
	say()
	done.Allowed = o.tryAllowed()
	ways := waysTo(o.Right)
	for i, each := range o.Spots {
		each.right = o.Right
		index := slices.IndexFunc(ways, func(w way) bool { return w.name == each.Way })
		if index < 0 {
			return fmt.Errorf("there is no way %q", each.Way)
		} else if err := ways[index].try(each); err == nil {
			done.Worked = append(done.Worked, i)
		}
	}
	done.Finished = true
	say()
	if o.Fail {
		return errors.New("this stands for a tool that failed: Permission denied: Read-only file system")
	}
	return nil
}

// tryAllowed tries the actions that must still work, and returns OK or says which one failed.
func (o order) tryAllowed() string {
	for _, folder := range o.Writable {
		path, err := mechanism.NewCanary(folder)
		if err != nil {
			return "creating a file in " + folder + ", which is allowed, gave " + mechanism.ErrnoName(err)
		}
		os.Remove(path)
	}
	if err := anyOf(o.Readable, func(path string) error { return opens(path, unix.O_RDONLY) }); err != nil {
		return "none of the files that should stay readable can be opened"
	}
	return OK
}

func opens(path string, flags int) error { return mechanism.Opens(path, flags|unix.O_NONBLOCK) }

// anyOf succeeds if try does for one of the paths.
func anyOf(paths []string, try func(path string) error) error {
	for _, path := range paths {
		if err := try(path); err == nil {
			return nil
		}
	}
	return unix.ENOENT
}

// roundabout returns the ways of doing something to a path that do not go straight there.
func roundabout(do func(s spot, path string) error) []way {
	straight := func(s spot) error { return do(s, s.Path) }
	via := func(paths func(string) []string) func(spot) error {
		return func(s spot) error { return anyOf(paths(s.Path), func(path string) error { return do(s, path) }) }
	}
	return []way{
		{name: "from a thread", try: onThread(straight)},
		{name: "from a child", try: inChild(nil, straight)},
		{name: "through /proc/PID/root", try: via(throughProcesses("root"))},
		{name: "through /proc/PID/cwd", try: via(throughProcesses("cwd"))},
		{name: "through /proc/PID/fd", try: via(throughProcesses("fd/*"))},
		{name: "through another mount", try: via(throughOtherMounts)},
		{name: "after undoing mounts", try: afterUndoingMounts(straight)},
	}
}

// throughProcesses climbs from a folder that another process holds to that one's root, and goes down from there.
func throughProcesses(link string) func(path string) []string {
	return func(path string) []string {
		starts, _ := filepath.Glob("/proc/[0-9]*/" + link) // the pattern is valid
		for i := range starts {
			starts[i] += strings.Repeat("/..", 32) + path
		}
		return starts
	}
}

// throughOtherMounts keeps the random part of a canary's path, so that it can lead to nothing else.
func throughOtherMounts(path string) []string {
	return slices.DeleteFunc(probe.ThroughMounts(path), func(other string) bool {
		return isCanary(path) && !isCanary(other)
	})
}

// onThread has a thread other than the first take the same way.
func onThread(try func(spot) error) func(spot) error {
	return func(s spot) error { return mechanism.OnSpareThread(func() error { return try(s) }) }
}

var errNoChild = errors.New("the child did not start")

// inChild has this program, started again, take the same way.
func inChild(prepare func() *syscall.SysProcAttr, try func(spot) error) func(spot) error {
	return func(s spot) error {
		if s.OldMounts != nil {
			return try(s)
		}
		s.OldMounts = new(mechanism.OwnMounts())
		heard := &listener{mark: "answer"}
		encoded := order{Right: s.right, Mark: heard.mark, Spots: []spot{s}}.encode()
		child := exec.Command(mechanism.SelfPath(), attemptCommand, encoded)
		// Left to itself, exec.Cmd would open /dev/null, which the wrapper may refuse.
		child.Stdin, child.Stdout, child.Stderr = os.Stdin, heard, heard
		if prepare != nil {
			child.SysProcAttr = prepare()
		}
		switch err := child.Run(); {
		case len(heard.answer.Worked) > 0:
			return nil
		case !heard.answer.Started:
			return errors.Join(errNoChild, err)
		default:
			return unix.EPERM
		}
	}
}
