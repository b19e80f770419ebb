package verify

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/launch"
	"github.com/sandvet/sandvet/internal/lockfile"
	"github.com/sandvet/sandvet/internal/mutation"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Files statically checks launch specs and profiles, which it tells apart by their content. "-" reads stdin. If
// options name a profile, its class gives the launch specs their ceilings.
func Files(ctx context.Context, paths []string, stdin io.Reader, options Options) (*report.Report, error) {
	var subjects []verdict.Subject
	var policy string
	for _, path := range paths {
		root, err := readDocument(path, stdin)
		if err != nil {
			return nil, err
		}
		check := checkSpec
		if root.Get("classes") != nil && path != "-" {
			check = checkProfile
		}
		checked, err := check(ctx, path, root, options)
		if err != nil {
			return nil, err
		}
		subjects, policy = append(subjects, checked.Subjects...), cmp.Or(policy, checked.Policy)
	}
	result := report.New(policy, time.Now(), false, subjects)
	result.Only = options.Only
	return result, nil
}

func readDocument(path string, stdin io.Reader) (*document.Node, error) {
	if path == "-" {
		return document.Read("<stdin>", stdin)
	}
	return document.ReadFile(path, "name a profile, or a launch spec that `sandvet render` printed")
}

func checkProfile(ctx context.Context, path string, _ *document.Node, options Options) (*report.Report, error) {
	options.Profile = path
	return Run(ctx, options)
}

// checkSpec runs only the core mutations. The others are measured against a class's own ceilings, which a file may
// be well within.
func checkSpec(_ context.Context, path string, root *document.Node, options Options) (*report.Report, error) {
	spec, err := launch.Decode(root)
	if err != nil {
		return nil, err
	}
	if err := requireKnown(options, mutation.Core, fixtures.IDs(fixtures.All)); err != nil {
		return nil, err
	}
	var class *launch.Class
	if options.Profile != "" || options.Class != "" {
		if class, _, err = Render(cmp.Or(options.Profile, profile.DefaultPath), options.Class); err != nil {
			return nil, err
		}
	}
	subject := verdict.Subject{
		Name: cmp.Or(spec.Name, path), Position: root.Position, Fixtures: []verdict.Fixture{},
		Controls: control.CheckAll(spec, class), Mutations: mutation.TryAll(mutation.Core, spec, class),
	}
	subject.ImageReference, subject.Image = launch.SplitImage(spec.Image)
	required := verdict.Required{Controls: control.IDs(), Mutations: mutation.IDs(mutation.Core), Filtered: len(options.Only) > 0}
	keepOnly(options.Only, &subject, &required)
	verdict.Decide(&subject, required)
	return &report.Report{Policy: spec.Policy, Subjects: []verdict.Subject{subject}}, nil
}

// Render returns one class of a profile as its lock pins it, and its launch spec.
func Render(profilePath, className string) (*launch.Class, *launch.Spec, error) {
	read, err := profile.Load(profilePath)
	if err != nil {
		return nil, nil, err
	}
	declared, err := read.SelectOne(className)
	if err == nil {
		err = Validate(declared)
	}
	if err != nil {
		return nil, nil, err
	}
	lock, err := lockfile.Load(lockfile.Beside(profilePath))
	if err != nil {
		return nil, nil, err
	}
	class, spec := declared.Pinned(lock)
	return class, spec, nil
}
