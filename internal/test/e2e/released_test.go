package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// testdata/released holds what commit 8997510 wrote, and stands for what its users have. It never changes: if one of
// these tests fails, the change to sandvet is what is wrong.
func released(names ...string) string {
	return filepath.Join(append([]string{
		module.Source(), "internal", "test", "e2e", "testdata", "released",
	}, names...)...)
}

// withReleased copies in one of the released projects, and points its suite at this checkout.
func (p *project) withReleased(name string) *project {
	p.t.Helper()
	for _, entry := range testkit.Must(os.ReadDir(released(name))) {
		p.write(entry.Name(), string(testkit.Must(os.ReadFile(released(name, entry.Name())))))
	}
	p.finish(p.command("tar", "--no-same-owner", "-xf", "suite.tar.gz")).expect(0)
	p.write("sandvet-suite/go.work", string(module.Workspace(".", module.Source())))
	return p
}

// lost lists the values in old JSON that a newer form lacks, or has otherwise. The newer one may have more.
func lost(pointer string, old, newer *document.Node) (pointers []string) {
	if newer == nil || old.Kind != newer.Kind || old.Text != newer.Text || len(old.Items) != len(newer.Items) {
		return []string{pointer}
	}
	for i, item := range old.Items {
		pointers = append(pointers, lost(fmt.Sprint(pointer, "/", i), item, newer.Items[i])...)
	}
	for _, entry := range old.Entries {
		pointers = append(pointers, lost(pointer+"/"+entry.Key.Text, entry.Value, newer.Get(entry.Key.Text))...)
	}
	return pointers
}

func (p *project) requireWhole(name string, read any) {
	p.t.Helper()
	old := testkit.Must(document.FromJSON([]byte(p.read(name))))
	newer := testkit.Must(document.FromJSON(testkit.Must(json.Marshal(read))))
	assert.Check(p.t, is.Len(lost(name, old, newer), 0))
}

func TestReleasedFilesOpenWhole(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased("launcher")
	verified := testkit.Must(report.Load(p.path("report.json")))
	p.requireWhole("report.json", verified)
	p.requireWhole("sandvet.lock", testkit.Must(lockfile.Load(p.path("sandvet.lock"))))
	p.requireWhole("launch.json", json.RawMessage(p.sandvet("render").expect(0).stdout))
	for name, into := range map[string]any{
		"receipt.json": &receipt.Receipt{}, "record.json": &run.Record{}, "refusal.json": &run.Record{},
	} {
		assert.NilError(t, json.Unmarshal([]byte(p.read(name)), into))
		p.requireWhole(name, into)
	}
	p.sandvet("check").expect(0, "task: passed")
	p.sandvet("check", "--profile", "sandvet.yaml", "launch.json").expect(0, "task: passed")
	p.sandvet("report", "diff", "report.json", "report.json").expect(0)

	// The evidence has expired since, so these two are asked as of the day that it was made.
	key := testkit.Must(attest.ReadKey(p.path("key.pub")))
	expected := attest.Expected{Profile: p.path("sandvet.yaml"), Host: "east", Now: verified.Time}
	_, err := attest.Verify(t.Context(), p.path("report.intoto.json"), key, expected)
	assert.Check(t, err)

	var then fleet.Fleet
	assert.NilError(t, json.Unmarshal([]byte(p.read("fleet.json")), &then))
	options := fleet.Options{
		Paths: []string{p.path("report.json")}, Expect: "east", Now: then.Time,
		MaxAge: verified.Expires.Sub(verified.Time),
	}
	merged := testkit.Must(fleet.Merge(options))
	merged.Hosts[0].File = "report.json"
	p.requireWhole("fleet.json", merged)

	// Its statement has no digest of the report, and still vouches for that report alone.
	options.Key, options.Standard = key, testkit.Must(report.LoadStandard(p.path("sandvet.yaml"), ""))
	assert.Check(t, is.Equal(testkit.Must(fleet.Merge(options)).Tally(), "1 admitted; 1 expected"))
	p.write("report.json", strings.Replace(p.read("report.json"), `"runner-1"`, `"runner-2"`, 1))
	assert.Check(t, is.Contains(testkit.Must(fleet.Merge(options)).Hosts[0].Why, "the key signed no statement"))
}

func TestReleasedSuitesAreCurrent(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"launcher", "docker"} {
		newProject(t).withReleased(name).sandvet("gen", "--check").expect(0)
	}
}

func TestReleasedFlagsAndInputsAreStillThere(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for line := range strings.Lines(string(testkit.Must(os.ReadFile(released("flags.txt"))))) {
		command, flags, _ := strings.Cut(line, ":")
		help := p.sandvet(append(strings.Fields(command)[1:], "--help")...).expect(0).stdout
		for flag := range strings.FieldsSeq(flags) {
			assert.Check(t, is.Regexp(`(?m)^ +(-\w, )?`+flag+`[ ,]`, help), command)
		}
	}

	old := testkit.Must(document.ReadFile(released("action.yml"), ""))
	current := testkit.Must(document.ReadFile(filepath.Join(module.Source(), "action.yml"), ""))
	for section, kept := range map[string]string{"inputs": "default", "outputs": "value"} {
		for _, entry := range old.Get(section).Fields() {
			now := current.Get(section, entry.Key.Text)
			if entry.Key.Text == "engine" || entry.Key.Text == "match-profile" && kept == "default" {
				// CHANGELOG.md has the step for each.
				assert.Check(t, now != nil && now.Get("default") == nil, entry.Key.Text)
				continue
			}
			assert.Check(t, now != nil && now.Get(kept).String() == entry.Value.Get(kept).String(), entry.Key.Text)
		}
	}
}
