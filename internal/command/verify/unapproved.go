package verify

import (
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/verdict"
)

// `lock --add-runtime` approves a build only once it has been shown to be gVisor. So where the build is all that the
// controls object to, the binding fixture runs, and no other. It starts only our own probe, and the class still fails.

// supposeApproved has the engine see the class as if the lock approved this host's build, if it would then pass.
func (c *Class) supposeApproved(told *engine.Class) {
	if c.runtime == nil || !slices.Equal(c.subject.FailedControls(), []string{verdict.BindingControl}) {
		return
	}
	policy, launch := *c.Policy, c.Spec.Clone()
	policy.Runtime.Builds = append(slices.Clone(policy.Runtime.Builds), c.runtime.Build)
	launch.Runtime.Builds, launch.Runtime.Installed = policy.Runtime.Builds, c.runtime.Build
	if len(control.Failed(launch, &policy)) == 0 {
		c.unapproved = true
		told.Policy, told.Spec, told.Subject.Controls = &policy, launch, control.CheckAll(launch, &policy)
	}
}

// restoreObjection undoes supposeApproved in what is reported. What the host lacks is only noted, since the class has
// failed already.
func (l *launcher) restoreObjection() {
	c := l.class
	if !c.unapproved {
		return
	}
	if l.Workload == nil {
		l.Subject.Controls = c.subject.Controls
	}
	if lack := l.Subject.HostProblem; lack != nil && c.subject.HostProblem == nil {
		l.Subject.HostProblem = nil
		l.Subject.Notes = append(slices.Clone(l.Subject.Notes), verdict.BindingFixture+
			" could not try this build, so `sandvet lock --add-runtime` will refuse this report: "+lack.Message+"; "+
			lack.Fix+".")
	}
}
