//go:build live || cluster

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/sandvet/sandvet/internal/support/module"
)

// otherActions stand in for those that act cannot fetch here. The cache keeps one entry, in a folder.
var otherActions = map[string]string{
	"actions/upload-artifact":           "true",
	"actions/setup-go":                  "go version",
	"github/codeql-action/upload-sarif": `test -s "${{ inputs.sarif_file }}" && touch "$PROJECT/uploaded"`,
	"actions/cache/restore": `key=$(ls "$PROJECT/saved" | grep "^${{ inputs.restore-keys }}") || exit 0
		mkdir -p "${{ inputs.path }}" && cp -a "$PROJECT/saved/$key/." "${{ inputs.path }}"
		echo "key=$key" >>"$GITHUB_OUTPUT"`,
	"actions/cache/save": `rm -rf "$PROJECT"/saved/* && cp -a "${{ inputs.path }}" "$PROJECT/saved/${{ inputs.key }}"
		echo saved >>"$PROJECT/saves"`,
}

const otherAction = `
inputs: {path: {}, key: {}, restore-keys: {}, sarif_file: {}}
outputs: {cache-matched-key: {value: "${{ steps.only.outputs.key }}"}}
runs: {using: composite, steps: [{id: only, shell: bash, run: %q}]}`

// localActions writes the stand-ins, and returns the flags that have act use them for a workflow.
func (p *project) localActions(workflow string) (flags []string) {
	p.write("saved/.keep", "")
	for name, script := range otherActions {
		p.write("actions/"+name+"/action.yml", fmt.Sprintf(otherAction, script))
	}
	for _, used := range regexp.MustCompile(`uses: (\w+/[\w-]+)[\w/-]*@(\w+)`).FindAllStringSubmatch(workflow, -1) {
		folder := p.path("actions", used[1])
		if used[1] == "sandvet/sandvet" {
			folder = module.Source()
		}
		flags = append(flags, "--local-repository", fmt.Sprintf("%s@%s=%s", used[1], used[2], folder))
	}
	return flags
}

// nightly has act run the verify job of the workflow that `init` wrote in the folder "repository", as it is. The
// caller's network must lead nowhere, since act dials a public address whatever its flags say.
func (p *project) nightly(flags ...string) result {
	const workflow = "repository/.github/workflows/sandvet-nightly.yml"
	return p.finish(p.command("env", slices.Concat([]string{
		"-i", "PATH=" + os.Getenv("PATH"), "HOME=" + p.t.TempDir(), "ACT_DISABLE_VERSION_CHECK=1",
		"DOCKER_HOST=unix:///nonexistent", tool("bin", "act"), "workflow_dispatch", "-C", p.path("repository"),
		"-W", p.path(workflow), "-j", "verify", "-P", "gvisor=-self-hosted", "--no-cache-server",
		"-s", "GITHUB_TOKEN=not-a-token", "--env", "GOPROXY=off", "--env", "GOCACHE=" + goEnv("GOCACHE"),
		"--env", "GOMODCACHE=" + goEnv("GOMODCACHE"), "--env", "SANDVET_RELEASE_MIRROR=file:///nonexistent",
		"--env", "SANDVET_STATE=" + p.path("state"), "--env", "KUBECONFIG=/nonexistent",
	}, p.localActions(p.read(workflow)), flags)...))
}

// inRepository runs sandvet in that folder.
func (p *project) inRepository(args ...string) result {
	command := p.command(sandvet, args...)
	command.Dir = p.path("repository")
	return p.finish(command)
}
