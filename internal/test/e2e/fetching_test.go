package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// In these tests, each program that would use the network is a script that only notes what it was asked.

const programsScript = "internal/command/action/programs.sh"

// withStandIns puts these shell scripts first on PATH.
func (p *project) withStandIns(scripts map[string]string) *project {
	for name, script := range scripts {
		p.write("tools/"+name, "#!/bin/bash\n"+script+"\n")
	}
	p.env = append(p.env, "PATH="+p.path("tools")+":"+os.Getenv("PATH"), "ASKED="+p.path("asked"))
	return p
}

func TestTheActionAsksItsOwnRepositoryForTheRelease(t *testing.T) {
	t.Parallel()
	p := newProject(t).withStandIns(map[string]string{
		"uname": "echo Linux x86_64", "go": "exit 1", "curl": `echo "${@: -1}" >>"$ASKED"; exit 22`,
	})
	p.write(programsScript, string(testkit.Must(os.ReadFile(module.Source()+"/"+programsScript))))
	for _, name := range []string{"go.mod", "go.sum", "cmd/a", "fixtures/a", "gen/a", "suites/a.go"} {
		p.write(name, "module github.com/home/sandvet\n")
	}
	key := p.finish(p.command("bash", programsScript, "--key")).expect(0).stdout
	p.write("internal/command/action/release.sums",
		fmt.Sprintf("sandvet.release/v1 v1.2.3 go1.26.0 %s%064d  linux-amd64/sandvet\n", key, 0))
	asked := func(repository, mirror, want string) string {
		t.Helper()
		p.write("asked", "")
		p.finish(p.command("env", "SANDVET_ACTION_REPOSITORY="+repository, "SANDVET_RELEASE_MIRROR="+mirror,
			"RUNNER_TOOL_CACHE=", "GITHUB_OUTPUT=output", "GITHUB_STEP_SUMMARY=summary",
			"bash", programsScript, p.dir)).expect(3, want)
		return p.read("asked")
	}

	const (
		file    = "/v1.2.3/sandvet-v1.2.3-linux-amd64.tar.gz\n"
		home    = "https://github.com/home/sandvet/releases/download" + file
		fork    = "https://github.com/a-team/our.fork/releases/download" + file
		missing = "cannot be fetched"
	)
	assert.Check(t, is.Equal(asked("a-team/our.fork", "", missing), fork+home))
	assert.Check(t, is.Equal(asked("home/sandvet", "", missing), home))
	assert.Check(t, is.Equal(asked("", "", missing), home))
	assert.Check(t, is.Equal(asked("not a name", "file:///mirror", missing), "file:///mirror"+file))
	for _, bad := range []string{"sandvet", "a/b/c", "a/..", "../b", "a/b?c", "a/{b,c}", "a/b\n::error::c"} {
		assert.Check(t, is.Equal(asked(bad, "", "is not OWNER/NAME"), ""), bad)
	}
}

// If the key missed a file, the Action would run old programs at a commit that changed only that file.
func TestTheSourceKeyCoversWhatTheProgramsAreBuiltFrom(t *testing.T) {
	t.Parallel()
	p := newProject(t).withStandIns(map[string]string{"sha256sum": `printf '%s\n' "$@" >>"$ASKED"; cat >/dev/null`})
	p.finish(p.command("bash", module.Source()+"/"+programsScript, "--key")).expect(0)
	covered := strings.Split(p.read("asked"), "\n")

	const eachFile = `{{if and .Module .Module.Main}}
		{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{range .SFiles}}{{$.ImportPath}}/{{.}} {{end}}
		{{range .EmbedFiles}}{{$.ImportPath}}/{{.}} {{end}}{{end}}`
	listed := p.finish(p.command("go", "list", "-C", module.Source(), "-buildvcs=false", "-deps", "-f", eachFile,
		"./cmd/...")).expect(0, "/cmd/sandvet/main.go", "/release.txt")
	for file := range strings.FieldsSeq(listed.stdout) {
		assert.Check(t, slices.Contains(covered, strings.TrimPrefix(file, module.Path+"/")), file)
	}
}

func TestSetupTriesADownloadOfGVisorAgain(t *testing.T) {
	t.Parallel()
	for said, tries := range map[string]int{
		"reading a.zip: 503 Service Unavailable":     4,
		"reading a.zip: 429 Too Many Requests":       4,
		"read tcp: read: connection reset by peer":   4,
		"read a.zip: unexpected EOF":                 4,
		"timeout: sending signal TERM to command go": 4,
		"reading a.zip: 404 Not Found":               1,
		"reading a.zip: 403 Forbidden: EOF":          1,
		"verifying a: checksum mismatch":             1,
		"no space left on device":                    1,
	} {
		p := newProject(t).withStandIns(map[string]string{
			"dpkg-query": "echo installed", "sleep": "", "go": `echo >>"$ASKED"; echo "go: $SAID" >&2; exit 1`,
		})
		p.finish(p.command("env", "SANDVET_TOOLS="+p.path("cache"), "SAID="+said,
			module.Source()+"/.ci/setup", "gvisor")).expect(1, said)
		assert.Check(t, is.Len(p.read("asked"), tries), said)
	}
}
