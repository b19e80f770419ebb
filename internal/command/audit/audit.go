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
	// With neither Profile nor Class, any finite limit passes, and the working folder's profile only says which images
	// belong in a sandbox.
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
		each.Subject = waived(each, class, began)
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
	isAsked := options.Profile != "" || options.Class != ""
	if _, err := os.Stat(profile.DefaultPath); err != nil && !isAsked {
		return &profile.Class{}, nil
	}
	read, err := profile.Load(cmp.Or(options.Profile, profile.DefaultPath))
	if err != nil {
		return nil, err
	}
	lock, err := lockfile.Load(lockfile.Beside(read.Path))
	if err != nil {
		return nil, err
	}
	for _, each := range read.Classes {
		pinned, _ := each.Pinned(lock)
		request.Classes = append(request.Classes, pinned)
	}
	if !isAsked {
		return &profile.Class{}, nil
	}
	class, err := read.SelectOne(options.Class)
	if err == nil {
		request.Class, _ = class.Pinned(lock)
	}
	return class, err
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

// waived applies the waivers of one target: of those that name the container, or else of all the class's, the one that
// leaves the least. Nobody has reviewed what two targets' waivers come to together.
func waived(each running.Judged, class *profile.Class, now time.Time) verdict.Subject {
	isOwn := func(declared profile.Target) bool { return each.Listed.IsCalled(declared.Workload) }
	isNamed := slices.ContainsFunc(class.Targets, isOwn)
	var tried []verdict.Subject
	for _, declared := range class.Targets {
		if isNamed && !isOwn(declared) {
			continue
		}
		subject := each.Subject
		subject.Controls = slices.Clone(subject.Controls)
		for i := range subject.Controls {
			subject.Controls[i].Findings = slices.Clone(subject.Controls[i].Findings)
		}
		target.Waive(&subject, slices.DeleteFunc(slices.Clone(declared.Waivers), isOutOfSight), now)
		tried = append(tried, subject)
	}
	if tried == nil {
		return each.Subject
	}
	return slices.MinFunc(tried, func(a, b verdict.Subject) int { return faultsOf(a) - faultsOf(b) })
}

func faultsOf(subject verdict.Subject) (count int) {
	for _, control := range subject.Controls {
		if !control.Holds(false) {
			count++
		}
	}
	return count
}

// isOutOfSight is true for the two controls that an audit cannot see, and so has no need to excuse.
func isOutOfSight(waiver verdict.Waiver) bool {
	return waiver.Control == "supervision" || waiver.Control == "evidence"
}
