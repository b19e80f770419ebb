package gen

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Suite is one that was generated earlier.
type Suite struct {
	Dir string
	// Class is empty for a suite that has every class.
	Class string
}

var neverSearched = []string{".git", "node_modules", "vendor", "testdata"}

// Find returns the suites below a folder that were generated from a profile.
func Find(root, profile string) (suites []Suite) {
	wanted, _ := os.Stat(profile) // with no profile, nothing is the same file
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && slices.Contains(neverSearched, entry.Name()) {
			return fs.SkipDir
		} else if entry.Name() != suiteFile {
			return nil
		}
		dir := filepath.Dir(path)
		recorded := readRecord(dir)
		if theirs, _ := os.Stat(dir + "/" + recorded.Profile); os.SameFile(wanted, theirs) {
			suites = append(suites, Suite{dir, recorded.Class})
		}
		return nil
	})
	return suites
}
