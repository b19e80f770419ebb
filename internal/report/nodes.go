package report

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sandvet/sandvet/internal/report/markdown"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Nodes is what became of a cluster's. Every node is in one group, and the first few of each have subjects too.
type Nodes struct {
	Expected int `json:"expected"`
	// Unfit counts those that can take none of the Pods, and LeftOut those that can and were not visited.
	Unfit    int         `json:"unfit"`
	LeftOut  int         `json:"leftOut"`
	Selector string      `json:"selector,omitempty"`
	Groups   []NodeGroup `json:"groups"`
}

// NodeGroup is the nodes, or the hosts of a fleet, that have one setup, and came out the same way.
type NodeGroup struct {
	State   string `json:"state"`
	Kernel  string `json:"kernel,omitempty"`
	Runtime string `json:"runtime,omitempty"`
	Flags   string `json:"flags,omitempty"`
	// Why is what the nodes have in common, such as the checks that failed. Cause is what was seen on the first.
	Why   string   `json:"why,omitempty"`
	Cause string   `json:"cause,omitempty"`
	Fix   string   `json:"fix,omitempty"`
	Names []string `json:"names"`
}

// These are how many groups people are shown, and how many names in each.
const mostGroups, fewNames, manyNames = 20, 3, 40

// Holds reports whether the group's state is one that held.
func (g NodeGroup) Holds() bool { return verdict.Status(g.State).Held() }

// List names a few of the group's members, or many if somebody has to go and fix them.
func (g NodeGroup) List() string {
	if g.Holds() {
		return safetext.FirstFew(g.Names, fewNames)
	}
	return safetext.FirstFew(g.Names, manyNames)
}

// Row returns the group's cells in a terminal's table, with the names as they are given.
func (g NodeGroup) Row(names string) []string {
	return []string{g.State, fmt.Sprint(len(g.Names)), g.Kernel, g.Runtime, g.Flags, names}
}

func (n *Nodes) isSample() bool { return n.Selector != "" || n.LeftOut > 0 }

// objection is nil only if every node that can take a Pod was visited, and held.
func (n *Nodes) objection() *verdict.Finding {
	if n == nil {
		return nil
	} else if n.isSample() {
		return objection("verify it again, on every node", "its report is of a sample of the nodes")
	}
	held := 0
	for _, group := range n.Groups {
		if status := verdict.Status(group.State); status == verdict.Waived || status == verdict.Admitted {
			held += len(group.Names)
		}
	}
	if held != n.Expected {
		return objection(fixEdited, "only %d of its %d nodes hold", held, n.Expected)
	}
	return nil
}

func (n *Nodes) tally() string {
	var states []string
	counts := map[string]int{}
	for _, group := range n.Groups {
		states, counts[group.State] = append(states, group.State), counts[group.State]+len(group.Names)
	}
	var parts []string
	for _, state := range slices.Compact(states) {
		parts = append(parts, fmt.Sprint(counts[state], " ", state))
	}
	text := strings.TrimPrefix(strings.Join(parts, ", ")+"; "+safetext.Count(n.Expected, "node")+" expected", "; ")
	if n.Unfit > 0 {
		text += fmt.Sprintf("; %d more cannot take the Pod", n.Unfit)
	}
	if n.isSample() {
		text += fmt.Sprintf("; this is a sample, which left out %d that can, and is never a pass", n.LeftOut)
	}
	if len(n.Groups) > mostGroups {
		text += fmt.Sprintf("; --format json has %d more groups", len(n.Groups)-mostGroups)
	}
	return text
}

func (n *Nodes) shownGroups() []NodeGroup { return n.Groups[:min(len(n.Groups), mostGroups)] }

// forPeople returns the report with the subjects of only one node in each group.
func (r *Report) forPeople() *Report {
	if r.Nodes == nil {
		return r
	}
	shown := map[string]bool{"": true}
	for _, group := range r.Nodes.shownGroups() {
		if i := slices.IndexFunc(r.Subjects, func(s verdict.Subject) bool {
			_, isIn := slices.BinarySearch(group.Names, s.Node)
			return isIn
		}); i >= 0 {
			shown[r.Subjects[i].Node] = true
		}
	}
	short := *r
	short.Subjects = slices.DeleteFunc(slices.Clone(r.Subjects), func(s verdict.Subject) bool { return !shown[s.Node] })
	return &short
}

func (r *Report) writeNodes(s *screen) {
	table := tabwriter.NewWriter(s, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STATE\tCOUNT\tKERNEL\tRUNTIME\tFLAGS\tNODES")
	for _, g := range r.Nodes.shownGroups() {
		cells := g.Row(safetext.FirstFew(g.Names, fewNames))
		for i, cell := range cells {
			cells[i] = safetext.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // to memory
	s.line()
	for _, g := range r.Nodes.shownGroups() {
		if !g.Holds() {
			s.paragraph("", g.List()+": "+g.State+": "+g.Cause)
			s.paragraph("      fix: ", g.Fix)
		}
	}
	s.line(s.paint(bold, "cluster: "), s.paint(colourOf(r.Status), string(r.Status)), ": ", r.Nodes.tally())
}

// WriteGroups adds a table with a row for each group of nodes or hosts. The heading says which they are.
func WriteGroups(p *markdown.Page, heading string, groups []NodeGroup) {
	p.Printf("\n| State | Count | %s | Why, and the next step | Kernel | Runtime | Flags |\n"+
		"| --- | ---: | --- | --- | --- | --- | --- |", heading)
	for _, g := range groups {
		p.Printf("| **%s** | %s | %s | %s | %s | %s | %s |", g.State, len(g.Names), g.List(),
			strings.TrimPrefix(g.Cause+"; "+g.Fix, "; "), g.Kernel, g.Runtime, g.Flags)
	}
}
