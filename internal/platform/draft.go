package platform

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// draft is a launch spec that a reader is filling in, with where each value was written.
type draft struct {
	*spec.Spec
	// home is where a finding goes when its setting is missing.
	home   verdict.Position
	places map[string]verdict.Position
	// widenOwnSeccomp are the capabilities for which the user's own profile allows a dangerous call.
	widenOwnSeccomp []string
	// enginesShm is true if the mount on /dev/shm is the engine's own, which goes with the ipc namespace.
	enginesShm bool
}

// The fields that more than one reader places.
const (
	runtimeField  = "/runtime/path"
	userField     = "/oci/process/user"
	capsField     = "/oci/process/capabilities"
	seccompField  = "/oci/linux/seccomp"
	cpuField      = "/oci/linux/resources/cpu"
	memoryField   = "/oci/linux/resources/memory"
	pidsField     = "/oci/linux/resources/pids"
	readOnlyField = "/oci/root/readonly"
	escalateField = "/oci/process/noNewPrivileges"
)

// newDraft starts from what every engine gives a container that sets nothing.
func newDraft(name string, home verdict.Position) *draft {
	d := &draft{home: home, places: map[string]verdict.Position{}}
	d.Spec = &spec.Spec{Schema: spec.Schema, Name: name, Foreign: true, Origin: d.locate, OCI: specs.Spec{
		Root: &specs.Root{Path: "rootfs"}, Process: &specs.Process{}, Annotations: map[string]string{},
		Linux: &specs.Linux{Resources: &specs.LinuxResources{}, Sysctl: map[string]string{}, Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace}, {Type: specs.NetworkNamespace},
		}},
	}}
	// The ceiling on the host is what bounds a fork bomb. The task's own limit only makes that gentler.
	d.note("pids", "", "task-limit")
	d.elsewhere("evidence", "this format cannot ask for a record, artifact hashes or clean-up", "/evidence")
	return d
}

// place records where the value at a pointer was written. Nowhere is no place.
func (d *draft) place(pointer string, at verdict.Position) {
	if at.File != "" {
		d.places[pointer] = at
	}
}

func (d *draft) locate(pointer string) verdict.Position {
	for ; pointer != "/" && pointer != "."; pointer = path.Dir(pointer) {
		if at, placed := d.places[pointer]; placed {
			return at
		}
	}
	return d.home
}

// appendAt adds to one of the spec's lists, and places the new item.
func appendAt[T any](d *draft, pointer string, list *[]T, item T, at verdict.Position) {
	d.place(fmt.Sprintf("%s/%d", pointer, len(*list)), at)
	*list = append(*list, item)
}

func (d *draft) addMount(mount specs.Mount, at verdict.Position) {
	mount.Destination = path.Clean(mount.Destination)
	appendAt(d, "/oci/mounts", &d.OCI.Mounts, mount, at)
}

// printableName tells a variable's name from a mistyped line, which may hold its value.
var printableName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

func (d *draft) addVariable(entry string, at verdict.Position) {
	if name, _, _ := strings.Cut(entry, "="); !printableName.MatchString(name) {
		d.fail("secrets/inherited", at, "this is not NAME=value")
		return
	}
	appendAt(d, "/oci/process/env", &d.OCI.Process.Env, entry, at)
}

func (d *draft) addSecret(name string, at verdict.Position) {
	appendAt(d, "/secrets/references", &d.Secrets.References, name, at)
}

func (d *draft) addDevice(name string, at verdict.Position) {
	appendAt(d, "/oci/linux/devices", &d.OCI.Linux.Devices, specs.LinuxDevice{Path: name}, at)
}

func (d *draft) addSysctl(name string, at verdict.Position) {
	d.OCI.Linux.Sysctl[name] = ""
	d.place(document.Pointer("oci", "linux", "sysctl", name), at)
}

func (d *draft) annotate(key, value string, at verdict.Position) {
	d.OCI.Annotations[key] = value
	d.place(document.Pointer("oci", "annotations", key), at)
	d.checkAnnotation(key, value, at)
}

// controlOfAnnotation holds the prefixes of annotations that a runtime or a network plugin acts on.
var controlOfAnnotation = pairsOf(`k8s.v1.cni.cncf.io/ network  v1.multus-cni.io/ network  networking.gke.io/ network  cdi.k8s.io/ capabilities
	io.kubernetes.cri-o. capabilities  container.apparmor.security.beta.kubernetes.io/ capabilities  io.kubernetes.cri.sandbox-id namespaces`)

func (d *draft) checkAnnotation(key, value string, at verdict.Position) {
	if isVariable(key) {
		d.variable("runtime", "an annotation", at)
	}
	for prefix, control := range controlOfAnnotation {
		if strings.HasPrefix(key, prefix) && value != "runtime/default" {
			d.unmodelled(control, key, at)
		}
	}
}

func (d *draft) setPrivileged(at verdict.Position) {
	d.Privileged = true
	d.place("/privileged", at)
	d.place(seccompField, at)
}

// remark adds a finding under a check such as "mounts/shared". Its fix is that check's, in the table of fixes.
func (d *draft) remark(result verdict.Result, check string, at verdict.Position, message string) *spec.Remark {
	control, rule, _ := strings.Cut(check, "/")
	if at.File == "" {
		at = d.home
	}
	d.Remarks = append(d.Remarks, spec.Remark{Control: control, Result: result, Finding: verdict.Finding{Rule: rule, Message: message, Position: at}})
	return &d.Remarks[len(d.Remarks)-1]
}

func (d *draft) fail(check string, at verdict.Position, message string, about ...string) {
	d.remark(verdict.Fail, check, at, message).About = about
}

// notShown also takes the place of findings that would only repeat it.
func (d *draft) notShown(check string, at verdict.Position, message string, replaces ...string) {
	d.remark(verdict.NotShown, check, at, message).Replaces = replaces
}

func (d *draft) elsewhere(control, message string, replaces ...string) {
	d.remark(verdict.Elsewhere, control+"/elsewhere", d.home, message).Replaces = replaces
}

func (d *draft) note(control, message string, replaces ...string) {
	d.remark(verdict.Pass, control, d.home, message).Replaces = replaces
}

// unmodelled is for a setting that bears on a control, and whose effect we do not work out.
func (d *draft) unmodelled(control, setting string, at verdict.Position) *spec.Remark {
	remark := d.remark(verdict.NotShown, control+"/unmodelled", at, setting+" may bear on isolation, and sandvet does not model it")
	remark.Fix, remark.About = "remove it; or, once it is reviewed, waive it on a target", []string{setting}
	return remark
}

// variable is for a value that only the launch will know.
func (d *draft) variable(control, setting string, at verdict.Position, replaces ...string) {
	remark := d.remark(verdict.NotShown, control+"/variable", at, setting+" is left to a variable whose value is not known here")
	remark.Fix, remark.Replaces = "write the value itself", replaces
}

// shareNamespace is for a host's namespace, or another container's.
func (d *draft) shareNamespace(kind specs.LinuxNamespaceType, with string, at verdict.Position) {
	if kind == specs.NetworkNamespace {
		d.fail("network/host", at, "the task shares "+with+" network")
	} else {
		d.fail("namespaces/shared", at, fmt.Sprintf("the task shares %s %s namespace", with, kind), string(kind))
	}
}

// defaultCapabilities is what Docker and containerd grant unasked.
var defaultCapabilities = strings.Fields("AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT")

// setCapabilities takes names in upper case, with no CAP_ before them. Each that is added is a finding of its own, so
// that a waiver can name it.
func (d *draft) setCapabilities(added, dropped []Option) {
	d.OCI.Process.Capabilities = &specs.LinuxCapabilities{}
	isDropped := func(name string) bool {
		return slices.ContainsFunc(dropped, func(o Option) bool { return o.Value == name || o.Value == "ALL" })
	}
	if kept := slices.DeleteFunc(slices.Clone(defaultCapabilities), isDropped); len(kept) > 0 {
		at := d.locate(capsField)
		if len(dropped) > 0 {
			at = dropped[0].Position
		}
		d.fail("capabilities/defaults", at, fmt.Sprintf("the task keeps %d of the engine's default capabilities, such as %s", len(kept), kept[len(kept)/2]))
	}
	for _, option := range added {
		message := "the capability " + option.Value + " is added"
		if option.Value == "ALL" {
			message = "every capability is added"
		}
		d.fail("capabilities/added", option.Position, message, option.Value, "CAP_"+option.Value)
	}
}

// engineSeccomp stands for an engine's default profile, which denies what it does not list.
var engineSeccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActErrno}

// checkHiddenPaths is for maskedPaths and readonlyPaths. gVisor has its own /proc and /sys, and ignores both lists.
func (d *draft) checkHiddenPaths(list string, paths []*document.Node) {
	for _, hidden := range paths {
		if top := strings.Split(path.Clean("/"+hidden.Text), "/")[1]; top != "proc" && top != "sys" {
			d.remark(verdict.NotShown, "mounts/masked", hidden.Position, fmt.Sprintf("gVisor ignores %s, so %s gets no credit for it", list, hidden.Text)).About = []string{hidden.Text}
		}
	}
}

func (d *draft) isMounted(target string) bool {
	return slices.ContainsFunc(d.OCI.Mounts, func(m specs.Mount) bool { return m.Destination == path.Clean(target) })
}

// checkImageVolumes takes the image's config, or nil where that is not known.
func (d *draft) checkImageVolumes(image *document.Node) {
	for _, volume := range image.Get("Volumes").Fields() {
		if target := volume.Key.Text; !d.isMounted(target) {
			d.fail("mounts/image-volume", d.locate("/image"), "the image's VOLUME "+target+" becomes a writable volume of no set size", target)
		}
	}
}

// finish applies what depends on more than one setting.
func (d *draft) finish() *draft {
	if _, digest := spec.SplitImage(d.Image); digest == "" && isVariable(d.Image) {
		d.variable("image", "the image", d.locate("/image"), "unpinned")
	}
	// A root that is writable has failed already, and only gVisor adds a /tmp of its own.
	if !d.OCI.Root.Readonly || path.Base(d.Runtime.Path) == "runc" {
		d.note("mounts", "", "implicit-tmp")
	}
	if !d.OCI.Root.Readonly && !d.isMounted("/tmp") {
		d.remark(verdict.Pass, "rootfs", d.home, "").Consequences = consequence("mounts/implicit-tmp", verdict.Fail, "gVisor also adds a tmpfs of no set size on /tmp", "/tmp")
	}
	d.place("/oci/mounts", d.locate(readOnlyField))
	if _, index := d.Runtime.Flag("oci-seccomp"); index < 0 {
		d.note("seccomp", "older gVisor applies the profile only if it runs with --oci-seccomp", "not-applied")
	}
	d.addConsequences()
	return d
}

// imageDefaults are variables that an engine or nearly any image sets, and that formats which show the merged
// environment would otherwise be blamed for.
var imageDefaults = []string{"PATH", "HOSTNAME", "HOME", "TERM"}

func isImageDefault(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.Contains(imageDefaults, name)
}

// isVariable reports whether a value still holds something that a shell or Compose will fill in.
func isVariable(value string) bool { return strings.ContainsAny(value, "$`") }
