// Package prove runs a class's fixtures wherever its engine launches it, and gives a Proof for each workload on each
// host. It has two forms, one for this host and one for a cluster's nodes. Start with Open.
package prove

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Settings say how to run the fixtures.
type Settings struct {
	// Full tests slow limits at their real values. It also runs the fixtures that cannot count towards admission, as
	// Informational does.
	Full, Informational bool
	// Nodes is for a cluster.
	Nodes kubernetes.Nodes
}

// prover is one form of proving, for one engine.
type prover interface {
	// connect returns why the engine cannot be reached. Only bad input there ends the run.
	connect(ctx context.Context) (unreachable, err error)
	// findRuntime settles which builds of the runtime the class's checks are about.
	findRuntime(ctx context.Context, class *project.Class) error
	// prepare gets one of the engine's candidates ready for its fixtures.
	prepare(candidate *Proof) error
	// visitHosts returns a proof for each host that launches the candidates. Other hosts run their fixtures now.
	visitHosts(ctx context.Context, candidates []*Proof) ([]*Proof, error)
	// describe adds what it knows of the hosts.
	describe(result *report.Report)
}

// Live is the live part of one verification.
type Live struct {
	// Proofs has those of every class. On this host, their fixtures run only when they are asked for.
	Proofs []*Proof

	provers []prover
}

// Open takes a pinned project through each of its engines, and waits for a cluster's nodes. What a host lacks is no
// error, but a result. Open calls prepared with each candidate as soon as that has been checked.
func Open(ctx context.Context, p *project.Project, settings Settings, prepared func(*Proof)) (_ *Live, err error) {
	run := &Live{}
	if run.provers, err = proversOf(p, settings); err != nil {
		return nil, err
	}
	if err := p.ImportClients(); err != nil {
		return nil, err
	}
	unreachable, classes := make([]error, len(p.Engines)), make([][]*project.Class, len(p.Engines))
	for i, each := range p.Engines {
		classes[i] = p.ClassesOf(each)
		if unreachable[i], err = run.provers[i].connect(ctx); err != nil {
			return nil, err
		}
	}
	for i, by := range run.provers {
		var candidates []*Proof
		for _, class := range classes[i] {
			more, err := candidatesOf(ctx, by, class, unreachable[i])
			if err != nil {
				return nil, err
			}
			for _, candidate := range more {
				prepared(candidate)
			}
			candidates = append(candidates, more...)
		}
		proofs, err := by.visitHosts(ctx, candidates)
		if err != nil {
			return nil, err
		}
		run.Proofs = append(run.Proofs, proofs...)
	}
	run.Proofs = append(run.Proofs, unlaunchable(p)...)
	return run, ctx.Err()
}

// proversOf returns one for each of the project's engines. It is the one place that tells a cluster from this host.
func proversOf(p *project.Project, settings Settings) (provers []prover, err error) {
	slots, usesCluster := newSlots(0, settings.Full), false
	for _, each := range p.Engines {
		coordinator, isCluster := each.(*kubernetes.Engine)
		if !isCluster {
			provers = append(provers, &local{engine: each, settings: settings, slots: slots})
			continue
		}
		made, err := newCluster(p, coordinator, settings)
		if err != nil {
			return nil, err
		}
		provers, usesCluster = append(provers, made), true
	}
	if !usesCluster && (p.Options.Cluster != project.Cluster{} || settings.Nodes != kubernetes.Nodes{}) {
		return nil, verdict.BadUsage(
			"a cluster or its nodes were named, and the engine "+strings.Join(p.EngineNames(), " or ")+" uses none",
			"choose the engine kubernetes, or name a Pod under `targets`")
	}
	return provers, nil
}

// candidatesOf checks a class, and asks its engine for each way in which it launches the class.
func candidatesOf(ctx context.Context, by prover, class *project.Class, unreachable error) (all []*Proof, err error) {
	launching := class.Engines[0]
	class.Subject.Engine = launching.Name()
	if err := by.findRuntime(ctx, class); err != nil {
		return nil, err
	} else if unreachable != nil {
		class.Subject.HostProblem = verdict.FindingOf(unreachable)
	}
	class.Check()
	candidates, err := launching.Launchers(ctx, class.ForEngine())
	if err != nil {
		return nil, err
	}
	// A class that the engine passes over must not vanish from the report, and leave the others admitted.
	if len(candidates) == 0 && !verdict.AnyProblem(class.Inputs()) {
		candidates = []engine.Candidate{{Subject: class.Subject}}
	}
	for _, candidate := range candidates {
		proof := newProof(class, launching.Name(), candidate)
		if err := by.prepare(proof); err != nil {
			return nil, err
		}
		all = append(all, proof)
	}
	return all, nil
}

const fixOnlyRead = "give its target `live: false`"

// unlaunchable returns a proof that shows nothing for each live workload that no engine launches.
func unlaunchable(p *project.Project) (proofs []*Proof) {
	if p.NamesEngine() {
		return nil // the report lists them as left out
	}
	for _, class := range p.Classes {
		for _, each := range class.Targets {
			for i, workload := range each.Workloads {
				if target.EngineOf(workload) != "" || !each.IsLive(workload) {
					continue
				}
				subject := each.Subjects[i]
				subject.Mutations, subject.HostProblem = class.Subject.Mutations, &verdict.Finding{
					Message: "no engine of sandvet's launches this kind of workload, so it was not tested",
					Fix:     fixOnlyRead + ", and run `sudo sandvet audit` while it is running",
				}
				proofs = append(proofs, newProof(class, "none", engine.Candidate{Subject: subject, Workload: workload}))
			}
		}
	}
	return proofs
}

// RunFixtures runs each selected fixture that has not run yet. The proofs go side by side, as far as our own probes go.
// An image's own code runs under real limits, and is never tried again, so each proof then has the host to itself.
func (r *Live) RunFixtures(ctx context.Context) {
	launched := slices.DeleteFunc(slices.Clone(r.Proofs), func(p *Proof) bool { return p.Runner == nil })
	var all sync.WaitGroup
	for _, p := range launched {
		all.Go(func() { p.Runner.Run(ctx, slices.DeleteFunc(p.Runner.selected(), fixtures.Fixture.RunsImageCode)...) })
		if p.Runner.Lab.Full {
			all.Wait() // each fixture then checks that the host has room, which holds only while it is alone
		}
	}
	all.Wait()
	for _, p := range launched {
		p.Runner.Run(ctx, p.Runner.selected()...)
	}
}

// ProofsOf returns those of the class with this name.
func (r *Live) ProofsOf(class string) []*Proof {
	return slices.DeleteFunc(slices.Clone(r.Proofs), func(proof *Proof) bool { return proof.Class.Name != class })
}

// Describe adds the hosts to a report.
func (r *Live) Describe(result *report.Report) {
	for _, each := range r.provers {
		each.describe(result)
	}
}
