package e2e

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestOutputThatIsLostIsAFailure(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	testkit.WriteLayout(p.path("image"), "1", testkit.Image(testkit.Layer()))
	p.profile("image: oci:image:1", "runtime: {path: /bin/sh}")
	for _, line := range []string{
		"lock", "lock --format json", "check", "check --format sarif", "render", "gen", "init --profile new.yaml",
		"explain", "--help", "--version", "verify --help", "completion bash", "survey --here",
	} {
		ran := p.finish(p.command("sh", "-c", `exec "$0" `+line+" >/dev/full", sandvet))
		assert.Check(t, ran.exit != 0 && strings.Contains(ran.stderr, "no space left"), "%s: %s", line, ran)
	}
}

func TestASecondValueNeverReplacesTheFirst(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sandvet("run", "task", "--in", "a", "--in", "b", "--", "true").expect(125, "--in takes one value")
	p.sandvet("verify", "--class", "a", "--class", "b").expect(2, "--class", "takes one value")
	p.sandvet("explain", "--class", "a", "--class", "a", "--format", "json", "--format", "text").expect(0)
}
