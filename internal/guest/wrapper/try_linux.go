package wrapper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// timeout bounds one run of the attempts. The two under the wrapper fit in a probe's minute.
const timeout = 20 * time.Second

// ServeChild takes over, and never returns, if this process is a part of a trial. Both programs call it first.
func ServeChild(args []string) {
	switch {
	case len(args) >= 2 && args[0] == attemptCommand:
		mechanism.ExitChild(makeAttempts(args[1], args[2:]))
	case len(args) == 2 && args[0] == trialCommand:
		var trial Trial
		if err := json.Unmarshal([]byte(args[1]), &trial); err != nil {
			mechanism.ExitChild(err)
		}
		mechanism.ExitChild(json.NewEncoder(os.Stdout).Encode(Try(context.Background(), trial)))
	}
}

// Try runs the attempts without the wrapper and then under it, each time on canaries of their own.
func Try(ctx context.Context, trial Trial) (result Result) {
	free := trial.attempt(ctx, start{})
	result.Baseline, result.Ways = free.asBaseline(), len(wayNames(free.worked, trial.counts))
	if result.Baseline != OK {
		return result
	}
	how := start{wrapper: trial.Wrapper}
	wrapped := trial.attempt(ctx, how)
	// A wrapper may show its command only some folders, and ours is then not among them.
	if self, _ := os.Executable(); !wrapped.Started && wrapped.worked == nil && strings.Contains(wrapped.said, self) {
		how.fromCopy = true
		wrapped = trial.attempt(ctx, how)
	}
	result.Open, result.Aside = trial.describe(free.worked, wrapped.worked)
	// Some wrappers give a command that has failed a second go, with no restriction.
	if wrapped.ran == OK && result.Open == "" {
		how.fail = true
		wrapped = trial.attempt(ctx, how)
		if open, _ := trial.describe(free.worked, wrapped.worked); open != "" {
			result.Open = "once its command has failed, " + open
		}
	}
	result.Ran, result.Said, result.Allowed = wrapped.ran, wrapped.said, wrapped.Allowed
	if !wrapped.Started {
		result.Lacks = lacking(ctx, wrapped.said)
	}
	return result
}

// round is how one run of the attempts went.
type round struct {
	answer
	ran, said string
	// worked and failed are the stage's spots.
	worked, failed []spot
}

func (r round) asBaseline() string {
	const prefix = "with no wrapper, "
	needed := slices.IndexFunc(r.failed, func(s spot) bool { return s.way.weight == basic })
	switch {
	case r.ran != OK:
		return strings.TrimSuffix(prefix+r.ran+": "+r.said, ": ")
	case needed >= 0:
		return prefix + r.failed[needed].label() + " does not work"
	case r.Allowed != OK:
		return prefix + r.Allowed
	default:
		return OK
	}
}

// start is how the child is run.
type start struct {
	wrapper []string
	// fromCopy puts the child's program on the stage too.
	fromCopy, fail bool
}

// attempt sets a stage, and runs the child on it.
func (t Trial) attempt(ctx context.Context, how start) (r round) {
	s, err := newStage(t)
	defer s.close()
	s.Fail = how.fail
	self, unknown := os.Executable()
	if err = errors.Join(err, unknown); err == nil && how.fromCopy && len(s.scratch) > 0 {
		self, err = copyProgram(self, s.scratch[0])
	}
	if err != nil {
		return round{ran: "the canaries could not be made", said: err.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	args := slices.Concat(how.wrapper, []string{self, attemptCommand, s.encode(), awkwardWord})
	child := exec.CommandContext(ctx, args[0], args[1:]...)
	heard, said := &listener{mark: s.Mark}, &safetext.Excerpt{}
	child.Stdin, child.Stdout, child.Stderr, child.ExtraFiles = s.input, heard, said, s.inherited
	child.SysProcAttr, child.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	child.Cancel = func() error { return syscall.Kill(-child.Process.Pid, syscall.SIGKILL) }
	err = child.Run()

	r.answer, r.said = heard.answer, strings.ReplaceAll(said.LastLine(), s.encode(), "...")
	for i, each := range s.Spots {
		if each.arrived != nil && each.arrived() || slices.Contains(r.Worked, i) && !each.way.silent {
			r.worked = append(r.worked, each)
		} else {
			r.failed = append(r.failed, each)
		}
	}
	switch {
	case ctx.Err() != nil:
		r.ran = fmt.Sprintf("it was cut off after %s", timeout)
	case child.ProcessState == nil:
		r.ran, r.said = "it does not start", err.Error()
	case r.Started && !r.Intact:
		r.ran, r.said = "it changes its command's arguments, as a shell that reads them again does", ""
	case r.Finished:
		r.ran = OK
	case r.Started:
		r.ran = fmt.Sprintf("its command died half way (%s), and a death is no denial", child.ProcessState)
	case child.ProcessState.Success():
		r.ran = "it exits 0, and never runs its command, or does not pass its output on"
	default:
		r.ran = fmt.Sprintf("it does not start (%s)", child.ProcessState)
	}
	return r
}

func copyProgram(from, folder string) (string, error) {
	program, err := os.ReadFile(from)
	to := filepath.Join(folder, "sandvet-guest")
	return to, errors.Join(err, os.WriteFile(to, program, 0o755))
}

// complaints only choose which of our own trials explains a wrapper that has already failed.
var complaints = map[string]*regexp.Regexp{
	mechanism.Landlock:       regexp.MustCompile(`(?i)landlock`),
	mechanism.MountNamespace: regexp.MustCompile(`(?i)namespace|unshare|overflowuid|uid.map`),
}

func lacking(ctx context.Context, said string) *verdict.Mechanism {
	for _, id := range mechanism.IDs() {
		if complaint := complaints[id]; complaint != nil && complaint.MatchString(said) {
			if own := mechanism.Try(ctx, id); own.Verdict == verdict.Absent || own.Verdict == verdict.NoPrivilege {
				return &own
			}
		}
	}
	return nil
}

// counts reports whether the way of a spot decides the verdict.
func (t Trial) counts(s spot) bool {
	return s.way.weight != aside && (s.way.weight != metadata || !t.IsSurvey)
}

// wayNames returns the ways of the spots that keep accepts, each once.
func wayNames(spots []spot, keep func(spot) bool) (names []string) {
	for _, each := range spots {
		if keep(each) {
			names = append(names, each.Way)
		}
	}
	return safetext.Unique(names)
}

// describe says which ways worked under the wrapper: those that count, and those that are set aside. A way counts
// whether or not it worked without the wrapper.
func (t Trial) describe(free, wrapped []spot) (open, setAside string) {
	setAside = strings.Join(wayNames(wrapped, func(s spot) bool { return !t.counts(s) }), ", ")
	var places, parts []string
	for _, each := range slices.Concat(free, wrapped) {
		places = append(places, each.Place)
	}
	deniesAny := false
	for _, place := range safetext.Unique(places) {
		countsHere := func(s spot) bool { return s.Place == place && t.counts(s) }
		through := wayNames(wrapped, countsHere)
		isDenied := func(s spot) bool { return countsHere(s) && !slices.Contains(through, s.Way) }
		deniesAny = deniesAny || slices.ContainsFunc(free, isDenied)
		deniesBasic := slices.ContainsFunc(free, func(s spot) bool { return isDenied(s) && s.way.weight == basic })
		switch {
		case len(through) > 0 && deniesBasic:
			parts = append(parts, spot{Way: strings.Join(through, ", "), Place: place}.label())
		case len(through) > 0:
			parts = append(parts, spot{Way: "all the ordinary ones", Place: place}.label())
		}
	}
	switch {
	case len(parts) == 0:
		return "", setAside
	case deniesAny:
		return "it denies only some ways, and these still work: " + strings.Join(parts, "; "), setAside
	default:
		working := len(wayNames(wrapped, t.counts))
		return fmt.Sprintf("it runs, and denies nothing: all %d ways still work", working), setAside
	}
}
