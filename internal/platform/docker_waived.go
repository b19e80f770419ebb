package platform

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
)

var controlOfFlag = pairsOf(`user user  group-add user  cap-add capabilities  cap-drop capabilities  privileged capabilities  device capabilities
	gpus capabilities  device-cgroup-rule capabilities  pid namespaces  ipc namespaces  uts namespaces  userns namespaces  cgroupns namespaces
	sysctl namespaces  network network  publish network  publish-all network  read-only rootfs  volume mounts  mount mounts  tmpfs mounts
	volumes-from mounts  config mounts  use-api-socket mounts  env secrets  inherit secrets  env-file secrets  secret secrets  client-proxy secrets
	file sockets  cpus cpu  cpu-quota cpu  cpu-period cpu  cpu-rt-runtime cpu  memory memory  memory-swap memory  pids-limit pids`)

// control returns the control that reads an option, or nothing.
func (o Option) control() string {
	if control, unmodelled := strings.CutPrefix(o.Name, unmodelledOption); unmodelled {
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
func (d *Docker) Replacing(controls []string, safe *Docker) *Docker {
	kept := &Docker{Dir: d.Dir, Created: d.Created}
	for _, option := range d.Options {
		mount := (&Docker{Options: []Option{option}}).Mounts()
		if !slices.Contains(controls, option.control()) || len(mount) == 1 && mount[0].Type == spec.Tmpfs && spec.MountSize(mount[0].OCI()) > 0 {
			kept.Options = append(kept.Options, option)
		}
	}
	for _, option := range safe.Options {
		mount := (&Docker{Options: []Option{option}}).Mounts()
		taken := len(mount) == 1 && slices.ContainsFunc(kept.Mounts(), func(m Mount) bool { return m.Target == mount[0].Target })
		if slices.Contains(controls, option.control()) && !taken {
			kept.Options = append(kept.Options, option)
		}
	}
	return kept
}

// WithImage returns the container with another name for its image.
func (d *Docker) WithImage(reference string) *Docker {
	other := *d
	other.Options = append(slices.Clone(d.Options), Option{imageOption, reference, d.Last(imageOption).Position})
	return &other
}
