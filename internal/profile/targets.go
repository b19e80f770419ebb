package profile

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Target is a launch spec of the user's own that must meet a class.
type Target struct {
	// ID is made from the rest, and names the target's generated test.
	ID string
	// Files and Context are as the profile has them. Command is given in place of Files.
	Files, Command, Context []string
	// IsExact is set for `files`, which are all that is merged, as after Compose's -f.
	IsExact bool
	// Workload is empty for every workload in the files.
	Workload string
	Waivers  []verdict.Waiver
	// OnlyRead is `live: false`: no engine launches the target.
	OnlyRead bool
	verdict.Position
}

type writtenTarget struct {
	File     string          `json:"file"`
	Files    []string        `json:"files"`
	Command  []string        `json:"command"`
	Workload string          `json:"workload"`
	Context  []string        `json:"context"`
	Waivers  []writtenWaiver `json:"waivers"`
	Live     *bool           `json:"live"`
}

type writtenWaiver struct {
	Control string  `json:"control"`
	Match   *string `json:"match"`
	Reason  string  `json:"reason"`
	Expires string  `json:"expires"`
}

// Source names the files, or the command's program. Its arguments may be secret.
func (t Target) Source() string {
	if len(t.Command) > 0 {
		return "the output of " + filepath.Base(t.Command[0])
	}
	return strings.Join(t.Files, " and ")
}

var wordsInID = regexp.MustCompile(`[a-z0-9]+`)

func (c *Class) setTargets(w *writtenClass) error {
	for i, written := range w.Targets {
		at := fmt.Sprintf("/targets/%d", i)
		target := Target{
			Files: written.Files, Command: written.Command, Context: written.Context, Workload: written.Workload,
			OnlyRead: written.Live != nil && !*written.Live, IsExact: len(written.Files) > 0, Position: c.Locate(at),
		}
		if written.File != "" {
			target.Files = []string{written.File}
		}
		sources := slices.DeleteFunc([]bool{written.File != "", len(written.Files) > 0, len(written.Command) > 0},
			func(given bool) bool { return !given })
		names := slices.Concat(target.Files, target.Context, target.Command[:min(1, len(target.Command))])
		if len(sources) != 1 || slices.Contains(names, "") {
			return c.errorf(at,
				"give it exactly one of `file: PATH`, `files: [BASE, OVERRIDE]` and `command: [PROGRAM, ...]`",
				"this target does not say what to read")
		}
		for j, waiver := range written.Waivers {
			node := c.root.Get("classes", c.Name, "targets").Items[i].Get("waivers").Items[j]
			read, err := c.readWaiver(fmt.Sprintf("%s/waivers/%d", at, j), waiver, node)
			if err != nil {
				return err
			}
			target.Waivers = append(target.Waivers, read)
		}
		words := wordsInID.FindAllString(strings.ToLower("of "+target.Source()+" "+target.Workload), 17)[1:]
		target.ID = strings.Join(words, "-")
		if len(target.ID) > 100 || target.ID == "" {
			target.ID = "target"
		}
		for slices.ContainsFunc(c.Targets, func(other Target) bool { return other.ID == target.ID }) {
			target.ID += fmt.Sprint("-", i+1)
		}
		c.Targets = append(c.Targets, target)
	}
	return nil
}

func (c *Class) readWaiver(at string, written writtenWaiver, node *document.Node) (verdict.Waiver, error) {
	waiver := verdict.Waiver{
		Control: written.Control, Reason: strings.TrimSpace(written.Reason), Expires: written.Expires,
		Position: c.Locate(at),
	}
	if written.Match != nil {
		waiver.Match = *written.Match
	}
	_, known := control.Find(waiver.Control)
	_, badDate := time.Parse(time.DateOnly, waiver.Expires)
	switch {
	case !known:
		return waiver, c.errorf(at+"/control", document.Suggest(waiver.Control, control.IDs()),
			"there is no control %q", waiver.Control)
	case !verdict.Waivable(waiver.Control):
		return waiver, c.errorf(at+"/control", "remove the waiver, and name the runtime outright",
			"%s can never be waived: without it there may be no sandbox at all", waiver.Control)
	case waiver.Reason == "":
		return waiver, c.errorf(at, "add `reason: ...`, for whoever reviews it", "this waiver gives no reason")
	// An empty match would cover everything, which is the opposite of what was meant.
	case waiver.Match == "" && node.Get("match") != nil:
		return waiver, c.errorf(at+"/match", "name a path, variable, port, capability or container, or remove it",
			"this waiver's match is empty")
	case badDate != nil && node.Get("expires") != nil:
		return waiver, c.errorf(at+"/expires", "write the last day on which it counts, such as 2027-03-31",
			"this is not a date")
	}
	return waiver, nil
}
