package fleet

import (
	"fmt"
	"strings"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Nodes merges the reports of a cluster's nodes as they come. It keeps one line of each.
type Nodes struct {
	fleet Fleet
	// alike counts the nodes that came out in each way, and outcomes those with each status and work.
	alike, outcomes map[string]int
	whole           int
}

// The evidence of thousands of nodes that are alike would fill a report, and say no more than that of a few.
const mostAlike, mostWhole = 10, 200

// Add takes one node's report, and a name for the workloads that it is of. It reports whether the caller is to keep
// that report's subjects. Those that are kept give the same status as all would.
func (n *Nodes) Add(read *report.Report, work string) (keep bool) {
	if n.alike == nil {
		n.alike, n.outcomes = map[string]int{}, map[string]int{}
	}
	host := Host{Name: read.Host.Name, Setup: setupOf(read), State: State(read.Status)}
	if problems := read.Problems(); !read.Status.Held() {
		first := append(problems, report.Problem{Finding: verdict.Finding{Message: "a result is missing"}})[0]
		host.State, host.Why, host.Fix = Failing, strings.Join(report.IDsOf(problems), ", "), first.Fix
		if read.Exit == verdict.ExitHostCannot {
			host.State = NotRun
		} else if first.Kind == "node" {
			host.State = Missing
		}
		// These have no check to go by. A fixture's message has numbers in it, and would set every node apart.
		if host.State != Failing {
			host.Why = first.Message
		}
		host.cause = first.Message
	}
	n.fleet.Hosts = append(n.fleet.Hosts, host)

	way, outcome := fmt.Sprint(host.Setup, host.State, host.Why, host.Fix), fmt.Sprint(read.Status, read.Exit, work)
	n.alike[way]++
	n.outcomes[outcome]++
	isNew := n.outcomes[outcome] == 1 || n.alike[way] == 1 && n.whole < 2*mostWhole
	keep = isNew || n.alike[way] <= mostAlike && n.whole < mostWhole
	if keep {
		n.whole++
	}
	return keep
}

// Tally counts the nodes in each state so far.
func (n *Nodes) Tally() string { return n.fleet.counts() }

// Groups has one for the nodes that have one setup, and came out the same way. The worst is first.
func (n *Nodes) Groups() []report.NodeGroup {
	n.fleet.sortHosts()
	return n.fleet.Groups()
}
