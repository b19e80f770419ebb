package supervisor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

const (
	deepestArtifact = 32
	mostSkipsListed = 100
)

// Artifact is a regular file that the task made or changed in its workspace.
type Artifact struct {
	Path       string `json:"path"`
	Size       int64  `json:"size"`
	Digest     string `json:"digest"`
	Executable bool   `json:"executable,omitempty"`
}

// Skipped is something in the workspace that was not collected.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Collected is what came of the workspace.
type Collected struct {
	Artifacts []Artifact `json:"artifacts"`
	// Deleted are the inputs that are gone, or have become another kind of thing. A folder stands for all that it held.
	Deleted []string `json:"deleted,omitempty"`
	// Folders are the empty ones that the task made, which no artifact's path implies.
	Folders []string `json:"folders,omitempty"`
	// Skipped lists the first few, and SkippedCount counts them all.
	Skipped      []Skipped `json:"skipped,omitempty"`
	SkippedCount int       `json:"skippedCount,omitempty"`
	// OverBudget is the first limit that an artifact met.
	OverBudget *Limit `json:"-"`
}

// collector reads a dead task's workspace, which is hostile input to a root process.
type collector struct {
	Collected
	from   *os.Root
	to     filetree.Sink
	inputs map[string]input
	budget spec.Supervision
	// Only sparse files and hard links can add up to more than the volume.
	volume, taken spec.Size
	// changed counts the files that would be artifacts if there were no limit.
	changed int64
}

func collect(
	ctx context.Context, sandbox engine.Sandbox, inputs map[string]input, out filetree.Sink,
) (Collected, error) {
	workspace, ok := Workspace(sandbox.Spec())
	if !ok {
		return Collected{}, nil
	}
	from, err := openWorkspace(sandbox)
	if err != nil {
		return Collected{}, err
	}
	c := collector{
		from: from, to: out, inputs: inputs, budget: sandbox.Spec().Supervision, volume: spec.MountSize(workspace),
	}
	if out == nil {
		c.to = func(filetree.Entry, io.Reader) error { return nil }
	}
	ctx, cancel := withinStep(ctx)
	defer cancel()
	return bounded.Call(ctx, func() (Collected, error) {
		defer from.Close()
		err := errors.Join(c.findDeleted(), c.walk(ctx))
		if limit := c.OverBudget; limit != nil && limit.Key == artifactsKey {
			limit.Used = float64(c.changed)
		}
		return c.Collected, err
	})
}

// findDeleted meets each folder before what it held, so it never looks through a link that has taken a folder's place.
func (c *collector) findDeleted() error {
	gone := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.inputs)) {
		gone[name] = gone[path.Dir(name)]
		if gone[name] {
			continue
		}
		info, err := c.from.Lstat(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		gone[name] = err != nil || info.Mode().Type() != c.inputs[name].Type
		if gone[name] && isPrintable(name) {
			c.Deleted = append(c.Deleted, name)
		} else if gone[name] {
			c.skip(name, "it was deleted, and its name is not printable")
		}
	}
	return nil
}

func (c *collector) walk(ctx context.Context) error {
	return fs.WalkDir(c.from.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err = errors.Join(err, context.Cause(ctx)); err != nil || name == "." {
			return err
		}
		return c.visit(ctx, name, entry)
	})
}

func isPrintable(name string) bool {
	return utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(char rune) bool { return !unicode.IsGraphic(char) })
}

// objectionTo says why nothing with this name can be handed back, or returns "".
func objectionTo(name string) string {
	switch {
	case !isPrintable(name):
		return "its name is not printable"
	case strings.Count(name, "/") >= deepestArtifact:
		return "it is nested too deep"
	default:
		return ""
	}
}

// visit passes over an input that is as it was, whatever its name: nothing of it has to come back.
func (c *collector) visit(ctx context.Context, name string, entry fs.DirEntry) error {
	objection := objectionTo(name)
	switch {
	case entry.Type().IsRegular():
		return c.take(ctx, name, objection)
	case !entry.IsDir():
		if !c.isGivenLink(name) {
			c.skip(name, cmp.Or(objection, "it is not a regular file"))
		}
		return nil
	case c.inputs[name].Type.IsDir() && fs.ValidPath(name):
		return nil
	case objection != "":
		c.skip(name, objection)
		return fs.SkipDir
	default:
		return c.takeFolder(name)
	}
}

func (c *collector) isGivenLink(name string) bool {
	target, err := c.from.Readlink(name)
	return err == nil && target == c.inputs[name].Target
}

func (c *collector) skip(name, reason string) {
	c.SkippedCount++
	if len(c.Skipped) < mostSkipsListed {
		c.Skipped = append(c.Skipped, Skipped{safetext.Shorten(safetext.Line(name), 300), reason})
	}
}

func (c *collector) refuse(name, reason string, limit *Limit) error {
	c.skip(name, reason)
	c.OverBudget = cmp.Or(c.OverBudget, limit)
	return nil
}

// takeFolder is for the empty ones that programs need, such as git's refs.
func (c *collector) takeFolder(name string) error {
	folder, err := c.from.Open(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	if _, err := folder.Readdirnames(1); !errors.Is(err, io.EOF) {
		return err
	}
	if int64(len(c.Folders)) >= c.budget.Artifacts {
		c.skip(name, "there are more empty folders than the class allows artifacts")
		return nil
	}
	if err = c.to(filetree.Entry{Name: name, Type: fs.ModeDir}, nil); err == nil {
		c.Folders = append(c.Folders, name)
	}
	return err
}

func (c *collector) take(ctx context.Context, name, objection string) error {
	file, entry, err := filetree.OpenRegular(c.from, name)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // which ends a long copy, and has it removed
	if given := c.inputs[name]; given.Entry == entry {
		digest, err := copyAndHash(io.Discard, io.NewSectionReader(file, 0, entry.Size))
		if err != nil || digest == given.digest {
			return err
		}
	}
	if objection != "" {
		c.skip(name, objection)
		return nil
	}
	c.changed++
	// The apparent size is judged before a byte is read: a sparse file costs the task nothing.
	size := spec.Size(entry.Size)
	switch {
	case size > c.budget.FileSize:
		return c.refuse(name, "it is larger than fileSize", sizeLimit("limits.fileSize", c.budget.FileSize, size))
	case size > c.volume-c.taken:
		return c.refuse(name, "the artifacts add up to more than the volume holds",
			sizeLimit("writable.size", c.volume, c.taken+size))
	case int64(len(c.Artifacts)) >= c.budget.Artifacts:
		return c.refuse(name, "there are more artifacts than the class allows",
			&Limit{Key: artifactsKey, Unit: "files", Value: float64(c.budget.Artifacts)})
	}
	c.taken += size
	return c.handOn(entry, file)
}

// handOn hashes the very bytes that the sink gets.
func (c *collector) handOn(entry filetree.Entry, file io.Reader) error {
	hash := sha256.New()
	if err := c.to(entry, io.TeeReader(file, hash)); err != nil {
		return err
	}
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	c.Artifacts = append(c.Artifacts,
		Artifact{Path: entry.Name, Size: entry.Size, Digest: spec.Digest(hash), Executable: entry.Executable})
	return nil
}
