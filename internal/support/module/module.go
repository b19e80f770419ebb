// Package module knows where this build of sandvet came from: a folder of source, or a release's archive.
package module

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/mod/modfile"
)

// Path is the module's import path.
const Path = "github.com/sandvet/sandvet"

// PathAt returns the path of the module whose go.mod is in dir, or "".
func PathAt(dir string) string {
	data, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil || dir == "" {
		return ""
	}
	return modfile.ModulePath(data)
}

// GoVersion is the go line of our go.mod.
const GoVersion = "1.26.0"

// Root returns the nearest folder, at or above an absolute one, that has a go.mod, or "".
func Root(dir string) string {
	for ; PathAt(dir) == ""; dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
	return dir
}

// Source returns the folder that this program was compiled from, if the module is still there. A release has none.
func Source() string {
	_, file, _, _ := runtime.Caller(0)
	dir := filepath.Join(file, "..", "..", "..", "..")
	if !filepath.IsAbs(dir) || PathAt(dir) != Path {
		return ""
	}
	return dir
}

// Version returns the version that the go command downloaded, or "" for a build from a checkout.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path == Path && info.Main.Sum != "" {
		return info.Main.Version
	}
	return ""
}

// stamp is the version. It is a file and not a linker flag, so that any build of a release's commit has the same one.
//
//go:embed release.txt
var stamp string

// Release names this build in reports and receipts.
func Release() string { return cmp.Or(Version(), strings.TrimSpace(stamp)) }

// Go runs the go command in dir, without cgo and whatever workspace or target the caller's environment names.
func Go(ctx context.Context, dir string, env []string, args ...string) error {
	const timeout = 30 * time.Minute // a build from cold, with downloads
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	command := exec.CommandContext(ctx, "go", args...)
	command.WaitDelay = time.Second // its compilers may outlive it, and hold its output
	command.Dir = dir
	command.Env = append(append(command.Environ(), "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false", "GOWORK=", "GOOS=",
		"GOARCH="), env...)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("go %s: %w: %s", args[0], err, strings.TrimSpace(string(output)))
	}
	return nil
}
