package gen

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Suite is one that was generated earlier.
type Suite struct {
	Dir string
	// Class is empty for a suite that has every class.
	Class string
}

var neverSearched = []string{".git", "node_modules", "vendor", "testdata"}

// Find returns the suites below a folder that were generated from a profile. It also returns each that names no profile
// that exists, such as one that was committed in part, since the user's own tests in it must not be passed over.
func Find(root, profile string) (suites []Suite) {
	wanted, _ := os.Stat(profile) // with no profile, nothing is the same file
	usual, _ := os.Stat(filepath.Join(filepath.Dir(profile), DefaultOut))
	seen := map[string]bool{}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && slices.Contains(neverSearched, entry.Name()) {
			return fs.SkipDir
		}
		dir := filepath.Dir(path)
		if seen[dir] || !isOfSuite(path, usual) {
			return nil
		}
		seen[dir] = true
		recorded := readRecord(dir)
		theirs, err := os.Stat(dir + "/" + recorded.Profile)
		if recorded.Profile == "" || err != nil || os.SameFile(wanted, theirs) {
			suites = append(suites, Suite{dir, recorded.Class})
		}
		return nil
	})
	return suites
}

// isOfSuite reports whether a file or a folder shows that the one above it is a suite. Any test does in the usual one.
func isOfSuite(path string, usual fs.FileInfo) bool {
	isGenerated := func(path string) bool {
		_, is := readGenerated(path)
		return is
	}
	if filepath.Base(path) == clientDir {
		return isGenerated(filepath.Join(path, "go.mod"))
	} else if !strings.HasSuffix(path, "_test.go") {
		return false
	}
	above, _ := os.Stat(filepath.Dir(path))
	return os.SameFile(usual, above) || strings.HasSuffix(path, suffix) && isGenerated(path)
}
