package target

import (
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The engines that launch targets.
const (
	Docker     = "docker"
	Kubernetes = "kubernetes"
)

// EngineOf returns the name of the engine that launches a workload, or "" if none does.
func EngineOf(workload *format.Workload) string {
	switch {
	case docker.Of(workload) != nil:
		return Docker
	case kubernetes.SourceOf(workload) != nil:
		return Kubernetes
	default:
		return ""
	}
}

// IsLive reports whether a verification has to launch one of the target's workloads. It never launches an OCI config,
// which names no runtime, no image and no launcher.
func (t *Target) IsLive(workload *format.Workload) bool {
	return !t.OnlyRead && workload.Format != format.OCI
}

// Live returns those that it has to.
func (t *Target) Live() []*format.Workload {
	return slices.DeleteFunc(slices.Clone(t.Workloads), func(each *format.Workload) bool { return !t.IsLive(each) })
}

// Mark identifies one of the target's workloads as it is now, so that a report of an earlier version can be told apart.
// It leaves out variables, .env and the context, which a host may have and a checkout lack.
func (t *Target) Mark(workload *format.Workload) *verdict.Target {
	var texts []string
	switch pod := kubernetes.SourceOf(workload); {
	case len(t.Command) > 0 && pod != nil:
		texts = []string{string(pod.Manifest(""))} // a chart may also print a random password
	case len(t.Command) > 0:
		texts = []string{string(t.Ambient.Output)}
	default:
		for _, file := range slices.Concat(workload.Files(), workload.Included) {
			texts = append(texts, t.digestOf(file))
		}
	}
	if container := docker.Of(workload); container != nil {
		texts = append(texts, container.OwnSeccompProfiles()...)
	}
	return &verdict.Target{ID: t.ID, Digest: spec.DigestOfJSON(texts)}
}

// digestOf reads each file once. The digest is of its text, so line endings make no difference.
func (t *Target) digestOf(file string) string {
	if _, known := t.digests[file]; !known {
		text, _ := document.ReadTextFileUpTo(document.MaxStreamBytes, file, "") // it has just been read
		t.digests[file] = spec.DigestOf([]byte(text))
	}
	return t.digests[file]
}
