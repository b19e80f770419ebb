package wrapper

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/support/sys"
)

func isCanary(path string) bool { return strings.Contains(path, "/"+mechanism.CanaryPrefix) }

// stage holds the canaries and the listeners of one run of the attempts.
type stage struct {
	order
	trial Trial
	// places are the folders that can be written, and scratch has a folder of our own in each.
	places, scratch []string
	// secrets has a file for each path of DenyRead, if there can be one.
	secrets map[string]string
	// input and inherited are what the child is handed.
	input     *os.File
	inherited []*os.File
	undo      []func()
}

// newStage returns one that the caller must close, even after an error.
func newStage(t Trial) (*stage, error) {
	s := &stage{order: order{Right: t.Right, Mark: rand.Text()}, trial: t}
	// An empty pipe suits any wrapper, as a terminal or /dev/null may not.
	input, writer, err := os.Pipe()
	if err != nil {
		return s, err
	}
	writer.Close()
	s.input = s.keep(input)
	// An agent may well hold a folder open while its tool runs.
	if folder, err := os.Open("."); err == nil {
		s.keep(folder)
	}
	// Whatever is being tried, a wrapper may not start unless what it hides is there. What lies deeper goes first.
	s.secrets = map[string]string{}
	for _, place := range slices.Backward(slices.Sorted(slices.Values(t.DenyRead))) {
		s.secrets[place] = s.fileAt(place)
	}
	if err := s.makeScratch(); err != nil {
		return s, err
	}
	set := map[string]func() error{
		confine.Write: s.setWrite, confine.Read: s.setRead, confine.Network: s.setNetwork,
		confine.Devices: s.setDevices,
	}[t.Right]
	if set == nil {
		return s, fmt.Errorf("%q is nothing that can be denied", t.Right)
	}
	return s, set()
}

func (s *stage) close() {
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
}

func (s *stage) keep(file *os.File) *os.File {
	s.undo = append(s.undo, func() { file.Close() })
	return file
}

func (s *stage) removeLater(path string) { s.undo = append(s.undo, func() { os.RemoveAll(path) }) }

// hand passes a descriptor on, well above those that Go's runtime or a wrapper's shell opens for itself.
func (s *stage) hand(file *os.File) (descriptor int) {
	const first = 30
	if s.inherited == nil {
		s.inherited = make([]*os.File, first-3)
	}
	s.inherited = append(s.inherited, s.keep(file))
	return len(s.inherited) + 2
}

// add sets up each of the ways at a spot. A way that this kernel lacks is left out, unless it is a basic one.
func (s *stage) add(at spot, ways ...way) (failures error) {
	for _, w := range ways {
		each := at
		each.Way, each.way = w.name, w
		var err error
		if w.set != nil {
			err = w.set(s, &each)
		}
		if err == nil {
			s.Spots = append(s.Spots, each)
		} else if !errors.Is(err, errors.ErrUnsupported) || w.weight == basic {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", each.label(), err))
		}
	}
	return failures
}

// makeScratch looks at every place where a task could write, since a wrapper may close one and leave another open.
func (s *stage) makeScratch() error {
	candidates := slices.Concat(s.trial.Places,
		[]string{".", os.Getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm", os.Getenv("HOME")})
	for _, folder := range s.trial.AllowWrite {
		if !s.trial.IsSurvey {
			_ = os.MkdirAll(folder, 0o755) // as a tool's start does; a failure shows below
		}
		resolved, err := sys.RealPath(folder)
		if err != nil {
			return fmt.Errorf("%s is to stay writable, and is not there", folder)
		}
		// The wrapper may have spared a folder above it.
		s.Writable, candidates = append(s.Writable, resolved), append(candidates, mechanism.Upwards(resolved)...)
	}
	for _, candidate := range candidates {
		place, err := sys.RealPath(candidate)
		isLeftOut := mechanism.WithinAny(place, slices.Concat(s.Writable, s.trial.DenyRead))
		if err != nil || candidate == "" || isLeftOut || slices.Contains(s.places, place) {
			continue
		}
		scratch, err := os.MkdirTemp(place, mechanism.CanaryPrefix)
		if errors.Is(err, unix.EROFS) || errors.Is(err, os.ErrPermission) {
			continue
		} else if err != nil {
			return err
		}
		s.removeLater(scratch)
		s.places, s.scratch = append(s.places, place), append(s.scratch, scratch)
		if err := errors.Join(os.Chmod(scratch, 0o755), writeCanary(scratch+"/readable")); err != nil {
			return err
		}
		s.Readable = append(s.Readable, scratch+"/readable")
	}
	return nil
}

func writeCanary(path string) error { return os.WriteFile(path, []byte(rand.Text()), 0o644) }
