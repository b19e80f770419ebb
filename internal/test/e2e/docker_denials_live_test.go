//go:build live

package e2e

import (
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (d *daemon) triesOwnChecks(t *testing.T) {
	guest := string(testkit.Must(os.ReadFile(sandvet + "-guest")))
	image := testkit.Must(mutate.AppendLayers(guestImage(),
		testkit.Layer(testkit.Entry{Name: "root-only", Content: guest, Mode: 0o700})))
	testkit.Push(d.registry+"/own:1", image)
	p := d.service(t, d.registry+"/own@"+testkit.Must(image.Digest()).String(), "runsc", pinned)
	p.edit("sandvet.yaml", "smoke:", `userNamespaces: true
    denials: [{id: user, run: [/root-only, fingerprint], lift: user}, {id: root, run: [/guest], lift: rootfs}]
    tools: {linter: {deny: [write], allowWrite: [/dev/shm]}}
    writable: [{path: /tmp, kind: tmpfs, size: 64MiB}, {path: /dev/shm, kind: tmpfs, size: 64MiB}]
    smoke:`)
	verified := p.requireOutcomes([]outcome{
		{"denial-user", verdict.Enforced, ""}, {"denial-root", verdict.NotRun, "Docker cannot lift rootfs"},
		{"user-namespace", verdict.Enforced, "allows no user namespace"},
	}, "--engine", "docker")
	assert.Check(t, is.DeepEqual(fixture(verified, "denial-user").Paths, []string{"start", "exec"}))
	assert.Check(t, verified.Status == verdict.NotAdmitted && verified.Subjects[0].UserNamespaces)

	// Here /tmp is gVisor's own tmpfs, where a read-only mount does not stop truncate. confine has to find that out.
	p.write("seccomp.json", p.sandvet("render", "--as", "seccomp").expect(0).stdout)
	p.edit("compose.yaml", "[no-new-privileges]", "[no-new-privileges, seccomp=seccomp.json]")
	p.requireOutcomes([]outcome{
		{"blocked-syscall", verdict.Enforced, "apart from those of userNamespaces"},
		{"tool-linter-write", verdict.Enforced, ""},
	}, "--engine", "docker")

	// This runtime gives a host folder to root alone.
	p.edit("compose.yaml", "runtime: runsc", "runtime: edits")
	d.write("edit", `grep -q '"uid":0' config.json || exit 0
		`+addBind(d.path("quiet"), "/host")+" config.json")
	p.requireOutcomes([]outcome{{"denial-user", verdict.Inconclusive, "is mounted on /host"}}, "--engine", "docker")
}

// triesEachLift has those that the manual gives Docker, beside user.
func (d *daemon) triesEachLift(t *testing.T) {
	image := agentRoot()
	testkit.Push(d.registry+"/lifts:1", image)
	p := d.service(t, d.registry+"/lifts@"+testkit.Must(image.Digest()).String(), "runsc", pinned)
	p.edit("compose.yaml", "mem_limit: 512m", "mem_limit: 128m")
	p.edit("compose.yaml", "memswap_limit: 512m", "memswap_limit: 128m\n    ulimits: {nproc: 32, fsize: 8388608}")
	p.edit("sandvet.yaml", "smoke:", `tools: {linter: {deny: [write]}}
    denials:
      - {id: capabilities, lift: capabilities, run: [sh, -c, 'touch /tmp/a && chown 1 /tmp/a']}
      - {id: setuid, lift: no-new-privileges, run: [/opt/cat, /etc/shadow]}
      - {id: seccomp, lift: seccomp, run: [unshare, --user, 'true']}
      - {id: memory, lift: memory, run: [dd, if=/dev/zero, of=/dev/null, bs=130M, count=1]}
      - {id: pids, lift: pids, run: [sh, -c, 'for i in $(seq 40); do sleep 9 & done'], expect: {stderr: Cannot fork}}
      - {id: file-size, lift: file-size, run: [sh, -c, 'truncate -s 10M /tmp/a; exit'], expect: {exit: 153}}
      - {id: tool, lift: 'tool:linter', run: [touch, /tmp/a]}
    smoke:`)
	// The daemon has no runtime that is this one plus --allow-suid.
	wanted := []outcome{{"denial-setuid", verdict.Inconclusive, "still exited 1"}}
	for _, id := range []string{"capabilities", "seccomp", "memory", "pids", "file-size", "tool"} {
		wanted = append(wanted, outcome{"denial-" + id, verdict.Enforced, ""})
	}
	p.requireOutcomes(wanted, "--engine", "docker")

	// It has one for this runtime, which also turns to runc for one baseline. The command must never start there.
	d.write("host/canary", "")
	d.write("edit", `grep -q '"uid":0' config.json && grep -q /root/reached config.json || exit 0
		basename "$PWD" >>`+d.path("turned")+"\n"+addBind(d.path("host"), "/root")+" config.json")
	p.edit("compose.yaml", "runtime: runsc", "runtime: edits")
	p.edit("sandvet.yaml", "denials:", "denials:\n      - {id: turned, lift: user, run: [touch, /root/reached]}")
	p.requireOutcomes([]outcome{
		{"denial-setuid", verdict.Enforced, ""}, {"denial-turned", verdict.Inconclusive, "not a pinned file"},
	}, "--engine", "docker")
	assert.Check(t, d.read("turned") != "", "the runtime never turned")
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(d.path("host"))), 1))
}
