package confine

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Schema names the version of the outcome's JSON form.
const Schema = "sandvet.confine/v1"

// Outcome is what confine says before it launches the tool, or in place of that. It never holds the command.
type Outcome struct {
	Schema   string `json:"schema"`
	Launched bool   `json:"launched"`
	// Denials has every mechanism that was tried for each.
	Denials []Shown `json:"denials"`
	// Message and Fix explain a refusal.
	Message string `json:"message,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// Shown is how one denial went.
type Shown struct {
	Deny string `json:"deny"`
	// By names the mechanism that gives it, and then any that closes what the first leaves open.
	By         []string            `json:"by,omitempty"`
	Note       string              `json:"note,omitempty"`
	Mechanisms []verdict.Mechanism `json:"mechanisms"`
}

// Refuse says why the tool is not launched, and returns the exit status.
func Refuse(format string, reason error) int { return (&Outcome{}).refuse(format, reason) }

// RefusalIn reads a line that may be a refusal in JSON.
func RefusalIn(line string) (said Outcome, isRefusal bool) {
	err := json.Unmarshal([]byte(line), &said)
	return said, err == nil && said.Schema == Schema && !said.Launched
}

func (o *Outcome) refuse(format string, reason error) int {
	finding := verdict.FindingOf(reason)
	o.Launched, o.Message, o.Fix = false, finding.Message, finding.Fix
	o.say(format)
	return RefusedStatus
}

func (o *Outcome) say(format string) {
	if format == "json" {
		o.Schema, o.Denials = Schema, append([]Shown{}, o.Denials...)
		_ = json.NewEncoder(os.Stderr).Encode(o) // there is nowhere left to complain
		return
	}
	for _, line := range o.lines() {
		safetext.Say(line)
	}
}

func (o *Outcome) lines() []string {
	if o.Launched {
		var parts, notes []string
		for _, shown := range o.Denials {
			parts = append(parts, shown.Deny+" by "+strings.Join(shown.By, " and "))
			if shown.Note != "" {
				notes = append(notes, shown.Note)
			}
		}
		return append([]string{"denied, and proven here: " + strings.Join(parts, "; ")}, notes...)
	}
	lines := []string{"not launched: " + o.Message}
	for _, shown := range o.Denials {
		for _, tried := range shown.Mechanisms {
			lines = append(lines, fmt.Sprintf("  %-8s %-16s %-13s %s", shown.Deny, tried.ID, tried.Verdict,
				mechanism.Detail(tried)))
		}
	}
	return append(lines, "fix: "+o.Fix)
}
