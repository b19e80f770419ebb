package kubernetes

import (
	"cmp"
	"regexp"

	"github.com/sandvet/sandvet/internal/check/control"
)

// closedLog matches a file in the one folder that images keep for root alone.
var closedLog = regexp.MustCompile(`^/root/[A-Za-z0-9_-][A-Za-z0-9_.-]*$`)

// terminationLog is for a file of the node's that the kubelet mounts, writable by anyone, in every container. No limit
// counts it and no mount can cover it, so the one remedy is a folder that the task cannot enter.
func (d podDraft) terminationLog() {
	given := d.container.Get("terminationMessagePath")
	file := cmp.Or(given.String(), "/dev/termination-log")
	if closedLog.MatchString(file) && !d.IsMounted("/root") {
		d.Note(control.Mounts,
			"the termination log is out of reach only if the image's /root is closed to others")
		return
	}
	d.Fail(control.MountsTerminationLog, positionIn(given),
		"the task can fill the node's disk through "+file+", which no limit counts", file)
}

func (f *podFixer) terminationLog(c container) {
	if f.Has(control.MountsTerminationLog) && !closedLog.MatchString(c.Get("terminationMessagePath").String()) &&
		!c.mountsOn("/root") {
		f.set(control.Mounts, c.at.To("terminationMessagePath"), "/root/termination-log")
	}
}

var terminationLogRule = rule{
	checks: of(control.MountsTerminationLog), says: "terminationMessagePath must be a file in the image's own /root",
	loops: over(containers), excuses: sameName("c.?terminationMessagePath.orValue('')"),
	holds: "c.?terminationMessagePath.orValue('').matches(" + quote(closedLog.String()) + ") &&\n" +
		"c.?volumeMounts.orValue([]).all(m, m.mountPath != '/root')",
}
