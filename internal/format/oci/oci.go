// Package oci reads and prints the OCI runtime's config.json.
package oci

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Reader reads a runtime's config.json.
var Reader = format.Reader{
	Format:  format.OCI,
	Matches: func(root *document.Node) bool { return root.Get("ociVersion") != nil },
	Read: func(file *format.File, root *document.Node) error {
		var config specs.Spec
		unknown, err := document.DecodeForeign(root, &config)
		if err != nil {
			return err
		}
		if config.Process == nil {
			return root.Errorf("give the whole config.json", "this OCI spec has no process")
		}
		d := ociDraft(strings.TrimSuffix(filepath.Base(file.Path), filepath.Ext(file.Path)), root, config)
		for _, entry := range unknown {
			// Older releases of the specification had these two in other places.
			if !entry.Value.IsZero() && entry.Key.Text != "oomScoreAdj" && entry.Key.Text != "platform" {
				d.Unmodelled(control.Capabilities, entry.Key.Text, entry.Key.Position)
			}
		}
		file.Workloads = append(file.Workloads, &format.Workload{
			Name: d.Name, Format: format.OCI, Position: root.Position,
			Build: func(*format.Context) []*format.Draft { return []*format.Draft{d} },
		})
		return nil
	},
}

func ociDraft(name string, root *document.Node, config specs.Spec) *format.Draft {
	d := format.NewDraft(name, root.Position)
	d.OCI = config
	d.Origin = func(pointer string) verdict.Position { return root.Locate(strings.TrimPrefix(pointer, "/oci")) }
	d.Elsewhere(control.Runtime, "an OCI spec does not name its runtime", format.RuntimeField)
	d.Elsewhere(control.Fallback, "an OCI spec does not say what happens when its runtime is missing", "/fallback")
	d.Elsewhere(control.Supervision, "an OCI spec has no deadline, nor a budget for output or artifacts",
		"/supervision")
	d.Elsewhere(control.Image, "an OCI spec names a folder, not an image", "/image")
	if config.Root != nil && !IsHostsOwnFolder(config.Root.Path) {
		d.Override(control.ImageForeignRoot)
	}
	d.Override(control.SeccompNotApplied)
	d.Note(control.Seccomp, "older gVisor applies the profile only if it runs with --oci-seccomp")
	// Every engine names a cgroup, and a file cannot say whether it exists.
	for _, id := range control.OfCgroup {
		if d.Linux().CgroupsPath != "" {
			d.Override(control.CgroupChosen.Of(id))
			d.Note(id, "gVisor sets no limit on a cgroup that already exists, so cgroupsPath must be new each time")
		}
	}
	Remark(d, root)
	return d
}

// Remark adds what holds for any OCI config, in a file or in a running sandbox. root is the draft's, as a document.
func Remark(d *format.Draft, root *document.Node) {
	if d.OCI.Root == nil || !d.OCI.Root.Readonly {
		d.Override(control.MountsImplicitTmp)
	}
	if hooks := root.Entry("hooks"); !hooks.Value.IsZero() {
		d.NotShown(control.NetworkHook, hooks.Key.Position,
			"a hook can connect the task's network namespace, as Docker's does")
	}
	if mapsNobodyToRoot(d.Linux().UIDMappings) && mapsNobodyToRoot(d.Linux().GIDMappings) {
		d.Override(control.UserRemapped)
	}
	for _, list := range []string{"maskedPaths", "readonlyPaths"} {
		d.CheckHiddenPaths(list, root.Get("linux", list).Elements())
	}
	for _, annotation := range root.Get("annotations").Fields() {
		d.CheckAnnotation(annotation.Key.Text, annotation.Value.Text, annotation.Key.Position)
	}
	exemptWhatEveryTaskGets(d)
}

// hostsOwnFolder matches the host's root and its system folders, however they are reached.
var hostsOwnFolder = regexp.MustCompile(
	`^(/(bin|etc|home|lib|opt|root|run|srv|usr|var)?|/proc/.*|\.\.(/\.\.)+(/[^/]*)?)$`)

// IsHostsOwnFolder reports whether a root path cannot be that of an image.
func IsHostsOwnFolder(path string) bool { return hostsOwnFolder.MatchString(filepath.Clean(path)) }

func mapsNobodyToRoot(mappings []specs.LinuxIDMapping) bool {
	return !slices.ContainsFunc(mappings, func(mapping specs.LinuxIDMapping) bool { return mapping.HostID == 0 })
}

func exemptWhatEveryTaskGets(d *format.Draft) {
	for i, mount := range d.OCI.Mounts {
		if isKernelMount(mount) {
			d.OverrideField(control.Mounts, "/oci/mounts/"+strconv.Itoa(i))
		}
	}
	for i, entry := range d.OCI.Process.Env {
		if format.IsImageDefault(entry) {
			d.OverrideField(control.Secrets, "/oci/process/env/"+strconv.Itoa(i))
		}
	}
	for i, rule := range d.Resources().Devices {
		if rule.Type == "c" && rule.Major != nil && rule.Minor != nil &&
			slices.Contains(standardDevices, [2]int64{*rule.Major, *rule.Minor}) {
			d.OverrideField(control.Capabilities, "/oci/linux/resources/devices/"+strconv.Itoa(i))
		}
	}
}

// standardDevices are null, zero, full, random, urandom, tty, console and ptmx.
var standardDevices = [][2]int64{{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {5, 0}, {5, 1}, {5, 2}}

// isKernelMount goes by what is mounted, so a host path on /proc earns nothing.
func isKernelMount(mount specs.Mount) bool {
	size := spec.MountSize(mount)
	switch {
	case spec.IsBind(mount):
		return false
	case mount.Type == spec.Tmpfs:
		return (mount.Destination == "/dev" || mount.Destination == "/dev/shm") && size > 0 &&
			size <= format.EngineTmpfsSize
	case mount.Type == "sysfs", mount.Type == "cgroup", mount.Type == "cgroup2":
		return slices.Contains(mount.Options, "ro") && !slices.Contains(mount.Options, "rw")
	default:
		return slices.Contains([]string{"proc", "devpts", "mqueue"}, mount.Type)
	}
}
