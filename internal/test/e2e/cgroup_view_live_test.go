//go:build live

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// A node's agent has a cgroup namespace of its own on most nodes, from which every other Pod's path starts with "..".
func init() {
	helpers["read-pod"] = func(args []string) {
		host := "/proc/" + args[0]
		hierarchy := testkit.Must(cgroup.DetectThrough(host, testkit.Must(witness.MountsOf(host))))
		group := testkit.Must(hierarchy.GroupOfPod(host, args[1]))
		fmt.Print(group.Limits().Pids, group.Contains(host), group.Contains("/proc/self"))
	}
}

func TestAPodsCgroupIsFoundFromAnotherNamespace(t *testing.T) {
	t.Parallel()
	p, hierarchy := newProject(t), testkit.Must(cgroup.Detect())
	root := "/sys/fs/cgroup/pids"
	if hierarchy.V2 {
		root = "/sys/fs/cgroup"
	}
	top := filepath.Join(root, "sandvet-test-"+filepath.Base(p.dir))
	defer func() { assert.Check(t, cgroup.Remove(t.Context(), top)) }()
	// The second name is as systemd writes a Pod's UID.
	const script = `set -e; mkdir -p agent/task slice-poda_b.slice/task
		[ ! -e cgroup.subtree_control ] || echo +pids >cgroup.subtree_control
		echo 77 >slice-poda_b.slice/pids.max
		echo $$ >slice-poda_b.slice/task/cgroup.procs
		sh -c 'echo $$ >agent/task/cgroup.procs && exec unshare --cgroup "$0" read-pod "$1" a-b' "$0" $$; exit`
	must(os.Mkdir(top, 0o755))
	command := p.command("sh", "-c", script, testkit.Must(os.Executable()))
	command.Dir = top
	assert.Equal(t, strings.TrimSpace(p.finish(command).expect(0).stdout), "77 true false")
}
