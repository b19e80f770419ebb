// This program uses every name that gen, suites and fixtures export. It runs beside a profile and its launch spec.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/suites"
)

// These need a test or a sandbox to run, so only their types are held.
var (
	_ func(*suites.Suite, *testing.M) int                                      = (*suites.Suite).Main
	_ func(*suites.Suite) error                                                = (*suites.Suite).Stale
	_ func(*suites.Suite, *testing.T, string, func(*testing.T, *suites.Class)) = (*suites.Suite).Class
	_ func(*suites.Suite, *testing.T) suites.Verdict                           = (*suites.Suite).Verdict
	_ func(*suites.Class, testing.TB, string) suites.Control                   = (*suites.Class).Control
	_ func(*suites.Class, testing.TB, string) suites.Fixture                   = (*suites.Class).Fixture
	_ func(*suites.Class, testing.TB, string) suites.Target                    = (*suites.Class).Target
	_ func(*suites.Class) *suites.Spec                                         = (*suites.Class).Spec
	_ func(*suites.Spec, testing.TB, string, string)                           = (*suites.Spec).Set
	_ func(*suites.Spec, testing.TB, string)                                   = (*suites.Spec).Remove
	_ func(*suites.Spec) bool                                                  = (*suites.Spec).Changed
	_ func(*suites.Spec) []string                                              = (*suites.Spec).DeniedBy
	_ func(suites.Target, string) cmp.Comparison                               = suites.Target.Holds
	_ func(suites.Control, string) any                                         = suites.Control.Value
	_ func(suites.Fixture, string) any                                         = suites.Fixture.Value

	_ = []fmt.Stringer{suites.Control{Result: "pass"}, suites.Fixture{Verdict: "enforced", Witness: "host"}, suites.Verdict{Status: "passed", Policy: "p"}}
	_ = suites.Target{Waivers: []suites.Waiver{{Control: "c", Match: "m", Reason: "r", Expires: "e"}, {"c", "m", "r", "e"}}}

	_ = func(ctx context.Context, lab *fixtures.Lab) string {
		*lab = fixtures.Lab{Class: lab.Class, Engine: lab.Engine, Runtime: lab.Runtime, Image: lab.Image, Runc: "runc", Full: true}
		if _, err := lab.Runtime(); err != nil || lab.Engine == nil {
			return ""
		}
		if _, err := lab.Image(ctx); err != nil {
			return ""
		}
		return string(lab.Run(ctx, fixtures.All[0]).Verdict)
	}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	options := gen.Options{Profile: "sandvet.yaml", Class: "task", Out: "another-suite", Source: os.Args[1]}
	before := must(gen.Check(options))
	fmt.Println("before:", before.Stale(), before.Dir, len(before.Missing) == before.Files, len(before.Changed), len(before.LeftOver), before.String() != "")
	written := must(gen.Write(options))
	fmt.Println("written:", len(written.Missing) == written.Files, len(written.Notes))
	var after *gen.Changes = must(gen.Check(options))
	fmt.Println("after:", after.Stale(), gen.DefaultOut, gen.Header)

	fmt.Println("suites:", suites.New(suites.Config{Profile: "sandvet.yaml", Class: "task"}).Live(), suites.AtLeast(2, 1)().Success(), suites.AtMost(2, 1)().Success())

	class := fixtures.Class{Smoke: [][]string{{"true"}}, Tools: nil}
	must(0, json.Unmarshal(must(os.ReadFile("launch.json")), &class.Spec))
	ids := fixtures.IDs(fixtures.For(class))
	fmt.Println("for:", ids[0], ids[len(ids)-1] == fixtures.SmokeID, slices.Contains(ids, fixtures.EgressID))
	fmt.Println("steps:", []fixtures.Step{fixtures.Baseline, fixtures.Applied, fixtures.Denied})
	for _, comparison := range []fixtures.Comparison{fixtures.Equal, fixtures.AtLeast, fixtures.AtMost} {
		fmt.Println("comparison:", comparison, comparison.Holds(1, 2))
	}
	for _, id := range []string{"write-root", "blocked-syscall", "fill-disk", "fork-bomb", "timeout", "cleanup", "egress", "checkpoint-restore"} {
		var fixture fixtures.Fixture
		fixture, found := fixtures.Find(id)
		fmt.Println("fixture:", found, fixture.ID, fixture.Control, fixture.Shows != "", fixture.Witness, fixture.Informational, fixture.Setting,
			fixture.NeedsOwnLauncher(), fixture.Blank().Verdict)
		var claims []fixtures.Claim = fixture.Claims(class)
		for _, claim := range claims {
			fmt.Println("claim:", id, claim.Step, claim.Says != "", claim.Key, claim.Comparison, claim.Want)
		}
	}
}
