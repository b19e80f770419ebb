package mechanism

import (
	"path"
	"slices"
	"strings"
)

// Within reports whether path is dir, or is below it.
func Within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// WithinAny is Within for several folders.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Upwards lists an absolute path, and then each folder above it.
func Upwards(start string) []string {
	paths := []string{path.Clean(start)}
	for last := paths[0]; path.Dir(last) != last; last = path.Dir(last) {
		paths = append(paths, path.Dir(last))
	}
	return paths
}
