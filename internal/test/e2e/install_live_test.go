//go:build live

package e2e

import (
	"os"
	"runtime"
	"testing"

	"github.com/sandvet/sandvet/internal/support/module"
)

// firstUse is what a newcomer does in an empty folder, with only the installed programs on PATH.
const firstUse = `
mkdir empty && cd empty
sandvet --version
sandvet init
sed -i "s|^    image: .*|    image: oci:../image:1\n    runtime: {path: $RUNSC}|" sandvet.yaml
sandvet lock
sandvet verify -q
sandvet gen
cd sandvet-suite
go test -vet=off -sandvet.live -run 'Control|FixtureWriteRoot'
`

// No release has this version, so no pin stands against it, and the Action would have to build that commit.
const fromArchive = `
VERSION=v0.0.1 "$SOURCE/.ci/dist" dist "$PLATFORM"
mkdir unpacked bin
(cd dist && sha256sum --check SHA256SUMS && tar -C ../unpacked -xf ./*.tar.gz)
diff <(LC_ALL=C ls -A unpacked/*) <(printf '%s\n' ORIGIN README.md release.sums sandvet sandvet-guest sandvet.service)
cmp unpacked/*/sandvet.service "$SOURCE/cmd/sandvet/sandvet.service"
ln -s "$PWD"/unpacked/*/sandvet bin/
mkdir unpinned && (cd unpinned && sandvet init)
grep -q "uses: .*@$(git -C "$SOURCE" rev-parse HEAD)" unpinned/.github/workflows/sandvet.yml
grep -q setup-go unpinned/.github/workflows/sandvet.yml
`

// The module cache gets an overlay, so that this version of sandvet goes with the test. Go's index of each module's
// files is in the build cache, and would outlive it.
const fromGit = `
mkdir repository upper
(cd "$SOURCE" && git ls-files -z | tar --null -T - -cf -) | tar -C repository -xf -
git -C repository init -q && git -C repository add -A
git -C repository -c user.name=test -c user.email=test@example.invalid commit -qm release
git -C repository tag v0.0.1
git config --global "url.file://$PWD/repository.insteadOf" https://github.com/sandvet/sandvet
mount -t tmpfs tmpfs upper && mkdir upper/data upper/work
mount -t overlay -o "lowerdir=$GOMODCACHE,upperdir=$PWD/upper/data,workdir=$PWD/upper/work" overlay "$GOMODCACHE"
export GOPRIVATE=github.com/sandvet GOPROXY=file://$GOMODCACHE/cache/download GOSUMDB=off GODEBUG=goindex=0
GOBIN=$PWD/bin go install github.com/sandvet/sandvet/cmd/...@v0.0.1
`

func TestInstalling(t *testing.T) {
	t.Parallel()
	for name, install := range map[string]string{"from an archive": fromArchive, "with go install": fromGit} {
		t.Run(name, func(t *testing.T) {
			p := liveProject(t)
			// The checkout may be another user's, and these tests run as root.
			p.write("gitconfig", "[safe]\n\tdirectory = *\n")
			p.env = append(p.env, "SOURCE="+module.Source(), "PLATFORM=linux/"+runtime.GOARCH, "RUNSC="+runsc(pinned),
				"CGO_ENABLED=0",
				"GOMODCACHE="+goEnv("GOMODCACHE"), "GIT_CONFIG_GLOBAL="+p.path("gitconfig"),
				"PATH="+p.path("bin")+":"+os.Getenv("PATH"))
			p.finish(p.command("unshare", "--net", "--mount", "bash", "-eo", "pipefail", "-c", install+firstUse)).
				expect(0, "sandvet version v0.0.1\n", ": admitted", "write-root         enforced")
		})
	}
}
