package format

import (
	"fmt"
	"path"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Finish applies what depends on more than one setting.
func (d *Draft) Finish() *Draft {
	if _, digest := spec.SplitImage(d.Image); digest == "" && IsVariable(d.Image) {
		d.Variable(control.Image, "the image", d.PlaceOf("/image"), "/image")
	}
	// A root that is writable has failed already, and only gVisor adds a /tmp of its own.
	if !d.OCI.Root.Readonly || path.Base(d.Runtime.Path) == "runc" {
		d.Override(control.MountsImplicitTmp)
	}
	d.Place("/oci/mounts", d.PlaceOf(ReadOnlyField))
	d.AsksForGVisor = d.AsksForGVisor || NamesGVisor(d.Runtime.Path) || IsVariable(d.Runtime.Path)
	d.checkSeccompApplies()
	d.checkRoomForGVisor()
	for i, found := range d.Remarks.Findings {
		d.Remarks.Findings[i].Consequences = d.consequencesOf(found.Consequence)
	}
	return d
}

func (d *Draft) checkSeccompApplies() {
	if d.Privileged && d.OCI.Linux.Seccomp != nil {
		d.Refix("remove `privileged`, which turns the profile off", control.SeccompUnconfined)
	}
	if _, index := d.Runtime.Flag("oci-seccomp"); index < 0 {
		d.Override(control.SeccompNotApplied)
		d.Note(control.Seccomp, "older gVisor applies the profile only if it runs with --oci-seccomp")
	}
	if lacking := d.lacksSeccompFlag; lacking != nil && d.OCI.Linux.Seccomp != nil && !d.Privileged {
		d.Override(control.SeccompNotApplied)
		d.Add(control.SeccompNotApplied, verdict.Finding{
			Result: verdict.NotShown, Position: lacking.Program.Position, Fix: lacking.AddSeccompFlag,
			Message: "the runtime is not given --oci-seccomp, and without it releases up to 2026-08 ignore the profile",
		})
	}
}

// fewestHostPids leaves an idle sandbox's own 13 to 18 threads room to start a task.
const fewestHostPids = 32

func (d *Draft) checkRoomForGVisor() {
	pids := d.OCI.Linux.Resources.Pids
	if d.AsksForGVisor && pids != nil && *pids.Limit > 0 && *pids.Limit < fewestHostPids {
		d.Warn("too-few-pids", d.PlaceOf(PidsField),
			fmt.Sprintf("gVisor cannot start under a limit of %d host pids: its own threads count too", *pids.Limit),
			"raise it to 1024, and bound the task's own processes with an nproc ulimit")
	}
}
