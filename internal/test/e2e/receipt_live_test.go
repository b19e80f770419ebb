//go:build live

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestAnyChangeStopsLaunches(t *testing.T) {
	t.Parallel()
	const receipt = "state/receipts/task.json"
	host := liveProject(t, "runtime: {path: gvisor/runsc}")
	must(os.CopyFS(host.path("gvisor"), os.DirFS(tool("gvisor-pinned"))))
	host.admitted()
	assert.Equal(t, testkit.Must(os.Stat(host.path(receipt))).Mode().Perm(), os.FileMode(0o600))

	replace := func(pattern, with string) func(string) string {
		return func(text string) string { return regexp.MustCompile(pattern).ReplaceAllString(text, with) }
	}
	add := func(setting string) func(string) string {
		return func(text string) string { return text + "    " + setting + "\n" }
	}
	zeros := "sha256:" + strings.Repeat("0", 64)
	for _, test := range []struct {
		name, file    string
		change        func(string) string
		denial, named string
	}{
		// No test can reboot or change the kernel, so these change the receipt's side of the comparison.
		{"kernel", receipt, replace(`"kernel": "`, `"kernel": "0.`), "stale-receipt", "the kernel changed"},
		{"boot", receipt, replace(`"boot": "`, `"boot": "0`), "stale-receipt", "the boot changed"},
		{"cgroup mode", receipt, replace(`"cgroup mode": "`, `"cgroup mode": "x`), "stale-receipt", "the cgroup mode changed"},
		{"version", receipt, replace(`"sandvet version": "`, `"sandvet version": "x`), "stale-receipt", "the sandvet version changed"},
		{"expiry", receipt, replace(`"expires": ".*"`, `"expires": "`+time.Now().UTC().Format(time.RFC3339)+`"`), "stale-receipt", "the receipt expired"},
		{"clock", receipt, replace(`"issued": "20`, `"issued": "29`), "stale-receipt", "the clock was set back"},
		{"a damaged receipt", receipt, replace(`\{`, ``), "stale-receipt", "damaged"},

		{"a sidecar, edited in place", "gvisor/gvisor-bin/gvisor_sentry", func(text string) string { return text[:len(text)-1] + "!" },
			"stale-receipt", "the runtime file gvisor-bin/gvisor_sentry changed"},
		{"flag", "sandvet.yaml", replace(`runsc}`, `runsc, flags: [--directfs=false]}`), "stale-receipt", "the runtime flag list changed"},
		{"mount", "sandvet.yaml", add("writable: [{path: /tmp, kind: tmpfs, size: 1GiB}]"), "stale-receipt", "the mount list changed"},
		{"limit", "sandvet.yaml", add("limits: {wall: 1h}"), "stale-receipt", "the profile changed"},
		{"variable", "sandvet.yaml", add("env: {A: never-print-me}"), "stale-receipt", "the profile changed"},
		{"smoke", "sandvet.yaml", add("smoke: [[never-print-me]]"), "stale-receipt", "the profile changed"},
		{"policy", "sandvet.yaml", replace(`test-r1`, `test-r2`), "stale-receipt", "the profile changed"},
		{"image", "sandvet.lock", replace(`"digest": ".*"`, `"digest": "`+zeros+`"`), "stale-receipt", "the image changed"},
		{"a withdrawn build", "sandvet.lock", replace(`"runsc": "sha256.*"`, `"runsc": "`+zeros+`"`), "binding-unverified", "not approved"},
		{"a weakened class", "sandvet.yaml", add("user: 0"), "policy-violation", "runs as root"},
		{"a missing runtime", "sandvet.yaml", replace(`runsc}`, `runsc, files: [./gone]}`), "binding-unverified", "not on this host"},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := host.in(t)
			original, info := p.read(test.file), testkit.Must(os.Stat(host.path(test.file)))
			p.write(test.file, test.change(original))
			must(os.Chtimes(p.path(test.file), info.ModTime(), info.ModTime()))
			refused := p.sandvet("run", "task", "--", "/guest", "fingerprint").expect(125, "refused ("+test.denial)
			status := p.sandvet("status").expect(1, "not-admitted", test.named)
			assert.Check(t, refused.stdout == "" && !strings.Contains(refused.stderr+status.stdout, "never-print-me"))

			p.write(test.file, original)
			p.sandvet("status").expect(0, "admitted")
		})
	}

	host.write("sandvet.yaml", "# A comment changes nothing.\n"+host.read("sandvet.yaml"))
	host.sandvet("run", "task", "--", "/guest", "fingerprint").expect(0)

	// A verification that fails, however early, leaves no receipt.
	must(os.RemoveAll(host.path("image")))
	must(os.RemoveAll(host.path("state", "images")))
	host.sandvet("status").expect(1, "the unpacked image is gone")
	host.sandvet("verify").expect(2, "the layout does not hold")
	host.sandvet("status").expect(1, "no receipt")
}
