package supervisor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

const mostSkipsListed = 100

// Artifact is a regular file that the task made in its workspace, or whose content or mode it changed.
type Artifact struct {
	Path       document.FileName `json:"path"`
	Size       int64             `json:"size"`
	Digest     string            `json:"digest"`
	Executable bool              `json:"executable,omitempty"`
}

// Touched is an input that needs no copy: a file with only a new time, or a folder with a new time or mode.
type Touched struct {
	Path     document.FileName `json:"path"`
	Mode     fs.FileMode       `json:"mode"`
	Modified time.Time         `json:"modified"`
}

// Skipped is something in the workspace that could not be collected.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Collected is what came of the workspace.
type Collected struct {
	Artifacts []Artifact `json:"artifacts"`
	// Links are the symbolic links that the task made or changed.
	Links []document.FileName `json:"links,omitempty"`
	// Deleted are the inputs that are gone, or have become another kind of thing. A folder stands for all that it held.
	Deleted []document.FileName `json:"deleted,omitempty"`
	// Folders are the empty ones that the task made, which no other path implies.
	Folders []document.FileName `json:"folders,omitempty"`
	Touched []Touched           `json:"touched,omitempty"`
	// Skipped lists the first few, and SkippedCount counts them all.
	Skipped      []Skipped `json:"skipped,omitempty"`
	SkippedCount int       `json:"skippedCount,omitempty"`
	// OverBudget is the first limit that an artifact met.
	OverBudget *Limit `json:"-"`
}

// collector reads a dead task's workspace, which is hostile input to a root process.
type collector struct {
	Collected
	to     filetree.Sink
	inputs map[string]input
	// unwanted has the patterns of the class's `skip`.
	unwanted  []string
	imageRoot string
	budget    spec.Supervision
	// Only sparse files and hard links can add up to more than the volume.
	volume, taken spec.Size
	// changed counts the files and links that would be artifacts if there were no limit.
	changed int64

	// left has all that the task left, and each unwanted input as it was given.
	left map[string]filetree.Entry
	// sent has the folders that the sink has had.
	sent map[string]bool
	// links and newFolders wait until the whole tree is known.
	links, newFolders []filetree.Entry
	buffer            []byte
}

func (s *supervision) collect(ctx context.Context) (Collected, error) {
	workspace, ok := Workspace(s.sandbox.Spec())
	if !ok {
		return Collected{}, nil
	}
	from, err := openWorkspace(s.sandbox)
	if err != nil {
		return Collected{}, err
	}
	c := collector{
		inputs: s.inputs, unwanted: s.Skip, imageRoot: s.imageRoot, budget: s.sandbox.Spec().Supervision,
		volume: spec.MountSize(workspace), left: map[string]filetree.Entry{}, sent: map[string]bool{".": true},
		buffer: make([]byte, 64<<10),
	}
	out := s.Out
	if out == nil {
		out = filetree.Discard
	}
	ctx, cancel := withinStep(ctx)
	defer cancel()
	return bounded.Call(ctx, func() (Collected, error) {
		defer from.Close()
		err := out(func(put filetree.Sink) error {
			c.to = put
			return c.read(ctx, from)
		})
		if limit := c.OverBudget; limit != nil && limit.Key == artifactsKey {
			limit.Used = float64(c.changed)
		}
		return c.Collected, err
	})
}

func (c *collector) read(ctx context.Context, from *os.Root) error {
	if err := filetree.Walk(from, func(found filetree.Found) error { return c.visit(ctx, found) }); err != nil {
		return err
	}
	c.findDeleted()
	for _, link := range c.links {
		if err := context.Cause(ctx); err != nil {
			return err
		} else if err := c.takeLink(link); err != nil {
			return err
		}
	}
	// The deepest go first, so that a folder which is still unsent has nothing in it.
	for _, folder := range slices.Backward(c.newFolders) {
		if err := c.takeEmptyFolder(folder); err != nil {
			return err
		}
	}
	slices.Reverse(c.Folders)
	return nil
}

// isUnwanted looks into .git only for a pattern that names it, since "**/build" is not meant for a branch fix/build.
func (c *collector) isUnwanted(name string) bool {
	isGits := strings.Contains("/"+name, "/.git/")
	return slices.ContainsFunc(c.unwanted, func(pattern string) bool {
		return (!isGits || strings.Contains(pattern, ".git")) && doublestar.MatchUnvalidated(pattern, name)
	})
}

func (c *collector) visit(ctx context.Context, found filetree.Found) error {
	if err := context.Cause(ctx); err != nil {
		return err
	} else if c.isUnwanted(found.Name) {
		return fs.SkipDir
	} else if err := filetree.CheckName(found.Name); err != nil {
		c.skip(found.Name, err.Error())
		return fs.SkipDir
	}
	given, wasGiven := c.inputs[found.Name]
	if wasGiven {
		found.Entry = found.NoWiderThan(given.Entry)
	}
	c.left[found.Name] = found.Entry
	switch {
	case found.Type.IsRegular():
		return c.takeFile(ctx, found)
	case found.Type == fs.ModeSymlink:
		c.links = append(c.links, found.Entry)
	case !found.Type.IsDir():
		c.skip(found.Name, "it is a FIFO, a socket or a device")
	case given.Type.IsDir():
		c.noteIfTouched(found.Entry)
	default:
		c.newFolders = append(c.newFolders, found.Entry)
	}
	return nil
}

func (c *collector) noteIfTouched(entry filetree.Entry) {
	if entry != c.inputs[entry.Name].Entry {
		c.Touched = append(c.Touched, Touched{document.FileName(entry.Name), entry.Mode, entry.Modified})
	}
}

// findDeleted lists the inputs that are gone. A folder that holds an unwanted input must stay for its sake, so what
// else it held is listed in its place.
func (c *collector) findDeleted() {
	names := slices.Sorted(maps.Keys(c.inputs))
	// Nothing below a settled name needs to be listed.
	settled, mustStay := map[string]bool{}, map[string]bool{}
	for _, name := range names {
		settled[name] = settled[path.Dir(name)] || c.isUnwanted(name)
		if !settled[name] {
			continue
		}
		c.left[name] = c.inputs[name].Entry
		for above := path.Dir(name); !mustStay[above]; above = path.Dir(above) {
			mustStay[above] = true
		}
	}
	for _, name := range names {
		now, isThere := c.left[name]
		switch {
		case settled[name] || settled[path.Dir(name)]:
			settled[name] = true
		case isThere && now.Type == c.inputs[name].Type:
		case !mustStay[name]:
			c.Deleted, settled[name] = append(c.Deleted, document.FileName(name)), true
		case isThere:
			c.skip(name, "it has replaced a folder that holds a path under `skip`")
		}
	}
}

func (c *collector) skip(name, reason string) {
	c.SkippedCount++
	if len(c.Skipped) < mostSkipsListed {
		c.Skipped = append(c.Skipped, Skipped{safetext.Shorten(safetext.Line(name), 300), reason})
	}
}

// takeBudget counts a file or a link in, or skips it and returns false. It goes by the apparent size, before a byte is
// read: a sparse file costs the task nothing.
func (c *collector) takeBudget(entry filetree.Entry) bool {
	c.changed++
	var reason string
	var limit *Limit
	switch size := spec.Size(entry.Size); {
	case size > c.budget.FileSize:
		reason, limit = "it is larger than fileSize", sizeLimit("limits.fileSize", c.budget.FileSize, size)
	case size > c.volume-c.taken:
		reason = "the artifacts add up to more than the volume holds"
		limit = sizeLimit("writable.size", c.volume, c.taken+size)
	case int64(len(c.Artifacts)+len(c.Links)) >= c.budget.Artifacts:
		reason = "there are more artifacts than the class allows"
		limit = &Limit{Key: artifactsKey, Unit: "files", Value: float64(c.budget.Artifacts)}
	default:
		c.taken += size
		return true
	}
	c.skip(entry.Name, reason)
	c.OverBudget = cmp.Or(c.OverBudget, limit)
	return false
}

// send gives the sink an entry, after each folder above it that the sink has not had.
func (c *collector) send(entry filetree.Entry, content io.Reader) error {
	if parent := path.Dir(entry.Name); !c.sent[parent] {
		c.sent[parent] = true
		if err := c.send(c.left[parent], nil); err != nil {
			return err
		}
	}
	return c.to(entry, content)
}

// takeEmptyFolder is for those that programs need, such as git's refs.
func (c *collector) takeEmptyFolder(folder filetree.Entry) error {
	if c.sent[folder.Name] {
		return nil
	} else if int64(len(c.Folders)) >= c.budget.Artifacts {
		c.skip(folder.Name, "there are more empty folders than the class allows artifacts")
		return nil
	}
	err := c.send(folder, nil)
	if err == nil {
		c.Folders = append(c.Folders, document.FileName(folder.Name))
	}
	return err
}

func (c *collector) takeFile(ctx context.Context, found filetree.Found) error {
	file, err := found.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // which ends a long copy, and has it removed
	hash := sha256.New()
	// A task can put any time back, so only the content shows that a file is as it was.
	if given := c.inputs[found.Name]; given.digest != "" && given.Size == found.Size && given.Mode == found.Mode {
		if _, err := io.CopyBuffer(hash, io.NewSectionReader(file, 0, found.Size), c.buffer); err != nil {
			return err
		} else if spec.Digest(hash) == given.digest {
			c.noteIfTouched(found.Entry)
			return nil
		}
		hash.Reset()
	}
	if fits := c.takeBudget(found.Entry); !fits {
		return nil
	}
	// What is hashed is the very bytes that the sink gets, and then any that it left.
	content := io.TeeReader(file, hash)
	if err := c.send(found.Entry, content); err != nil {
		return err
	} else if _, err := io.Copy(io.Discard, content); err != nil {
		return err
	}
	c.Artifacts = append(c.Artifacts, Artifact{
		Path: document.FileName(found.Name), Size: found.Size, Digest: spec.Digest(hash),
		Executable: found.Mode&0o111 != 0,
	})
	return nil
}
