package gen

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/suites"
)

// clientDir is the folder of a suite that has its copy of package suites. That is a module with sandvet's own path, so
// tests import it as they would the original.
const clientDir = "sandvet-client"

const clientModule = clientDir + "/go.mod"

// GoVersion is the oldest that builds a suite.
const GoVersion = "1.24"

// dependencies are all the other modules that a suite is built from. A test keeps them as our own go.sum has them.
var dependencies = []struct {
	path, version, sum, modSum string
	isIndirect                 bool
}{
	{
		"github.com/google/go-cmp", "v0.7.0", "h1:wk8382ETsv4JYUZwIsn6YpYiWiBsYLSJiTsyBybVuN8=",
		"h1:pXiqmnSA92OHEEa9HXL2W4E7lf9JzCmGVUdgjX3N/iU=", true,
	},
	{
		"gotest.tools/v3", "v3.5.2", "h1:7koQfIKdy+I8UTetycgUqXWSDwpgv193Ka+qRsmBY8Q=",
		"h1:LtdLGcnqToBH83WByAAi/wiwSFCArdFIUV/xxN4pcjA=", false,
	},
}

// clientFiles returns this release's client, by each file's path in a suite.
func clientFiles() map[string][]byte {
	files := map[string][]byte{}
	entries, _ := suites.Source.ReadDir(".") // they are embedded
	for _, entry := range entries {
		source, _ := suites.Source.ReadFile(entry.Name())
		files[path.Join(clientDir, "suites", entry.Name())] = append([]byte(header+"\n\n"), source...)
	}
	goMod := fmt.Appendf(nil, "%s\n// %s\n\nmodule %s\n\ngo %s\n", header, digestOf(files), module.Path, GoVersion)
	for _, each := range dependencies {
		goMod = fmt.Appendf(goMod, "\nrequire %s %s\n", each.path, each.version)
	}
	files[clientModule] = goMod
	return files
}

// digestOf covers a client's Go files. Its go.mod has this, so that an edit shows even in another release's copy.
func digestOf(files map[string][]byte) string {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if name != clientModule {
			fmt.Fprintf(hash, "%q %x\n", name, sha256.Sum256(files[name]))
		}
	}
	return fmt.Sprintf("The Go files of this module have the digest %x.", hash.Sum(nil)[:16])
}

// readClient returns a suite's copy. A file that gen did not write is there with no content.
func readClient(dir string) map[string][]byte {
	files := map[string][]byte{}
	// A folder that is missing has none, and one that cannot be read has too few.
	_ = fs.WalkDir(os.DirFS(dir), clientDir, func(name string, _ fs.DirEntry, _ error) error {
		if name == clientModule || strings.HasSuffix(name, ".go") {
			if content, isGenerated := readGenerated(filepath.Join(dir, name)); isGenerated {
				files[name] = content
			} else {
				files[name] = nil
			}
		}
		return nil
	})
	return files
}

// isIntact reports whether a copy is as some release of gen wrote it.
func isIntact(client map[string][]byte) bool {
	return bytes.Contains(client[clientModule], []byte(digestOf(client)))
}

// Lend writes this release's client into an empty folder, with a workspace that builds a suite against it. It returns
// the value for GOWORK. The suite's own folder is left as it is.
func Lend(suite, to string) (workspace string, err error) {
	files := clientFiles()
	files[clientDir+"/go.sum"] = sumsOf(nil, nil)
	root, goVersion := module.Root(suite), GoVersion
	if root == "" {
		return "", errors.New("the suite has no go.mod")
	}
	// A workspace's Go must be no older than any module's.
	if file, err := readModule(root); err == nil && file.Go != nil && isOlderGo(goVersion, file.Go.Version) {
		goVersion = file.Go.Version
	}
	files["go.work"] = fmt.Appendf(nil, "go %s\n\nuse %s\nuse ./%s\n", goVersion, modfile.AutoQuote(root), clientDir)
	all := &Changes{Dir: to, Missing: slices.Collect(maps.Keys(files))}
	return filepath.Join(to, "go.work"), writeFiles(all, files)
}
