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
	Home   verdict.Position
	places map[string]verdict.Position
	// WidenOwnSeccomp are the capabilities for which the user's own profile allows a dangerous call.
	WidenOwnSeccomp []string
	// EnginesShm is true if the mount on /dev/shm is the engine's own, which goes with the ipc namespace.
	EnginesShm bool
	// Doubt is set where a part of the launch cannot be seen.
	Doubt *Doubt
	// AsksForGVisor is true if the runtime's name, or what that leads to, claims to be gVisor.
	AsksForGVisor bool

	warnings []verdict.Finding
	// ownFixes stand in for the format's, by CONTROL/RULE.
	ownFixes map[string]string
	// lacksSeccompFlag is where the runtime's flags are given, if they are all known and --oci-seccomp is not one.
	lacksSeccompFlag verdict.Position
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
	const usualPlaces, usualRemarks = 20, 12
	return newDraft(name, home, make(map[string]verdict.Position, usualPlaces), make([]spec.Remark, 0, usualRemarks))
}

// NewTrial is for a reader that only wants to meet every value. It keeps no place, and only its last remark.
func NewTrial(home verdict.Position) *Draft { return newDraft("", home, nil, nil) }

func newDraft(name string, home verdict.Position, places map[string]verdict.Position, remarks []spec.Remark) *Draft {
	d := &Draft{Home: home, places: places}
	d.Spec = &spec.Spec{Schema: spec.Schema, Name: name, Foreign: true, Origin: d.PlaceOf, Remarks: remarks,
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
	d.Suppress("pids", "task-limit")
	d.Elsewhere("evidence", "this format cannot ask for a record, artifact hashes or clean-up", "/evidence")
	return d
}

// Place records where the value at a pointer was written. Nowhere is no place.
func (d *Draft) Place(pointer string, at verdict.Position) {
	if at.File != "" && d.places != nil {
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
		d.Fail("secrets/inherited", at, "this is not NAME=value")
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

// Annotate adds an annotation that reaches the runtime, and checks it.
func (d *Draft) Annotate(key, value string, at verdict.Position) {
	d.OCI.Annotations[key] = value
	d.Place(document.Pointer("oci", "annotations", key), at)
	d.CheckAnnotation(key, value, at)
}

// ControlOfAnnotation holds the prefixes of annotations that a runtime or a network plugin acts on.
var ControlOfAnnotation = map[string]string{
	"k8s.v1.cni.cncf.io/": "network", "v1.multus-cni.io/": "network", "networking.gke.io/": "network",
	"cdi.k8s.io/": "capabilities", "io.kubernetes.cri-o.": "capabilities",
	"container.apparmor.security.beta.kubernetes.io/": "capabilities",
	"io.kubernetes.cri.sandbox-id":                    "namespaces",
}

// CheckAnnotation remarks on an annotation that can weaken a control.
func (d *Draft) CheckAnnotation(key, value string, at verdict.Position) {
	if IsVariable(key) {
		d.Variable("runtime", "an annotation", at)
	}
	for prefix, control := range ControlOfAnnotation {
		if strings.HasPrefix(key, prefix) && value != "runtime/default" {
			d.Unmodelled(control, key, at)
		}
	}
}

// SetPrivileged also makes that setting the place of seccomp's findings, since it turns the filter off.
func (d *Draft) SetPrivileged(at verdict.Position) {
	d.Privileged = true
	d.Place("/privileged", at)
	d.Place(SeccompField, at)
}

// Remark adds a finding under a check such as "mounts/shared". Its fix is among that control's Fixes.
func (d *Draft) Remark(result verdict.Result, check string, at verdict.Position, message string) *spec.Remark {
	control, rule, _ := strings.Cut(check, "/")
	if at.File == "" {
		at = d.Home
	}
	if d.places == nil {
		d.Remarks = d.Remarks[:0]
	}
	d.Remarks = append(d.Remarks, spec.Remark{
		Control: control, Result: result, Finding: verdict.Finding{Rule: rule, Message: message, Position: at},
	})
	return &d.Remarks[len(d.Remarks)-1]
}

// Fail adds a finding that no field of the spec can carry. check is CONTROL/RULE.
func (d *Draft) Fail(check string, at verdict.Position, message string, about ...string) {
	d.Remark(verdict.Fail, check, at, message).About = about
}

// NotShown also takes the place of findings that would only repeat it.
func (d *Draft) NotShown(check string, at verdict.Position, message string, replaces ...string) {
	d.Remark(verdict.NotShown, check, at, message).Replaces = replaces
}

// Warn adds something that needs a person, and changes no result.
func (d *Draft) Warn(rule string, at verdict.Position, message, fix string) {
	d.warnings = append(d.warnings, verdict.Finding{Rule: rule, Message: message, Fix: fix, Position: at})
}

// Refix gives checks another fix, where the format's own would ask for something that is there already.
func (d *Draft) Refix(fix string, checks ...string) {
	if d.ownFixes == nil {
		d.ownFixes = map[string]string{}
	}
	for _, check := range checks {
		d.ownFixes[check] = fix
	}
}

// Elsewhere says that the format has no field for a control.
func (d *Draft) Elsewhere(control, message string, replaces ...string) {
	d.Remark(verdict.Elsewhere, control+"/elsewhere", d.Home, message).Replaces = replaces
}

// Suppress removes the control's own findings that say nothing true here, by rule or by the start of their field.
func (d *Draft) Suppress(control string, findings ...string) {
	d.SuppressWithNote(control, "", findings...)
}

// SuppressWithNote also leaves a note, which is shown if the control passes.
func (d *Draft) SuppressWithNote(control, note string, findings ...string) {
	d.Remark(verdict.Pass, control, d.Home, note).Replaces = findings
}

// Unmodelled is for a setting that can weaken a control, and whose effect we do not work out.
func (d *Draft) Unmodelled(control, setting string, at verdict.Position) *spec.Remark {
	remark := d.Remark(verdict.NotShown, control+"/unmodelled", at,
		"sandvet does not check "+setting+", which can weaken the sandbox")
	remark.Fix, remark.About = "remove it; or, once it is reviewed, waive it on a target", []string{setting}
	return remark
}

// Variable is for a value that only the launch will know.
func (d *Draft) Variable(control, setting string, at verdict.Position, replaces ...string) {
	remark := d.Remark(verdict.NotShown, control+"/variable", at,
		setting+" is left to a variable whose value is not known here")
	remark.Fix, remark.Replaces = "write the value itself", replaces
}

// ShareNamespace is for a host's namespace, or another container's. field is the setting, as its file has it.
func (d *Draft) ShareNamespace(kind specs.LinuxNamespaceType, with, field string, at verdict.Position) {
	if kind == specs.NetworkNamespace {
		d.Fail("network/host", at, "the task shares "+with+" network")
	} else {
		d.Fail("namespaces/shared", at, fmt.Sprintf("the task shares %s %s namespace", with, kind), string(kind))
	}
	d.Remarks[len(d.Remarks)-1].Fix = "remove `" + field + "`"
}

// EngineSeccomp stands for an engine's default profile, which denies what it does not list.
var EngineSeccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActErrno}

// CheckHiddenPaths is for maskedPaths and readonlyPaths. gVisor has its own /proc and /sys, and ignores both lists.
func (d *Draft) CheckHiddenPaths(list string, paths []*document.Node) {
	for _, hidden := range paths {
		if top := strings.Split(path.Clean("/"+hidden.Text), "/")[1]; top != "proc" && top != "sys" {
			d.Remark(verdict.NotShown, "mounts/masked", hidden.Position,
				fmt.Sprintf("gVisor ignores %s, so %s gets no credit for it", list,
					hidden.Text)).About = []string{hidden.Text}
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
		d.SuppressWithNote("mounts", "the image may add a VOLUME, which is writable and has no set size; "+
			"to rule that out, give `docker image inspect` output with --context")
	}
	for _, volume := range image.Get("Volumes").Fields() {
		if target := volume.Key.Text; !d.IsMounted(target) {
			d.Fail("mounts/image-volume", d.PlaceOf("/image"),
				"the image's VOLUME "+target+" becomes a writable volume of no set size", target)
		}
	}
}

// CheckImageVariables fails each credential of the image's that is still in the task's environment.
func (d *Draft) CheckImageVariables(imageEnv []string) {
	for _, finding := range control.CredentialsInImage(d.Environment(imageEnv), imageEnv) {
		remark := d.Remark(finding.Result, "secrets/"+finding.Rule, d.PlaceOf("/image"), finding.Message)
		remark.Fix, remark.About = finding.Fix, finding.About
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
