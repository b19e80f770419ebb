package oci

import (
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/fs"

	"github.com/sandvet/sandvet/internal/profile"
)

func TestNamesAreAddedToWhatTheImageHas(t *testing.T) {
	const hosts, user = "127.0.0.1 localhost\n127.0.0.1 sandbox\n::1 localhost\n", ":*:10001:10001::/tmp:/bin/sh\n"
	canary := fs.NewFile(t, "canary", fs.WithContent("of the host\n"), fs.WithMode(0o644))
	link := func(name, target string) fs.PathOp {
		return func(in fs.Path) error { return os.Symlink(target, filepath.Join(in.Path(), name)) }
	}
	etc := func(files ...fs.PathOp) fs.PathOp { return fs.WithDir("etc", files...) }
	for name, test := range map[string]struct {
		image fs.PathOp
		// A file that is wanted empty must be left to the image.
		want map[string]string
	}{
		"no /etc": {fs.WithDir("bin"), map[string]string{
			"hosts": hosts, "hostname": "sandbox\n", "passwd": "sandbox" + user, "group": "sandbox:*:10001:\n",
		}},
		"its own names": {
			etc(fs.WithFile("hosts", "10.0.0.1 db\n"), fs.WithFile("passwd", "app:x:10001:0::/:/bin/sh\n")),
			map[string]string{"hosts": hosts + "10.0.0.1 db\n", "passwd": ""},
		},
		"our name for another": {
			etc(fs.WithFile("passwd", "sandbox:x:5:10001::/:")),
			map[string]string{"passwd": "sandbox:x:5:10001::/:\nsandbox10001" + user},
		},
		"a link to a file of the host": {etc(link("hosts", canary.Path())), map[string]string{"hosts": hosts}},
		"a private file": {
			etc(fs.WithFile("hosts", "x", fs.WithMode(0o600))), map[string]string{"hosts": ""},
		},
		"a linked /etc": {link("etc", "usr/etc"), map[string]string{"hosts": "", "passwd": ""}},
	} {
		image, upper := fs.NewDir(t, "image", test.image).Path(), t.TempDir()
		assert.NilError(t, supplyNames(image, upper, profile.Defaults().Spec(), []string{"HOME=/a:b"}))
		for file, want := range test.want {
			got, _ := os.ReadFile(filepath.Join(upper, "etc", file))
			assert.Equal(t, string(got), want, "%s: %s", name, file)
		}
	}
}
