package fleet

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/markdown"
)

// Groups returns the rows of the table, worst first. Each has the hosts that have one setup, and came out the same way.
func (f *Fleet) Groups() []report.NodeGroup {
	type key struct {
		Setup
		state    State
		why, fix string
	}
	groups, index := []report.NodeGroup{}, map[key]int{}
	for _, host := range f.Hosts {
		alike := key{host.Setup, host.State, host.Why, host.Fix}
		if _, seen := index[alike]; !seen {
			index[alike] = len(groups)
			groups = append(groups, report.NodeGroup{
				State: string(host.State), Kernel: host.Kernel, Runtime: host.Runtime, Flags: host.Flags,
				Why: host.Why, Cause: cmp.Or(host.cause, host.Why), Fix: host.Fix,
			})
		}
		groups[index[alike]].Names = append(groups[index[alike]].Names, host.Label())
	}
	return groups
}

// Tally counts the hosts in each state.
func (f *Fleet) Tally() string { return fmt.Sprintf("%s; %d expected", f.counts(), len(f.Expected)) }

func (f *Fleet) counts() string {
	counts := map[State]int{}
	for _, host := range f.Hosts {
		counts[host.State]++
	}
	var parts []string
	for _, state := range worstFirst {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return strings.Join(parts, ", ")
}

// Rows returns the table for a terminal. A row of one cell is a line by itself.
func (f *Fleet) Rows() [][]string {
	rows := [][]string{{"STATE", "COUNT", "KERNEL", "RUNTIME", "FLAGS", "HOSTS"}}
	var below [][]string
	for _, g := range f.Groups() {
		rows = append(rows, g.Row(g.List()))
		if !g.Holds() {
			below = append(below, []string{fmt.Sprintf("%s: %s: %s; %s", g.List(), g.State, g.Why, g.Fix)})
		}
	}
	rows = append(append(rows, nil), below...)
	for _, note := range f.remarks() {
		rows = append(rows, []string{note})
	}
	return append(rows, []string{fmt.Sprintf("fleet: %s: %s", f.Status, f.Tally())})
}

// Markdown renders the table for a step summary.
func (f *Fleet) Markdown() string {
	var p markdown.Page
	p.Printf("## sandvet fleet: %s\n\n%s. The merged JSON names every host.", f.Status, f.Tally())
	report.WriteGroups(&p, "Hosts", f.Groups())
	for _, note := range f.remarks() {
		p.Printf("\n%s", note)
	}
	return p.String()
}
