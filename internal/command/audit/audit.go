// Package audit reports on the gVisor sandboxes that are running on this host, whoever started them.
package audit

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to hold the sandboxes to.
type Options struct {
	// With neither Profile nor Class, any finite limit passes.
	Profile, Class string
	// Engine is asked which of its containers claim gVisor.
	Engine string
}

// Run returns a report that has passed or failed. It never admits, since no restriction was seen to bite.
func Run(ctx context.Context, options Options) (*report.Report, error) {
	began, policy := time.Now(), ""
	request := running.Request{Digests: runtimes.NewDigests(nil)}
	asked, err := engines.New(options.Engine)
	if err != nil {
		return nil, err
	}
	defer asked.Close()
	if options.Profile != "" || options.Class != "" {
		request.Class, _, err = verify.Render(cmp.Or(options.Profile, profile.DefaultPath), options.Class)
		if err != nil {
			return nil, err
		}
		policy = request.Class.Policy
	}
	if os.Geteuid() != 0 {
		return nil, verdict.HostCannot("only root can read other users' sandboxes", "run it with sudo, on Linux")
	}
	if request.Cgroups, err = cgroup.Detect(); err != nil {
		return nil, err
	}
	if request.Listed, err = asked.Running(ctx); err != nil {
		return nil, err
	}

	subjects := running.Judge(ctx, request)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if len(subjects) == 0 {
		return nil, verdict.BadUsage("no gVisor sandbox is running here, so nothing was checked",
			"run it on the host while one is; --engine docker also finds a container that only claims gVisor")
	}
	for i := range subjects {
		verdict.Decide(&subjects[i], verdict.Required{Controls: control.IDs()})
	}
	result := report.New(policy, began, false, subjects)
	name, _ := os.Hostname() // it only labels the report
	result.Host = &verdict.Machine{Name: name, Kernel: receipt.Kernel(), Cgroup: request.Cgroups.Mode()}
	return result, nil
}
