package running

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The labels that Compose gives a container.
const (
	ProjectLabel = "com.docker.compose.project"
	ServiceLabel = "com.docker.compose.service"
	OneOffLabel  = "com.docker.compose.oneoff"
	FilesLabel   = ProjectLabel + ".config_files"
	folderLabel  = ProjectLabel + ".working_dir"
)

// Container is one that an engine says is running. None of it is evidence of a sandbox.
type Container struct {
	ID, Name string
	// Pid is 0 for one that waits to be restarted.
	Pid    int
	Labels map[string]string
	// Runtime is the name that it was started with, and Program what the engine has under that name now.
	Runtime, Program string
	// Image is the reference that it was started with, and Digests are those that the engine knows that image by.
	Image             string
	Digests, ImageEnv []string
	// LimitsTasks says that it was given an nproc ulimit.
	LimitsTasks bool
	// HasConfig is set where Digests lack that of the image's config. It is slow.
	HasConfig func(ctx context.Context, digest string) bool
	// Violations and Findings are those that only the engine can see. Findings is slow, and may be nil.
	Violations []witness.Violation
	Findings   func(ctx context.Context) []verdict.Consequence
	// Fate asks the engine again. It is nil where none was asked.
	Fate func(ctx context.Context) Fate

	// isFromHost says that no engine was asked, so the image's variables are not known.
	isFromHost bool
}

// Fate is what has become of a container since it was listed.
type Fate int

// The fates.
const (
	StillRuns Fate = iota
	Restarts
	Ended
)

// Monitored lists the containers of Podman and containerd.
func Monitored(table *witness.Table) (containers []Container) {
	for _, each := range table.Monitored() {
		_, digest := spec.SplitImage(each.Image)
		containers = append(containers, Container{
			ID: each.ID, Name: each.Name, Pid: each.Pid, Runtime: each.Runtime, Image: each.Image,
			Digests: append(each.Digests, digest), isFromHost: true,
		})
	}
	return containers
}

// IsCalled reports whether a name or a glob fits the container, or its service in Compose.
func (c Container) IsCalled(pattern string) bool {
	return pattern != "" && (target.Matches(pattern, c.Name) || target.Matches(pattern, c.Labels[ServiceLabel]))
}

// runsPinned reports whether the container's image is the one that is pinned for a class, under any name.
func (c Container) runsPinned(ctx context.Context, class *spec.Class) bool {
	_, pinned := spec.SplitImage(class.Image)
	isPinned := func(digest string) bool { return digest == pinned || slices.Contains(class.Manifests, digest) }
	return pinned != "" && (slices.ContainsFunc(c.Digests, isPinned) ||
		image.IsArchive(class.Image) && c.HasConfig != nil && c.HasConfig(ctx, pinned))
}

// runsImageOf also takes the class's own reference, whatever that named when the container was started.
func (c Container) runsImageOf(ctx context.Context, class *spec.Class) bool {
	reference, _ := spec.SplitImage(class.Image)
	started, _ := spec.SplitImage(c.Image)
	return started == reference || c.runsPinned(ctx, class)
}

// addNamesInFile lets a waiver call a network, a volume or a folder what its Compose file does.
func (c Container) addNamesInFile(subject *verdict.Subject) {
	project, folder := c.Labels[ProjectLabel], c.Labels[folderLabel]
	for _, control := range subject.Controls {
		for i, finding := range control.Findings {
			for _, name := range finding.About {
				inFile, isProjects := strings.CutPrefix(name, project+"_")
				if relative, err := filepath.Rel(folder, name); err == nil && filepath.IsAbs(folder) {
					inFile, isProjects = "./"+relative, filepath.IsLocal(relative)
				}
				if isProjects && project != "" && control.ID != "secrets" {
					control.Findings[i].About = append(slices.Clip(control.Findings[i].About), inFile)
				}
			}
		}
	}
}
