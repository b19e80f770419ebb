package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func smallRepository(t testing.TB) *project {
	p := newProject(t)
	for _, file := range testkit.Must(txtar.ParseFile("testdata/repository.archive")).Files {
		p.write(file.Name, string(file.Data))
	}
	return p
}

// newRepository has 5,000 more files, of about 4 KiB each, with the words that make some worth parsing.
func newRepository(t testing.TB) *project {
	p := smallRepository(t)
	kinds := [][3]string{
		{".py", "", "def step_%d(job):\n    return job.run (limit=10)\n"},
		{".ts", "", "export const item%d = create (1);\n"},
		{".go", "package a\n", "func step%d() error { return nil }\n"}, {".md", "", "Step %d: docker run the image.\n"},
		{".png", "\x89PNG\x00", "%d\xff\xfe\x00\x01\x02\x03\x04\x05\x06\x07\x08\x0b\x0c\x0e\x0f"},
		{".json", "{", `"key%d": {"image": "logo.png", "size": 1},` + "\n"},
		{".yaml", "", "key%d: {title: a page, image: a.png}\n"},
		{".txt", "", "Line %d of the notes: run the tests.\n"}, {".sh", "#!/bin/sh\n", "go run ./cmd/step%d --quiet\n"},
		{"", "", "An entry of a cache, number %d.\n"},
	}
	for i := range 5000 {
		kind := kinds[i%len(kinds)]
		var text strings.Builder
		for line := range 100 {
			fmt.Fprintf(&text, kind[2], line)
		}
		if kind[0] == ".json" {
			text.WriteString(`"end": 0}`)
		}
		p.write(fmt.Sprintf("src/%d/file%d%s", i/25, i, kind[0]), kind[1]+text.String())
	}
	return p
}

func TestARepositoryFromFirstContactToAPass(t *testing.T) {
	t.Parallel()
	p := newRepository(t)
	first := p.sandvet("check", ".").expect(1)
	// Its fix names whichever of kustomize and kubectl is installed.
	golden.Assert(t, strings.ReplaceAll(first.stdout, "kubectl kustomize", "kustomize build"), "repository.golden")
	assert.Check(t, strings.Count(first.stdout, "\n") < 200 && first.stderr == "")
	p.sandvet("check", ".", "--all").expect(1, "compose.yaml:8:19: control secrets: fail")

	// The first screen's steps, in turn.
	p = smallRepository(t)
	p.finish(p.command("git", "init", "-q")).expect(0)
	diff := p.sandvet("fix", ".").expect(1, "Left alone, for not asking for gVisor: test/cache, linter, api, db")
	assert.Check(t, !strings.Contains(diff.String(), "never-print-me"))
	p.write("dist/fix.diff", diff.stdout)
	p.finish(p.command("git", "apply", "dist/fix.diff")).expect(0)
	assert.Check(t, is.Equal(p.sandvet("fix", "--write", ".").expect(1, "there is no edit to make").stdout, ""))
	narrowed := []string{"check", ".", "--workload", "sandbox", "--workload", "task", "--workload", "smoke"}
	p.sandvet(narrowed...).expect(0, "--workload left out launcher.py (server/launcher.py), test/cache", "sandvet init")
	p.sandvet("check", ".", "--workload", "sandbx").expect(2, `did you mean "sandbox"`)
	p.sandvet("check", "deploy", "--exclude", "{laptop,production}").
		expect(0, "--exclude left out deploy/laptop, deploy/production.")
	p.sandvet("check", "server").expect(1, "server/launcher.py", "sandvet audit")
	p.sandvet("check", "--all").expect(2, "none was named")

	p.sandvet("init").expect(0, "Pod/runner in deploy/base/pod.yaml", "sandbox in compose.yaml", "9 other workloads")
	assert.Check(t, is.Contains(p.read("sandvet.yaml"), "context:\n          - \"deploy/base/policy.yaml\""))
	p.sandvet("fix", "--write", "--class", "runner", "deploy/base").expect(0, "wrote 1 file")
	targets := 0
	for _, subject := range p.sandvet("check", "--format", "json").report().Subjects {
		if subject.Format != "" {
			targets++
			assert.Check(t, subject.Status.Held(), "%s: %s", subject.Name, objectionsOf(subject))
		}
	}
	assert.Check(t, is.Equal(targets, 4))
}
