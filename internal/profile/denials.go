package profile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

type writtenDenial struct {
	ID     string   `json:"id"`
	Run    []string `json:"run"`
	Lift   string   `json:"lift"`
	Expect struct {
		Exit   *int   `json:"exit"`
		Stderr string `json:"stderr"`
	} `json:"expect"`
}

func (c *Class) setDenials(w *writtenClass) error {
	taken := map[string]bool{}
	for i, written := range w.Denials {
		at := fmt.Sprintf("/denials/%d", i)
		denial := spec.Denial{
			ID: written.ID, Run: written.Run, Lift: spec.Lift(written.Lift), Stderr: written.Expect.Stderr,
		}
		switch exit := written.Expect.Exit; {
		case !isOwnID(denial.ID):
			return c.errorf(at+"/id", "use up to 63 lower-case letters, digits and single dashes, such as no-shadow",
				"%q cannot be the id of a denial", denial.ID)
		case taken[denial.ID]:
			return c.errorf(at+"/id", "choose another id", "there is already a denial called %s", denial.ID)
		case !IsCommand(denial.Run):
			return c.errorf(at+"/run", "write the program and its arguments, such as `run: [cat, /etc/shadow]`",
				"the denial %s has no command", denial.ID)
		case exit != nil && (*exit < 1 || *exit > 255):
			return c.errorf(at+"/expect/exit", "write the status that the command fails with, from 1 to 255",
				"%d is not the status of a command that was denied", *exit)
		case exit != nil:
			denial.Exit = *exit
		}
		if err := c.CheckLift(denial.Lift); err != nil {
			return verdict.At(c.Locate(at+"/lift"), err)
		}
		c.Denials, taken[denial.ID] = append(c.Denials, denial), true
	}
	return nil
}

// IsCommand reports whether these words could be a program and its arguments.
func IsCommand(words []string) bool {
	return len(words) > 0 && words[0] != "" && !strings.ContainsRune(strings.Join(words, ""), 0)
}

// CheckLift returns an error unless the class has this restriction to lift.
func (c *Class) CheckLift(lift spec.Lift) error {
	var known []string
	for _, each := range spec.Lifts {
		known = append(known, string(each))
	}
	for _, tool := range c.Tools {
		known = append(known, string(spec.LiftTool(tool.Name)))
	}
	if slices.Contains(known, string(lift)) {
		return nil
	}
	if len(c.Tools) == 0 {
		known = append(known, "or tool:NAME, once the class has tools")
	}
	problem := fmt.Sprintf("%q is no restriction that can be lifted", lift)
	if lift == "" {
		problem = "no lift says which restriction denies the command"
	}
	return verdict.BadUsage(problem, "use one of: "+strings.Join(known, ", "))
}
