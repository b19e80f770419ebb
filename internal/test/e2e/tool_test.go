//go:build live || cluster

package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
)

func tool(names ...string) string {
	path := filepath.Join(append([]string{os.Getenv("SANDVET_TOOLS")}, names...)...)
	if _, err := os.Stat(path); err != nil || os.Geteuid() != 0 {
		panic("live tests need root and " + path + "; run them with `make test` or `make test-all`")
	}
	return path
}

// These are what the mirror calls the pinned build, which is an archive, and 2024, which is a loose file.
const packedRelease, looseRelease = "20261116.0", "20240729.0"

func gVisorMirror() *httptest.Server {
	return httptest.NewServer(http.FileServer(http.Dir(tool("gvisor-mirror"))))
}
