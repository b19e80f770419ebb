package engine

import (
	"context"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Host is what all sandboxes on this machine share.
type Host struct {
	State   *state.Dir
	Cgroups *cgroup.Hierarchy
	Guest   *guest.Guest
	Digests *runtimes.Digests
}

// OpenHost checks that this machine can start sandboxes, and first removes what killed runs left.
func OpenHost(ctx context.Context, dir *state.Dir, digests *runtimes.Digests) (*Host, error) {
	host, err := OpenHostWithoutGuest(dir, digests)
	if err != nil {
		return nil, err
	}
	if host.Guest, err = guest.Install(ctx, dir); err != nil {
		return nil, err
	}
	return host, nil
}

// OpenHostWithoutGuest is OpenHost for a caller that knows which installed guest it wants.
func OpenHostWithoutGuest(dir *state.Dir, digests *runtimes.Digests) (*Host, error) {
	if _, err := dir.Reconcile(); err != nil {
		return nil, verdict.HostCannot(err.Error(), "remove what is holding it, and run `sandvet reconcile`")
	}
	cgroups, err := cgroup.Detect()
	if err != nil {
		return nil, err
	}
	return &Host{State: dir, Cgroups: cgroups, Digests: digests}, nil
}

// ForReceipt returns what a receipt binds of the host, for a launch by the engine with this name.
func (h *Host) ForReceipt(engine string) receipt.Host {
	return receipt.Host{Engine: engine, CgroupMode: h.Cgroups.Mode(), Guest: h.Guest.Path, Digests: h.Digests}
}
