package fleet

import (
	"fmt"
	"strings"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/markdown"
)

// Group is the hosts that have one setup, and came out the same way. Its Host is the first of them.
type Group struct {
	Host
	Labels []string
}

// Groups returns the rows of the table, worst first.
func (f *Fleet) Groups() (groups []Group) {
	type key struct {
		Setup
		state    State
		why, fix string
	}
	index := map[key]int{}
	for _, host := range f.Hosts {
		alike := key{host.Setup, host.State, host.Why, host.Fix}
		if _, seen := index[alike]; !seen {
			index[alike], groups = len(groups), append(groups, Group{Host: host})
		}
		groups[index[alike]].Labels = append(groups[index[alike]].Labels, host.Label())
	}
	return groups
}

// Names lists the group's hosts.
func (g Group) Names() string { return report.ListHosts(g.Labels, g.State.Holds()) }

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
	for _, group := range f.Groups() {
		rows = append(rows, []string{
			string(group.State), fmt.Sprint(len(group.Labels)), group.Kernel, group.Runtime, group.Flags, group.Names(),
		})
		if !group.State.Holds() {
			below = append(below, []string{
				fmt.Sprintf("%s: %s: %s; %s", group.Names(), group.State, group.Why, group.Fix),
			})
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
	p.Printf(
		"\n| State | Count | Hosts | Why, and the next step | Kernel | Runtime | Flags |\n| --- | ---: " +
			"| --- | --- | --- | --- | --- |")
	for _, g := range f.Groups() {
		p.Printf("| **%s** | %s | %s | %s | %s | %s | %s |", g.State, len(g.Labels), g.Names(),
			strings.TrimPrefix(g.Why+"; "+g.Fix, "; "), g.Kernel, g.Runtime, g.Flags)
	}
	for _, note := range f.remarks() {
		p.Printf("\n%s", note)
	}
	return p.String()
}
