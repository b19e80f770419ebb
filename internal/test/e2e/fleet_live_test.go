//go:build live

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// newKey writes key.pem and key.pub, and returns a line that only the private key has.
func (p *project) newKey() (secret string) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(err)
	p.write("key.pem",
		string(pem.EncodeToMemory(&pem.Block{
			Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(private)),
		})))
	p.write("key.pub",
		string(pem.EncodeToMemory(&pem.Block{
			Type: "PUBLIC KEY", Bytes: testkit.Must(x509.MarshalPKIXPublicKey(public)),
		})))
	return strings.Split(p.read("key.pem"), "\n")[1]
}

func TestDriftAndSignedEvidence(t *testing.T) {
	t.Parallel()
	registry := httptest.NewServer(testkit.RegistryHandler())
	defer registry.Close()
	image := registry.Listener.Addr().String() + "/agent:1"
	testkit.Push(image, testkit.Image(testkit.Layer(testkit.Entry{Name: "old"})))
	p := liveProject(t, "image: "+image, runtimeOf(pinned))
	p.sandvet("lock").expect(0)
	moved := testkit.Image(testkit.Layer(testkit.Entry{Name: "new"}))
	testkit.Push(image, moved)

	secret := p.newKey()
	first, ran := p.verify("--pool", "a", "--signing-key", "key.pem")
	ran.expect(0, "now names "+testkit.Must(moved.Digest()).String())
	assert.Check(t, !strings.Contains(ran.String(), secret) &&
		first.Subjects[0].Image != testkit.Must(moved.Digest()).String())
	assert.Check(t, is.Contains(first.Markdown(), "| baseline | "))
	p.write("reports/first.json", ran.stdout)
	p.sandvet("report", "merge", "--expect", "a", "reports").expect(0, "fleet: admitted", "now names")
	strict := []string{"report", "merge", "--expect", "a", "--profile", "sandvet.yaml", "--key", "key.pub", "reports"}
	p.sandvet(strict...).expect(1, "the key signed no statement")
	p.write("reports/report.intoto.json", p.read("report.intoto.json"))
	p.sandvet(strict...).expect(0, "fleet: admitted", "held to sandvet.yaml")
	p.sandvet("report", "merge", "--expect", "a,b", "reports").expect(1, "b: missing")
	p.sandvet("report", "verify", "--key", "key.pub", "--host", "a", "report.intoto.json").expect(0, "genuine")

	p.sandvet("lock").expect(0)
	p.sandvet("report", "verify", "--key", "key.pub", "report.intoto.json").expect(1, "another image")
	p.sandvet(strict...).expect(1, "another image")
	p.write("sandvet.lock",
		strings.Replace(p.read("sandvet.lock"), first.Subjects[0].Runtime.Files["runsc"],
			"sha256:"+strings.Repeat("0", 64), 1))
	_, ran = p.verify("--signing-key", "key.pem")
	p.write("second.json", ran.expect(1, "sandvet lock --add-runtime").stdout)
	p.sandvet("report", "diff", "reports/first.json", "second.json").expect(1, "task: image", "task: control runtime")
	p.sandvet("report", "verify", "--key", "key.pub", "report.intoto.json").expect(1, "says not-admitted")

	// The build that the lock does not approve was never started.
	second := ran.report()
	assert.Check(t, is.Equal(fixture(second, verdict.BindingFixture).Verdict, verdict.NotRun))
	p.sandvet("lock", "--add-runtime", "second.json").expect(0, "added", "approved builds: 2")
}

// The artifact actions cannot be fetched here, so each job's reports go to a folder that all of them see.
const fleetWorkflow = `on: push
env: {GOCACHE: %q, GOMODCACHE: %q, GOPROXY: "off", GOTOOLCHAIN: local, PROJECT: %q}
jobs:
  verify:
    strategy: {fail-fast: false, max-parallel: 1, matrix: {pool: [east, west]}}
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1
      - run: echo "BEFORE=$PATH $(go version)" >> "$GITHUB_ENV"
      - id: sandvet
        uses: ./
        env: {SANDVET_STATE: "${{ env.PROJECT }}/state"}
        with:
          profile: ${{ env.PROJECT }}/${{ matrix.pool }}.yaml
          pool: ${{ matrix.pool }}
          report-dir: ${{ env.PROJECT }}/reports/${{ matrix.pool }}
      - if: always()
        env:
          RESULT: ${{ matrix.pool }} outcome=${{ steps.sandvet.outcome }}
            status=${{ steps.sandvet.outputs.status }} failed=${{ steps.sandvet.outputs.failed }}.
          LOCK: ${{ steps.sandvet.outputs.lock }}
          SUITE: ${{ steps.sandvet.outputs.suite }}
        run: test -s "$LOCK" && test -s "$SUITE/fixture_smoke_gen_test.go" &&
          test "$BEFORE" = "$PATH $(go version)" && echo "$RESULT"
  merge:
    needs: verify
    if: ${{ !cancelled() }}
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1
      - id: fleet
        uses: ./
        with: {mode: merge, report-dir: "${{ env.PROJECT }}/reports", expect: "east, west"}
      - if: always()
        env:
          RESULT: fleet outcome=${{ steps.fleet.outcome }}
            status=${{ steps.fleet.outputs.status }} failed=${{ steps.fleet.outputs.failed }}.
        run: echo "$RESULT"
      - id: east
        if: always()
        uses: ./
        with: {mode: merge, report-dir: "${{ env.PROJECT }}/reports/east", expect: east,
          profile: "${{ env.PROJECT }}/east.yaml", match-profile: true}
      - if: always()
        env:
          RESULT: east alone outcome=${{ steps.east.outcome }}
            status=${{ steps.east.outputs.status }} failed=${{ steps.east.outputs.failed }}.
        run: echo "$RESULT"
`

func TestAFleetUnderAct(t *testing.T) {
	t.Parallel()
	p := liveProject(t, debian())
	p.profile(debian(), p.sabotaged(runsc(pinned)), threads)
	p.write("west.yaml", p.read("sandvet.yaml"))
	p.profile(debian(), runtimeOf(pinned), threads)
	p.write("east.yaml", p.read("sandvet.yaml"))
	p.write("workflow.yml", fmt.Sprintf(fleetWorkflow, goEnv("GOCACHE"), goEnv("GOMODCACHE"), p.dir))

	p.sandvet("lock", "--profile", "east.yaml").expect(0)
	p.sandvet("lock", "--profile", "west.yaml").expect(0)
	p.write("sabotage", "a writable root")
	// The Action has to replace what an earlier run left.
	_, ran := p.verify("--profile", "west.yaml", "--pool", "east", "--only", "write-root")
	p.write("reports/east/report.json", ran.expect(1).stdout)
	p.act("workflow.yml").expect(1,
		"east outcome=success status=admitted failed=.", "task: smoke              enforced",
		"Job succeeded",
		"west outcome=failure status=not-admitted failed=write-root", "line=4",
		"fleet outcome=failure status=not-admitted failed=west.",
		"east.yaml and its lock", "east alone outcome=success status=admitted failed=.")
	assert.DeepEqual(t, filesIn(p.path("reports", "east")), []string{"junit.xml", "report.json", "report.sarif"})
	assert.Check(t, is.Contains(p.read("reports/west/report.sarif"), `"ruleId": "fixture/write-root"`))

	// Once west is repaired, its new report and east's old one make a whole fleet.
	p.write("sabotage", "nothing")
	_, ran = p.verify("--profile", "west.yaml", "--pool", "west")
	p.write("reports/west/report.json", ran.expect(0).stdout)
	p.action("MODE=merge", "REPORT_DIR=reports", "EXPECT=east, west", "MATCH_PROFILE=false").expect(0,
		"fleet: admitted")
}
