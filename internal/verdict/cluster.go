package verdict

// Admission is what a cluster did with a Pod that it was sent as a dry run.
type Admission string

// The outcomes. For a hostile edit, only the first two hold.
const (
	Refused     Admission = "refused"     // by admission, and not by the schema, RBAC or a fault
	Neutralised Admission = "neutralised" // it was accepted, and the Pod that came back passes
	Accepted    Admission = "accepted"
	Undecided   Admission = "inconclusive"
)

// Cluster is where a subject's Pod was sent.
type Cluster struct {
	Server    string `json:"server"`
	Namespace string `json:"namespace"`
	// Baseline is what became of the unedited Pod. Problem is that, or another reason why no edit proves enough.
	Baseline Admission `json:"baseline"`
	Problem  *Finding  `json:"problem,omitempty"`
}

// RuleBaseline is the Problem of a cluster that did not accept the unedited Pod.
const RuleBaseline = "baseline"

// clusterObjection is for a subject whose controls hold. It tells an edit that got in from one that showed nothing.
func clusterObjection(subject *Subject, required []string) (Denial, Exit) {
	holds := func(m Mutation) (string, bool) {
		return m.ID, m.Denied && (m.Cluster == Refused || m.Cluster == Neutralised) || m.Waived
	}
	cluster := subject.Cluster
	if cluster != nil && cluster.Baseline == Accepted && cluster.Problem == nil &&
		allShown(required, subject.Mutations, holds) {
		return "", ExitHeld
	}
	for _, mutation := range subject.Mutations {
		if mutation.Cluster == Accepted && !mutation.Waived {
			return PolicyViolation, ExitFailed
		}
	}
	return NotDemonstrated, ExitFailed
}
