package initialize

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/compose"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// class is what the profile's template is given.
type class struct {
	spec.Class
	// Files, Context and Workload are its target. Variables are the names that the target sets; values are never
	// copied.
	Workload                  string
	Files, Context, Variables []string

	isPod bool
}

// Size writes a size as a profile does, without rounding.
func (class) Size(size spec.Size) string {
	if size%spec.MiB == 0 {
		return fmt.Sprintf("%dMiB", size/spec.MiB)
	}
	return fmt.Sprint(int64(size))
}

var notInAName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

func classesFor(options Options) (classes []class, err error) {
	if options.From == "" {
		first := class{Class: profile.Defaults().Class}
		first.Name = cmp.Or(options.Class, "task")
		if !profile.IsClassName(first.Name) {
			return nil, verdict.BadUsage(fmt.Sprintf("%q cannot be the name of a class", first.Name),
				"use up to 63 letters, digits, dots, dashes and underscores")
		}
		return []class{first}, nil
	}
	workloads, err := workloadsIn(options)
	if err != nil {
		return nil, err
	}
	for _, workload := range workloads {
		each := classFor(workload, classes)
		if options.From != "-" {
			each.Files = fromProfile(options.Profile, withOverride(options.From)...)
		}
		classes = append(classes, each)
	}
	return classes, nil
}

// classFor gives the class a name that none of the others has.
func classFor(workload *format.Workload, others []class) class {
	each := classLike(workload)
	each.Name = strings.TrimLeft(notInAName.ReplaceAllString(workload.Name[strings.Index(workload.Name, "/")+1:], "-"),
		"._-")
	each.Name = each.Name[:min(len(each.Name), 55)]
	if each.Name == "" || slices.ContainsFunc(others, func(other class) bool { return other.Name == each.Name }) {
		each.Name = fmt.Sprintf("%s-%d", cmp.Or(each.Name, "task"), len(others)+1)
	}
	each.Workload, each.isPod = workload.Name, workload.Format == format.Kubernetes
	return each
}

// withOverride adds the files that a plain `docker compose` would merge into this one.
func withOverride(path string) []string {
	if merged := compose.DefaultFiles(path, os.LookupEnv); len(merged) > 1 &&
		slices.Contains(merged, filepath.Clean(path)) {
		return merged
	}
	return []string{path}
}

// workloadsIn takes the one that is named, or those that ask for gVisor, or else all: a database beside the sandbox
// needs no class.
func workloadsIn(options Options) ([]*format.Workload, error) {
	found := formats.Read(formats.Request{Paths: withOverride(options.From), Stream: os.Stdin})
	if err := verdict.NothingFound(found.Inputs); len(found.Workloads) == 0 || verdict.AnyProblem(found.Inputs) {
		return nil, err
	}
	first := found.Workloads[0]
	found.Workloads = slices.DeleteFunc(found.Workloads,
		func(workload *format.Workload) bool { return workload.IsUnread })
	if len(found.Workloads) == 0 {
		why := first.Subject(nil).Controls[0].Findings
		return nil, verdict.BadInput(first.Position, why[len(why)-1].Message,
			"start from a launch spec that can be read")
	}
	var names []string
	wanted := slices.DeleteFunc(slices.Clone(found.Workloads), func(workload *format.Workload) bool {
		names = append(names, workload.Name)
		if options.Class != "" {
			return !workload.Is(options.Class)
		}
		return workload.Subject(nil).Kind != verdict.AsksForGVisor
	})
	switch {
	case len(wanted) > 0:
		return wanted, nil
	case options.Class != "":
		return nil, verdict.BadUsage(fmt.Sprintf("%s has no workload %q", options.From, options.Class),
			document.Suggest(options.Class, names))
	default:
		return found.Workloads, nil
	}
}

// classLike takes from a workload only what passes its control, so that a weak file does not become the policy.
func classLike(workload *format.Workload) class {
	like, launch := class{Class: profile.Defaults().Class}, workload.Specs()[0]
	// A variable's value may have gone into the reference, and is not ours to write down.
	subject := workload.Subject(nil)
	reference := cmp.Or(spec.ImageID(subject.ImageReference), spec.JoinImage(subject.ImageReference, subject.Image))
	if _, err := image.Parse(reference, image.Options{}); err == nil && reference != "" {
		like.Image = reference
	}
	if !slices.Contains(control.Failed(launch, nil), "user") {
		like.UID, like.GID = launch.Process().User.UID, launch.Process().User.GID
	}
	like.takeLimits(launch)
	for _, mount := range launch.OCI.Mounts {
		place := spec.Writable{Path: mount.Destination, Kind: spec.Tmpfs, Size: spec.MountSize(mount)}
		same := slices.IndexFunc(like.Writable, func(other spec.Writable) bool { return other.Path == place.Path })
		badPath := profile.CheckWritablePath(place.Path, like.Writable)
		switch {
		case spec.IsBind(mount) || place.Size <= 0 || mount.Type != spec.Tmpfs && mount.Source != "":
		case same >= 0:
			like.Writable[same].Size = place.Size
		case badPath == nil && !strings.Contains(place.Path, "$"):
			like.Writable = append(like.Writable, place)
		}
	}
	for _, entry := range launch.Process().Env {
		name, _, hasValue := strings.Cut(entry, "=")
		if hasValue && !control.LooksLikeCredential(name) && !notInAName.MatchString(name) {
			like.Variables = append(like.Variables, name)
		}
	}
	return like
}

func (c *class) takeLimits(launch *spec.Spec) {
	resources := launch.Resources()
	if cpu := resources.CPU; cpu != nil && cpu.Quota != nil && *cpu.Quota > 0 {
		period := uint64(spec.CPUPeriod)
		if cpu.Period != nil {
			period = cmp.Or(*cpu.Period, period)
		}
		c.Limits.CPU = min(max(float64(*cpu.Quota)/float64(period), 0.01), 4096)
	}
	memory := resources.Memory
	if memory != nil && memory.Limit != nil && spec.Size(*memory.Limit) >= spec.MiB &&
		spec.Size(*memory.Limit) <= spec.MaxSize {
		c.Limits.Memory = spec.Size(*memory.Limit)
	}
	// Fewer host processes than the default would have gVisor die where the task should get an error.
	if pids := resources.Pids; pids != nil && pids.Limit != nil {
		c.Limits.HostPids = min(max(*pids.Limit, c.Limits.HostPids), 1<<22)
	}
	if wall := launch.Supervision.Wall; wall > 0 {
		c.Limits.Wall = min(wall, spec.Duration(720*time.Hour))
	}
}

func fromProfile(profilePath string, paths ...string) (all []string) {
	dir, _ := filepath.Abs(filepath.Dir(profilePath))
	for _, path := range paths {
		absolute, _ := filepath.Abs(path) // it has just been read
		relative, _ := filepath.Rel(dir, absolute)
		all = append(all, filepath.ToSlash(relative))
	}
	return all
}
