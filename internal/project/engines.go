package project

import (
	"errors"
	"slices"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/verdict"
)

// chooseEngines settles what launches the class: the engine that was named, or else that of each live target, or else
// sandvet's own launcher.
func (c *Class) chooseEngines() {
	p := c.Project
	if p.named != nil {
		c.Engines, p.Engines = []engine.Engine{p.named}, []engine.Engine{p.named}
		return
	}
	wanted := map[string]bool{}
	for _, each := range c.Targets {
		for _, workload := range each.Live() {
			wanted[target.EngineOf(workload)] = true
		}
	}
	for _, name := range engines.Names() {
		if wanted[name] {
			c.Engines = append(c.Engines, p.engineCalled(name))
		}
	}
	if c.Engines == nil {
		c.Engines = []engine.Engine{p.engineCalled(engines.Default())}
	}
}

// engineCalled returns the project's one engine with this name. It keeps Engines in the order of package engines.
func (p *Project) engineCalled(name string) engine.Engine {
	order := engines.Names()
	i, found := slices.BinarySearchFunc(p.EngineNames(), name, func(a, b string) int {
		return slices.Index(order, a) - slices.Index(order, b)
	})
	if !found {
		made, _ := engines.New(name) // the name is one of ours
		p.Engines = slices.Insert(p.Engines, i, made)
	}
	return p.Engines[i]
}

// EngineNames names the Engines.
func (p *Project) EngineNames() (names []string) {
	for _, each := range p.Engines {
		names = append(names, each.Name())
	}
	return names
}

// NamesEngine reports whether the options chose the engine, and not the targets.
func (p *Project) NamesEngine() bool { return p.named != nil }

// ClassesOf returns the classes that go through an engine. A class's second engine gets a copy, so that what one
// engine measures is never taken for another's. Call it for every engine before any of them measures.
func (p *Project) ClassesOf(e engine.Engine) (classes []*Class) {
	isIt := func(other engine.Engine) bool { return other.Name() == e.Name() }
	for _, class := range p.Classes {
		if i := slices.IndexFunc(class.Engines, isIt); i == 0 {
			classes = append(classes, class)
		} else if i > 0 {
			copied := *class
			copied.Engines = []engine.Engine{e}
			classes = append(classes, &copied)
		}
	}
	return classes
}

// requireReadableTargets keeps the class's own spec from being admitted in place of a target that cannot be read.
func (c *Class) requireReadableTargets() error {
	if c.Project.NamesEngine() || c.Engines[0].Name() != engines.Default() {
		return nil // the report has the problem, beside what could be launched
	}
	var problems []error
	for _, each := range c.liveTargets() {
		problems = append(problems, verdict.Problems(each.Inputs))
	}
	return errors.Join(problems...)
}

// ForEngine returns what an engine is told of the class, once it has been checked.
func (c *Class) ForEngine() *engine.Class {
	p, sharesImage := c.Project, false
	for _, other := range p.Profile.Classes {
		sharesImage = sharesImage || other.Name != c.Name && other.Image == c.Declared.Image
	}
	return &engine.Class{
		Policy: c.Policy, Spec: c.Spec, Subject: c.Subject, Targets: c.liveTargets(), SharesImage: sharesImage,
		Began: p.Began, PullTimeout: p.Options.Timeout, Progress: p.Say,
		OpenHost: p.OpenHost, Unpack: c.unpack, Layers: c.layerDigests,
	}
}
