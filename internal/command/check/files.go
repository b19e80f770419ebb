package check

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/command/fix/round"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Files statically checks files and folders, whose formats it tells apart by their content. "-" reads stdin. If options
// name a profile, its class gives the launch specs their ceilings.
func Files(ctx context.Context, paths []string, stdin io.Reader, options Options) (*report.Report, error) {
	class, err := Ceilings(options)
	if err != nil && options.Profile != "" {
		return nil, err
	}
	classErr := err // a profile among the files may be where --class is meant to be found
	found, err := options.Search.Read(ctx, formats.Request{Paths: paths, Stream: stdin, Context: options.Context})
	if err != nil {
		return nil, err
	}
	result := &report.Report{Inputs: found.Inputs}
	if class != nil {
		result.Policy = class.Policy
	}
	for _, own := range found.Own {
		if err := checkOwn(ctx, own, class, classErr, options, result); err != nil && len(found.Inputs) == 1 {
			return nil, err
		} else if err != nil {
			input := slices.IndexFunc(result.Inputs, func(input verdict.Input) bool { return input.File == own.Path })
			result.Inputs[input].Problem = verdict.FindingOf(err)
		}
	}
	if err := cmp.Or(classErr, requireControls(options, found)); err != nil && len(found.Workloads) > 0 {
		return nil, err
	}
	var sent []DryRun
	// A profile among the files has sent its own Pods, and may have been all that there is.
	hasSent := slices.ContainsFunc(result.Subjects, func(s verdict.Subject) bool { return s.Cluster != nil })
	if options.Cluster.Ask && len(found.Workloads)+len(result.Subjects) > 0 {
		sent, err = sendFiles(ctx, options, found.Workloads, class)
		if err != nil && (!hasSent || !errors.Is(err, errNoPod)) {
			return nil, errors.Join(verdict.Problems(result.Inputs), err)
		}
	}
	result.Subjects = slices.Grow(result.Subjects, len(found.Workloads))
	subjects := SubjectsOf(found.Workloads, class)
	found.Search.FixArguments = fixArguments(found, subjects, class, options)
	for i, subject := range subjects {
		if j := slices.IndexFunc(sent, func(run DryRun) bool { return run.Workload == found.Workloads[i] }); j >= 0 {
			result.Subjects = append(result.Subjects, sent[j].Subject)
		} else if report.DecideStatic(&subject, nil, options.Only) {
			result.Subjects = append(result.Subjects, subject)
		}
	}
	if len(result.Subjects) == 0 {
		return nil, nothingFound(result.Inputs, found.Search)
	}
	result = report.New(result.Policy, time.Now(), false, result.Subjects, result.Inputs...)
	// The search is copied, so that the files can be freed before the report is rendered.
	result.Only, result.Search, result.All = options.Only, new(found.Search), options.Search.All
	return result, nil
}

// fixArguments returns none unless `fix` would help. It leaves out a named file that has no sandbox, whose only
// workload `fix` would take for one.
func fixArguments(found *formats.Found, subjects []verdict.Subject, class *spec.Class, options Options) []string {
	if !report.HasOverview(&found.Search, len(subjects)) || options.Search.Texts != nil ||
		!round.WouldEdit(found, subjects, class) {
		return nil
	}
	hasSandbox := map[string]bool{}
	for i, workload := range found.Workloads {
		for _, file := range workload.Files() {
			hasSandbox[file] = hasSandbox[file] || subjects[i].Kind == verdict.AsksForGVisor
		}
	}
	arguments, context := slices.Clone(found.Search.Folders), slices.Clone(options.Context)
	for _, file := range found.Search.Files {
		if hasSandbox[file] {
			arguments = append(arguments, file)
		} else {
			context = append(context, file)
		}
	}
	for _, flag := range []struct {
		name   string
		values []string
	}{
		{"--context", context}, {"--exclude", found.Search.Exclude}, {"--workload", found.Search.Workloads},
		{"--profile", []string{options.Profile}}, {"--class", []string{options.Class}},
	} {
		for _, value := range slices.DeleteFunc(slices.Clone(flag.values),
			func(value string) bool { return value == "" }) {
			arguments = append(arguments, flag.name, value)
		}
	}
	return arguments
}

// SubjectsOf runs the controls on every core.
func SubjectsOf(workloads []*format.Workload, class *spec.Class) []verdict.Subject {
	subjects, cores := make([]verdict.Subject, len(workloads)), runtime.GOMAXPROCS(0)
	var workers sync.WaitGroup
	for first := range cores {
		workers.Go(func() {
			for i := first; i < len(workloads); i += cores {
				subjects[i] = workloads[i].Subject(class)
			}
		})
	}
	workers.Wait()
	return subjects
}

// requireControls checks --only for a user's files, which go through no mutations. checkOwn does so for sandvet's own.
func requireControls(options Options, found *formats.Found) error {
	if len(found.Own) > 0 {
		return nil
	}
	return options.ofProject().RequireKnown(nil, nil)
}

// checkOwn adds a profile or a launch spec to the result.
func checkOwn(ctx context.Context, own formats.OwnFile, class *spec.Class, classErr error, options Options,
	result *report.Report) error {
	root, err := document.Read(own.Path, strings.NewReader(own.Text))
	if err != nil {
		return err
	}
	if root.Get("classes") != nil && own.Path != formats.Stdin {
		options.Profile = own.Path
		checked, err := Profile(ctx, options)
		if err == nil {
			result.Subjects = append(result.Subjects, checked.Subjects...)
			result.Inputs = append(result.Inputs, checked.Inputs...)
			result.Policy = cmp.Or(result.Policy, checked.Policy)
		}
		return err
	}
	launch, err := spec.Decode(root)
	core := mutation.IDs(mutation.Core)
	if err = cmp.Or(err, classErr, options.ofProject().RequireKnown(core, nil)); err != nil {
		return err
	}
	// Only the core mutations are run. The others are measured against a class's own ceilings, which a file may be well
	// within.
	subject := verdict.Subject{
		Name: cmp.Or(launch.Name, own.Path), Position: root.Position, Fixtures: []verdict.Fixture{},
		Controls: control.CheckAll(launch, class), Mutations: mutation.TryAll(mutation.Core, launch, class),
	}
	subject.ImageReference, subject.Image = spec.SplitImage(launch.Image)
	subject.UserNamespaces = class != nil && class.UserNamespaces
	report.DecideStatic(&subject, core, options.Only)
	result.Subjects, result.Policy = append(result.Subjects, subject), cmp.Or(result.Policy, launch.Policy)
	return nil
}

// Ceilings returns the class that options name for files to stay within, or nil.
func Ceilings(options Options) (*spec.Class, error) {
	if options.Profile == "" && options.Class == "" {
		return nil, nil
	}
	return project.ReadClass(cmp.Or(options.Profile, profile.DefaultPath), options.Class)
}
