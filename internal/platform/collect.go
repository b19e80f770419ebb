package platform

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
}

// source is one file.
type source struct {
	path, text string
	// named is false for a file that was found in a folder, which may well be something else.
	named, contextOnly bool
	// input is its index in Inputs, and firstWorkload where its own start in Workloads.
	input, firstWorkload int
}

type collection struct {
	Found
	context  *Context
	composes []*composeFile
	seen     map[string]bool
	queue    []*pending
}

// Read never stops at a file that it cannot read: Inputs has the problem, and the others are still read.
func Read(request Request) *Found {
	c := &collection{context: &Context{}, seen: map[string]bool{}}
	for _, path := range request.Paths {
		c.readPath(path, request, false)
	}
	for _, path := range request.Context {
		c.readPath(path, request, true)
	}
	c.readQueue()
	c.readComposeProjects(request.Merge)
	for _, workload := range c.Workloads {
		workload.Context = c.context
	}
	return &c.Found
}

func (c *collection) readPath(path string, request Request, contextOnly bool) {
	if path == "-" {
		name := cmp.Or(request.StreamName, Stdin)
		c.enqueue(source{path: name, named: true, contextOnly: contextOnly}, func() (string, error) { return document.ReadText(name, request.Stream) })
		return
	}
	readFile := func(path string, named bool) {
		c.enqueue(source{path: path, named: named, contextOnly: contextOnly}, func() (string, error) {
			return document.ReadTextFile(path, "name a file or a folder that exists, or - for standard input")
		})
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		readFile(path, true)
		return
	}
	_ = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error { // the function fails nothing
		found := filepath.Join(path, name)
		switch {
		case err != nil:
			c.queue = append(c.queue, &pending{instead: &verdict.Input{File: found, Problem: verdict.FindingOf(document.Unreadable(found, err))}})
		case entry.IsDir() && slices.Contains(unsearchedFolders, entry.Name()):
			return fs.SkipDir
		case entry.IsDir():
		case isCandidate(found):
			readFile(found, false)
		case entry.Type()&fs.ModeSymlink != 0 && isFolder(found):
			c.queue = append(c.queue, &pending{instead: &verdict.Input{File: found, Skipped: "a link to a folder is not followed"}})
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
	if !slices.Contains(dataExtensions, extension) && !slices.Contains(scriptExtensions, extension) || jsonWithComments.MatchString(filepath.Base(path)) {
		return false
	}
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular() // a link that leads nowhere is reported, and a named pipe is never opened
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (c *collection) fail(file *source, err error) {
	if err != nil && c.Inputs[file.input].Problem == nil {
		c.Inputs[file.input].Problem = verdict.FindingOf(verdict.At(verdict.Position{File: file.path}, err))
	}
}

func (c *collection) skip(file *source, what string) {
	if input := &c.Inputs[file.input]; !slices.Contains(strings.Split(input.Skipped, "; "), what) && len(input.Skipped) < 1000 {
		input.Skipped = strings.TrimPrefix(input.Skipped+"; "+what, "; ")
	}
}

// notASpec is an error for a file that was named, and a reason to skip one that was found.
func (c *collection) notASpec(file *source, problem, fix string) error {
	if file.named {
		return verdict.BadUsage(problem, fix)
	}
	c.skip(file, problem)
	return nil
}

var helmAction = regexp.MustCompile(`\{\{-?\s*(\.[A-Z]|\$|(include|template|if|range|with|define|toYaml|tpl|end)\b)`)

func unrenderedHelm(at verdict.Position) error {
	return verdict.BadInput(at, "this is a Helm template that has not been rendered", "check what it gives: `helm template . | sandvet check -`")
}

func (c *collection) readText(file *source, roots []*document.Node, unparsed error) error {
	if read, err := c.readDocuments(file, roots); read {
		return err
	}
	isData := slices.Contains(dataExtensions, strings.ToLower(filepath.Ext(file.path)))
	switch {
	case unparsed != nil && helmAction.MatchString(file.text) && (isData || !dockerRunCommand.MatchString(file.text)):
		return unrenderedHelm(verdict.FindingOf(unparsed).Position)
	case runscSettings.MatchString(file.text):
		c.Inputs[file.input].Format = "runtime-settings"
		return c.context.addTOML(file)
	case dockerRunCommand.MatchString(file.text) && (!isData || len(roots) == 1 && roots[0].Kind == document.Scalar):
		c.Inputs[file.input].Format = DockerRun
		return c.readScript(file)
	case unparsed != nil && (file.named || isData) && filepath.Ext(file.path) != ".toml":
		return unparsed
	case unparsed == nil && len(roots) == 0:
		return c.notASpec(file, "the file is empty", "check the command that wrote it")
	default:
		return c.notASpec(file, "this is not a launch spec of any format that sandvet reads",
			"give an OCI config.json, `docker inspect` output, a `docker run` line, a Compose file, Kubernetes manifests, or a profile")
	}
}

// readDocuments reports whether any of them had a reader.
func (c *collection) readDocuments(file *source, roots []*document.Node) (read bool, err error) {
	var unknown []*document.Node
	for _, root := range roots {
		members := []*document.Node{root}
		if _, whole := readerOf(root); !whole && root.Kind == document.List {
			members = root.Items
		}
		for _, member := range members {
			reader, known := readerOf(member)
			if !known {
				unknown = append(unknown, member)
				continue
			}
			read, c.Inputs[file.input].Format = true, cmp.Or(c.Inputs[file.input].Format, reader.format)
			err = errors.Join(err, reader.read(c, file, member))
		}
	}
	for _, member := range unknown {
		if read {
			c.skip(file, fmt.Sprintf("the document on line %d", member.Position.Line))
		}
	}
	return read, err
}
