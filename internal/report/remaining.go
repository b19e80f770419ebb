package report

import (
	"strings"

	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Remaining lists what `fix` has left, each shared finding once. A workload that it left alone gets one line.
func (r *Report) Remaining(isLeftAlone func(*verdict.Subject) bool) string {
	s := &screen{}
	var edited []*verdict.Subject
	var others []string
	for i := range r.Subjects {
		if subject := &r.Subjects[i]; !isLeftAlone(subject) {
			edited = append(edited, subject)
		} else if !subject.Status.Held() {
			others = append(others, subject.Label())
		}
	}
	writeProblems(s, plain, r.inputProblems())
	writeProblems(s, plain, shared(edited, r.problemsOf))
	if others != nil {
		const most = 10
		writeParagraphs(s, "  ", []string{"Left alone, for not asking for gVisor: " + safetext.FirstFew(others, most) +
			". --workload NAME picks one to fix, and leaves the others out of the result."})
	}
	return strings.TrimSuffix(s.String(), "\n") + "\n\n"
}
