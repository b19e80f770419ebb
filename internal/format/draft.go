package format

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Draft is a launch spec that a reader is filling in, with where each value was written.
type Draft struct {
	*spec.Spec
	// Home is where a finding goes when its setting is missing.
	Home verdict.Position
	// owner is the first Home. For a container of a Pod, that is the Pod's.
	owner  verdict.Position
	places map[string]verdict.Position
	// WidenOwnSeccomp are the capabilities for which the user's own profile allows a dangerous call.
	WidenOwnSeccomp []string
	// EnginesShm is true if the mount on /dev/shm is the engine's own, which goes with the ipc namespace.
	EnginesShm bool
	// Doubt is set where a part of the launch cannot be seen.
	Doubt *Doubt
	// AsksForGVisor is true if the runtime's name, or what that leads to, claims to be gVisor, or a variable gives it.
	AsksForGVisor bool

	warnings []verdict.Finding
	// ownFixes stand in for the format's.
	ownFixes map[control.Rule]string
	// lacksSeccompFlag is a runtime whose flags are all known, and do not have --oci-seccomp.
	lacksSeccompFlag *Binding
}

// The fields that more than one reader places.
const (
	RuntimeField  = "/runtime/path"
	UserField     = "/oci/process/user"
	CapsField     = "/oci/process/capabilities"
	SeccompField  = "/oci/linux/seccomp"
	CPUField      = "/oci/linux/resources/cpu"
	MemoryField   = "/oci/linux/resources/memory"
	PidsField     = "/oci/linux/resources/pids"
	ReadOnlyField = "/oci/root/readonly"
	EscalateField = "/oci/process/noNewPrivileges"
)

// NewDraft starts from what every engine gives a container that sets nothing.
func NewDraft(name string, home verdict.Position) *Draft {
	const usualPlaces = 20
	d := &Draft{Home: home, owner: home, places: make(map[string]verdict.Position, usualPlaces)}
	d.Spec = &spec.Spec{Schema: spec.Schema, Name: name, Foreign: true, Origin: d.PlaceOf,
		Remarks: spec.Remarks{Overrides: map[spec.Override]bool{}},
		OCI: specs.Spec{
			Root: &specs.Root{Path: "rootfs"}, Process: &specs.Process{}, Annotations: map[string]string{},
			Linux: &specs.Linux{Resources: &specs.LinuxResources{}, Sysctl: map[string]string{},
				Namespaces: []specs.LinuxNamespace{
					{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
					{Type: specs.MountNamespace}, {Type: specs.NetworkNamespace},
				}},
		}}
	// The ceiling on the host is what bounds a fork bomb, so the task's own limit may be left out. One that is given
	// must be within the class's.
	d.Override(control.PidsTaskLimit)
	d.Elsewhere(control.Evidence, "this format cannot ask for a record, artifact hashes or clean-up", "/evidence")
	return d
}

// Place records where the value at a pointer was written. An empty position is ignored.
func (d *Draft) Place(pointer string, at verdict.Position) {
	if at.File != "" {
		d.places[pointer] = at
	}
}

// PlaceOf returns where the value at a pointer was written, or the nearest one around it.
func (d *Draft) PlaceOf(pointer string) verdict.Position {
	for ; pointer != "/" && pointer != "."; pointer = path.Dir(pointer) {
		if at, placed := d.places[pointer]; placed {
			return at
		}
	}
	return d.Home
}

// AppendAt adds to one of the spec's lists, and places the new item.
func AppendAt[T any](d *Draft, pointer string, list *[]T, item T, at verdict.Position) {
	d.Place(fmt.Sprintf("%s/%d", pointer, len(*list)), at)
	*list = append(*list, item)
}

// AddMount adds a mount, under its cleaned destination.
func (d *Draft) AddMount(mount specs.Mount, at verdict.Position) {
	mount.Destination = path.Clean(mount.Destination)
	AppendAt(d, "/oci/mounts", &d.OCI.Mounts, mount, at)
}

// printableName tells a variable's name from a mistyped line, which may hold its value.
var printableName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// AddVariable adds NAME=value. An entry with any other kind of name fails, and is not kept.
func (d *Draft) AddVariable(entry string, at verdict.Position) {
	if name, _, _ := strings.Cut(entry, "="); !printableName.MatchString(name) {
		d.Fail(control.SecretsInherited, at, "this is not NAME=value")
		return
	}
	AppendAt(d, "/oci/process/env", &d.OCI.Process.Env, entry, at)
}

// AddSecret records that the task is given a secret.
func (d *Draft) AddSecret(name string, at verdict.Position) {
	AppendAt(d, "/secrets/references", &d.Secrets.References, name, at)
}

// AddDevice records that the task is given one of the host's devices.
func (d *Draft) AddDevice(name string, at verdict.Position) {
	AppendAt(d, "/oci/linux/devices", &d.OCI.Linux.Devices, specs.LinuxDevice{Path: name}, at)
}

// AddSysctl records a sysctl's name. No control reads its value.
func (d *Draft) AddSysctl(name string, at verdict.Position) {
	d.OCI.Linux.Sysctl[name] = ""
	d.Place(document.Pointer("oci", "linux", "sysctl", name), at)
}

// SetPrivileged also makes that setting the place of seccomp's findings, since it turns the filter off.
func (d *Draft) SetPrivileged(at verdict.Position) {
	d.Privileged = true
	d.Place("/privileged", at)
	d.Place(SeccompField, at)
}

// ShareNamespace is for a host's namespace, or another container's. field is the setting, as its file has it.
func (d *Draft) ShareNamespace(kind specs.LinuxNamespaceType, with, field string, at verdict.Position) {
	rule, found := control.NetworkHost, verdict.Finding{
		Result: verdict.Fail, Position: at, Message: "the task shares " + with + " network",
		Fix: "remove `" + field + "`",
	}
	if kind != specs.NetworkNamespace {
		rule, found.About = control.NamespacesShared, []string{string(kind)}
		found.Message = fmt.Sprintf("the task shares %s %s namespace", with, kind)
	}
	d.Add(rule, found)
}

// EngineSeccomp stands for an engine's default profile, which denies what it does not list.
var EngineSeccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActErrno}

// CheckHiddenPaths is for maskedPaths and readonlyPaths. gVisor has its own /proc and /sys, and ignores both lists.
func (d *Draft) CheckHiddenPaths(list string, paths []*document.Node) {
	for _, hidden := range paths {
		if top := strings.Split(path.Clean("/"+hidden.Text), "/")[1]; top != "proc" && top != "sys" {
			d.NotShown(control.MountsMasked, hidden.Position,
				fmt.Sprintf("gVisor ignores %s, so %s gets no credit for it", list, hidden.Text), hidden.Text)
		}
	}
}

// IsMounted reports whether a mount has this destination.
func (d *Draft) IsMounted(target string) bool {
	return slices.ContainsFunc(d.OCI.Mounts, func(m specs.Mount) bool { return m.Destination == path.Clean(target) })
}

// CheckImageVolumes takes the image's config, or nil where that is not known.
func (d *Draft) CheckImageVolumes(image *document.Node) {
	if image == nil {
		d.Note(control.Mounts, "the image may add a VOLUME, which is writable and has no set size; "+
			"to rule that out, give `docker image inspect` output with --context")
	}
	for _, volume := range image.Get("Volumes").Fields() {
		if target := volume.Key.Text; !d.IsMounted(target) {
			d.Fail(control.MountsImageVolume, d.PlaceOf("/image"),
				"the image's VOLUME "+target+" becomes a writable volume of no set size", target)
		}
	}
}

// CheckImageVariables fails each credential of the image's that is still in the task's environment.
func (d *Draft) CheckImageVariables(imageEnv []string) {
	if len(imageEnv) == 0 {
		return
	}
	for _, finding := range control.CredentialsInImage(d.Environment(imageEnv), imageEnv) {
		finding.Position = d.PlaceOf("/image")
		d.Add(control.SecretsInImage, finding)
	}
}

// imageDefaults are variables that an engine or nearly any image sets, and that formats which show the merged
// environment would otherwise be blamed for.
var imageDefaults = []string{"PATH", "HOSTNAME", "HOME", "TERM"}

// IsImageDefault reports whether NAME=value sets one of imageDefaults, and to no credential.
func IsImageDefault(entry string) bool {
	name, value, _ := strings.Cut(entry, "=")
	return slices.Contains(imageDefaults, name) && !control.HoldsCredential(value)
}

// IsVariable reports whether a value still holds something that a shell or Compose will fill in.
func IsVariable(value string) bool { return strings.ContainsAny(value, "$`") }

// EngineTmpfsSize is what engines give /dev and /dev/shm.
const EngineTmpfsSize = 64 * spec.MiB
