package initialize

import (
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// mostOffered keeps the profile to a size that someone will review.
const mostOffered = 20

// classesHere makes a class of each workload below the working folder that asks for gVisor. It also says what it found.
func classesHere(profilePath string) (classes []class, said []string) {
	found := formats.Read(formats.Request{Paths: []string{"."}})
	counts := map[verdict.Kind]int{}
	for _, workload := range found.Workloads {
		kind := workload.Subject(nil).Kind
		counts[kind]++
		if kind != verdict.AsksForGVisor || len(classes) == mostOffered {
			continue
		}
		each := classFor(workload, classes)
		each.Files = fromProfile(profilePath, workload.Files()...)
		each.Context = fromProfile(profilePath, contextOf(workload, found)...)
		classes = append(classes, each)
		said = append(said, fmt.Sprintf("%s in %s, as the target of the class %s", workload.Name, workload.File,
			each.Name))
	}
	if more := counts[verdict.AsksForGVisor] - len(classes); more > 0 {
		said = append(said, fmt.Sprintf("%d more that ask for gVisor, which got no class", more))
	}
	if rest := counts[verdict.OtherWorkload] + counts[verdict.Unread]; rest > 0 {
		said = append(said, safetext.Count(rest, "other workload")+", which `sandvet check .` lists")
	}
	return classes, said
}

// contextOf returns the other files that decide what a workload gets, so that its target is judged as in the folder.
func contextOf(workload *format.Workload, found *formats.Found) (files []string) {
	wanted := []string{"image-config", "runtime-settings", "daemon-settings"}
	if workload.Format == format.Kubernetes {
		wanted[2], files = "kubelet-settings", slices.Clone(found.Cluster.Files)
	}
	for _, input := range found.Inputs {
		if slices.Contains(wanted, input.Format) && input.Problem == nil && input.Skipped == "" {
			files = append(files, input.File)
		}
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == workload.File })
}
