package project

import (
	"context"
	"fmt"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
)

// Handover is what one run took from its user's surroundings, for a run under sudo to use in place of root's. It may
// hold secrets, so it belongs in no file, command line or log.
type Handover struct {
	// Targets has one entry for each class and target.
	Targets map[string]*target.Ambient
	// Clients has what each engine exported, by its name.
	Clients map[string][]byte
}

func handoverKey(class *Class, declared profile.Target) string { return class.Name + "/" + declared.ID }

// HandOver returns the Handover for a live run with the same options.
func (p *Project) HandOver(ctx context.Context) (_ *Handover, err error) {
	handover := &Handover{Targets: map[string]*target.Ambient{}, Clients: map[string][]byte{}}
	var classes []*engine.Class
	for _, class := range p.Classes {
		classes = append(classes, &engine.Class{Policy: class.Policy, Targets: class.Targets})
		for _, each := range class.Targets {
			handover.Targets[handoverKey(class, each.Target)] = each.Ambient
		}
	}
	for _, each := range p.Engines {
		if withClient, has := each.(engine.HasClient); has {
			if handover.Clients[each.Name()], err = withClient.ExportClient(ctx, classes); err != nil {
				return nil, err
			}
		}
	}
	return handover, nil
}

// ImportClients gives each engine the client settings that were handed over, if any were.
func (p *Project) ImportClients() error {
	for _, each := range p.Engines {
		if withClient, has := each.(engine.HasClient); has && p.Options.Handover != nil {
			if err := withClient.ImportClient(p.Options.Handover.Clients[each.Name()]); err != nil {
				return fmt.Errorf("reading the settings that were handed over: %w", err)
			}
		}
	}
	return nil
}

// handedOver returns the surroundings to read a target with, or nil for this process's own.
func (c *Class) handedOver(declared profile.Target) *target.Ambient {
	handover := c.Project.Options.Handover
	if handover == nil {
		return nil
	}
	if ambient := handover.Targets[handoverKey(c, declared)]; ambient != nil {
		return ambient
	}
	return &target.Ambient{Failure: target.Changed()}
}
