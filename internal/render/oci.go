package render

import (
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
)

// oci makes each volume a tmpfs, since only our own launcher can make a fresh one.
func oci(class *spec.Class, _ bool) ([]byte, error) {
	launch := class.Spec()
	launch.Egress = nil
	launch.OCI.Process.Args, launch.OCI.Process.Env = []string{"true"}, engine.Environment(launch, nil)
	for i, mount := range launch.OCI.Mounts {
		if mount.Type == spec.Volume {
			launch.OCI.Mounts[i] = spec.Writable{Path: mount.Destination, Kind: spec.Tmpfs, Size: spec.MountSize(mount)}.Mount()
		}
	}
	return document.JSON(launch.OCI)
}
