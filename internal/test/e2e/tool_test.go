//go:build live || cluster

package e2e

import (
	"os"
	"path/filepath"
)

func tool(names ...string) string {
	path := filepath.Join(append([]string{os.Getenv("SANDVET_TOOLS")}, names...)...)
	if _, err := os.Stat(path); err != nil || os.Geteuid() != 0 {
		panic("live tests need root and " + path + "; run them with `make test` or `make test-cluster`")
	}
	return path
}
