package attest

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	testresult "github.com/in-toto/attestation/go/predicates/test_result/v0"
	intoto "github.com/in-toto/attestation/go/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/reportkit"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

var now = time.Date(2026, 12, 2, 9, 0, 0, 0, time.UTC)

func digest(char string) string { return "sha256:" + strings.Repeat(char, 64) }

func pairOf(signer crypto.Signer) (private, public *Key) {
	parse := func(kind string, der []byte) *Key {
		return testkit.Must(ParseKey(bytes.NewReader(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))))
	}
	return parse("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(signer))), parse("PUBLIC KEY",
		testkit.Must(x509.MarshalPKIXPublicKey(signer.Public())))
}

var seeded = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// admitted moves to a folder with a profile and a lock, and returns a report about them.
func admitted(t *testing.T) *report.Report {
	t.Chdir(t.TempDir())
	testkit.Check(os.WriteFile("sandvet.yaml",
		fmt.Appendf(nil, "{version: 1, policy: r1, classes: {task: {image: 'oci:x@%s'}}}", digest("a")), 0o600))
	build, lock := spec.Build{"runsc": digest("b"), "sentry": digest("c")}, lockfile.New()
	testkit.Must(lock.Approve("runsc", build))
	testkit.Check(lock.Save("sandvet.lock"))
	r := report.New("r1", now.Add(-time.Hour), true, []verdict.Subject{reportkit.Admitted(verdict.Subject{
		Name: "task", Image: digest("a"), ImageReference: "oci:x",
		Runtime: &verdict.Runtime{Path: "runsc", Files: build},
	})})
	r.Host = &verdict.Machine{Name: "one", Pool: "a"}
	r.Sandvet = "v0"
	r.ProfileDigest = testkit.Must(profile.Load("sandvet.yaml")).Digest
	return r
}

func check(t *testing.T, key *Key) error {
	_, err := Verify(t.Context(), FileName, key, Expected{Profile: "sandvet.yaml", Host: "a", Now: now})
	return err
}

func TestOnlyTheRightKeyVerifies(t *testing.T) {
	r := admitted(t)
	signers := []crypto.Signer{
		seeded, ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize)),
		testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), testkit.Must(rsa.GenerateKey(rand.Reader, 2048)),
	}
	for i, signer := range signers {
		private, public := pairOf(signer)
		assert.NilError(t, Sign(t.Context(), r, private, FileName))
		assert.Check(t, check(t, public))
		_, wrong := pairOf(signers[(i+1)%len(signers)])
		assert.Check(t, is.ErrorContains(check(t, wrong), "signature does not match"))
		_, err := ForSigning(public, nil)
		assert.Check(t, is.ErrorContains(err, "public one"))
	}
}

func TestEveryChangedByteIsRefused(t *testing.T) {
	private, public := pairOf(seeded)
	// A short statement has every kind of byte that a long one has.
	short := statementOf(admitted(t))
	short.Predicate.PassedTests = short.Predicate.PassedTests[:2]
	assert.NilError(t, seal(t.Context(), short, private, FileName))
	assert.NilError(t, check(t, public))
	signed := testkit.Must(os.ReadFile(FileName))
	for i := range signed {
		for _, bit := range []byte{1, 0x20} {
			changed := slices.Clone(signed)
			changed[i] ^= bit
			testkit.Check(os.WriteFile(FileName, changed, 0o600))
			assert.Assert(t, is.Equal(verdict.ExitOf(check(t, public)), verdict.ExitFailed), "byte %d of %s", i,
				changed)
		}
	}
}

func TestAGenuineStatementCanStillBeRefused(t *testing.T) {
	private, public := pairOf(seeded)
	for problem, edit := range map[string]func(r *report.Report){
		"expired":                       func(r *report.Report) { r.Expires = now },
		"from the future":               func(r *report.Report) { r.Time = now.Add(time.Hour) },
		"another profile":               func(r *report.Report) { r.ProfileDigest = digest("d") },
		"another image":                 func(r *report.Report) { r.Subjects[0].Image = digest("b") },
		"the lock does not approve":     func(r *report.Report) { delete(r.Subjects[0].Runtime.Files, "sentry") },
		"does not cover the class task": func(r *report.Report) { r.Subjects[0].Name = "other" },
		`in the pool "b"`:               func(r *report.Report) { r.Host.Pool = "b" },
		"is not pinned":                 func(*report.Report) { testkit.Check(os.Remove("sandvet.lock")) },
		"does not show all":             func(r *report.Report) { r.Subjects[0].Fixtures = r.Subjects[0].Fixtures[:1] },
		"says partial": func(r *report.Report) {
			r.Status, r.Subjects[0].Status = verdict.Partial, verdict.Partial
		},
		": task/fixture/kernel-boundary; ": func(r *report.Report) {
			r.Subjects[0].Fixtures[0].Verdict = verdict.NotRun
		},
	} {
		r := admitted(t)
		edit(r)
		assert.NilError(t, Sign(t.Context(), r, private, FileName))
		assert.Check(t, is.ErrorContains(check(t, public), problem))
	}
	other := statementOf(admitted(t))
	other.PredicateType = "https://slsa.dev/provenance/v1"
	assert.NilError(t, seal(t.Context(), other, private, FileName))
	assert.ErrorContains(t, check(t, public), "not a sandvet.attestation/v1")
}

func TestAWaivedStatementVerifies(t *testing.T) {
	private, public := pairOf(seeded)
	r := admitted(t)
	r.Status = verdict.Waived
	reportkit.Waive(&r.Subjects[0])
	r.Subjects[0].Name = "a-service" // a workload need not have its class's name
	assert.NilError(t, Sign(t.Context(), r, private, FileName))
	assert.NilError(t, check(t, public))
}

// The golden envelope is of the first format version, which every later release must verify.
func TestAStoredEnvelopeVerifies(t *testing.T) {
	private, public := pairOf(seeded)
	stored := testkit.Must(os.Getwd()) + "/testdata/v1.intoto.json"
	r := admitted(t)
	if golden.FlagUpdate() {
		testkit.Check(Sign(t.Context(), r, private, stored))
	}
	testkit.Check(os.Symlink(stored, FileName))
	assert.NilError(t, check(t, public))
}

func TestInTotoReadsTheStatement(t *testing.T) {
	var parsed intoto.Statement
	assert.NilError(t, protojson.Unmarshal(testkit.Must(json.Marshal(statementOf(admitted(t)))), &parsed))
	assert.NilError(t, parsed.Validate())
	var result testresult.TestResult
	assert.NilError(t, protojson.Unmarshal(testkit.Must(protojson.Marshal(parsed.GetPredicate())), &result))
	assert.Check(t, result.GetResult() == passed && len(parsed.GetSubject()) == 4)
	assert.Check(t, is.Contains(result.GetPassedTests(), "task/fixture/kernel-boundary"))
}

func TestNoErrorRepeatsTheKey(t *testing.T) {
	const pasted = "-----BEGIN PRIVATE KEY-----\nbm90LWEta2V5\n-----END PRIVATE KEY-----\n"
	_, asName := ReadKey(pasted)
	_, asKey := ParseKey(strings.NewReader(pasted))
	for _, err := range []error{asName, asKey} {
		assert.Check(t, verdict.ExitOf(err) == verdict.ExitBadInput && !strings.Contains(err.Error(), "bm90"), err)
	}
}

func TestClearRemovesOnlyAnEnvelope(t *testing.T) {
	private, _ := pairOf(seeded)
	assert.NilError(t, Sign(t.Context(), admitted(t), private, FileName))
	assert.NilError(t, Clear(FileName))
	assert.ErrorContains(t, Clear("sandvet.yaml"), "not a signed statement")
	assert.ErrorContains(t, Clear("no/folder"), "cannot be written")
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(".")), 2))
}
