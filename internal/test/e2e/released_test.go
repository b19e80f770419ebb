package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/fix"
	"github.com/sandvet/sandvet/internal/command/protocol"
	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// These are the folders of testdata/released that hold what commits 8997510 and 0fbffa7 wrote.
const firstRelease, secondRelease = "", "0fbffa7/"

// released returns a path in testdata/released, which stands for what users have stored. A file there never changes:
// if one of these tests fails, the change to sandvet is what is wrong.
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
	if _, err := os.Stat(p.path("suite.tar.gz")); err == nil {
		p.finish(p.command("tar", "--no-same-owner", "-xf", "suite.tar.gz")).expect(0)
		p.write("sandvet-suite/go.work", string(module.Workspace(".", module.Source())))
	}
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

// requireOpensWhole decodes a file of JSON into a value, and checks that nothing was lost.
func (p *project) requireOpensWhole(name string, into any) {
	p.t.Helper()
	assert.NilError(p.t, json.Unmarshal([]byte(p.read(name)), into))
	p.requireWhole(name, into)
}

// requireSameAnswer runs a command, and checks that its JSON still has all that the released command's had.
func (p *project) requireSameAnswer(name string, exit int, args ...string) {
	p.t.Helper()
	p.requireWhole(name, json.RawMessage(p.sandvet(append(args, "--format", "json")...).expect(exit).stdout))
}

func TestReleasedFilesOpenWhole(t *testing.T) {
	t.Parallel()
	t.Run("8997510", func(t *testing.T) { launchersFilesOpenWhole(t, firstRelease) })
	t.Run("0fbffa7", func(t *testing.T) { launchersFilesOpenWhole(t, secondRelease) })
}

func launchersFilesOpenWhole(t *testing.T, release string) {
	p := newProject(t).withReleased(release + "launcher")
	verified := testkit.Must(report.Load(p.path("report.json")))
	p.requireWhole("report.json", verified)
	p.requireWhole("sandvet.lock", testkit.Must(lockfile.Load(p.path("sandvet.lock"))))
	p.requireWhole("launch.json", json.RawMessage(p.sandvet("render").expect(0).stdout))
	p.requireOpensWhole("receipt.json", &receipt.Receipt{})
	p.requireOpensWhole("record.json", &run.Record{})
	p.requireOpensWhole("refusal.json", &run.Record{})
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
	p.requireWhole("fleet.json", then)

	// The statement vouches for that report alone, although the first release's has no digest of it.
	options.Key, options.Standard = key, testkit.Must(report.LoadStandard(p.path("sandvet.yaml"), ""))
	options.Standard.Profile.Path = "sandvet.yaml"
	merged := testkit.Must(fleet.Merge(options))
	assert.Check(t, is.Equal(merged.Tally(), "1 admitted; 1 expected"))
	// A merge now has more notes, such as that the report lacks the newest checks.
	merged.Notes = slices.DeleteFunc(merged.Notes, func(note string) bool { return !slices.Contains(then.Notes, note) })
	merged.Hosts[0].File = "report.json"
	p.requireWhole("fleet.json", merged)
	p.write("report.json", strings.Replace(p.read("report.json"), `"runner-`, `"another-`, 1))
	assert.Check(t, is.Contains(testkit.Must(fleet.Merge(options)).Hosts[0].Why, "the key signed no statement"))
}

func TestReleasedAnswersOpenWhole(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased(secondRelease + "launcher")
	p.requireWhole("weaker.json", testkit.Must(report.Load(p.path("weaker.json"))))
	p.requireSameAnswer("drift.json", 1, "report", "diff", "report.json", "weaker.json")
	p.requireOpensWhole("confine.json", &confine.Outcome{})

	p = newProject(t).withReleased(secondRelease + "docker")
	var fixed fix.Result
	p.requireOpensWhole("fix.json", &fixed)
	p.sandvet("fix", "weak.yaml").expect(0, fixed.Files[0].Diff)
}

// request.bin is all that `sandvet run --tool linter --in in --out out` sent to a server's socket.
func TestReleasedRequestOpensWhole(t *testing.T) {
	t.Parallel()
	sent := bytes.NewReader(testkit.Must(os.ReadFile(released(secondRelease, "launcher", "request.bin"))))
	assert.DeepEqual(t, testkit.Must(protocol.ReadRequest(sent)), protocol.Request{
		Schema: "sandvet.request/v1", Class: "task", Tool: new("linter"), Command: []string{"/guest", "fingerprint"},
		Inputs: true, Artifacts: true,
	})
	p := newProject(t)
	assert.NilError(t, filetree.ToFolder(p.dir)(filetree.FromTar(protocol.Stream(sent, protocol.Inputs))))
	assert.Equal(t, p.read("notes.txt")+p.read(".env"), "hello\n")
}

func TestReleasedClusterFilesOpenWhole(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased(secondRelease + "cluster")
	p.requireWhole("report.json", testkit.Must(report.Load(p.path("report.json"))))
	p.requireWhole("sandvet.lock", testkit.Must(lockfile.Load(p.path("sandvet.lock"))))
	p.sandvet("check").expect(0, "Pod/task: waived")

	// An agent reads an order of another version, and refuses to follow it.
	order, err := kubernetes.DecodeOrder(p.read("order.txt"))
	assert.Check(t, is.ErrorContains(err, "run `sandvet cluster init`"))
	packed := base64.NewDecoder(base64.StdEncoding, strings.NewReader(p.read("order.txt")))
	p.write("order.json", string(testkit.Must(io.ReadAll(testkit.Must(gzip.NewReader(packed))))))
	p.requireWhole("order.json", order)

	_, answer, _ := strings.Cut(p.read("agent.log"), "\nsandvet-answer: ")
	p.write("answer.json", answer)
	p.requireOpensWhole("answer.json", &kubernetes.Answer{})
}

// The Action takes a release only for the source that it pins, so the released pins are given this source's key.
func TestReleasedPinsAreRead(t *testing.T) {
	t.Parallel()
	const script = "internal/command/action/programs.sh"
	p := newProject(t)
	p.write(script, string(testkit.Must(os.ReadFile(filepath.Join(module.Source(), script)))))
	for _, name := range []string{"go.mod", "go.sum", "cmd/a", "fixtures/a", "gen/a", "suites/a.go"} {
		p.write(name, "")
	}
	p.write("tools/uname", "#!/bin/sh\necho Linux x86_64\n")
	p.write("tools/go", "#!/bin/sh\nexit 1\n")
	pins := string(testkit.Must(os.ReadFile(released(secondRelease, "release.sums"))))
	key := strings.TrimSpace(p.finish(p.command("bash", script, "--key")).expect(0).stdout)
	p.write("internal/command/action/release.sums", strings.Replace(pins, strings.Fields(pins)[3], key, 1))

	// The tests' mirror is a folder that does not exist, so the step ends once it has read the pins.
	p.env = []string{
		"PATH=" + p.path("tools") + ":" + os.Getenv("PATH"), "RUNNER_TOOL_CACHE=",
		"GITHUB_OUTPUT=" + p.path("output"), "GITHUB_STEP_SUMMARY=" + p.path("summary"),
	}
	p.finish(p.command("bash", script, p.dir)).expect(3, "sandvet-v0.1.0-linux-amd64.tar.gz cannot be fetched")
	_, digests, _ := strings.Cut(pins, "\n")
	assert.Equal(t, p.read("SHA256SUMS"), strings.ReplaceAll(digests, "linux-amd64/", ""))
}

func TestReleasedSuitesAreCurrent(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"launcher", "docker"} {
		newProject(t).withReleased(secondRelease+name).sandvet("gen", "--check").expect(0)
	}
}

func TestReleasedFlagsAndInputsAreStillThere(t *testing.T) {
	t.Parallel()
	t.Run("8997510", func(t *testing.T) { flagsAndInputsAreStillThere(t, firstRelease) })
	t.Run("0fbffa7", func(t *testing.T) { flagsAndInputsAreStillThere(t, secondRelease) })
}

func flagsAndInputsAreStillThere(t *testing.T, release string) {
	p := newProject(t)
	for line := range strings.Lines(string(testkit.Must(os.ReadFile(released(release, "flags.txt"))))) {
		command, flags, _ := strings.Cut(line, ":")
		help := p.sandvet(append(strings.Fields(command)[1:], "--help")...).expect(0).stdout
		for flag := range strings.FieldsSeq(flags) {
			assert.Check(t, is.Regexp(`(?m)^ +(-\w, )?`+flag+`[ ,]`, help), command)
		}
	}

	old := testkit.Must(document.ReadFile(released(release, "action.yml"), ""))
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
