package oci

import (
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

// Render prints the class as a config.json. It makes each volume a tmpfs, since only our own launcher can make a fresh
// one.
func Render(class *spec.Class, _ bool) ([]byte, error) {
	launch := class.Spec()
	launch.Egress = nil
	launch.OCI.Process.Args, launch.OCI.Process.Env = []string{"true"}, launch.Environment(nil)
	for i, mount := range launch.OCI.Mounts {
		if mount.Type == spec.Volume {
			launch.OCI.Mounts[i] = spec.Writable{
				Path: mount.Destination, Kind: spec.Tmpfs, Size: spec.MountSize(mount),
			}.Mount()
		}
	}
	return document.JSON(launch.OCI)
}
