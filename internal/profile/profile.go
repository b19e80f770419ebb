// Package profile reads sandvet.yaml. Start with Load.
//
// A weak setting, such as user: 0, is read like any other and left for its control to fail. Only what cannot be
// understood is an error here.
package profile

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// DefaultPath is where commands look for the profile.
const DefaultPath = "sandvet.yaml"

const (
	version       = "1"
	smallestValid = "write `version: 1`, `policy: NAME` and `classes: {NAME: {image: IMAGE}}`, each on its own line"
)

// Profile is the trusted policy.
type Profile struct {
	// Path is as the user gave it. Dir is absolute, and is what paths in the profile are relative to.
	Path, Dir string
	Policy    string
	// Digest is that of the file.
	Digest string
	// Classes are in the order in which they were written.
	Classes []*Class
}

// Class is one class as the profile declares it, with defaults filled in and nothing pinned yet.
type Class struct {
	spec.Class
	// Release, if set, is the official release of gVisor that the runtime must be.
	Release string
	// RuntimeFiles are further files to pin, such as what a wrapper starts.
	RuntimeFiles []string
	// Skip has glob patterns for the paths in the working folder that are not collected.
	Skip      []string
	Smoke     [][]string
	Mandatory []string
	Tools     []confine.Tool
	Denials   []spec.Denial
	Targets   []Target
	// Mutations are the user's own.
	Mutations []mutation.Mutation
	// Warnings are about settings that are valid, and probably not what was meant.
	Warnings []verdict.Finding

	root *document.Node
}

// Load reads and checks a profile.
func Load(path string) (*Profile, error) {
	digest := sha256.New()
	root, err := document.ReadFileThrough(path, "name the profile with --profile, or create it: "+smallestValid, digest)
	if err != nil {
		return nil, err
	}
	read, err := Decode(path, root)
	if err != nil {
		return nil, err
	}
	read.Digest = spec.Digest(digest)
	return read, nil
}

// Decode is Load for a document that was already read from path.
func Decode(path string, root *document.Node) (*Profile, error) {
	if root.Kind == document.Null {
		return nil, root.Errorf(smallestValid, "the profile is empty")
	}
	// The version goes first, since a later one may have keys that this release would call mistakes.
	if given := root.Get("version"); given != nil && strings.TrimSuffix(given.Text, ".0") != version {
		return nil, given.Errorf("write `version: 1`, or use a later sandvet",
			"this release reads version 1 of the profile, not %q", given.Text)
	}
	var written struct {
		Version  string         `json:"version"`
		Policy   string         `json:"policy"`
		Defaults *document.Node `json:"defaults"`
		Classes  *document.Node `json:"classes"`
	}
	if err := document.Decode(root, &written); err != nil {
		return nil, err
	}
	switch {
	case written.Version == "":
		return nil, root.Errorf("add `version: 1`", "the profile has no version")
	case strings.TrimSpace(written.Policy) == "":
		return nil, verdict.BadInput(root.Locate("/policy"), "the profile has no policy",
			"name the reviewed version of this policy, such as `policy: 2026-12-r1`")
	case written.Classes == nil || len(written.Classes.Entries) == 0:
		return nil, verdict.BadInput(root.Locate("/classes"), "the profile has no classes",
			"add `classes: {NAME: {image: IMAGE}}`")
	}

	dir, err := sys.RealPath(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("finding the profile's folder: %w", err)
	}
	if root, err = withDefaults(root); err != nil {
		return nil, err
	}
	profile := &Profile{Path: path, Dir: dir, Policy: written.Policy}
	for _, entry := range root.Get("classes").Entries {
		class := &Class{Class: spec.Class{Name: entry.Key.Text, Policy: written.Policy}, root: root}
		if err := class.decode(entry); err != nil {
			return nil, err
		}
		profile.Classes = append(profile.Classes, class)
	}
	return profile, nil
}

// Select returns the named class, or all of them for an empty name.
func (p *Profile) Select(name string) ([]*Class, error) {
	var names []string
	for _, class := range p.Classes {
		names = append(names, class.Name)
	}
	switch index := slices.Index(names, name); {
	case name == "":
		return p.Classes, nil
	case index >= 0:
		return p.Classes[index : index+1], nil
	default:
		return nil, verdict.BadInput(verdict.Position{File: p.Path}, fmt.Sprintf("there is no class %q", name),
			document.Suggest(name, names))
	}
}

// SelectOne is Select for commands that work on a single class.
func (p *Profile) SelectOne(name string) (*Class, error) {
	classes, err := p.Select(name)
	if err != nil {
		return nil, err
	}
	if len(classes) > 1 {
		return nil, verdict.BadInput(verdict.Position{File: p.Path}, "the profile has several classes",
			"choose one, as in --class "+classes[0].Name)
	}
	return classes[0], nil
}

// AllMutations lists the built-in mutations and then the user's own.
func (c *Class) AllMutations() []mutation.Mutation {
	if c.Egress != nil {
		return mutation.Beside(append(mutation.BuiltIn(), mutation.Egress...), c.Mutations)
	}
	return mutation.Beside(mutation.BuiltIn(), c.Mutations)
}

// Locate returns where a setting of the class was written, given a pointer such as "/limits/memory".
func (c *Class) Locate(pointer string) verdict.Position {
	return c.root.Locate(document.Pointer("classes", c.Name) + pointer)
}

func (c *Class) errorf(pointer, fix, format string, args ...any) error {
	return verdict.BadInput(c.Locate(pointer), fmt.Sprintf(format, args...), fix)
}
