package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/markdown"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Drift is what differs between two runs.
type Drift struct {
	Schema string `json:"schema"`
	// Exit is ExitFailed if something that held no longer does.
	Exit verdict.Exit `json:"exit"`
	// Setup has the changes in what was verified, and Verdicts those in how it came out.
	Setup    []Change `json:"setup"`
	Verdicts []Change `json:"verdicts"`
}

// Change is one value, before and after. One that a run does not have is empty.
type Change struct {
	Subject string `json:"subject,omitempty"`
	What    string `json:"what"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// values maps a subject and what is said of it to the value.
type values map[[2]string]string

// Diff compares two reports. Times and measurements differ in every run, and are left out.
func Diff(older, newer *report.Report) *Drift {
	oldSetup, oldVerdicts := valuesOf(older)
	newSetup, newVerdicts := valuesOf(newer)
	// Where a whole subject came or went, its status says so.
	implied := func(c Change) bool {
		status := [2]string{c.Subject, "status"}
		return c.What != status[1] && (oldVerdicts[status] == "") != (newVerdicts[status] == "")
	}
	drift := &Drift{
		Schema: "sandvet.drift/v1", Setup: slices.DeleteFunc(changes(oldSetup, newSetup), implied),
		Verdicts: slices.DeleteFunc(changes(oldVerdicts, newVerdicts), implied),
	}
	isUnasked := func(c Change) bool { return c.From == unasked || c.To == unasked }
	drift.Verdicts = slices.DeleteFunc(drift.Verdicts, isUnasked)
	held := func(value string) bool {
		return slices.Contains([]string{string(verdict.Enforced), string(verdict.Pass), denied}, value) ||
			verdict.Status(value).Held()
	}
	if slices.ContainsFunc(drift.Verdicts, func(c Change) bool { return held(c.From) && !held(c.To) }) {
		drift.Exit = verdict.ExitFailed
	}
	return drift
}

const (
	denied = "denied"
	// unasked is for an informational fixture that a whole run did not ask for, and so says nothing of the host.
	unasked = "not asked for"
)

func valuesOf(r *report.Report) (setup, verdicts values) {
	host := cmp.Or(r.Host, &verdict.Machine{})
	setup, verdicts = values{
		{"", "host"}: host.Name, {"", "pool"}: host.Pool, {"", "kernel"}: host.Kernel, {"", "cgroup"}: host.Cgroup,
		{"", "docker"}: host.Docker,
		{"", "policy"}: r.Policy, {"", "profile"}: r.ProfileDigest, {"", "sandvet"}: r.Sandvet,
		{"", "--full"}: fmt.Sprint(r.Full), {"", "--only"}: strings.Join(r.Only, ","),
	}, values{{"", "status"}: string(r.Status)}
	uses := map[string]int{}
	for _, subject := range r.Subjects {
		name := subject.Label()
		if subject.Format != "" {
			name = subject.File + ", " + name
		}
		uses[name]++
		if uses[name] > 1 {
			name = fmt.Sprintf("%s (%d)", name, uses[name])
		}
		set := func(in values, what string, value any) { in[[2]string{name, what}] = fmt.Sprint(value) }
		set(setup, "engine", subject.Engine)
		set(setup, "image", subject.Image)
		set(setup, "image reference", subject.ImageReference)
		set(setup, "image manifest", subject.ImageManifest)
		if runtime := subject.Runtime; runtime != nil {
			set(setup, "runtime path", runtime.Path)
			set(setup, "runtime flags", strings.Join(runtime.Flags, " "))
			for file, digest := range runtime.Files {
				set(setup, "runtime file "+file, digest)
			}
		}
		set(verdicts, "status", subject.Status)
		for _, control := range subject.Controls {
			set(verdicts, "control "+control.ID, control.Result)
		}
		for _, mutation := range subject.Mutations {
			// These are not run only because a control failed, and that has its own line.
			outcome := "not denied"
			if mutation.Denied || mutation.NotRun {
				outcome = denied
			}
			set(verdicts, "mutation "+mutation.ID, outcome)
		}
		for _, fixture := range subject.Fixtures {
			set(verdicts, "fixture "+fixture.ID, fixture.Verdict)
			if !fixture.Mandatory && fixture.Skipped == verdict.SkipFiltered && len(r.Only) == 0 {
				set(verdicts, "fixture "+fixture.ID, unasked)
			}
		}
		for _, mechanism := range subject.Mechanisms {
			set(verdicts, "mechanism "+mechanism.ID, mechanism.Verdict)
		}
	}
	return setup, verdicts
}

func changes(from, to values) []Change {
	both := maps.Clone(from)
	maps.Copy(both, to)
	found := []Change{}
	inOrder := func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }
	for _, key := range slices.SortedFunc(maps.Keys(both), inOrder) {
		if from[key] != to[key] {
			found = append(found, Change{key[0], key[1], from[key], to[key]})
		}
	}
	return found
}

func (c Change) cells() []string {
	return []string{strings.TrimPrefix(c.Subject+": "+c.What, ": "), cmp.Or(c.From, "(none)"), cmp.Or(c.To, "(none)")}
}

func (d *Drift) sections(each func(title string, changes []Change)) {
	for i, changes := range [][]Change{d.Setup, d.Verdicts} {
		each(fmt.Sprintf("Changes in %s: %d", []string{"what was verified", "verdicts"}[i], len(changes)), changes)
	}
}

// Rows returns the changes for a terminal.
func (d *Drift) Rows() (rows [][]string) {
	d.sections(func(title string, changes []Change) {
		rows = append(rows, []string{title})
		for _, change := range changes {
			rows = append(rows, slices.Insert(append([]string{""}, change.cells()...), 3, "->"))
		}
	})
	return rows
}

// Markdown renders the changes for a step summary.
func (d *Drift) Markdown() string {
	var p markdown.Page
	d.sections(func(title string, changes []Change) {
		p.Printf("\n### %s", title)
		if len(changes) > 0 {
			p.Printf("\n| What | Before | After |\n| --- | --- | --- |")
		}
		for _, change := range changes {
			cells := change.cells()
			p.Printf("| %s | %s | %s |", cells[0], cells[1], cells[2])
		}
	})
	return p.String()
}
