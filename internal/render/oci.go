package render

import (
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/launch"
)

// oci makes each volume a tmpfs, since only our own launcher can make a fresh one.
func oci(class *launch.Class, _ bool) ([]byte, error) {
	spec := class.Spec()
	spec.Egress = nil
	spec.OCI.Process.Args, spec.OCI.Process.Env = []string{"true"}, engine.Environment(spec, nil)
	for i, mount := range spec.OCI.Mounts {
		if mount.Type == launch.Volume {
			spec.OCI.Mounts[i] = launch.Writable{Path: mount.Destination, Kind: launch.Tmpfs, Size: launch.MountSize(mount)}.Mount()
		}
	}
	return document.JSON(spec.OCI)
}
