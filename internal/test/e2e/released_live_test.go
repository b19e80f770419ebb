//go:build live

package e2e

import (
	"fmt"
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

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// lockedAfresh pins this machine's image and gVisor. A suite holds no digest, so it stays as it was released.
// It returns what `lock` printed, as JSON.
func (p *project) lockedAfresh() string {
	p.t.Helper()
	p.env = append(p.env, "PATH="+filepath.Dir(p.copyOfGVisor())+":"+os.Getenv("PATH"))
	must(os.Remove(p.path("sandvet.lock")))
	return p.sandvet("lock", "--format", "json").expect(0).stdout
}

// requireSameKeys checks an answer that depends on the host. It must still have each key of the released one.
func (p *project) requireSameKeys(name, answer string) {
	p.t.Helper()
	keys := keysIn("", testkit.Must(document.FromJSON([]byte(answer))))
	for _, key := range keysIn("", testkit.Must(document.FromJSON([]byte(p.read(name))))) {
		assert.Check(p.t, is.Contains(keys, key), name)
	}
}

// keysIn lists the path and the type of each value, and the schema. All items of a list have one path.
func keysIn(path string, node *document.Node) []string {
	keys := []string{fmt.Sprintf("%s: %T %s", path, node.Typed, node.Get("schema"))}
	for _, item := range node.Items {
		keys = append(keys, keysIn(path+"/*", item)...)
	}
	for _, entry := range node.Entries {
		keys = append(keys, keysIn(path+"/"+entry.Key.Text, entry.Value)...)
	}
	return keys
}

// withReleasedState copies in a released project, and checks that its receipt and its journal are read. The receipt is
// stale, for the given reason among others.
func withReleasedState(t *testing.T, release, staleBy string) *project {
	p := liveProject(t).withReleased(release + "launcher")
	p.requireSameKeys("lock-changes.json", p.lockedAfresh())

	// All that the old receipt says of the class still matches.
	p.write("state/receipts/task.json", p.read("receipt.json"))
	status := p.sandvet("status").expect(1, "stale-receipt", "the image changed", staleBy).stdout
	status = strings.Replace(status, staleBy, "", 1)
	assert.Check(t, !regexp.MustCompile(`damaged|is new|the (profile|engine|mount list|runtime flag list)`).
		MatchString(status), status)

	run := regexp.MustCompile(`sandvet-\w+`).FindString(p.read("journal.json"))
	p.write("state/runs/"+run+"/journal.json", p.read("journal.json"))
	p.requireSameAnswer("reconcile.json", 0, "reconcile")
	return p
}

func TestReleasedStateOfTheFirstReleaseIsRead(t *testing.T) {
	t.Parallel()
	withReleasedState(t, firstRelease, "the revision of the checks is new")
}

func TestReleasedSuiteAdmitsThroughTheAction(t *testing.T) {
	t.Parallel()
	p := withReleasedState(t, secondRelease, `the revision of the checks changed from "2"`)
	p.requireSameKeys("doctor.json", p.sandvet("doctor", "--format", "json").stdout)

	ran := p.action("SUITE=sandvet-suite").
		expect(0, "task: admitted", "--- PASS: TestFixtureEgress/task", "--- PASS: TestOwn/task",
			"--- PASS: TestOwnCommand/task")
	// Only a cluster's tests are for another run.
	skips := strings.Count(ran.stdout, "--- SKIP: ")
	assert.Check(t, is.Equal(skips, strings.Count(ran.stdout, "--- SKIP: TestCluster")), ran.stdout)
	p.sandvet("run", "task", "--", "/guest", "fingerprint").expect(0)
	status := p.sandvet("status", "--format", "json").expect(0).stdout
	p.requireSameKeys("status.json", status)
	newProject(t).withReleased(firstRelease+"launcher").requireSameKeys("status.json", status)

	t.Run("a new fixture that fails is not admitted", func(t *testing.T) { afterAnUpgrade(t, p.in(t)) })
}

// The released tests write out the class's values, which a container with another uid does not have.
func testReleasedSuiteUnderDocker(t *testing.T, d *daemon) {
	p := liveProject(t).withReleased(secondRelease + "docker")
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
	program := nextRelease()
	p.env = append(slices.Clone(p.env), "SANDVET="+program, "SANDVET_GUEST="+sandvet+"-guest", "NEW_FIXTURE_FAILS=1")
	p.finish(p.command(program, "status")).expect(1, "the revision of the checks")

	// The suite has no test for the new fixture, and every test that it has of the others passes.
	ran := p.builtSuite()("-test.v", "-sandvet.live")
	ran.expect(1, "--- PASS: TestSuiteIsCurrent", "--- PASS: TestFixtureWriteRoot", "fixture next: no-effect",
		"task: not-admitted")
	assert.Check(t, !strings.Contains(ran.stdout, "TestFixtureNext"))
	p.sandvet("status").expect(1, "no receipt")
}
