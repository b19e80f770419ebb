//go:build live

package e2e

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// otherArchives unpacks the release that makeRelease built, as "linux", and adds two platforms to it with no further
// build. The other architecture's programs are text, and macOS has this sandvet with one more byte, as "mac".
const otherArchives = `
cp -r "$RELEASES" mirror
mkdir linux mac "$OTHER"
tar -C linux --strip-components=1 -xf mirror/v0.1.0/*.tar.gz
echo agent >"$OTHER/sandvet" && echo guest >"$OTHER/sandvet-guest"
tar -czf "mirror/v0.1.0/$OTHER.tar.gz" "$OTHER"
cp linux/sandvet mac/ && echo >>mac/sandvet
sha256sum "$OTHER"/* mac/sandvet | sed 's/sandvet-v0.1.0-//; s/mac/darwin-arm64/' >>linux/release.sums
cp linux/release.sums linux/ORIGIN mac/
`

// clusterInitFromARelease takes the folder of a release's archives, since those are slow to build.
func clusterInitFromARelease(t *testing.T, releases string) {
	p := staticProject(t)
	own, other := runtime.GOARCH, map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	otherName := "sandvet-v0.1.0-linux-" + other
	shell := func(script string) {
		t.Helper()
		p.finish(p.command("env", "RELEASES="+releases, "OTHER="+otherName, "bash", "-eo", "pipefail", "-c", script)).
			expect(0)
	}
	shell(otherArchives)

	var fetches, registryRequests atomic.Int64
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fetches.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		http.FileServer(http.Dir(p.path("mirror"))).ServeHTTP(w, r)
	}))
	defer mirror.Close()
	images := testkit.RegistryHandler()
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		registryRequests.Add(1)
		images.ServeHTTP(w, r)
	}))
	defer registry.Close()
	p.env = append(p.env, "SANDVET_RELEASE_MIRROR="+mirror.URL)
	initialize := func(folder string, flags ...string) result {
		command := p.command(p.path(folder, "sandvet"), append([]string{"cluster", "init", "--insecure-registry",
			"--registry", registry.Listener.Addr().String() + "/sandvet"}, flags...)...)
		command.Env = append(command.Env, "PATH=/nonexistent", "GOROOT=")
		return p.finish(command)
	}

	initialize("linux", "--platform", "linux/"+own).expect(0, "kind: Namespace")
	assert.Equal(t, fetches.Load(), int64(0), "its own platform needs no network")

	initialize("linux").expect(0, "fetching "+otherName)
	lock, pins := p.read("sandvet.lock"), testkit.Must(lockfile.Load(p.path("sandvet.lock"))).Cluster
	for architecture, folder := range map[string]string{own: "linux", other: otherName} {
		agent, probe := digestsIn(pins.Agent, architecture), digestsIn(pins.Probe, architecture)
		digest := func(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(p.read(folder+"/"+name)))) }
		assert.Check(t, is.DeepEqual(agent,
			map[string]string{"sandvet": digest("sandvet"), "sandvet-guest": digest("sandvet-guest")}))
		assert.Check(t, is.Equal(probe["guest"], digest("sandvet-guest")))
	}

	// On macOS both platforms are fetched. The mirror may be a folder.
	p.env = append(p.env, "SANDVET_RELEASE_MIRROR=file://"+p.path("mirror"))
	initialize("mac").expect(0, "fetching sandvet-v0.1.0-linux-"+own, "fetching "+otherName)
	assert.Equal(t, p.read("sandvet.lock"), lock, "the images are the same")

	registryRequests.Store(0)
	p.env = append(p.env, "SANDVET_RELEASE_MIRROR="+mirror.URL)
	const packed = `"mirror/v0.1.0/$OTHER.tar.gz"`
	for _, each := range []struct{ damage, want string }{
		{`tar -czf ` + packed + ` "$OTHER/sandvet"`, "sandvet-guest is not the program that the release v0.1.0 pins"},
		{`echo swapped >"$OTHER/sandvet" && tar -czf ` + packed + ` "$OTHER"`, ", sandvet is not the program"},
		{`echo '<html>Sign in</html>' >` + packed, "cannot be unpacked"},
		{`rm ` + packed, "HTTP 404; set $SANDVET_RELEASE_MIRROR to a mirror that has it, or leave linux/" + other},
		{`sed -i /linux-` + other + `/d linux/release.sums`, "v0.1.0 was not released for linux-" + other},
	} {
		shell(each.damage)
		initialize("linux").expect(3, each.want)
	}
	for _, each := range []struct{ damage, want string }{
		{`echo >>linux/sandvet-guest`, "sandvet-guest is not the program that the release v0.1.0 pins; unpack"},
		{`rm linux/sandvet-guest`, "cannot read the release's programs"},
		{`echo more >>linux/sandvet`, "release.sums does not list this program"},
		{`echo ../.. >linux/ORIGIN`, "is damaged"},
		{`rm linux/release.sums`, "neither its source nor its release's files"},
	} {
		shell(each.damage)
		initialize("linux", "--platform", "linux/"+own).expect(3, each.want)
	}
	mirror.Close()
	initialize("mac").expect(3, "connection refused (tried 4 times)")
	p.env = append(p.env, "SANDVET_RELEASE_MIRROR=mirror")
	initialize("mac").expect(2, "$SANDVET_RELEASE_MIRROR is not a URL")
	assert.Check(t, is.Equal(registryRequests.Load(), int64(0)), "nothing is pushed")
	assert.Check(t, is.Equal(p.read("sandvet.lock"), lock))
}

// digestsIn returns the SHA-256 of each file of an image in a registry.
func digestsIn(reference, architecture string) map[string]string {
	files := mutate.Extract(testkit.Must(remote.Image(testkit.Must(name.ParseReference(reference)),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))))
	defer files.Close()
	digests := map[string]string{}
	must(filetree.EachMember(files, func(header *tar.Header, content io.Reader) error {
		digest, _, err := v1.SHA256(content)
		digests[header.Name] = digest.Hex
		return err
	}))
	return digests
}
