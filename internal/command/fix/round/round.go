// Package round chooses the workloads that `fix` may edit, and makes one round of edits to them. `check` uses it too,
// to learn whether `fix` would help. Start with Choose.
package round

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document/yamledit"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Rules say what may be edited.
type Rules struct {
	// Files are those that were named, and Workloads the names that were picked.
	Files, Workloads []string
	// Replace allows a change to a value that someone wrote.
	Replace bool
	// Class may be nil. Pin returns the digest for an image's tag, or nothing.
	Class *spec.Class
	Pin   func(image string) string
}

// Choice is what is to be done with one workload.
type Choice struct {
	// IsEdited is false for one that is left alone. Why then completes "since", unless it just asks for no gVisor.
	IsEdited bool
	Why      string
	// Leave lists the controls whose findings are not acted on.
	Leave []control.ID
}

// mostFindings is the limit for one workload, since each edit is checked by reading the workload again.
const mostFindings = 200

// Choose takes the workloads that ask for gVisor. It takes another only by name, or as the only one in a named file:
// whether a database belongs in a sandbox is a decision. It takes a service only by name, and with Replace.
func (r Rules) Choose(workloads []*format.Workload, subjects []verdict.Subject) []Choice {
	namesIn := map[string]map[string]bool{}
	for _, file := range r.Files {
		namesIn[file] = map[string]bool{}
	}
	for _, workload := range workloads {
		if names := namesIn[workload.Files()[0]]; names != nil {
			names[workload.Name] = true
		}
	}
	choices, referenced := make([]Choice, len(workloads)), referencedFiles(workloads)
	for i, workload := range workloads {
		isNamed, findings := slices.ContainsFunc(r.Workloads, workload.Is), 0
		for _, outcome := range subjects[i].Controls {
			findings += len(outcome.Findings)
		}
		isWanted := isNamed ||
			r.Workloads == nil && (subjects[i].Kind == verdict.AsksForGVisor || len(namesIn[workload.Files()[0]]) == 1)
		switch choice := &choices[i]; {
		case !isWanted || workload.Fixer == nil:
		case referenced[filepath.Clean(workload.File)]:
			choice.Why = "its file is extended or included"
		case findings > mostFindings:
			choice.Why = fmt.Sprintf("it is past the limit of %d findings", mostFindings)
		case isNamed && r.Replace:
			choice.IsEdited = true
		default:
			choice.Why = workload.Fixer.Needs(r.Replace).Service
			choice.IsEdited = choice.Why == ""
		}
	}
	return choices
}

// referencedFiles are those that compose-go reads from the disk, where it would not see an edit.
func referencedFiles(workloads []*format.Workload) map[string]bool {
	referenced := map[string]bool{}
	for _, workload := range workloads {
		for _, file := range workload.Included {
			referenced[filepath.Clean(file)] = true
		}
	}
	return referenced
}

// Kept is a value that someone wrote, and that only --replace changes.
type Kept struct {
	Setting string `json:"setting"`
	verdict.Position
}

// Round is one pass over the workloads, as they now are.
type Round struct {
	Rules
	Files     *yamledit.Files
	Workloads []*format.Workload
	Subjects  []verdict.Subject
	Choices   []Choice

	// Kept and Shared are filled in. Shared names the workloads whose edits would have reached one that is left alone.
	Kept   []Kept
	Shared []string

	// users has the workloads at each site. A site is closed if one of them is left alone.
	users           map[string][]int
	closed, touched map[string]bool
}

// Edit makes the edits, or with firstOnly stops at the first workload that has some. A workload waits for the next
// round if it inherits from one that was edited in this round, or both would add the same.
func (r *Round) Edit(firstOnly bool) {
	r.users, r.closed, r.touched = map[string][]int{}, map[string]bool{}, map[string]bool{}
	var order []int
	for i, workload := range r.Workloads {
		if workload.Fixer == nil {
			continue
		}
		for _, site := range slices.Compact(slices.Sorted(slices.Values(workload.Fixer.Sites))) {
			r.users[site], r.closed[site] = append(r.users[site], i), r.closed[site] || !r.Choices[i].IsEdited
		}
		if r.Choices[i].IsEdited {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return len(r.Workloads[a].Fixer.Sites) - len(r.Workloads[b].Fixer.Sites)
	})
	for _, i := range order {
		if firstOnly && r.Files.Edits() > 0 {
			return
		} else if !slices.ContainsFunc(r.Workloads[i].Fixer.Sites, func(site string) bool { return r.touched[site] }) &&
			slices.ContainsFunc(r.Subjects[i].Controls, func(c verdict.Control) bool { return !c.Holds(false) }) {
			r.editOne(i)
		}
	}
}

func (r *Round) editOne(i int) {
	workload, before := r.Workloads[i], r.Files.Edits()
	homes := slices.DeleteFunc(slices.Clone(workload.Fixer.Homes), func(site string) bool { return r.closed[site] })
	if len(homes) == 0 {
		r.Shared = append(r.Shared, workload.Name)
		return
	}
	var claimed []string
	workload.Fixer.Edit(&format.Repair{
		Files: r.Files, Subject: &r.Subjects[i], Class: r.Class, Pin: r.Pin, Leave: r.Choices[i].Leave, Home: homes[0],
		Needed: r.neededAt(homes[0], i),
		Claim: func(site string) bool {
			claimed = append(claimed, site)
			return !r.closed[site]
		},
		MayChange: func(setting string, at verdict.Position) bool {
			if !r.Replace {
				r.Kept = append(r.Kept, Kept{setting, at})
			}
			return r.Replace
		},
	})
	for _, site := range claimed {
		r.touched[site] = r.touched[site] || r.Files.Edits() > before && !r.closed[site]
	}
}

// mayClash lists the controls whose settings an engine may refuse beside a workload's own, such as a second network.
var mayClash = []control.ID{
	control.Capabilities, control.NoNewPrivileges, control.Network, control.Mounts, control.CPU, control.Memory,
	control.Pids,
}

// neededAt returns the controls for which nothing may be added at a site, for the sake of any workload that has it.
func (r *Round) neededAt(site string, editing int) []control.ID {
	needed := map[control.ID]bool{}
	ours, _ := r.Workloads[editing].Settings.(*docker.Container)
	for _, i := range append([]int{editing}, r.users[site]...) {
		needs := r.Workloads[i].Fixer.Needs(r.Replace)
		if i != editing {
			needs.Controls = slices.Concat(needs.Controls, needs.NotInherited)
		}
		for _, id := range needs.Controls {
			needed[id] = true
		}
		needed[control.Network] = needed[control.Network] || slices.ContainsFunc(r.Workloads[i].Specs(), callsOut)
		if theirs, is := r.Workloads[i].Settings.(*docker.Container); is && i != editing {
			for id := range theirs.Beyond(ours) {
				needed[id] = needed[id] || slices.Contains(mayClash, id)
			}
		}
	}
	maps.DeleteFunc(needed, func(_ control.ID, is bool) bool { return !is })
	return slices.Collect(maps.Keys(needed))
}

// callsOut reports whether a task is given a credential or an address, and so is meant to have a network.
func callsOut(launch *spec.Spec) bool {
	isCredential := func(found spec.ReaderFinding) bool {
		rule := control.RuleOf(found.Control, found.Finding)
		return rule == control.SecretsInherited || rule == control.SecretsReferenced
	}
	return len(launch.Secrets.Inherit)+len(launch.Secrets.References) > 0 ||
		slices.ContainsFunc(launch.Remarks.Findings, isCredential) ||
		slices.ContainsFunc(launch.Process().Env, func(entry string) bool {
			name, value, _ := strings.Cut(entry, "=")
			return strings.Contains(value, "://") || control.Credential(name, value) != ""
		})
}
