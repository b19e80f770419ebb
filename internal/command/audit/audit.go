// Package audit reports on the gVisor sandboxes that are running on this host, whoever started them, and on each
// container that should be one and is not.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to hold the sandboxes to.
type Options struct {
	// With neither Profile nor Class, any finite limit passes.
	Profile, Class string
	// Engine is the only one to ask for its containers. With none, each that is found is asked.
	Engine string
	// Workloads are names or globs for more containers that must be sandboxes.
	Workloads []string
}

// Run returns a report that has held or failed. It never admits, since no restriction was seen to bite.
func Run(ctx context.Context, options Options) (*report.Report, error) {
	began := time.Now()
	request := running.Request{Digests: runtimes.NewDigests(nil), Workloads: options.Workloads}
	named, err := engines.New(options.Engine)
	if err != nil {
		return nil, err
	}
	defer named.Close()
	class, err := loadClass(options, &request)
	if err != nil {
		return nil, err
	}
	if os.Geteuid() != 0 {
		return nil, verdict.HostCannot("only root can read other users' sandboxes", "run it with sudo, on Linux")
	}
	if request.Cgroups, err = cgroup.Detect(); err != nil {
		return nil, err
	}
	list := named.Running
	if options.Engine == "" {
		list = engines.RunningAnywhere
	}
	if request.Listed, err = list(ctx); err != nil {
		return nil, err
	}
	judged, others := running.Judge(ctx, request)
	if err := cmp.Or(ctx.Err(), requireFound(judged, options.Workloads)); err != nil {
		return nil, err
	}

	var subjects []verdict.Subject
	for _, each := range judged {
		target.Waive(&each.Subject, waiversFor(class, each.Listed), began)
		verdict.Decide(&each.Subject, verdict.Required{Controls: control.IDs()})
		subjects = append(subjects, each.Subject)
	}
	result := report.New(class.Policy, began, false, subjects)
	name, _ := os.Hostname() // it only labels the report
	result.Host = &verdict.Machine{Name: name, Kernel: receipt.Kernel(), Cgroup: request.Cgroups.Mode()}
	for _, each := range others {
		result.LeftOut = append(result.LeftOut, verdict.LeftOut{
			Name: each.Name, Why: "they do not claim gVisor, and no class's image or --workload names them",
		})
	}
	return result, nil
}

// loadClass gives the request its classes, and returns the one that was asked for, or else an empty one.
func loadClass(options Options, request *running.Request) (*profile.Class, error) {
	if options.Profile == "" && options.Class == "" {
		return &profile.Class{}, nil
	}
	read, err := profile.Load(cmp.Or(options.Profile, profile.DefaultPath))
	if err != nil {
		return nil, err
	}
	class, err := read.SelectOne(options.Class)
	if err != nil {
		return nil, err
	}
	lock, err := lockfile.Load(lockfile.Beside(read.Path))
	if err != nil {
		return nil, err
	}
	request.Class, _ = class.Pinned(lock)
	for _, each := range read.Classes {
		pinned, _ := each.Pinned(lock)
		request.Classes = append(request.Classes, pinned)
	}
	return class, nil
}

// requireFound keeps a mistyped name from passing for a workload that was audited.
func requireFound(judged []running.Judged, workloads []string) error {
	for _, name := range workloads {
		if !slices.ContainsFunc(judged, func(each running.Judged) bool { return each.Listed.IsCalled(name) }) {
			return verdict.BadUsage(fmt.Sprintf("no running container is called %q", name),
				"give its name, its service in Compose, or a glob for either")
		}
	}
	if len(judged) == 0 {
		return verdict.BadUsage("no gVisor sandbox is running here, so nothing was checked",
			"run it on the host while one is; --class or --workload also finds a container that should be one")
	}
	return nil
}

// waiversFor returns those of the targets that name the container, or if none does, those of all the class's targets.
// It leaves out the two controls that an audit cannot see, and so has no need to excuse.
func waiversFor(class *profile.Class, container running.Container) (waivers []verdict.Waiver) {
	isOwn := func(each profile.Target) bool { return container.IsCalled(each.Workload) }
	isNamed := slices.ContainsFunc(class.Targets, isOwn)
	for _, each := range class.Targets {
		if !isNamed || isOwn(each) {
			waivers = append(waivers, each.Waivers...)
		}
	}
	return slices.DeleteFunc(waivers,
		func(waiver verdict.Waiver) bool {
			return waiver.Control == "supervision" || waiver.Control == "evidence"
		})
}
