package foreign

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// IsReplaced reports whether a probe gets the class's own settings for a control that is waived. The other three
// controls have no setting that a sandbox could do without.
func IsReplaced(control string) bool {
	return !slices.Contains([]string{"image", "supervision", "evidence"}, control)
}

// NoteWaived returns the controls for which the engine must launch the class's settings in place of the user's, and
// notes that in the subject. So no probe is given the user's mounts, sockets, secrets or network.
func NoteWaived(subject *verdict.Subject) (replaced []string) {
	for _, control := range subject.Controls {
		if control.Waived && IsReplaced(control.ID) {
			replaced = append(replaced, control.ID)
		}
	}
	if replaced != nil {
		subject.Notes = append(subject.Notes, "What is waived is never launched: the other fixtures ran with the "+
			"class's own "+strings.Join(replaced, ", ")+".")
	}
	if slices.Contains(replaced, "sockets") {
		replaced = append(replaced, "mounts", "secrets") // a socket comes as one or the other
	}
	return replaced
}

// Objections returns each finding that counts against a subject. It leaves out what is waived, and what the
// subject's format cannot show.
func Objections(subject verdict.Subject) (found []verdict.Consequence) {
	for _, control := range subject.Controls {
		for _, finding := range control.Findings {
			if control.Objects(finding, false) {
				found = append(found, verdict.Consequence{Control: control.ID, Finding: finding})
			}
		}
	}
	return found
}
