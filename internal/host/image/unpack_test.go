package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func content(root, name string) string {
	data, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		return "<missing>"
	}
	return string(data)
}

func unpack(t *testing.T, layers ...v1.Layer) (string, error) {
	registry := newRegistry(t)
	testkit.Push(registry.reference(), testkit.Image(layers...))
	return obtain(t, registry.reference(), Options{})
}

func TestNoEntryLeadsOutOfTheImage(t *testing.T) {
	outside := t.TempDir()
	assert.NilError(t, os.WriteFile(filepath.Join(outside, "canary"), []byte("intact"), 0o600))
	climb := strings.Repeat("../", 20) + outside
	for name, test := range map[string]struct {
		entries []entry
		refused bool
	}{
		"a name that climbs":       {[]entry{{Name: climb + "/canary", Content: "x"}}, true},
		"a hard link that climbs":  {[]entry{{Name: "link", Type: tar.TypeLink, Link: climb + "/canary"}}, true},
		"an absolute hard link":    {[]entry{{Name: "link", Type: tar.TypeLink, Link: outside + "/canary"}}, true},
		"a whiteout of the parent": {[]entry{{Name: ".wh..."}}, true},
		"an absolute name":         {[]entry{{Name: outside + "/canary", Content: "x"}}, false},
		"through an absolute link": {
			[]entry{{Name: "d", Type: tar.TypeSymlink, Link: outside}, {Name: "d/canary", Content: "x"}}, false,
		},
		"through a link that climbs": {
			[]entry{{Name: "d", Type: tar.TypeSymlink, Link: climb}, {Name: "d/canary", Content: "x"}}, false,
		},
		"over a link": {
			[]entry{{Name: "f", Type: tar.TypeSymlink, Link: outside + "/canary"}, {Name: "f", Content: "x"}}, false,
		},
		"through a link where a folder was": {
			[]entry{{Name: "d/f"}, {Name: "d", Type: tar.TypeSymlink, Link: outside}, {Name: "d/canary", Content: "x"}},
			false,
		},
		"a whiteout through the link": {
			[]entry{
				{Name: "d", Type: tar.TypeSymlink, Link: outside}, {Name: "d/.wh.canary"}, {Name: "d/.wh..wh..opq"},
			}, false,
		},
	} {
		_, err := unpack(t, testkit.Layer(test.entries...))
		assert.Check(t, (err != nil) == test.refused, "%s: %v", name, err)
		assert.Check(t, is.Equal(content(outside, "canary"), "intact"), name)
	}
}

func TestLayersStackAsInARuntime(t *testing.T) {
	root, err := unpack(t,
		testkit.Layer(
			entry{Name: "deep/parent/file", Content: "old"},
			entry{Name: "hard", Type: tar.TypeLink, Link: "deep/parent/file"},
			entry{Name: "gone", Content: "old"}, entry{Name: "survivor", Type: tar.TypeLink, Link: "gone"},
			entry{Name: "opaque/old"}, entry{Name: "opaque/sub/old"}, entry{Name: "was-folder/old"},
			entry{Name: "run/", Type: tar.TypeDir}, entry{Name: "var/run", Type: tar.TypeSymlink, Link: "/run"},
			entry{
				Name: "climbing", Type: tar.TypeSymlink, Link: "../../etc/passwd",
			}, entry{Name: "disk", Type: tar.TypeBlock}, entry{Name: "su", Mode: 0o4755}),
		testkit.Layer(
			entry{Name: "deep/parent/file", Content: "new"}, entry{Name: ".wh.gone"},
			entry{Name: "was-folder", Content: "file"},
			entry{Name: "opaque/sub/new", Content: "new"}, entry{Name: "opaque/.wh..wh..opq"},
			entry{Name: "var/run/pid", Content: "1"}))
	assert.NilError(t, err)
	for name, want := range map[string]string{
		"deep/parent/file": "new", "hard": "old", "gone": "<missing>", "survivor": "old", "was-folder": "file",
		"run/pid":    "1",
		"opaque/old": "<missing>", "opaque/sub/old": "<missing>", "opaque/sub/new": "new",
	} {
		assert.Check(t, is.Equal(content(root, name), want), name)
	}
	assert.Equal(t, testkit.Must(os.Readlink(filepath.Join(root, "climbing"))), "../../etc/passwd")
	assert.Equal(t, testkit.Must(os.Stat(filepath.Join(root, "su"))).Mode(), 0o755|fs.ModeSetuid)
	assert.Equal(t, testkit.Must(os.Stat(filepath.Join(root, "deep"))).Mode().Perm(), fs.FileMode(0o755))
	_, err = os.Lstat(filepath.Join(root, "disk"))
	assert.Check(t, os.IsNotExist(err))

	_, err = unpack(t, testkit.Layer(entry{Name: "link", Type: tar.TypeLink, Link: "never-there"}))
	assert.ErrorContains(t, err, `at "link"`)
}

func TestAnImageIsCapped(t *testing.T) {
	dir := t.TempDir()
	image := testkit.Image(testkit.Layer(entry{Name: "a", Content: "12345"}),
		testkit.Layer(entry{Name: "b", Content: "12345"}))
	testkit.WriteLayout(dir, "1", image)
	for _, limits := range []caps{{bytes: 9, entries: 9}, {bytes: 99, entries: 1}} {
		_, err := Store{Dir: t.TempDir(), caps: &limits}.Unpack(t.Context(), source("oci:"+dir, Options{}),
			digest(image))
		assert.ErrorContains(t, err, "it is too large")
	}
}

func TestEveryBlobOfALayoutIsHashed(t *testing.T) {
	good, evil := small("good"), small("evil")
	goodLayer := testkit.Must(good.Layers())[0]
	for swapped, replacement := range map[string][]byte{
		digest(good):                             testkit.Must(evil.RawManifest()),
		testkit.Must(good.ConfigName()).String(): testkit.Must(evil.RawConfigFile()),
		digest(goodLayer):                        testkit.Tar(entry{Name: "file", Content: "evil"}),
	} {
		dir := t.TempDir()
		testkit.WriteLayout(dir, "good", good)
		testkit.WriteLayout(dir, "evil", evil)
		assert.Equal(t, content(testkit.Must(obtain(t, "oci:.:good", Options{Dir: dir})), "file"), "good")
		assert.NilError(t, os.WriteFile(layoutStore{dir: dir}.path(swapped), replacement, 0o600))
		_, err := obtain(t, "oci:.:good", Options{Dir: dir})
		assert.Check(t, is.ErrorContains(err, "does not match the digest"))

		for reference, message := range map[string]string{
			"oci:.": "one of: good, evil", "oci:.:god": `did you mean "good"?`, "oci:nowhere": "no readable OCI layout",
		} {
			_, err := obtain(t, reference, Options{Dir: dir})
			assert.Check(t, is.ErrorContains(err, message))
		}
	}
}

func TestDockerArchive(t *testing.T) {
	dir := t.TempDir()
	save := func(image v1.Image) []byte {
		var archive bytes.Buffer
		assert.NilError(t, tarball.Write(testkit.Must(name.NewTag("agent:1")), image, &archive))
		return archive.Bytes()
	}
	write := func(data []byte) { assert.NilError(t, os.WriteFile(filepath.Join(dir, "image.tar"), data, 0o600)) }
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	testkit.Must(zipper.Write(save(small("good"))))
	assert.NilError(t, zipper.Close())

	from, id := source("docker-archive:image.tar", Options{Dir: dir}), testkit.Must(small("good").ConfigName()).String()
	for _, data := range [][]byte{save(small("good")), zipped.Bytes()} {
		write(data)
		assert.Equal(t, testkit.Must(from.Resolve(t.Context())).Digest, id)
		assert.Equal(t, content(testkit.Must(obtain(t, "docker-archive:image.tar", Options{Dir: dir})), "file"), "good")
	}
	for _, data := range [][]byte{
		save(small("evil")), bytes.Replace(save(small("good")), []byte("good"), []byte("evil"), 1),
	} {
		write(data)
		_, err := Store{Dir: t.TempDir()}.Unpack(t.Context(), from, id)
		assert.Check(t, is.ErrorContains(err, "does not match the digest"))
	}
}

func TestAnArchiveMayLinkToALayerOrLackOne(t *testing.T) {
	layer, other := entry{Name: "file", Content: "again"}, entry{Name: "file", Content: "other"}
	image := testkit.Image(testkit.Layer(layer), testkit.Layer(other), testkit.Layer(layer))
	members := []entry{
		{Name: "manifest.json", Content: `[{"Config": "c", "Layers": ["a/layer.tar", "b/layer.tar", "c/layer.tar"]}]`},
		{Name: "./c", Content: string(testkit.Must(image.RawConfigFile()))},
		{Name: "c/layer.tar", Type: tar.TypeSymlink, Link: "../a/layer.tar"},
		{Name: "b/layer.tar", Content: string(testkit.Tar(other))},
		{Name: "a/layer.tar", Content: string(testkit.Tar(layer))},
	}
	file := filepath.Join(t.TempDir(), "image.tar")
	assert.NilError(t, os.WriteFile(file, testkit.Tar(members...), 0o600))
	assert.Equal(t, content(testkit.Must(obtain(t, archivePrefix+file, Options{})), "file"), "again")
	for problem, data := range map[string][]byte{
		`it has no "a/layer.tar"`:   testkit.Tar(members[:4]...),
		`it has no "manifest.json"`: testkit.Tar(members[1:]...),
		"`docker save` wrote":       []byte("no archive"),
	} {
		assert.NilError(t, os.WriteFile(file, data, 0o600))
		_, err := obtain(t, archivePrefix+file, Options{})
		assert.Check(t, is.ErrorContains(err, problem))
	}
}

func TestUnpackingSideBySideGivesOneTree(t *testing.T) {
	dir, store := t.TempDir(), Store{Dir: t.TempDir()}
	testkit.WriteLayout(dir, "1", small("one"))
	assert.NilError(t, os.MkdirAll(filepath.Join(store.Dir, "partial", "rootfs", "left-by-a-crash"), 0o700))
	var unpackers sync.WaitGroup
	for range 8 {
		unpackers.Go(func() {
			unpacked, err := store.Unpack(t.Context(), source("oci:"+dir, Options{}), digest(small("one")))
			assert.Check(t, err == nil && len(testkit.Must(os.ReadDir(unpacked.Root))) == 1, "%v", err)
		})
	}
	unpackers.Wait()
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(store.Dir)), 1))
}

func TestAnEditedTreeIsUnpackedAgain(t *testing.T) {
	dir, store := t.TempDir(), Store{Dir: t.TempDir()}
	testkit.WriteLayout(dir, "1", small("one"))
	unpack := func() string {
		return testkit.Must(store.Unpack(t.Context(), source("oci:"+dir, Options{}), digest(small("one")))).Root
	}
	for name, want := range map[string]string{"file": "one", "added": "<missing>"} {
		assert.NilError(t, os.WriteFile(filepath.Join(unpack(), name), []byte("edited"), 0o600))
		assert.Equal(t, content(unpack(), name), want)
	}
}

func TestAnImageWithNoDigestOfItsVariablesIsUnpackedAgain(t *testing.T) {
	dir, store, manifest := t.TempDir(), Store{Dir: t.TempDir()}, digest(small("one"))
	testkit.WriteLayout(dir, "1", small("one"))
	first := testkit.Must(store.Unpack(t.Context(), source("oci:"+dir, Options{}), manifest))
	unchecked := `{"env": ["LD_PRELOAD=/edited"], "stamp": "` + first.Stamp + `"}`
	assert.NilError(t, os.WriteFile(filepath.Join(store.folder(manifest), "image.json"), []byte(unchecked), 0o600))

	_, err := store.Find(manifest)
	assert.Check(t, is.ErrorContains(err, "an unpacked image is damaged; delete "))
	again := testkit.Must(store.Unpack(t.Context(), source("oci:"+dir, Options{}), manifest))
	assert.DeepEqual(t, again.Env, first.Env)
}
