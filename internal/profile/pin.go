package profile

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Pinned returns the class with whatever the lock pins filled in, and its launch spec, whose findings point back
// into the profile.
func (c *Class) Pinned(lock *lockfile.Lock) (*spec.Class, *spec.Spec) {
	class := c.Class
	if reference, digest := spec.SplitImage(c.Image); digest == "" && lock.Images[c.Image].Digest != "" {
		class.Image = reference + "@" + lock.Images[c.Image].Digest
	}
	if _, digest := spec.SplitImage(class.Image); digest == lock.Images[c.Image].Digest {
		class.Manifests = slices.Sorted(maps.Values(lock.Images[c.Image].Platforms))
	}
	class.Runtime.Builds, class.Probe = lock.Runtimes[c.RuntimeKey()], lock.Cluster.Probe
	launch := class.Spec()
	launch.Origin = func(pointer string) verdict.Position { return c.Locate(c.settingFor(launch, pointer)) }
	launch.Wording = spec.ForProfile
	return &class, launch
}

// settings maps the start of a pointer into the launch spec to the setting that it is made from. The first match wins.
var settings = [][2]string{
	{"/runtime/path", "/runtime/path"},
	{"/runtime", "/runtime"},
	{"/image", "/image"},
	{"/oci/process/user", "/user"},
	{"/oci/root", "/rootfs"},
	{"/oci/mounts", "/writable"},
	{"/oci/linux/namespaces", "/network"},
	{"/oci/linux/resources/cpu", "/limits/cpu"},
	{"/oci/linux/resources/memory", "/limits/memory"},
	{"/oci/linux/resources/pids", "/limits/hostPids"},
	{"/oci/process/rlimits", "/limits/pids"},
}

func (c *Class) settingFor(launch *spec.Spec, pointer string) string {
	indexIn := func(list string) (int, bool) {
		index, err := strconv.Atoi(strings.TrimPrefix(pointer, list+"/"))
		return index, err == nil
	}
	if index, ok := indexIn("/oci/mounts"); ok {
		destination := launch.OCI.Mounts[index].Destination
		return fmt.Sprintf("/writable/%d",
			slices.IndexFunc(c.Writable, func(w spec.Writable) bool { return w.Path == destination }))
	}
	if index, ok := indexIn("/oci/process/env"); ok {
		name, _, _ := strings.Cut(launch.Process().Env[index], "=")
		return document.Pointer("env", name)
	}
	if _, ok := indexIn("/runtime/flags"); ok {
		return pointer
	}
	if within, ok := strings.CutPrefix(pointer, "/egress"); ok {
		return "/network" + within
	}
	if budget, ok := strings.CutPrefix(pointer, "/supervision/"); ok {
		return "/limits/" + budget
	}
	for _, setting := range settings {
		if strings.HasPrefix(pointer, setting[0]) {
			return setting[1]
		}
	}
	return ""
}
