package docker

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
)

var controlOfFlag = map[string]string{
	"user": "user", "group-add": "user", "cap-add": "capabilities", "cap-drop": "capabilities",
	"privileged": "capabilities", "device": "capabilities", "gpus": "capabilities",
	"device-cgroup-rule": "capabilities", "pid": "namespaces", "ipc": "namespaces", "uts": "namespaces",
	"userns": "namespaces", "cgroupns": "namespaces", "sysctl": "namespaces", "network": "network",
	"publish": "network", "publish-all": "network", "read-only": "rootfs", "volume": "mounts", "mount": "mounts",
	"tmpfs": "mounts", "volumes-from": "mounts", "config": "mounts", "use-api-socket": "mounts", "env": "secrets",
	"inherit": "secrets", "env-file": "secrets", "secret": "secrets", "client-proxy": "secrets", "file": "sockets",
	"cpus": "cpu", "cpu-quota": "cpu", "cpu-period": "cpu", "cpu-rt-runtime": "cpu", "memory": "memory",
	"memory-swap": "memory", "pids-limit": "pids",
}

// controlOf returns the control that reads an option, or nothing.
func controlOf(o format.Option) string {
	if control, unmodelled := strings.CutPrefix(o.Name, UnmodelledOption); unmodelled {
		return control
	} else if o.Name != "security-opt" {
		return controlOfFlag[o.Name] + dockerFlags[o.Name].unmodelled
	}
	if key, _ := SplitSecurityOption(o.Value); key == "seccomp" || key == "no-new-privileges" {
		return key
	}
	return "capabilities"
}

// Replacing returns the container with the settings of these controls taken from another, so that what was waived is
// never launched. A tmpfs that has a size, /dev/shm included, is no risk, and stays.
func (d *Container) Replacing(controls []string, safe *Container) *Container {
	kept := &Container{Dir: d.Dir, Created: d.Created, Others: d.Others}
	for _, option := range d.Options {
		mount := (&Container{Options: []format.Option{option}}).Mounts()
		if !slices.Contains(controls, controlOf(option)) ||
			len(mount) == 1 && mount[0].Type == spec.Tmpfs && spec.MountSize(mount[0].OCI()) > 0 {
			kept.Options = append(kept.Options, option)
		}
	}
	for _, option := range safe.Options {
		mount := (&Container{Options: []format.Option{option}}).Mounts()
		taken := len(mount) == 1 &&
			slices.ContainsFunc(kept.Mounts(), func(m Mount) bool { return m.Target == mount[0].Target })
		if slices.Contains(controls, controlOf(option)) && !taken {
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
