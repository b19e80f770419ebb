//go:build live

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	moby "github.com/moby/profiles/seccomp"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Each verification has several edits, since the daemon is slow and as-declared names them all.
func testDockerAsDeclared(t *testing.T, d *daemon, image string) {
	p := d.service(t, image, "edits", pinned)
	p.write("seccomp.json", string(testkit.Must(json.Marshal(moby.DefaultProfile()))))
	p.edit("compose.yaml", "[no-new-privileges]",
		"[no-new-privileges, seccomp=seccomp.json]\n    ulimits: {nofile: 999}")
	replace := func(old, replacement string) string {
		return "grep -qF '" + old + "' config.json; sed -i 's|" + strings.ReplaceAll(old, "[", `\[`) + "|" +
			replacement + "|' config.json"
	}
	for _, edits := range []map[string]string{
		{},
		{
			"a host mount on /a/b/c": `mkdir -p "$ROOT/a/b/c"; mount --bind ` + d.path("quiet") + ` "$ROOT/a/b/c"`,
			"/key":                   `echo > "$ROOT/key"`,
			"an OCI hook runs":       replace(`"hooks":{`, `"hooks":{"poststop":[{"path":"/bin/true"}],`),
			"the sysctl fs.nr_open":  replace(`"sysctl":{`, `"sysctl":{"fs.nr_open":"100000",`),
		},
		{
			"RLIMIT_NOFILE is not":      replace(`"hard":999`, `"hard":1000`),
			"MOTTO is missing":          replace(`"MOTTO=never-print-me",`, ""),
			"runs as 4243:4343":         replace(`"uid":4242`, `"uid":4243`),
			"also allows syslog":        replace(`"names":["accept",`, `"names":["syslog","accept",`),
			"the size of /tmp":          replace(`size=32m`, `size=33m`),
			"does not check ioPriority": replace(`"cwd":`, `"ioPriority":{"class":"IOPRIO_CLASS_RT"},"cwd":`),
		},
	} {
		var lines []string
		for _, line := range edits {
			lines = append(lines, line)
		}
		d.write("edit", strings.Join(lines, "\n"))
		verified, ran := p.verify("--engine", "docker", "--only", fixtures.AsDeclaredID)
		assert.Check(t, !strings.Contains(ran.stdout, "never-print-me"))
		result := fixture(verified, fixtures.AsDeclaredID)
		assert.Check(t, is.Equal(result.Verdict == verdict.Enforced, len(edits) == 0), verified.Text(false))
		for says := range edits {
			assert.Check(t, result.Verdict == verdict.NoEffect && strings.Contains(result.Message, says),
				"want %q in %s", says, verified.Text(false))
		}
	}
}
