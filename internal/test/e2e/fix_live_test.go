//go:build live

package e2e

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

// testFixedLaunches has Compose and docker create what `fix` wrote. What they made must pass as the file does.
func testFixedLaunches(t *testing.T, d *daemon, image string) {
	passesAsCreated := func(ids []string) {
		d.write("created.json", d.docker(append([]string{"inspect"}, ids...)...).expect(0).stdout)
		assert.Check(t, is.Len(d.sandvet("check", "created.json", "--format", "json").expect(0).report().Subjects,
			len(ids)))
	}
	for _, name := range d.fixWeakFiles("*.compose.yaml", image) {
		compose := func(args ...string) string {
			args = append([]string{"-p", "fixed", "-f", name}, args...)
			return d.finish(d.command(d.programs()+"/docker-compose", args...)).expect(0).stdout
		}
		compose("config")
		// That one has a network and a host path, which are for its owner to decide on.
		if name != "decisions.compose.yaml" {
			compose("create")
			passesAsCreated(strings.Fields(compose("ps", "-aq")))
			compose("down")
		}
	}

	script, _, _ := strings.Cut(d.read(d.fixWeakFiles("run.sh", image)[0]), "podman")
	script = strings.ReplaceAll(script, "docker run", "docker create")
	ids := strings.Fields(d.finish(d.command("bash", "-ec", script)).expect(0).stdout)
	defer func() { d.docker(append([]string{"rm"}, ids...)...).expect(0) }()
	passesAsCreated(ids)
}
