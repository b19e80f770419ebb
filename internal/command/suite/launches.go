package suite

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

var staticOnly = Answer{Skip: "static only: add -sandvet.live to run this on a host with gVisor"}

// runFixtures runs all of a whole suite's side by side, and in the order that `sandvet verify` uses.
func (s *local) runFixtures(ctx context.Context) {
	if !s.options.Selective {
		s.RunFixtures(ctx)
	}
}

// run returns one fixture's result for each way that the class is launched. If there is none, the answer says why.
func (c class) run(ctx context.Context, id string) ([]verify.Launch, Answer) {
	if !c.session.options.Live {
		return nil, staticOnly
	}
	c.session.runFixtures(ctx)
	launches, isKnown := c.Fixture(ctx, id)
	if !isKnown {
		return nil, unknown("the class has no fixture", id)
	} else if len(launches) == 0 {
		return nil, failure(errors.New("no workload could be read from the class's targets"))
	}
	return launches, Answer{}
}

// launches gives a part for each launch. That of a workload is skipped if its control is waived.
func (c class) launches(ctx context.Context, request Request) Answer {
	launches, answer := c.run(ctx, request.ID)
	for _, launch := range launches {
		part := c.partOf(launch)
		isExcused := launch.Skipped == verdict.SkipWaived || launch.Skipped == verdict.SkipEngine && !launch.Mandatory
		if isExcused && launch.Workload != "" {
			part.Skip = notShown(part.Detail)
		}
		answer.Each = append(answer.Each, part)
	}
	return answer
}

// fixture gives the class's own launch, or else a part for each workload where the fixture holds. It fails if one that
// must hold does not.
func (c class) fixture(ctx context.Context, request Request) Answer {
	launches, answer := c.run(ctx, request.ID)
	for _, launch := range launches {
		switch part := c.partOf(launch); {
		case part.Skip != "":
			return part
		case launch.Verdict == verdict.Enforced || len(launches) == 1 && launch.Workload == "":
			answer.Each = append(answer.Each, part)
		case launch.Mandatory && launch.Skipped != verdict.SkipWaived:
			return failure(fmt.Errorf("%s: %s: %s", launch.Position, launch.Verdict, part.Detail))
		}
	}
	if len(launches) > 0 && answer.Each == nil {
		answer.Skip = notShown(c.partOf(launches[0]).Detail)
	}
	return answer
}

// partOf skips a mandatory fixture that was never started, because of a failure that is reported by itself.
func (c class) partOf(launch verify.Launch) Answer {
	part := Answer{
		Name: launch.Workload, Result: string(launch.Verdict), Witness: launch.Witness, Values: launch.Evidence,
		Detail: detail(launch.Message, launch.Fix),
	}
	if launch.Mandatory && launch.Skipped == verdict.SkipBlocked {
		part.Skip = c.session.skipBehind(launch.Message)
	}
	return part
}

// try runs a command of the image with and without one restriction.
func (c class) try(ctx context.Context, request Request) (answer Answer) {
	if !c.session.options.Live {
		return staticOnly
	}
	c.session.runFixtures(ctx)
	all, err := c.Try(ctx, spec.Lift(request.ID), request.Command)
	if err != nil {
		return failure(err)
	}
	for _, tried := range all {
		answer.Each = append(answer.Each,
			Answer{Name: tried.Workload, Restricted: endedOf(tried.Restricted), Lifted: endedOf(tried.Lifted)})
	}
	return answer
}

func endedOf(run fixtures.Ended) Ended {
	return Ended{Cause: string(run.Cause), Exit: run.Exit, Stdout: []byte(run.Stdout), Stderr: []byte(run.Stderr)}
}
