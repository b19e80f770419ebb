// Package run starts real tasks: the class that was asked for, on a host that was admitted for it, or nothing.
// Start with Run.
package run

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/broker"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Denial is the record of a refusal. It holds nothing that came with the request.
type Denial struct {
	Class verdict.Denial `json:"class"`
	// Controls are those that failed, and Changes what is no longer as the receipt has it.
	Controls  []string `json:"controls"`
	Changes   []string `json:"changes,omitempty"`
	TaskClass string   `json:"taskClass"`
	Policy    string   `json:"policy"`
	Message   string   `json:"message"`
	Fix       string   `json:"fix"`
}

// String is the record as one line.
func (d *Denial) String() string {
	about := string(d.Class)
	for _, part := range [][2]string{
		{"class", d.TaskClass}, {"policy", d.Policy}, {"failed controls", strings.Join(d.Controls, ", ")},
	} {
		if part[1] != "" {
			about += "; " + part[0] + " " + part[1]
		}
	}
	return fmt.Sprintf("refused (%s): %s; %s", about, d.Message, d.Fix)
}

func deny(class verdict.Denial, reason error) *Denial {
	finding := verdict.FindingOf(reason)
	if finding.File != "" {
		finding.Message = fmt.Sprintf("%s: ", finding.Position) + finding.Message
	}
	return &Denial{Class: class, Controls: []string{}, Message: finding.Message, Fix: finding.Fix}
}

// admission is everything that a launch needs, all of it checked against the receipt.
type admission struct {
	host    *engine.Host
	spec    *spec.Spec
	runtime *runtimes.Installed
	image   *image.Unpacked
	receipt *receipt.Receipt
	// dir is the profile's folder, and keys are those of the class's services.
	dir  string
	keys map[string]*broker.Key
}

// admit decides afresh for each launch. It reads no setting from the request but the class's name.
func (m Machine) admit(read *profile.Profile, class *profile.Class) (*admission, *Denial) {
	if m.Unhealthy != nil {
		return nil, deny(verdict.HostUnhealthy, m.Unhealthy)
	}
	host := *m.Host
	lock, err := lockfile.Load(lockfile.Beside(read.Path))
	if err != nil {
		return nil, deny(verdict.BindingUnverified, err)
	}
	policy, launch := class.Pinned(lock)
	if denial := checkControls(launch, policy); denial != nil {
		return nil, denial
	}

	issued, err := receipt.Load(host.State, class.Name)
	if err != nil {
		runtime, _ := release.Measure(class, policy.Runtime.Builds, read.Dir, host.State, runtimes.NewDigests(nil))
		fix := nextStep(class, runtime, launch)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, noReceipt(host.State, class.Name, fix)
		}
		return nil, deny(verdict.StaleReceipt, verdict.BadUsage(err.Error(), fix))
	}
	host.Guest, host.Digests = guest.Installed(host.State, issued.Guest), runtimes.NewDigests(issued.Digests)
	runtime, err := release.Measure(class, policy.Runtime.Builds, read.Dir, host.State, host.Digests)
	if err != nil {
		return nil, deny(verdict.BindingUnverified, err)
	}
	changes := issued.Changes(receipt.Bind(host.ForReceipt(m.Engine), class, launch, runtime), time.Now())
	unpacked, err := image.Store{Dir: host.State.Path(state.Images)}.Find(issued.Manifest)
	if err != nil {
		changes = append(changes, "the unpacked image is gone")
	}
	if len(changes) > 0 {
		problem := "since this host was verified, " + strings.Join(changes, ", and ")
		denial := deny(verdict.StaleReceipt, verdict.BadUsage(problem, nextStep(class, runtime, launch)))
		denial.Changes = changes
		return nil, denial
	}

	// The build may have been taken out of the lock since.
	launch.Runtime.Installed = runtime.Build
	if denial := checkControls(launch, policy); denial != nil {
		return nil, denial
	}
	keys, err := readKeys(read.Dir, class)
	if err != nil {
		return nil, deny(verdict.HostUnhealthy, err)
	}
	return &admission{
		host: &host, spec: launch, runtime: runtime, image: unpacked, receipt: issued, dir: read.Dir, keys: keys,
	}, nil
}

// noReceipt says that something failed, and leaves the details to Status: a refusal may go to any caller.
func noReceipt(dir *state.Dir, class, fix string) *Denial {
	problem := "this host has no receipt for the class"
	if failure := withdrawnFor(dir, class); failure != nil {
		problem += ", since " + failure.Summary()
		if failure.Kind == receipt.Test {
			fix = receipt.FixTest
		}
	}
	return deny(verdict.NotDemonstrated, verdict.BadUsage(problem, fix))
}

// withdrawnFor returns the failure that cost a class its receipt, or nil.
func withdrawnFor(dir *state.Dir, class string) *receipt.Failure {
	return cmp.Or(receipt.Test.Last(dir, class), receipt.Verification.Last(dir, class))
}

// nextStep names the command that earns a receipt, after `sandvet lock` if the build is not approved. The runtime is
// nil if it is missing.
func nextStep(class *profile.Class, runtime *runtimes.Installed, launch *spec.Spec) string {
	verify := "`sandvet verify`"
	if len(class.Targets) > 0 {
		verify = "`sandvet verify --engine oci`" // by default the targets are verified, and they earn none
	}
	if runtime != nil && !runtime.Build.In(launch.Runtime.Builds) {
		return "the lock does not approve this build of the runtime: if you trust it, run `sandvet lock`, and then " +
			verify
	}
	return "run " + verify
}

func checkControls(launch *spec.Spec, policy *spec.Class) *Denial {
	subject := verdict.Subject{Controls: control.CheckAll(launch, policy)}
	verdict.Decide(&subject, verdict.Required{Controls: control.IDs()})
	if subject.Status == verdict.Passed {
		return nil
	}
	denial := &Denial{Class: subject.Denial, Controls: subject.FailedControls()}
	for _, result := range subject.Controls {
		for _, finding := range result.Findings {
			denial.Message = cmp.Or(denial.Message, fmt.Sprintf("%s: %s", finding.Position, finding.Message))
			denial.Fix = cmp.Or(denial.Fix, finding.Fix)
		}
	}
	return denial
}
