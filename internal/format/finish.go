package format

import (
	"fmt"
	"path"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Finish applies what depends on more than one setting.
func (d *Draft) Finish() *Draft {
	if _, digest := spec.SplitImage(d.Image); digest == "" && IsVariable(d.Image) {
		d.Variable("image", "the image", d.PlaceOf("/image"), "unpinned")
	}
	// A root that is writable has failed already, and only gVisor adds a /tmp of its own.
	if !d.OCI.Root.Readonly || path.Base(d.Runtime.Path) == "runc" {
		d.Suppress("mounts", "implicit-tmp")
	}
	if !d.OCI.Root.Readonly && !d.IsMounted("/tmp") {
		d.Remark(verdict.Pass, "rootfs", d.Home, "").Consequences = Consequence("mounts/implicit-tmp", verdict.Fail,
			"gVisor also adds a tmpfs of no set size on /tmp", "/tmp")
	}
	d.Place("/oci/mounts", d.PlaceOf(ReadOnlyField))
	d.AsksForGVisor = d.AsksForGVisor || NamesGVisor(d.Runtime.Path)
	d.checkSeccompApplies()
	d.checkRoomForGVisor()
	d.addConsequences()
	return d
}

func (d *Draft) checkSeccompApplies() {
	if d.Privileged && d.OCI.Linux.Seccomp != nil {
		d.Refix("remove `privileged`, which turns the profile off", "seccomp/unconfined")
	}
	if d.lacksSeccompFlag.File != "" && d.OCI.Linux.Seccomp != nil && !d.Privileged {
		remark := d.Remark(verdict.NotShown, "seccomp/not-applied", d.lacksSeccompFlag,
			"the runtime is not given --oci-seccomp, and without it releases up to 2026-08 ignore the profile")
		remark.Fix = "add `--oci-seccomp` to its runtimeArgs, or `oci-seccomp = \"true\"` under [runsc_config]"
		remark.Replaces = []string{"not-applied"}
	} else if _, index := d.Runtime.Flag("oci-seccomp"); index < 0 {
		d.SuppressWithNote("seccomp", "older gVisor applies the profile only if it runs with --oci-seccomp",
			"not-applied")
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
