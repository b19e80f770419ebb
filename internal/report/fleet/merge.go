// Package fleet reads reports side by side: many hosts in one night with Merge, and one host over two with Diff.
package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/support/heap"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Schema names the version of a merged report's format.
const Schema = "sandvet.fleet/v1"

// State is what is known of one host.
type State string

// The states, worst first. Only the last two hold.
const (
	Failing    State = "failing"
	Unreadable State = "unreadable"
	Missing    State = "missing"
	Stale      State = "stale"
	// NotRun and Partial are only ever a node's.
	NotRun   State = "not-run"
	Partial  State = "partial"
	Waived   State = "waived"
	Admitted State = "admitted"
)

var worstFirst = []State{Failing, Unreadable, Missing, Stale, NotRun, Partial, Waived, Admitted}

// Holds reports whether a host in this state lets the merge pass.
func (s State) Holds() bool { return s == Admitted || s == Waived }

// Options say what to merge, and what must be there.
type Options struct {
	// Paths are reports, or folders to search for them.
	Paths []string
	// Expect holds names of pools or hosts, between commas or spaces, or as a JSON list.
	Expect string
	MaxAge time.Duration
	Now    time.Time
	// Standard, if set, is the profile and the lock that each report must be of.
	Standard *report.Standard
	// Key, if set, must have signed each report.
	Key *attest.Key
}

// Fleet is the merged report.
type Fleet struct {
	Schema   string         `json:"schema"`
	Status   verdict.Status `json:"status"`
	Exit     verdict.Exit   `json:"exit"`
	Time     time.Time      `json:"time"`
	Expected []string       `json:"expected"`
	// Profile is the digest of the one that reports were held to, and Signed says that they needed a signature.
	Profile string `json:"profileDigest,omitempty"`
	Signed  bool   `json:"signed,omitempty"`
	// Hosts are in order, worst first.
	Hosts []Host   `json:"hosts"`
	Notes []string `json:"notes,omitempty"`
	// Warnings need a person, and change no status.
	Warnings []string `json:"warnings,omitempty"`
}

// Host is one report, or the lack of one.
type Host struct {
	Name  string `json:"name,omitempty"`
	Pool  string `json:"pool,omitempty"`
	State State  `json:"state"`
	Why   string `json:"why,omitempty"`
	Fix   string `json:"fix,omitempty"`
	Setup
	File    string    `json:"file,omitempty"`
	Time    time.Time `json:"time,omitzero"`
	Classes []string  `json:"classes,omitempty"`
	Profile string    `json:"profileDigest,omitempty"`
	// Revision is that of its checks, and Images has the digest for each class or workload that was launched.
	Revision int               `json:"revision,omitempty"`
	Images   map[string]string `json:"images,omitempty"`

	// cause is what was seen on a node, where Why only names its checks.
	cause    string
	engine   string
	launches []report.Launch
	// isCluster is set where all that was launched ran on a cluster's nodes.
	isCluster bool
	marks     []string
	warnings  []string
}

// Label names a host for people.
func (h Host) Label() string {
	if h.Pool != "" && h.Name != "" && h.Pool != h.Name {
		return fmt.Sprintf("%s (%s)", h.Pool, h.Name)
	}
	return cmp.Or(h.Pool, h.Name, h.File)
}

// Merge holds only if every expected name has a report, and every report is fresh and holds.
func Merge(options Options) (*Fleet, error) {
	expected, err := parseNames(options.Expect)
	if err != nil {
		return nil, err
	} else if options.MaxAge <= 0 {
		return nil, verdict.BadUsage("the greatest age of a report must be above zero", "write one such as 36h")
	}
	fleet := &Fleet{
		Schema: Schema, Status: verdict.Admitted, Time: options.Now.UTC().Truncate(time.Second), Expected: expected,
	}
	files := reader{Options: options, seen: map[string]bool{}}
	defer heap.MakeRoom()()
	for _, path := range options.Paths {
		files.readPath(path)
	}
	fleet.Hosts = files.hosts
	if options.Key != nil {
		fleet.requireSignatures(files.envelopes, options.Key)
	}
	fleet.dropSuperseded()
	if options.Standard != nil {
		fleet.requireLaunches(options.Standard.Launches)
	}
	fleet.addMissing()
	fleet.sortHosts()
	fleet.describeStandard(options)
	fleet.addNotes()
	fleet.warnOfDifferentImages()

	if worst := fleet.Hosts[0].State; !worst.Holds() {
		fleet.Status, fleet.Exit = verdict.NotAdmitted, verdict.ExitFailed
	} else if worst == Waived {
		fleet.Status = verdict.Waived
	}
	return fleet, nil
}

// sortHosts puts the worst state first, and sorts each state's hosts by name.
func (f *Fleet) sortHosts() {
	slices.SortStableFunc(f.Hosts, func(a, b Host) int {
		byState := slices.Index(worstFirst, a.State) - slices.Index(worstFirst, b.State)
		return cmp.Or(byState, cmp.Compare(a.Label(), b.Label()))
	})
}

func parseNames(text string) (names []string, err error) {
	const fix = "list the pools or hosts that must have reported, such as pool-a,pool-b"
	if !strings.HasPrefix(strings.TrimSpace(text), "[") {
		names = strings.FieldsFunc(text, func(char rune) bool { return char == ',' || unicode.IsSpace(char) })
	} else if err := json.Unmarshal([]byte(text), &names); err != nil {
		return nil, verdict.BadUsage("what is expected starts like a JSON list of strings, and is not one", fix)
	}
	if len(names) == 0 || slices.Contains(names, "") {
		return nil, verdict.BadUsage("a merge must be told what to expect, or a host that sent nothing would go unseen",
			fix)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// dropSuperseded keeps a host's newest report for each set of classes. One from the future supersedes nothing.
func (f *Fleet) dropSuperseded() {
	key := func(h Host) string {
		return fmt.Sprintf("%q", slices.Concat([]string{h.Pool, h.Name, h.engine}, h.Classes))
	}
	newest := map[string]time.Time{}
	for _, host := range f.Hosts {
		if host.Time.After(newest[key(host)]) && !host.Time.After(f.Time) {
			newest[key(host)] = host.Time
		}
	}
	// Cloned machines share a name, so two reports from one night may be of two hosts, and both count.
	const oneNight = 12 * time.Hour
	before := len(f.Hosts)
	f.Hosts = slices.DeleteFunc(f.Hosts, func(h Host) bool {
		return h.Name != "" && newest[key(h)].Sub(h.Time) > oneNight
	})
	if dropped := before - len(f.Hosts); dropped > 0 {
		f.Notes = append(f.Notes, fmt.Sprintf("Older reports that a later night's have replaced: %d.", dropped))
	}
}

func (f *Fleet) addMissing() {
	reported := map[string]bool{}
	for _, host := range f.Hosts {
		reported[host.Pool], reported[host.Name] = true, true
	}
	for _, name := range f.Expected {
		if !reported[name] {
			f.Hosts = append(f.Hosts, Host{
				Name: name, State: Missing, Why: "no report",
				Fix: "see whether its job ran, and whether its report names this pool or host",
			})
		}
	}
}

// Failed names each pool, host or file that does not hold, once.
func (f *Fleet) Failed() (names []string) {
	for _, host := range f.Hosts {
		if !host.State.Holds() {
			names = append(names, cmp.Or(host.Pool, host.Name, host.File))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
