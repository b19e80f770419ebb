package verify

import (
	"context"
	"fmt"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
)

// Handover is what one user's session took from that user's surroundings, for a session under sudo to use in place of
// root's. It may hold secrets, so it belongs in no file, command line or log.
type Handover struct {
	// Targets has one entry for each class and target.
	Targets map[string]*target.Ambient
	// Clients has what each engine exported, by its name.
	Clients map[string][]byte
	// IsTemporary says that the suite was generated for this one run, and so has none of the user's tests.
	IsTemporary bool
}

func handoverKey(class *Class, declared profile.Target) string { return class.Name + "/" + declared.ID }

// HandOver returns the Handover for another session with the same options. Only a live one needs the engines' clients.
func (s *Session) HandOver(ctx context.Context, live bool) (_ *Handover, err error) {
	handover := &Handover{Targets: map[string]*target.Ambient{}, Clients: map[string][]byte{}}
	var classes []*engine.Class
	for _, class := range s.Classes {
		classes = append(classes, &engine.Class{Policy: class.Policy, Targets: class.Targets})
		for _, each := range class.Targets {
			handover.Targets[handoverKey(class, each.Target)] = each.Ambient
		}
	}
	for _, each := range s.engines {
		if withClient, has := each.(engine.HasClient); has && live {
			if handover.Clients[each.Name()], err = withClient.ExportClient(ctx, classes); err != nil {
				return nil, err
			}
		}
	}
	return handover, nil
}

func (s *Session) importClients() error {
	for _, each := range s.engines {
		if withClient, has := each.(engine.HasClient); has && s.options.Handover != nil {
			if err := withClient.ImportClient(s.options.Handover.Clients[each.Name()]); err != nil {
				return fmt.Errorf("reading the settings that were handed over: %w", err)
			}
		}
	}
	return nil
}

// ambientOf returns nil where the target is to be read with this process's own surroundings.
func (c *Class) ambientOf(declared profile.Target) *target.Ambient {
	handover := c.session.options.Handover
	if handover == nil {
		return nil
	}
	if ambient := handover.Targets[handoverKey(c, declared)]; ambient != nil {
		return ambient
	}
	return &target.Ambient{Failure: target.Changed()}
}
