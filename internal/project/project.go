// Package project loads a profile with its lock and its targets, and pins what the lock leaves open. It starts no
// sandbox and decides nothing. Start with Load.
package project

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to load. Only Profile is needed.
type Options struct {
	Profile, Class string
	// Loaded, if set, is the file that Profile names, as it was read earlier.
	Loaded *profile.Profile `json:"-"`
	// Only narrows the run to the checks with these IDs.
	Only []string
	// Context names files that describe the engine or the cluster.
	Context []string
	Cluster Cluster
	// Engine narrows the run to one. With none, each class's targets choose. NoTargets does not even read those.
	Engine    string
	NoTargets bool
	State     string

	// Image replaces each class's own.
	Image string
	// Timeout bounds each request for an image. Insecure lets a registry be asked over plain HTTP.
	Timeout  time.Duration
	Insecure bool
	// Pulled and Releases are folders that Pull filled, with images and with releases of gVisor.
	Pulled, Releases string
	// Handover, if set, replaces this process's variables, commands and client settings.
	Handover *Handover

	// Progress, if set, is told what is going on, one line at a time.
	Progress func(line string) `json:"-"`
	// StandIn, if set, replaces Engine and State. No flag sets it.
	StandIn *StandIn `json:"-"`
}

// StandIn is an engine and a host of the caller's own, such as the fake ones.
type StandIn struct {
	Engine engine.Engine
	Host   *engine.Host
}

// Cluster says which one the Pods go to.
type Cluster struct {
	// Ask has a static check send them as dry runs. Without it, such a check reads no kubeconfig.
	Ask bool
	kubeapi.Options
	Namespace string
}

// Validate refuses a cluster that would not be asked, since the pass would then be taken for that cluster's.
func (c Cluster) Validate(switchName string) error {
	if !c.Ask && c != (Cluster{}) {
		return verdict.BadUsage("a kubeconfig, a context or a namespace was given, and no cluster would be asked",
			"add "+switchName)
	}
	return nil
}

// Project is a profile and its lock, as one run has them. The caller of Load must call Close.
type Project struct {
	Options Options
	Profile *profile.Profile
	// Lock also has what this run pinned. That is printed, and never saved.
	Lock *lockfile.Lock
	// Classes are those that the options select.
	Classes []*Class
	// Engines has each that a class goes through, once the targets have been read. Those of this host come first.
	Engines []engine.Engine
	// Host is nil until OpenHost has worked.
	Host  *engine.Host
	Began time.Time

	digests *runtimes.Digests
	// named is nil unless the options name an engine.
	named engine.Engine
	// resolvedImages and measuredRuntimes are the keys that are in Lock only because this run put them there.
	resolvedImages, measuredRuntimes map[string]bool
	isUnpinned                       bool
	saying                           sync.Mutex
}

// Load reads the profile and its lock. It reads no target, and asks no host, registry or engine.
func Load(options Options) (_ *Project, err error) {
	p := &Project{
		Options: options, Profile: options.Loaded, Began: time.Now(), digests: runtimes.NewDigests(nil),
		resolvedImages: map[string]bool{}, measuredRuntimes: map[string]bool{},
	}
	if options.StandIn != nil {
		p.named, p.Host = options.StandIn.Engine, options.StandIn.Host
	}
	if p.named == nil && options.Engine != "" {
		if p.named, err = engines.New(options.Engine); err != nil {
			return nil, err
		}
	}
	if p.Profile == nil {
		if p.Profile, err = profile.Load(options.Profile); err != nil {
			return nil, err
		}
	}
	selected, err := p.Profile.Select(options.Class)
	if err != nil {
		return nil, err
	}
	if p.Lock, err = lockfile.Load(lockfile.Beside(options.Profile)); err != nil {
		return nil, err
	}
	for _, declared := range selected {
		class, err := p.newClass(declared)
		if err != nil {
			return nil, err
		}
		p.Classes = append(p.Classes, class)
	}
	return p, nil
}

// Pin resolves each image and release that the lock leaves open, reads the targets, and chooses the engines. That is
// all that a live run can settle with no look at its host.
func (p *Project) Pin(ctx context.Context) error {
	for _, class := range p.Classes {
		if err := class.pinImage(ctx); err != nil {
			return err
		}
		if err := class.pinRelease(ctx); err != nil {
			return err
		}
		class.ReadTargets(ctx)
		if err := class.requireReadableTargets(); err != nil {
			return err
		}
	}
	return nil
}

// Close gives back what the run took from its engines.
func (p *Project) Close() {
	for _, each := range p.Engines {
		each.Close()
	}
}

// OpenHost returns Host, and opens it on first use.
func (p *Project) OpenHost(ctx context.Context) (_ *engine.Host, err error) {
	if p.Host == nil {
		p.Host, err = engines.OpenHost(ctx, p.Options.State, p.digests)
	}
	return p.Host, err
}

// StateDir opens the state folder, even on a host that can start no sandbox.
func (p *Project) StateDir() (*state.Dir, error) {
	if p.Host != nil {
		return p.Host.State, nil
	}
	return engines.OpenState(p.Options.State)
}

// Report returns a report of these subjects, with what the run was given and what it had to pin.
func (p *Project) Report(live bool, subjects []verdict.Subject, inputs ...verdict.Input) *report.Report {
	result := report.New(p.Profile.Policy, p.Began, live, subjects, inputs...)
	result.Only, result.ProfileDigest, result.GivenImage = p.Options.Only, p.Profile.Digest, p.Options.Image != ""
	if p.isUnpinned {
		result.Lock = p.Lock
	}
	return result
}

// Say gives one line to Progress. Any goroutine may call it.
func (p *Project) Say(line string) {
	p.saying.Lock()
	defer p.saying.Unlock()
	if p.Options.Progress != nil {
		p.Options.Progress(line)
	}
}

// Sayf is Say with a format.
func (p *Project) Sayf(format string, args ...any) { p.Say(fmt.Sprintf(format, args...)) }
