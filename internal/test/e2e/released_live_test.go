//go:build live

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// lockedAfresh pins this machine's image and gVisor. A suite holds no digest, so it stays as it was released.
func (p *project) lockedAfresh() {
	p.t.Helper()
	p.env = append(p.env, "PATH="+filepath.Dir(p.copyOfGVisor())+":"+os.Getenv("PATH"))
	must(os.Remove(p.path("sandvet.lock")))
	p.sandvet("lock").expect(0)
}

func TestReleasedSuiteAdmitsThroughTheAction(t *testing.T) {
	t.Parallel()
	p := liveProject(t).withReleased("launcher")
	p.lockedAfresh()

	// The old receipt is read, and all that it says of the class still matches.
	p.write("state/receipts/task.json", p.read("receipt.json"))
	const unshown = "the revision of the checks is new"
	status := p.sandvet("status").expect(1, "stale-receipt", "the image changed", unshown).stdout
	status = strings.Replace(status, unshown, "", 1)
	assert.Check(t, !regexp.MustCompile(`damaged|is new|the (profile|engine|mount list|runtime flag list)`).
		MatchString(status), status)

	run := regexp.MustCompile(`sandvet-\w+`).FindString(p.read("journal.json"))
	p.write("state/runs/"+run+"/journal.json", p.read("journal.json"))
	p.requireWhole("reconcile.json", json.RawMessage(p.sandvet("reconcile", "--format", "json").expect(0).stdout))

	ran := p.action("SUITE=sandvet-suite").
		expect(0, "task: admitted", "--- PASS: TestFixtureEgress/task", "--- PASS: TestOwn/task")
	assert.Check(t, !strings.Contains(ran.stdout, "--- SKIP"), ran.stdout)
	p.sandvet("run", "task", "--", "/guest", "fingerprint").expect(0)

	t.Run("a new fixture that fails is not admitted", func(t *testing.T) { afterAnUpgrade(t, p.in(t)) })
}

// The released tests write out the class's values, which a container with another uid does not have.
func testReleasedSuiteUnderDocker(t *testing.T, d *daemon) {
	p := liveProject(t).withReleased("docker")
	p.env = append(p.env, d.env[0])
	image := testkit.Image(testkit.Layer(testkit.Entry{Name: "file"}))
	must(tarball.WriteToFile(p.path("image.tar"), testkit.Must(name.NewTag("released:1")), image))
	id := testkit.Must(image.ConfigName()).String()
	p.write("compose.yaml", regexp.MustCompile(`sha256:\w+`).ReplaceAllString(p.read("compose.yaml"), id))
	p.lockedAfresh()
	d.docker("load", "-i", p.path("image.tar")).expect(0)
	defer func() { d.docker("rmi", id).expect(0) }()

	tested := p.goTest("-v", "-sandvet.live", "-sandvet.engine=docker", "-sandvet.class=task", "-run",
		"FixtureIdentity|Own|Current")
	tested.expect(0, "--- PASS: TestFixtureIdentity/task", "--- PASS: TestOwn/task")
	assert.Check(t, is.Contains(tested.stdout+tested.stderr, "sandbox: identity           enforced"))
}

// afterAnUpgrade needs a project that this release has admitted, with the released suite.
func afterAnUpgrade(t *testing.T, p *project) {
	overlay, program := nextRelease()
	p.env = append(slices.Clone(p.env), "SANDVET_GUEST="+sandvet+"-guest", "NEW_FIXTURE_FAILS=1")
	p.finish(p.command(program, "status")).expect(1, "the revision of the checks")

	// The suite has no test for the new fixture, and every test that it has of the others passes.
	ran := p.builtSuite(overlay)("-test.v", "-sandvet.live")
	ran.expect(1, "--- PASS: TestSuiteIsCurrent", "--- PASS: TestFixtureWriteRoot", "fixture next: no-effect",
		"task: not-admitted")
	assert.Check(t, !strings.Contains(ran.stdout, "TestFixtureNext"))
	p.sandvet("status").expect(1, "no receipt")
}
