package suite

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// class answers the requests about one.
type class struct {
	*verify.Class
	session *local
}

var classRequests = map[string]func(class, context.Context, Request) Answer{
	"class":   func(class, context.Context, Request) Answer { return Answer{} }, // whether there is one
	"control": class.control, "spec": class.spec, "target": class.target, "pods": class.pods,
	"launches": class.launches, "fixture": class.fixture, "try": class.try,
}

// leftOut is what `sandvet check --cluster` says of a class whose lock has no build of gVisor.
var leftOut = Answer{Skip: notShown("no build of gVisor is pinned, and the cluster's check needs none")}

// control runs one on the class's launch spec.
func (c class) control(_ context.Context, request Request) Answer {
	found, isKnown := control.Find(request.ID)
	switch {
	case !isKnown:
		return unknown("there is no control", request.ID)
	case found.ID == verdict.BindingControl && c.IsLeftOut():
		return leftOut
	case found.ID == "image" && c.session.options.Image != "":
		return Answer{Skip: "a test names the profile's image; " +
			"the decision runs this control on the one that -sandvet.image gives"}
	}
	outcome := found.Check(c.Spec, c.Policy)
	var lines []string
	for _, finding := range outcome.Findings {
		lines = append(lines, safetext.Line(fmt.Sprintf("%s: %s; %s", finding.Position, finding.Message, finding.Fix)))
	}
	answer := Answer{Result: string(outcome.Result), Detail: strings.Join(lines, "\n"), Values: map[string]any{}}
	for _, value := range found.Values(c.Spec) {
		answer.Values[value.Name] = value.Is
	}
	return answer
}

// spec says which controls deny the class's launch spec after the edits. It leaves out those newer than the suite.
func (c class) spec(_ context.Context, request Request) Answer {
	if c.IsLeftOut() {
		return leftOut
	}
	edited, err := mutation.Apply(c.Spec, request.Edits)
	if err != nil {
		return failure(err)
	}
	answer := Answer{Controls: control.At(c.session.config.Revision, control.Failed(edited, c.Policy))}
	if len(request.Edits) > 0 {
		answer.Changed = !edited.Equal(c.Spec)
	} else if len(answer.Controls) > 0 {
		answer.Skip = c.session.skipBehind("the unedited spec fails " + strings.Join(answer.Controls, ", "))
	}
	return answer
}

// target gives a target's waivers, and a part for each control that was checked on its workloads.
func (c class) target(_ context.Context, request Request) Answer {
	if c.session.options.Image != "" {
		return Answer{Skip: "a target names the profile's image, not the one that -sandvet.image gives"}
	}
	i := slices.IndexFunc(c.Targets, func(each *target.Target) bool { return each.ID == request.ID })
	if i < 0 {
		return unknown("the class has no target", request.ID)
	}
	read := c.Targets[i]
	if verdict.AnyProblem(read.Inputs) || len(read.Subjects) == 0 {
		return failure(verdict.NothingFound(read.Inputs))
	}
	answer := Answer{Waivers: read.Waivers, OnlyRead: read.OnlyRead}
	for _, id := range control.IDs() {
		answer.Each = append(answer.Each, controlOfTarget(read, id))
	}
	return answer
}

// controlOfTarget sums up one control over a target's workloads, as "fail", "waived" or "pass".
func controlOfTarget(read *target.Target, id string) Answer {
	var objections, waived []string
	for _, subject := range read.Subjects {
		outcome := subject.Control(id)
		for _, finding := range outcome.Findings {
			line := safetext.Line(fmt.Sprintf("%s: %s: %s", finding.Position, subject.Name, finding.Message))
			if outcome.Objects(finding, false) {
				objections = append(objections, line+"; "+safetext.Line(finding.Fix))
			} else if finding.Waived {
				waived = append(waived, line)
			}
		}
	}
	switch {
	case objections != nil:
		return Answer{Name: id, Result: "fail", Detail: strings.Join(objections, "\n")}
	case waived != nil:
		return Answer{Name: id, Result: "waived", Detail: strings.Join(waived, "\n")}
	default:
		return Answer{Name: id, Result: "pass"}
	}
}

// pods says what the cluster did with one edit of each of the class's Pods.
func (c class) pods(_ context.Context, request Request) (answer Answer) {
	if _, isKnown := podedit.Find(request.ID); !isKnown {
		return unknown("there is no edit", request.ID)
	} else if !c.session.options.Cluster.Ask {
		return Answer{Skip: "add -sandvet.cluster to send this to a cluster, as a dry run"}
	} else if len(c.DryRuns) == 0 {
		return Answer{Skip: "the class has no Pod"}
	}
	for _, run := range c.DryRuns {
		pod := Answer{Skip: "this Pod and this cluster give the edit nothing to change"}
		if i := slices.IndexFunc(run.Mutations, func(m verdict.Mutation) bool { return m.ID == request.ID }); i >= 0 {
			edit := run.Mutations[i]
			pod = Answer{Result: string(edit.Cluster), By: edit.By, Controls: edit.Expected}
			pod.Detail = detail(edit.Message, edit.Fix)
			if edit.Waived {
				pod.Skip = notShown("a waiver covers it")
			}
		}
		pod.Name = run.Name
		answer.Each = append(answer.Each, pod)
	}
	return answer
}

// detail says what was seen, and what to do.
func detail(message, fix string) string {
	return safetext.Line(strings.TrimSuffix(message+"; "+fix, "; "))
}
