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
	// Baseline is what became of the unedited Pod. Problem says more, unless it was accepted.
	Baseline Admission `json:"baseline"`
	Problem  *Finding  `json:"problem,omitempty"`
}

// clusterObjection is for a subject whose controls hold. It tells an edit that got in from one that showed nothing.
func clusterObjection(subject *Subject, required []string) (Denial, Exit) {
	holds := func(m Mutation) (string, bool) {
		return m.ID, m.Denied && (m.Cluster == Refused || m.Cluster == Neutralised) || m.Waived
	}
	if subject.Cluster != nil && subject.Cluster.Baseline == Accepted && allShown(required, subject.Mutations, holds) {
		return "", ExitHeld
	}
	for _, mutation := range subject.Mutations {
		if mutation.Cluster == Accepted && !mutation.Waived {
			return PolicyViolation, ExitFailed
		}
	}
	return NotDemonstrated, ExitFailed
}
