package fleet

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/report"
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
			// Maps print in the order of their keys.
			digest := sha256.Sum256(fmt.Appendf(nil, "%q", runtime.Files))
			builds = append(builds, fmt.Sprintf("build %x", digest[:6]))
			flags = append(flags, strings.Join(runtime.Flags, " "))
		}
	}
	each := func(values []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(values))), "; ")
	}
	return Setup{read.Host.Kernel, each(builds), each(flags)}
}

func judge(file string, read *report.Report, options Options) Host {
	if read.Host == nil {
		return Host{
			State: Failing, File: file, Why: "it is of a static check, which says nothing of any host",
			Fix: "merge the reports of `sandvet verify`",
		}
	}
	host := Host{
		Name: read.Host.Name, Pool: read.Host.Pool, Setup: setupOf(read), File: file, Time: read.Time,
		Profile: read.ProfileDigest,
	}
	for _, subject := range read.Subjects {
		if subject.Engine != "" {
			host.Classes, host.engine = append(host.Classes, subject.Name), subject.Engine
		}
	}
	for _, warning := range read.Warnings() {
		host.warnings = append(host.warnings, warning.Message+"; "+warning.Fix+".")
	}
	const again = "verify it again, and see whether its nightly job still runs"
	problems, showsAll := read.Review()
	switch {
	case len(problems) > 0:
		host.State, host.Why, host.Fix = Failing, strings.Join(report.IDsOf(problems), ", "), problems[0].Fix
	case !showsAll:
		host.State = Failing
		host.Why = "its report does not show every mandatory check"
		host.Fix = "verify it again, with no --only"
	case read.GivenImage:
		host.State = Failing
		host.Why = "its report is of another image than the profile's"
		host.Fix = "verify it again, with no --image"
	case read.Time.After(options.Now.Add(report.ClockSkew)):
		host.State, host.Why, host.Fix = Stale, "its report is from the future", "set its clock, and verify it again"
	case options.Now.Sub(read.Time) > options.MaxAge:
		host.State, host.Why, host.Fix = Stale, "last verified on "+read.Time.UTC().Format("2006-01-02"), again
	case !options.Now.Before(read.Expires):
		host.State, host.Why, host.Fix = Stale, "its evidence has expired", again
	case read.Status == verdict.Waived:
		host.State = Waived
	default:
		host.State = Admitted
	}
	return host
}
