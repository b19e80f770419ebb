package kubernetes

import (
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/spec"
)

// A probe's Pod has one more volume than the user's, and perhaps one more init container. The engine adds them, and the
// admission policy allows them.
const (
	// ProbeName is that of both.
	ProbeName = "sandvet-probe"
	// ProbeSize is that of the volume, where the init container fills it.
	ProbeSize = 16 * spec.MiB
)

// ProbeInstall is the init container's command.
var ProbeInstall = []string{"/guest", probe.InstallCommand, spec.ScaffoldDir}
