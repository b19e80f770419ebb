package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Tried is how a command went, for one way that the class is launched.
type Tried struct {
	// Workload is empty where the class's own spec was launched.
	Workload           string
	Restricted, Lifted fixtures.Ended
}

// Try runs a command as a denial's is run, and behind the same checks. It decides nothing.
func (c *Class) Try(ctx context.Context, lift spec.Lift, command []string) (all []Tried, err error) {
	switch err := c.declared.CheckLift(lift); {
	case err != nil:
		return nil, err
	case !profile.IsCommand(command):
		return nil, verdict.BadUsage("there is no command", "give the program and its arguments")
	case slices.ContainsFunc(c.engines, isCluster):
		return nil, verdict.BadUsage("a test cannot start a command on a cluster's nodes",
			"write it under `denials` in the profile")
	case len(c.launchers) == 0:
		return nil, errors.New("no workload could be read from the class's targets")
	}
	imageCode, _ := fixtures.Find(fixtures.SmokeID)
	for _, l := range c.launchers {
		l.run(ctx, nil)
		if skip, reason := l.obstacle(ctx, imageCode); skip != "" {
			return nil, errors.New("the command was not run: " + reason)
		}
		var tried Tried
		if l.Workload != nil {
			tried.Workload = l.Subject.Label()
		}
		if tried.Restricted, tried.Lifted, err = l.lab.Try(ctx, lift, command); err != nil {
			return nil, err
		}
		all = append(all, tried)
	}
	return all, nil
}
