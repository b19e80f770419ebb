package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Setup is what hosts are grouped by. Where a host's classes differ in one, each value is listed.
type Setup struct {
	Kernel string `json:"kernel,omitempty"`
	// Runtime stands for all of a build's files.
	Runtime string `json:"runtime,omitempty"`
	Flags   string `json:"flags,omitempty"`
}

func setupOf(read *report.Report) Setup {
	var builds, flags []string
	for _, subject := range read.Subjects {
		if runtime := subject.Runtime; runtime != nil {
			builds = append(builds, "build "+spec.Build(runtime.Files).ID())
			flags = append(flags, strings.Join(runtime.Flags, " "))
		}
	}
	each := func(values []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(values))), "; ")
	}
	return Setup{read.Host.Kernel, each(builds), each(flags)}
}

func judge(file string, read *report.Report, written any, options Options) Host {
	host := describe(file, read)
	if options.Key != nil {
		host.marks = attest.Marks(written, read)
	}
	switch objection, outOfDate := read.Review(options.Standard), read.OutOfDate(options.Now); {
	case objection != nil:
		host.State, host.Why, host.Fix = Failing, objection.Message, objection.Fix
	case read.GivenImage:
		host.State = Failing
		host.Why = "its report is of another image than the profile's"
		host.Fix = "verify it again, with no --image"
	case options.Now.Sub(read.Time) > options.MaxAge:
		host.State, host.Why = Stale, "last verified on "+read.Time.UTC().Format(time.DateOnly)
		host.Fix = "verify it again, and see whether its nightly job still runs"
	case outOfDate != nil:
		host.State, host.Why, host.Fix = Stale, outOfDate.Message, outOfDate.Fix
	case read.Status == verdict.Waived:
		host.State = Waived
	default:
		host.State = Admitted
	}
	return host
}

func unreadable(file string, err error) Host {
	problem := verdict.FindingOf(err)
	return Host{State: Unreadable, File: file, Why: problem.Message, Fix: problem.Fix}
}

// describe fills in all but the state.
func describe(file string, read *report.Report) Host {
	if read.Host == nil {
		return Host{File: file}
	}
	host := Host{
		Name: read.Host.Name, Pool: read.Host.Pool, Setup: setupOf(read), File: file, Time: read.Time,
		Profile: read.ProfileDigest, Revision: read.CheckRevision(), Images: map[string]string{},
		launches: read.Launches(), isCluster: read.Nodes != nil,
	}
	for _, each := range read.LeftOut {
		host.warnings = append(host.warnings, "A report left out "+each.Name+", since "+each.Why+".")
	}
	for _, subject := range read.Subjects {
		if subject.Engine == "" {
			continue
		}
		host.Classes, host.engine = append(host.Classes, subject.Name), subject.Engine
		host.isCluster = host.isCluster && subject.Node != ""
		name := subject.Name
		if subject.Class != "" && subject.Class != name {
			name = subject.Class + "/" + name
		}
		host.Images[name] = subject.Image
		for _, loosening := range report.Loosened(&subject) {
			host.warnings = append(host.warnings, "The class "+report.ClassOf(&subject)+" has "+loosening.String()+".")
		}
	}
	for _, warning := range read.Warnings() {
		host.warnings = append(host.warnings, warning.Message+"; "+warning.Fix+".")
	}
	return host
}
