//go:build live || cluster

package e2e

import (
	"os"
	"os/exec"
	"strings"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func goEnv(name string) string {
	return strings.TrimSpace(string(testkit.Must(exec.Command("go", "env", name).Output())))
}

// asRunnerUser runs a command as an ordinary user who has sudo, which only a private mount namespace knows about.
// Root's folders are bound where that user can read them, at fixed paths, so that its build cache stays warm.
const asRunnerUser = `set -e
mount --bind "$PROJECT/sudoers" /etc/sudoers
mount -t tmpfs -o mode=755 tmpfs /srv
bind() { mkdir "/srv/$2" && mount --bind "$1" "/srv/$2"; }
bind "$GOMODCACHE" modules; bind "$GOROOT" goroot; bind "$GOCACHE" cache; bind "$GITHUB_ACTION_PATH" source
export GOMODCACHE=/srv/modules GOROOT=/srv/goroot GOCACHE=/srv/cache
export GITHUB_ACTION_PATH=/srv/source PATH="/srv/goroot/bin:$PATH"
cd "$PROJECT/workspace"
exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"`

func runnersBuildCache() string { return tool() + "/runner-user-go-build" }

// giveToRunnersUser takes a project whose files are in the folder "workspace".
func (p *project) giveToRunnersUser() {
	for _, folder := range []string{runnersBuildCache(), p.path("temp")} {
		must(os.MkdirAll(folder, 0o755))
		must(os.Chown(folder, 65534, 65534))
	}
	p.finish(p.command("chown", "-R", "65534:65534", "workspace")).expect(0)
}

// asRunnersUser returns a command that runs as a job's step would, with these lines of sudoers.
func (p *project) asRunnersUser(sudoers string, args ...string) *exec.Cmd {
	must(os.WriteFile(p.path("sudoers"),
		[]byte("Defaults !fqdn, env_reset, secure_path=/usr/sbin:/usr/bin:/sbin:/bin\n"+sudoers), 0o440))
	command := p.command("unshare", append([]string{"--mount", "sh", "-c", asRunnerUser, "sh"}, args...)...)
	command.Env = append(command.Env, "PROJECT="+p.dir, "GOMODCACHE="+goEnv("GOMODCACHE"), "GOROOT="+goEnv("GOROOT"),
		"PATH="+p.path("gvisor")+":"+os.Getenv("PATH"), "HOME="+p.path("temp"), "GOCACHE="+runnersBuildCache(),
		"RUNNER_TEMP="+p.path("temp"), "GITHUB_ACTION_PATH="+module.Source(), "GITHUB_OUTPUT="+p.path("temp", "output"),
		"GITHUB_STEP_SUMMARY="+p.path("temp", "summary"), "INPUT_REPORT_DIR=reports")
	return command
}
