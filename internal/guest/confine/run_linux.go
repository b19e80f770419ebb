package confine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Run becomes the tool, or waits for it and returns its status, or refuses and returns RefusedStatus.
func Run(ctx context.Context, request Request) int {
	denials, err := request.denials()
	if err != nil {
		return Refuse(request.Format, err)
	}
	writable, err := realFolders(request.AllowWrite)
	if err != nil {
		return Refuse(request.Format, err)
	}
	unreadable, err := findHidden(request.DenyRead)
	if err != nil {
		return Refuse(request.Format, err)
	}
	path, err := exec.LookPath(request.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return Refuse(request.Format,
			verdict.BadUsage("the command is not a program that can be run here", "check its name, and PATH"))
	}

	s := newSearch(denials, writable)
	s.hidden = unreadable
	if err := s.plan().checkStreams(); err != nil {
		return Refuse(request.Format, err)
	}
	if unshown := s.run(ctx); len(unshown) > 0 {
		return s.outcome.refuse(request.Format, &verdict.Error{
			Problem: "a denial of " + strings.Join(unshown, " and ") + " cannot be shown here",
			Fix:     instead(ctx, denials, writable, unshown[0]),
		})
	}
	if ctx.Err() != nil {
		return Refuse(request.Format, verdict.BadUsage("it was interrupted", "try again"))
	}
	s.outcome.Launched = true
	if len(request.absent) > 0 {
		// Reading is the last of the denials.
		s.outcome.Denials[len(denials)-1].Note = "optional, not there, and so not hidden: " +
			strings.Join(request.absent, ", ")
	}
	s.outcome.say(request.Format)
	tool := entry{Plan: s.plan(), Path: path, Args: request.Command, Format: request.Format}
	if tool.Plan.uses(mechanism.MountNamespace) {
		return runAsChild(tool)
	}
	return tool.enter()
}

func realFolders(given []string) (folders []string, err error) {
	for _, path := range given {
		folder, err := sys.RealPath(path)
		if info, _ := os.Stat(folder); err != nil || info == nil || !info.IsDir() {
			return nil, verdict.BadUsage(fmt.Sprintf("--allow-write names %q, which is not a folder", path),
				"make it first")
		} else if folder == "/" {
			return nil, verdict.BadUsage("--allow-write / leaves nothing to deny", "name a folder below it")
		}
		folders = append(folders, folder)
	}
	return folders, nil
}

// search looks for a plan that holds as a whole. Each right keeps its best way until that way fails.
type search struct {
	writable []string
	hidden   []hidden
	// ways holds what is left to try for each right.
	ways    map[string][]way
	outcome Outcome
}

func newSearch(denials []Denial, writable []string) *search {
	s := &search{writable: writable, ways: map[string][]way{}}
	for _, denial := range denials {
		s.ways[denial.Right] = waysTo(denial, len(writable) > 0)
		s.outcome.Denials = append(s.outcome.Denials, Shown{Deny: denial.Right, Mechanisms: []verdict.Mechanism{}})
	}
	return s
}

// plan leaves out the rights that have no way left, so that the others still get their verdicts.
func (s *search) plan() plan {
	p := plan{Ways: map[string]way{}, OldMounts: mechanism.OwnMounts()}
	for right, ways := range s.ways {
		if len(ways) > 0 {
			p.Ways[right] = ways[0]
		}
	}
	if p.denies(Write) {
		p.Writable = s.writable
	}
	if p.denies(Read) {
		p.Hidden = s.hidden
	}
	return p
}

// run returns the rights whose denial could not be shown.
func (s *search) run(ctx context.Context) (unshown []string) {
	for i, shown := range s.outcome.Denials {
		if err := baseline(shown.Deny, s.writable); err != nil {
			s.outcome.Denials[i].Mechanisms = []verdict.Mechanism{
				mechanism.Failed(s.ways[shown.Deny][0].First, mechanism.StepBaseline, err),
			}
			s.ways[shown.Deny] = nil
		}
	}
	for p := s.plan(); len(p.Ways) > 0; p = s.plan() {
		if settled := s.learn(p, prove(ctx, p)); settled {
			break
		}
	}
	for _, shown := range s.outcome.Denials {
		if shown.By == nil {
			unshown = append(unshown, shown.Deny)
		}
	}
	return unshown
}

// learn records a proof, and reports whether the whole plan held.
func (s *search) learn(p plan, found findings) (held bool) {
	failures := found.failures(p)
	held = found.Unapplied == nil && len(failures) == 0
	for i := range s.outcome.Denials {
		shown := &s.outcome.Denials[i]
		chosen := p.Ways[shown.Deny]
		if failure, failed := failures[shown.Deny]; failed {
			shown.Mechanisms = append(shown.Mechanisms, failure)
			// A mechanism that could not be applied rules out every way that needs it.
			s.ways[shown.Deny] = slices.DeleteFunc(s.ways[shown.Deny][1:], func(other way) bool {
				return found.Unapplied != nil &&
					(failure.ID == mechanism.Seccomp || slices.Contains(other.mechanisms(), failure.ID))
			})
		} else if held && p.denies(shown.Deny) {
			shown.By, shown.Note = chosen.mechanisms(), p.note(shown.Deny)
			shown.Mechanisms = append(shown.Mechanisms, found.Results[shown.Deny])
		}
	}
	return held
}

// instead says what would work for a right that could not be denied as asked. It proves each thing that it suggests.
func instead(ctx context.Context, denials []Denial, writable []string, right string) string {
	works := func(writable []string) string {
		s := newSearch([]Denial{{Right: right}}, writable)
		s.run(ctx)
		return strings.Join(s.outcome.Denials[0].By, " and ")
	}
	if !slices.Contains(denials, Denial{Right: right}) {
		if by := works(writable); by != "" {
			return fmt.Sprintf("plain `%s`, with no mechanism named, works here, by %s", right, by)
		}
	}
	if right == Write && len(writable) > 0 {
		if by := works(nil); by != "" {
			return "plain `write` works here without --allow-write, by " + by +
				"; have the tool print its result, or use a sandbox that has Landlock or allows user namespaces"
		}
	}
	if right == Read {
		return "only a mount namespace can hide a path: keep it out of the sandbox, " +
			"or use one that allows user namespaces"
	}
	if right == Devices {
		return "nothing else can deny devices here: leave that to the sandbox, which decides which devices exist"
	}
	return "nothing else can deny " + right +
		" here: run the tool in a sandbox of its own that does; `survey --here` shows what this one has"
}
