package docker

import (
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
)

// Replacing returns the container with the settings of these controls taken from another, so that what was waived is
// never launched. A tmpfs that has a size, /dev/shm included, is no risk, and stays. So do the image and the ulimits.
func (d *Container) Replacing(controls []string, safe *Container) *Container {
	isWaived := func(id control.ID) bool { return slices.Contains(controls, id.String()) }
	isReplaced := func(option format.Option) bool {
		return slices.ContainsFunc(controlsOf(option), isWaived) &&
			!slices.Contains([]string{"shm-size", "ulimit", imageOption}, option.Name)
	}
	kept := &Container{Dir: d.Dir, Project: d.Project, Created: d.Created, Others: d.Others}
	kept.Unknowns = slices.DeleteFunc(slices.Clone(d.Unknowns),
		func(each Unknown) bool { return isWaived(each.Control) })
	for _, option := range d.Options {
		if mount := mountOf(option); !isReplaced(option) || mount.Type == spec.Tmpfs &&
			spec.MountSize(mount.OCI()) > 0 {
			kept.Options = append(kept.Options, option)
		}
	}
	for _, option := range safe.Options {
		isTaken := func(other Mount) bool { return other.Target == mountOf(option).Target }
		if isReplaced(option) && !slices.ContainsFunc(kept.Mounts(), isTaken) {
			kept.Options = append(kept.Options, option)
		}
	}
	return kept
}

// WithImage returns the container with another name for its image.
func (d *Container) WithImage(reference string) *Container {
	other := *d
	other.Options = append(slices.Clone(d.Options),
		format.NewOption(imageOption, reference, d.Last(imageOption).Position))
	return &other
}
