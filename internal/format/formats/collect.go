package formats

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Stdin is what positions call standard input.
const Stdin = "<stdin>"

// Request names what to read.
type Request struct {
	// Paths are files and folders. "-" is Stream, which StreamName names if it is not standard input.
	Paths      []string
	Stream     io.Reader
	StreamName string
	// Context is read for the engine's and the cluster's settings, and its workloads are left alone.
	Context []string
	// Merge makes one project of all the Compose files, in order.
	Merge bool
	// LookupEnv, if set, stands in for this process's environment.
	LookupEnv func(name string) (string, bool)
}

func (c *collection) readPath(path string, request Request, contextOnly bool) {
	if path == "-" {
		name := cmp.Or(request.StreamName, Stdin)
		c.enqueue(format.File{Path: name, Named: true, ContextOnly: contextOnly}, func() (string, error) {
			return document.ReadText(name, request.Stream)
		})
		return
	}
	readFile := func(path string, named bool) {
		c.enqueue(format.File{Path: path, Named: named, ContextOnly: contextOnly}, func() (string, error) {
			return document.ReadTextFile(path, "name a file or a folder that exists, or - for standard input")
		})
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		readFile(path, true)
		return
	}
	// The function fails nothing.
	_ = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		found := filepath.Join(path, name)
		switch {
		case err != nil:
			c.queue = append(c.queue, &pending{
				instead: &verdict.Input{File: found, Problem: verdict.FindingOf(document.Unreadable(found, err))},
			})
		case entry.IsDir() && slices.Contains(unsearchedFolders, entry.Name()):
			return fs.SkipDir
		case entry.IsDir():
		case isCandidate(found):
			readFile(found, false)
		case entry.Type()&fs.ModeSymlink != 0 && format.IsFolder(found):
			c.queue = append(c.queue, &pending{
				instead: &verdict.Input{File: found, Skipped: "a link to a folder is not followed"},
			})
		}
		return nil
	})
}

// The editors' folders hold JSON with comments.
var unsearchedFolders = []string{".git", "node_modules", ".vscode", ".devcontainer"}

var (
	dataExtensions   = []string{".yaml", ".yml", ".json", ".toml"}
	scriptExtensions = []string{".sh", ".bash", ".txt"}
	jsonWithComments = regexp.MustCompile(`^[tj]sconfig.*\.json$`)
)

func isCandidate(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	if !slices.Contains(dataExtensions, extension) && !slices.Contains(scriptExtensions, extension) ||
		jsonWithComments.MatchString(filepath.Base(path)) {
		return false
	}
	info, err := os.Stat(path)
	// A link that leads nowhere is reported, and a named pipe is never opened.
	return err != nil || info.Mode().IsRegular()
}

func (c *collection) readText(file *format.File, roots []*document.Node, unparsed error) error {
	if read, err := c.readDocuments(file, roots); read {
		return err
	}
	isData := slices.Contains(dataExtensions, strings.ToLower(filepath.Ext(file.Path)))
	switch {
	case unparsed != nil && kubernetes.HelmAction.MatchString(file.Text) &&
		(isData || !docker.RunCommand.MatchString(file.Text)):
		return kubernetes.UnrenderedHelm(verdict.FindingOf(unparsed).Position)
	case format.RunscSettings.MatchString(file.Text):
		file.Input.Format = "runtime-settings"
		return c.context.AddTOML(file)
	case docker.RunCommand.MatchString(file.Text) && (!isData || len(roots) == 1 && roots[0].Kind == document.Scalar):
		file.Input.Format = format.DockerRun
		return docker.ReadScript(file)
	case unparsed != nil && (file.Named || isData) && filepath.Ext(file.Path) != ".toml":
		return unparsed
	case unparsed == nil && len(roots) == 0:
		return file.NotASpec("the file is empty", "check the command that wrote it")
	default:
		return file.NotASpec("this is not a launch spec of any format that sandvet reads",
			"give an OCI config.json, `docker inspect` output, a `docker run` line, a Compose file, "+
				"Kubernetes manifests, or a profile")
	}
}

// readDocuments reports whether any of them had a reader.
func (c *collection) readDocuments(file *format.File, roots []*document.Node) (read bool, err error) {
	var unknown []*document.Node
	for _, root := range roots {
		members := []*document.Node{root}
		if _, whole := c.readerOf(root); !whole && root.Kind == document.List {
			members = root.Items
		}
		for _, member := range members {
			reader, known := c.readerOf(member)
			if !known {
				unknown = append(unknown, member)
				continue
			}
			read, file.Input.Format = true, cmp.Or(file.Input.Format, reader.Format)
			err = errors.Join(err, reader.Read(file, member))
		}
	}
	for _, member := range unknown {
		if read {
			file.Skip(fmt.Sprintf("the document on line %d", member.Position.Line))
		}
	}
	return read, err
}
