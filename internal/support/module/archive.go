package module

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"sync"
)

// .ci/dist puts these two files beside the programs. A program cannot hold its own digest, or the commit that pins it.
const sumsFile, originFile = "release.sums", "ORIGIN"

var (
	sumsHeading = regexp.MustCompile(`^sandvet\.release/v1 (v[0-9][0-9A-Za-z.+-]*) `)
	originLine  = regexp.MustCompile(`^([\w-]+/[\w.-]+) ([0-9a-f]{40}) (pinned|unpinned)\n$`)
)

// Archive is an unpacked archive of sandvet.
type Archive struct {
	Dir, Version string
	// Platform is as in the archive's name, such as linux-amd64.
	Platform string
	// Repository is the one on GitHub that published the archive, as OWNER/NAME.
	Repository, Commit string
	// Pinned is set if Commit pins the programs, so that the Action takes them from the release.
	Pinned bool
	// Digests has the SHA-256 of each program of this version, in hex, by a name such as linux-arm64/sandvet.
	Digests map[string]string
}

// OwnArchive returns the archive that this program came in, or why it has none.
var OwnArchive = sync.OnceValues(func() (*Archive, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return ArchiveOf(self)
})

// ArchiveOf reads the files beside a program. They count only if they list that very program, since they may be left
// over from another version.
func ArchiveOf(program string) (*Archive, error) {
	program, err := filepath.EvalSymlinks(program)
	if err != nil {
		return nil, err
	}
	archive, err := readArchive(filepath.Dir(program))
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	own := fmt.Sprintf("%x", sha256.Sum256(content))
	for name, digest := range archive.Digests {
		if digest == own {
			archive.Platform = filepath.Dir(name)
			return archive, nil
		}
	}
	return nil, fmt.Errorf("%s does not list this program", filepath.Join(archive.Dir, sumsFile))
}

func readArchive(dir string) (*Archive, error) {
	sums, err := os.ReadFile(filepath.Join(dir, sumsFile))
	if err != nil {
		return nil, err
	}
	origin, err := os.ReadFile(filepath.Join(dir, originFile))
	if err != nil {
		return nil, err
	}
	heading, from := sumsHeading.FindStringSubmatch(string(sums)), originLine.FindStringSubmatch(string(origin))
	if heading == nil || from == nil {
		return nil, errors.New(sumsFile + " or " + originFile + " in " + dir + " is damaged")
	}
	archive := &Archive{
		Dir: dir, Version: heading[1], Repository: from[1], Commit: from[2], Pinned: from[3] == "pinned",
		Digests: map[string]string{},
	}
	for line := range strings.Lines(string(sums)) {
		if digest, name, isDigest := strings.Cut(strings.TrimSpace(line), "  "); isDigest {
			archive.Digests[name] = digest
		}
	}
	return archive, nil
}

// IsRelease reports whether this program is one that a release pins. Its version would not tell: the commits after a
// release have the same one until it is raised, and the Action takes no archive at those.
func IsRelease() bool {
	archive, err := OwnArchive()
	return err == nil && archive.Pinned
}

// Repository returns OWNER/NAME of the repository that this program came from. Only an archive can name a fork.
func Repository() string {
	if archive, err := OwnArchive(); err == nil {
		return archive.Repository
	}
	return strings.TrimPrefix(Path, "github.com/")
}

// Revision returns the commit that this program was built from, or "".
func Revision() string {
	if archive, err := OwnArchive(); err == nil {
		return archive.Commit
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value
			}
		}
	}
	return ""
}
