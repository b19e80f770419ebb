package supervisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/support/sys"
)

const (
	deepestArtifact = 32
	mostSkipsListed = 100
)

// Artifact is a regular file that the task made or changed in its workspace.
type Artifact struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	Digest string `json:"digest"`
}

// Skipped is something in the workspace that was not collected.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Collected is what came of the workspace.
type Collected struct {
	Artifacts []Artifact `json:"artifacts"`
	// Skipped lists the first few, and SkippedCount counts them all.
	Skipped      []Skipped `json:"skipped,omitempty"`
	SkippedCount int       `json:"skippedCount,omitempty"`
	OverBudget   bool      `json:"-"`
}

// collector reads a dead task's workspace, which is hostile input to a root process.
type collector struct {
	Collected
	from, to *os.Root
	owner    sys.Inode
	inputs   map[string]Artifact
	budget   spec.Supervision
	// bytesLeft starts at the volume's size. Only sparse files and hard links can add up to more.
	bytesLeft int64
}

func collect(ctx context.Context, sandbox engine.Sandbox, inputs map[string]Artifact, out string) (Collected, error) {
	workspace, ok := Workspace(sandbox.Spec())
	if !ok {
		return Collected{}, nil
	}
	from, err := openWorkspace(sandbox)
	if err != nil {
		return Collected{}, err
	}
	c := collector{
		from: from, inputs: inputs, budget: sandbox.Spec().Supervision, bytesLeft: int64(spec.MountSize(workspace)),
	}
	ctx, cancel := withinStep(ctx)
	defer cancel()
	return bounded.Call(ctx, func() (Collected, error) {
		defer from.Close()
		return c.collect(ctx, out)
	})
}

func (c *collector) collect(ctx context.Context, out string) (_ Collected, err error) {
	if out != "" {
		if c.to, err = os.OpenRoot(out); err != nil {
			return c.Collected, err
		}
		defer c.to.Close()
		info, err := c.to.Stat(".")
		if err != nil {
			return c.Collected, err
		}
		c.owner = sys.InodeOf(info)
	}
	err = fs.WalkDir(c.from.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err = errors.Join(err, context.Cause(ctx)); err != nil {
			return err
		}
		return c.visit(ctx, name, entry)
	})
	return c.Collected, err
}

func (c *collector) visit(ctx context.Context, name string, entry fs.DirEntry) error {
	switch {
	case !utf8.ValidString(name) ||
		strings.ContainsFunc(name, func(char rune) bool { return !unicode.IsGraphic(char) }):
		c.skip(name, "its name is not printable")
	case strings.Count(name, "/") >= deepestArtifact:
		c.skip(name, "it is nested too deep")
	case entry.IsDir():
		return nil
	case !entry.Type().IsRegular():
		c.skip(name, "it is not a regular file")
	default:
		return c.take(ctx, name)
	}
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

func (c *collector) skip(name, reason string) {
	c.SkippedCount++
	if len(c.Skipped) < mostSkipsListed {
		c.Skipped = append(c.Skipped, Skipped{safetext.Shorten(safetext.Line(name), 300), reason})
	}
}

func (c *collector) refuse(name, reason string) error {
	c.skip(name, reason)
	c.OverBudget = true
	return nil
}

func (c *collector) take(ctx context.Context, name string) error {
	file, info, err := openRegular(c.from, name)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // which ends a long copy, and has it removed
	if input, given := c.inputs[name]; given && input.Size == info.Size() {
		digest, err := copyAndHash(io.Discard, io.NewSectionReader(file, 0, info.Size()))
		if err != nil || digest == input.Digest {
			return err
		}
	}
	// The apparent size is judged before a byte is read: a sparse file costs the task nothing.
	switch {
	case info.Size() > int64(c.budget.FileSize):
		return c.refuse(name, "it is larger than fileSize")
	case info.Size() > c.bytesLeft:
		return c.refuse(name, "the artifacts add up to more than the volume holds")
	case int64(len(c.Artifacts)) >= c.budget.Artifacts:
		return c.refuse(name, "there are more artifacts than the class allows")
	}
	c.bytesLeft -= info.Size()
	digest, err := c.copyOut(name, file)
	if err == nil {
		c.Artifacts = append(c.Artifacts, Artifact{Path: name, Size: info.Size(), Digest: digest})
	}
	return err
}

// copyOut hashes the very bytes that it writes. The copy has a plain mode, belongs to the owner of the folder that
// it goes into, and never replaces anything. It gets its name only once it is whole.
func (c *collector) copyOut(name string, content io.Reader) (string, error) {
	if c.to == nil {
		return copyAndHash(io.Discard, content)
	}
	if err := c.to.MkdirAll(path.Dir(name), 0o755); err != nil {
		return "", err
	}
	if _, err := c.to.Lstat(name); err == nil {
		return "", &fs.PathError{Op: "create", Path: name, Err: fs.ErrExist}
	}
	partial := ".sandvet-partial-" + rand.Text()
	target, err := c.to.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return "", err
	}
	digest, err := copyAndHash(target, content)
	if err = errors.Join(err, target.Close()); err == nil {
		err = c.to.Rename(partial, name)
	}
	if err != nil {
		return "", errors.Join(fmt.Errorf("copying %s: %w", name, withoutPath(err)), c.to.Remove(partial))
	}
	for made, mode := name, fs.FileMode(0o644); made != "." && err == nil; made, mode = path.Dir(made), 0o755 {
		err = errors.Join(c.to.Chmod(made, mode), c.to.Lchown(made, int(c.owner.UID), int(c.owner.GID)))
	}
	return digest, err
}

// withoutPath leaves out a name that was only ever ours.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}
