// Package initialize writes a profile and workflows for a newcomer to commit.
package initialize

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/verdict"
)

//go:embed templates/*.tmpl
var templateFiles embed.FS

// GitHub's own expressions use braces, so these use brackets.
var templates = template.Must(template.New("").Delims("[[", "]]").Funcs(template.FuncMap{"quote": document.Quote}).
	ParseFS(templateFiles, "templates/*.tmpl"))

// Options say where to write, and what to start from.
type Options struct {
	Profile string
	// From is a launch spec, and Class the one workload in it to take, or the name for the class.
	From, Class string
	// Hosted has pull requests verified on GitHub's own runners, under this Release of gVisor.
	Hosted  bool
	Release string
}

// DefaultRelease is the latest that we know of from before the build that the tests run.
const DefaultRelease = "20261116.0"

// Result says what was done.
type Result struct {
	// Found is what a search of the working folder gave.
	Found   []string `json:"found,omitempty"`
	Written []string `json:"written"`
	// Kept were there already. Next is what the user does now.
	Kept []string `json:"kept"`
	Next []string `json:"next"`
}

type file struct {
	path    string
	content []byte
}

// Write never replaces a file. If the profile exists, or anything cannot be written, it leaves nothing behind.
func Write(options Options) (*Result, error) {
	if _, err := os.Lstat(options.Profile); err == nil {
		return nil, verdict.BadInput(verdict.Position{File: options.Profile}, "the profile already exists",
			"edit it, or name another with --profile")
	}
	if options.Hosted && !profile.IsRelease(options.Release) {
		return nil, verdict.BadUsage(fmt.Sprintf("%q is not the name of a release of gVisor", options.Release),
			profile.FixRelease)
	}
	result := &Result{Kept: []string{}}
	var classes []class
	var err error
	if options.From == "" && options.Class == "" {
		classes, result.Found = classesHere(options.Profile)
	}
	if classes == nil {
		if classes, err = classesFor(options); err != nil {
			return nil, err
		}
	}
	files, err := render(options, classes)
	if err != nil {
		return nil, err
	}
	result.Next = nextSteps(options, classes)
	var made []string
	for _, each := range files {
		err := create(each, &made)
		switch {
		case errors.Is(err, fs.ErrExist):
			result.Kept = append(result.Kept, each.path)
		case err != nil:
			for _, path := range slices.Backward(made) {
				_ = os.Remove(path) // the first error is the one to report
			}
			return nil, verdict.BadUsage("cannot write "+each.path+": "+err.Error(),
				"run this in a folder that you can write")
		default:
			result.Written = append(result.Written, each.path)
		}
	}
	return result, nil
}

// create notes each folder and file that it makes.
func create(f file, made *[]string) error {
	var missing []string
	for dir := filepath.Dir(f.path); !exists(dir); dir = filepath.Dir(dir) {
		missing = slices.Insert(missing, 0, dir)
	}
	*made = append(*made, missing...)
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
		return errors.New(err.Error()) // a file in a folder's place is no "already there"
	}
	opened, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	*made = append(*made, f.path)
	_, err = opened.Write(f.content)
	return errors.Join(err, opened.Close())
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil || path == filepath.Dir(path)
}

const schemaFile = "sandvet.schema.json"

// render returns the profile, its schema and the workflows, in that order.
func render(options Options, classes []class) ([]file, error) {
	root, inRoot := repositoryOf(options.Profile)
	if strings.Contains(inRoot, "${{") {
		return nil, verdict.BadUsage("the profile's path would be read as an expression in a workflow",
			"choose another")
	}
	data := map[string]any{
		"Classes": classes, "Schema": schemaFile, "Policy": time.Now().Format("2006-01") + "-r1", "Profile": inRoot,
		"Action": module.Repository() + "@" + revision(), "Cluster": hasPods(classes),
		"Hosted": options.Hosted, "Release": options.Release, "NeedsGo": !module.IsRelease(),
	}
	var files []file
	wanted := [][2]string{
		{"profile.tmpl", options.Profile},
		{"pull-request.tmpl", filepath.Join(root, ".github", "workflows", "sandvet.yml")},
		{"nightly.tmpl", filepath.Join(root, ".github", "workflows", "sandvet-nightly.yml")},
	}
	if options.Hosted {
		wanted = wanted[:2] // with no runners of the user's own, a nightly job would only wait
	}
	for _, each := range wanted {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, each[0], data); err != nil {
			return nil, err
		}
		files = append(files, file{each[1], text.Bytes()})
	}
	return slices.Insert(files, 1, file{filepath.Join(filepath.Dir(options.Profile), schemaFile), profile.Schema}), nil
}

// repositoryOf returns the top of the git repository that a path is in, or else the working folder, and the path from
// there.
func repositoryOf(path string) (root, inRoot string) {
	absolute, _ := filepath.Abs(path) // with no working folder, nothing can be written either
	here, _ := filepath.Abs(".")
	top := filepath.Dir(absolute)
	for !exists(filepath.Join(top, ".git")) && top != filepath.Dir(top) {
		top = filepath.Dir(top)
	}
	if below, err := filepath.Rel(here, absolute); top == filepath.Dir(top) && err == nil && filepath.IsLocal(below) {
		top = here
	} else if top == filepath.Dir(top) {
		top = filepath.Dir(absolute)
	}
	root, _ = filepath.Rel(here, top)
	inRoot, _ = filepath.Rel(top, absolute)
	return root, filepath.ToSlash(inRoot)
}

// unknownRevision is valid in a workflow, and names no commit.
var unknownRevision = strings.Repeat("0", 40)

func revision() string { return cmp.Or(module.Revision(), unknownRevision) }

func hasPods(classes []class) bool {
	return slices.ContainsFunc(classes, func(c class) bool { return c.isPod })
}

func nextSteps(options Options, classes []class) (steps []string) {
	flag := ""
	if options.Profile != profile.DefaultPath {
		flag = " --profile " + options.Profile
	}
	if slices.ContainsFunc(classes, func(c class) bool { return c.Image == profile.Defaults().Image }) {
		steps = append(steps, "name your image in "+options.Profile)
	}
	if options.From == "" && classes[0].Files != nil {
		steps = append(steps, "in "+options.Profile+", keep the classes that are sandboxes, and review their values")
	}
	if revision() == unknownRevision {
		steps = append(steps, "in the workflows, put the commit of sandvet "+module.Release()+" in place of the zeros")
	}
	if classes[0].Files != nil {
		steps = append(steps, "in "+options.Profile+", give each target its waivers for supervision and evidence")
	}
	if hasPods(classes) {
		steps = append(steps, "run `sandvet cluster init"+flag+"`, so that the Pods can be launched, and "+
			"`sandvet check --cluster"+flag+"`; for the workflows, put a kubeconfig in the secret SANDVET_KUBECONFIG")
	}
	if options.Hosted && slices.ContainsFunc(classes, func(c class) bool { return c.Files != nil && !c.isPod }) {
		steps = append(steps, "in sandvet.yml, add a step that installs gVisor "+options.Release+" as Docker's "+
			"runtime runsc, as your hosts do: a hosted runner has none, and the target is launched through Docker")
	}
	if options.Hosted {
		return append(steps, "run `sandvet lock"+flag+"`, which pins the image and the release of gVisor",
			"run `sandvet check"+flag+"`, and commit all of this with sandvet.lock")
	}
	return append(steps,
		"on a host with gVisor, run `sandvet lock"+flag+"`, which pins the image and the runtime",
		"run `sandvet check"+flag+"`, and then `sudo sandvet verify"+flag+"`",
		"name your runner pools in sandvet-nightly.yml, and commit all of this with sandvet.lock")
}
