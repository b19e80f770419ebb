package fleet_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/reportkit"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

var otherDigest = "sha256:" + strings.Repeat("b", 64)

func heldTo(class string) fleet.Options {
	return fleet.Options{Standard: testkit.Must(report.LoadStandard("sandvet.yaml", class))}
}

func TestAReportIsJudgedAtItsOwnRevision(t *testing.T) {
	verified(onfake.New(t))
	assert.Equal(t, edited(untouched).Revision, check.Revision)
	edited(func(r *report.Report, _ *verdict.Subject) { r.Revision++ })
	requireRefused(t, fleet.Options{}, "knows only up to")

	// The fake's catalogue is a copy, so this lasts only for the test.
	since := &fixtures.All[slices.Index(fixtures.IDs(fixtures.All), "memory-hog")].Since
	for _, options := range []fleet.Options{{}, heldTo("")} {
		*since = check.Revision + 1
		edited(without("memory-hog"))
		assert.Check(t, is.Equal(mergeWith(options, "report.json").Status, verdict.Admitted))
		*since = check.Revision
		requireRefused(t, options, "fixture memory-hog")

		*since = check.First
		edited(func(r *report.Report, s *verdict.Subject) {
			r.Revision = 0
			without("memory-hog")(r, s)
		})
		requireRefused(t, options, "fixture memory-hog")
	}
}

func TestAProfileShowsWhatAReportLeftOut(t *testing.T) {
	p := onfake.New(t, "smoke: [[true]]",
		"mutations: [{id: mine, set: {/oci/root/readonly: false}, denied-by: [rootfs]}]")
	p.Write("sandvet.yaml", p.Read("sandvet.yaml")+onfake.Class("second"))
	verified(p)
	merged := mergeWith(heldTo(""), "honest.json")
	assert.Assert(t, merged.Status == verdict.Admitted && merged.Profile != "" && len(merged.Warnings) == 0)

	for why, change := range map[string]edit{
		"fixture smoke":         without("smoke"),
		"mutation mine":         without("mine"),
		"another profile":       func(r *report.Report, _ *verdict.Subject) { r.ProfileDigest = otherDigest },
		"another image":         func(_ *report.Report, s *verdict.Subject) { s.Image = otherDigest },
		"task has another":      func(_ *report.Report, s *verdict.Subject) { s.ImageManifest = otherDigest },
		"lock does not approve": func(_ *report.Report, s *verdict.Subject) { s.Runtime.Files["runsc"] = otherDigest },
		"the class second":      func(r *report.Report, _ *verdict.Subject) { r.Subjects = r.Subjects[:1] },
		"third is of no class": func(r *report.Report, s *verdict.Subject) {
			r.Subjects = append(r.Subjects, *s)
			r.Subjects[2].Name = "third"
		},
		"waivers that the profile does not give": func(r *report.Report, s *verdict.Subject) {
			r.Status = verdict.Waived
			reportkit.Waive(s)
		},
	} {
		edited(change)
		assert.Check(t, mergeWith(fleet.Options{}, "report.json").Status.Held(), "only a profile can show %s", why)
		requireRefused(t, heldTo(""), why)
	}

	edited(func(r *report.Report, _ *verdict.Subject) { r.Subjects = r.Subjects[:1] })
	assert.Check(t, is.Equal(mergeWith(heldTo("task"), "report.json").Status, verdict.Admitted))

	lock := testkit.Must(lockfile.Load("sandvet.lock"))
	lock.Runtimes["runsc"] = []spec.Build{}
	assert.NilError(t, lock.Save("sandvet.lock"))
	requireRefused(t, heldTo("task"), "lock does not approve")
	assert.NilError(t, os.Remove("sandvet.lock"))
	requireRefused(t, heldTo("task"), "does not pin the image of task or the runtime of task")
}

// The fake cannot play these fixtures, so the results are made up, as those of a class that has none of them.
func TestAProfileRequiresItsOwnFixtures(t *testing.T) {
	all := fixtures.All
	p := onfake.New(t)
	verified(p)
	fixtures.All = all
	plain := p.Read("sandvet.yaml")
	for why, setting := range map[string]string{
		"fixture tool-linter-write":  "tools: {linter: {deny: [write]}}",
		"fixture checkpoint-restore": "mandatory: [checkpoint-restore]",
		"fixture egress":             `network: {allow: ["files.example:443"], bytes: 1MiB}`,
		"mutation egress-anywhere":   `network: {allow: ["files.example:443"], bytes: 1MiB}`,
	} {
		p.Write("sandvet.yaml", plain+"    "+setting+"\n")
		options := heldTo("")
		edited(func(r *report.Report, s *verdict.Subject) {
			s.Controls, s.Mutations, s.Fixtures = nil, nil, nil
			r.ProfileDigest, *s = options.Standard.Profile.Digest, reportkit.Admitted(*s)
		})
		assert.Check(t, is.Equal(mergeWith(fleet.Options{}, "report.json").Status, verdict.Admitted))
		requireRefused(t, options, why)
	}
}

func TestAProfileRequiresItsTargetsAndTheirWaivers(t *testing.T) {
	p := withWaivedTarget(t)
	for _, p.Engine.Targets = range []bool{true, false} {
		last := len(verified(p).Subjects) - 1
		edited(untouched)
		if p.Engine.Targets {
			assert.Check(t, is.Equal(mergeWith(heldTo(""), "report.json").Status, verdict.Waived))
		} else {
			requireRefused(t, heldTo(""), "the target task of the class task was not launched")
		}
		edited(func(r *report.Report, _ *verdict.Subject) { r.Subjects[last].Waivers[0].Reason = "another" })
		requireRefused(t, heldTo(""), "waivers that the profile does not give")
		edited(func(r *report.Report, _ *verdict.Subject) { r.Subjects[last].Image = otherDigest })
		requireRefused(t, heldTo(""), "another image")
	}
	edited(func(r *report.Report, _ *verdict.Subject) { r.Status, r.Subjects = verdict.Admitted, r.Subjects[:1] })
	requireRefused(t, heldTo(""), "lacks a target")
}

func TestAMergeNeedsEachTargetAsItIsNow(t *testing.T) {
	p := withWaivedTarget(t)
	p.Engine.Targets = true
	p.Write("compose.yaml", strings.Replace(p.Read("compose.yaml"), "    runtime: ", "    extends: "+
		"{file: base.yaml, service: base}\n    runtime: ", 1))
	p.Write("base.yaml", "services: {base: {init: true}}\n")
	verified(p)
	edited(untouched)
	for file, change := range map[string][2]string{
		"compose.yaml": {"runsc", "runc"}, "base.yaml": {"init", "privileged"},
	} {
		before := p.Read(file)
		p.Write(file, strings.ReplaceAll(before, change[0], change[1]))
		requireRefused(t, heldTo(""), "has changed since it was launched")
		p.Write(file, strings.ReplaceAll(before, "\n", "\r\n"))
		assert.Check(t, is.Equal(mergeWith(heldTo(""), "report.json").Status, verdict.Waived), "a checkout on Windows")
	}

	// One host may give a report for each engine, and another may not lean on that.
	p.Write("launched.json", p.Read("report.json"))
	p.Engine.Targets = false
	verified(p)
	edited(untouched)
	assert.Check(t, is.Equal(mergeWith(heldTo(""), "report.json", "launched.json").Status, verdict.Waived))
	edited(func(r *report.Report, _ *verdict.Subject) { r.Host.Name = "another" })
	assert.Check(t, is.Contains(mergeWith(heldTo(""), "report.json", "launched.json").Tally(), "1 failing"))

	p.Write("sandvet.yaml", strings.Replace(p.Read("sandvet.yaml"), "{file:", "{live: false, file:", 1))
	verified(p)
	assert.Check(t, is.Equal(mergeWith(heldTo(""), "honest.json").Status, verdict.Waived))
}

func TestAMergeBelievesNoVerdictOverItsEvidence(t *testing.T) {
	verified(onfake.New(t))
	for _, each := range []struct {
		fixture, key string
		value        any
	}{
		{"write-root", "write", "ok"}, {"write-root", "baselineWrite", "EROFS"}, {"memory-hog", "finished", true},
		{"memory-hog", "oomKills", 0}, {"memory-hog", "hostLimit", "unlimited"},
		{"kernel-boundary", "hostProcess", true},
	} {
		// An earlier release recorded no steps.
		for _, hasSteps := range []bool{true, false} {
			edited(func(_ *report.Report, s *verdict.Subject) {
				fixture := fixtureOf(s, each.fixture)
				assert.Assert(t, fixture.Evidence[each.key] != nil, each.key)
				fixture.Evidence[each.key] = each.value
				if !hasSteps {
					fixture.Steps = nil
				}
			})
			for _, options := range []fleet.Options{{}, heldTo("")} {
				requireRefused(t, options, fmt.Sprintf("by its own evidence %s is %v", each.key, each.value))
			}
		}
	}
	edited(func(_ *report.Report, s *verdict.Subject) { fixtureOf(s, "memory-hog").Evidence["hostLimit"] = 1 << 40 })
	requireRefused(t, fleet.Options{}, "hostLimit is 1099511627776")
	edited(func(_ *report.Report, s *verdict.Subject) { delete(fixtureOf(s, "write-root").Evidence, "write") })
	requireRefused(t, fleet.Options{}, "there is no evidence that")
	edited(func(_ *report.Report, s *verdict.Subject) { fixtureOf(s, "write-root").Steps[0].Held = false })
	requireRefused(t, fleet.Options{}, "it did not hold that")
}

func TestAReportThatWeWriteCanBeReadBack(t *testing.T) {
	p := onfake.New(t)
	verified(p)
	large := edited(func(r *report.Report, s *verdict.Subject) {
		s.Name = strings.Repeat("long-", 30) // it is in the name of each test of the statement
		r.Subjects = slices.Repeat(r.Subjects, 400)
	})
	assert.Assert(t, len(p.Read("report.json")) > document.MaxBytes)
	private, public := reportkit.Keys(1)
	key := testkit.Must(attest.ParseKey(strings.NewReader(private)))
	assert.NilError(t, attest.Sign(t.Context(), large, key, attest.FileName))
	assert.Assert(t, len(p.Read(attest.FileName)) > document.MaxBytes)
	options := fleet.Options{Key: testkit.Must(attest.ParseKey(strings.NewReader(public)))}
	assert.Check(t, is.Equal(mergeWith(options, "report.json").Status, verdict.Admitted))

	// A later release may add a field.
	edited(func(r *report.Report, _ *verdict.Subject) { r.Subjects = large.Subjects })
	p.Write("report.json", strings.Replace(p.Read("report.json"), "{", `{"later": 1,`, 1))
	assert.Assert(t, len(p.Read("report.json")) > document.MaxBytes)
	assert.Check(t, is.Len(testkit.Must(report.Load("report.json")).Subjects, 400))
}

func TestAKeyTakesOnlyWhatItSigned(t *testing.T) {
	p := onfake.New(t)
	verified(p)
	private, public := reportkit.Keys(1)
	otherKey, _ := reportkit.Keys(2)
	p.Write("key.pub", public)
	options := fleet.Options{Key: testkit.Must(attest.ReadKey("key.pub"))}
	sign := func(key string, change edit) {
		parsed := testkit.Must(attest.ParseKey(strings.NewReader(key)))
		testkit.Check(attest.Sign(t.Context(), edited(change), parsed, attest.FileName))
	}
	const unsigned = "the key signed no statement"
	edited(untouched)
	requireRefused(t, options, unsigned)
	sign(otherKey, untouched)
	requireRefused(t, options, unsigned)

	odd := func(_ *report.Report, s *verdict.Subject) { s.Notes = []string{"<\xff\u2028\x00>", "1e3"} }
	sign(private, odd)
	assert.Check(t, is.Equal(mergeWith(options, "report.json").Status, verdict.Admitted))

	// Neither layout nor the files' names matter.
	var plain any
	testkit.Check(json.Unmarshal([]byte(p.Read("report.json")), &plain))
	p.Write("moved/one/a.json", string(testkit.Must(json.Marshal(plain))))
	p.Write("moved/two/b.json", p.Read(attest.FileName))
	for _, paths := range [][]string{{"moved"}, {"moved/one/a.json", "moved/two/b.json"}} {
		assert.Check(t, is.Equal(mergeWith(options, paths...).Tally(), "1 admitted; 1 expected"))
	}

	// The statement has no field for this, so only the report's digest can bind it.
	sign(private, func(r *report.Report, _ *verdict.Subject) { r.GivenImage = true })
	for _, revision := range []int{check.Revision, 0} {
		edited(func(r *report.Report, _ *verdict.Subject) { r.Revision = revision })
		requireRefused(t, options, unsigned)
	}
}
