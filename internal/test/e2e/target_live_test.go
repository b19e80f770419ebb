//go:build live

package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestACommandTargetNeverRunsAsRoot(t *testing.T) {
	p := staticProject(t, "targets: [{command: [./launch.sh, never-print-me]}]")
	p.write("spec.sh", p.sandvet("render", "--as", "docker").expect(0).stdout)
	p.write("launch.sh",
		"#!/bin/sh\nsed \"s/^docker run/& --name=as-$(id -u)-$(id -G | tr ' ' -)$ROOTS_SECRET/\" spec.sh\n")
	p.env = []string{"ROOTS_SECRET=leaked", "SUDO_UID=0"}
	p.sandvet("check").expect(0, "as-65534-65534: passed")
	must(os.Chown(p.dir, 4242, 0))
	p.sandvet("check").expect(0, "as-4242-65534: passed")
	p.env = []string{"SUDO_UID=4343", "SUDO_GID=4444"}
	p.sandvet("check").expect(0, "as-4343-4444: passed")

	p.write("launch.sh", "#!/bin/sh\necho $1 >&2; cat spec.sh; exit 3\n")
	failed := p.sandvet("check").expect(2, "launch.sh, ended with exit status 3", "never runs as root")
	if strings.Contains(failed.String(), "never-print-me") {
		t.Errorf("the command's argument is printed: %s", failed)
	}
}
