package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/verdict"
)

// chooseEngines settles what launches the class: the engine that was named, or else that of each live target, or else
// sandvet's own launcher. The targets must have been read.
func (c *Class) chooseEngines() {
	s := c.session
	if s.named != nil {
		c.engines = []engine.Engine{s.engineCalled(s.named.Name())}
		return
	}
	wanted := map[string]bool{}
	for _, each := range c.Targets {
		for _, workload := range each.Live() {
			wanted[target.EngineOf(workload)] = true
		}
	}
	// A cluster goes first, so that the class ends up with what was measured on this host.
	for _, name := range []string{target.Kubernetes, target.Docker} {
		if wanted[name] {
			c.engines = append(c.engines, s.engineCalled(name))
		}
	}
	if c.engines == nil {
		c.engines = []engine.Engine{s.engineCalled(engines.Default())}
	}
}

// requireTargets keeps the class's own spec from being admitted in place of a target that cannot be read.
func (c *Class) requireTargets() error {
	if c.session.named != nil || c.engines[0].Name() != engines.Default() {
		return nil // the report has the problem, beside what could be launched
	}
	var problems []error
	for _, each := range c.liveTargets() {
		problems = append(problems, verdict.Problems(each.Inputs))
	}
	return errors.Join(problems...)
}

// engineCalled returns the session's one engine with this name.
func (s *Session) engineCalled(name string) engine.Engine {
	if i := slices.Index(s.Engines(), name); i >= 0 {
		return s.engines[i]
	}
	made := s.named
	if made == nil {
		made, _ = engines.New(name) // the name is one of ours
	}
	s.engines = append(s.engines, made)
	return made
}

// Engines names those that a live run of the session's classes goes through.
func (s *Session) Engines() (names []string) {
	for _, each := range s.engines {
		names = append(names, each.Name())
	}
	return names
}

func isCluster(e engine.Engine) bool { return e.Name() == kubernetes.Name }

// localEngine returns the one that launches the class on this host, or nil.
func (c *Class) localEngine() engine.Engine {
	if i := slices.IndexFunc(c.engines, func(e engine.Engine) bool { return !isCluster(e) }); i >= 0 {
		return c.engines[i]
	}
	return nil
}

// connect returns, for each engine, why it cannot be reached. Only a bad kubeconfig stops the session.
func (s *Session) connect(ctx context.Context) (unreachable map[string]error, err error) {
	unreachable = map[string]error{}
	for _, each := range s.engines {
		// A Pod in a repository is no reason to contact whichever cluster the kubeconfig happens to name.
		if isCluster(each) && s.named == nil && s.lock.Cluster.Agent == "" {
			unreachable[each.Name()] = errNoClusterYet
			continue
		}
		err := each.Connect(ctx)
		if verdict.ExitOf(err) == verdict.ExitBadInput && isCluster(each) {
			return nil, err
		}
		unreachable[each.Name()] = err
	}
	return unreachable, nil
}

var errNoClusterYet = verdict.HostCannot("this Pod was not launched, since "+kubernetes.ErrNoPins.Problem,
	kubernetes.ErrNoPins.Fix+"; or, to only read it, "+fixOnlyRead)

const fixOnlyRead = "give its target `live: false`"

// liveTargets leaves out those that are only read.
func (c *Class) liveTargets() []*target.Target {
	return slices.DeleteFunc(slices.Clone(c.Targets), func(each *target.Target) bool { return each.OnlyRead })
}

// failUnlaunchable gives each live workload that no engine launches a launcher that has shown nothing.
func (c *Class) failUnlaunchable() {
	for _, each := range c.Targets {
		for i, workload := range each.Workloads {
			if target.EngineOf(workload) != "" || !each.IsLive(workload) {
				continue
			}
			subject := each.Subjects[i]
			subject.Mutations, subject.HostProblem = c.subject.Mutations, &verdict.Finding{
				Message: "no engine of sandvet's launches this kind of workload, so it was not tested",
				Fix:     fixOnlyRead + ", and run `sudo sandvet audit` while it is running",
			}
			// With no Launcher, nothing is looked for on the host.
			made, _ := newLauncher(c, c.engines[0], engine.Candidate{Subject: subject, Workload: workload})
			made.Subject.Engine = "none"
			c.launchers = append(c.launchers, made)
		}
	}
}

// leftOut names each of the class's targets that a live run did not launch.
func (c *Class) leftOut() (all []verdict.LeftOut) {
	options := c.session.options
	if options.Image != "" {
		for _, each := range c.declared.Targets {
			all = append(all, verdict.LeftOut{Name: each.Source(), Class: c.Name, Why: "another image was given"})
		}
	}
	for _, each := range c.Targets {
		for _, workload := range each.Workloads {
			why := "the run was narrowed to the engine " + c.engines[0].Name()
			switch {
			case c.launcherOf(workload) != nil:
				continue
			case each.OnlyRead:
				why = "its target has `live: false`"
			case !each.IsLive(workload):
				why = "an OCI config names no launcher"
			}
			all = append(all, verdict.LeftOut{Name: workload.Name + " in " + each.Source(), Class: c.Name, Why: why})
		}
	}
	return all
}

func (c *Class) sharesImage() bool {
	return slices.ContainsFunc(c.session.profile.Classes, func(other *profile.Class) bool {
		return other.Name != c.Name && other.Image == c.declared.Image
	})
}
