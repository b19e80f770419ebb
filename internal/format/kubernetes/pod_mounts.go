package kubernetes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
)

func (d podDraft) mounts() {
	for _, use := range d.list(d.container.Get("volumeMounts")) {
		d.mount(use)
		if propagation := use.Get("mountPropagation"); propagation.IsSet() && propagation.Text != "None" {
			target := use.Get("mountPath").String()
			d.Fail(control.MountsPropagation, propagation.Position,
				"mounts that the host makes under "+target+" reach the task", target)
		}
	}
	// A volume that nothing mounts today is one `kubectl debug` away from being mounted.
	for _, volume := range d.list(d.pod.spec.Get("volumes")) {
		if !isScratch(volume) && !d.pod.mounted[volume.Get("name").String()] {
			d.mountVolume(volume, nil, "no container yet")
		}
	}
	d.CheckImageVolumes(d.image)
}

// isScratch reports whether a volume starts empty and goes with its Pod.
func isScratch(volume *document.Node) bool {
	claim := volume.Get("ephemeral", "volumeClaimTemplate", "spec")
	filled := slices.ContainsFunc(claimSources, func(key string) bool { return claim.Get(key).IsSet() })
	return kindOfVolume(volume) == "emptyDir" || kindOfVolume(volume) == "ephemeral" && !filled
}

// claimSources are the fields with which a new claim gets data that exists.
var claimSources = []string{"dataSource", "dataSourceRef", "selector", "volumeName"}

func sized(kind, destination string, size int64) specs.Mount {
	return specs.Mount{Type: kind, Destination: destination, Options: []string{fmt.Sprintf("size=%d", size)}}
}

func (d podDraft) mount(use *document.Node) {
	name, destination := use.Get("name").String(), use.Get("mountPath").String()
	volume := d.pod.volumes[name]
	claim := format.Named(d.pod.owner.Get("spec", "volumeClaimTemplates").Elements(), name, "metadata", "name")
	switch {
	case claim != nil && d.pod.owner.kind == "StatefulSet": // it is kept for the next Pod
		d.AddMount(specs.Mount{Type: spec.Volume, Source: name, Destination: destination}, claim.Position)
	case claim != nil:
		d.AddMount(d.newClaim(claim.Get("spec"), destination), claim.Position)
	case volume == nil:
		d.NotShown(control.MountsOtherType, use.Position, "the volume "+name+" is not defined here")
	default:
		d.mountVolume(volume, use, destination)
	}
}

// newClaim is for one that is made for the Pod. Its size is only a request: local-path ignores it, and any larger
// volume can be bound to it.
func (d podDraft) newClaim(claim *document.Node, destination string) specs.Mount {
	size := claim.Get("resources", "requests", "storage")
	d.NotShown(control.MountsClaimSize, positionIn(size, claim),
		"the size of the claim on "+destination+" is only a request, which its storage need not enforce", destination)
	return sized(spec.Volume, destination, d.quantity(size, 1))
}

// mountVolume takes a nil use for a volume that nothing mounts.
func (d podDraft) mountVolume(volume, use *document.Node, destination string) {
	name, mount := volume.Get("name").String(), specs.Mount{Destination: destination}
	switch {
	case isTokenVolume(volume):
		return
	case volume.Get("hostPath").IsSet():
		mount.Type = "bind"
		mount.Source = path.Join(volume.Get("hostPath", "path").String(), use.Get("subPath").String())
		if d.isOn(use.Get("readOnly")) {
			mount.Options = []string{"ro"}
		}
	case volume.Get("persistentVolumeClaim").IsSet():
		mount.Type, mount.Source = spec.Volume, cmp.Or(volume.Get("persistentVolumeClaim", "claimName").String(), name)
	case kindOfVolume(volume) == "ephemeral" && !isScratch(volume):
		mount.Type, mount.Source = spec.Volume, name
	case kindOfVolume(volume) == "ephemeral":
		mount = d.newClaim(volume.Get("ephemeral", "volumeClaimTemplate", "spec"), destination)
	case kindOfVolume(volume) != "emptyDir":
		mount.Type = kindOfVolume(volume)
		d.secretsIn(volume)
	case volume.Get("emptyDir", "medium").String() == "Memory":
		mount = sized(spec.Tmpfs, destination, d.quantity(volume.Get("emptyDir", "sizeLimit"), 1))
	default:
		mount = sized(spec.Tmpfs, destination, 0)
		if volume.Get("emptyDir", "sizeLimit").IsSet() {
			d.Fail(control.Unbounded.Of(control.Mounts), volume.Position, "the sizeLimit of the disk emptyDir on "+
				destination+" only evicts the Pod later, and stops no write", destination)
			d.OverrideField(control.Mounts, fmt.Sprintf("/oci/mounts/%d", len(d.OCI.Mounts)))
		}
	}
	d.AddMount(mount, volume.Position)
}

// kindOfVolume returns the one key beside its name. With none, Kubernetes makes it an emptyDir.
func kindOfVolume(volume *document.Node) string {
	kind := "emptyDir"
	for _, entry := range volume.Fields() {
		if entry.Key.Text != "name" && entry.Key.Text != "emptyDir" && entry.Value.IsSet() {
			kind = entry.Key.Text
		}
	}
	return kind
}

func (f *podFixer) mounts(c container) {
	if size := f.SizeFor("/tmp"); f.Has(control.MountsImplicitTmp) && !c.mountsOn("/tmp") && size > 0 &&
		f.isOn(c.Get("securityContext", "readOnlyRootFilesystem")) {
		// Each has its own, as it had before.
		name := f.freeVolumeName(c)
		isMounted := f.file.Append(c.at.To("volumeMounts"), "{name: "+name+", mountPath: /tmp}")
		if isMounted {
			f.file.Append(f.atSpec.To("volumes"),
				"{name: "+name+", emptyDir: {medium: Memory, sizeLimit: "+format.Size(size, "Mi")+"}}")
		}
	}
	if f.LacksLimit(control.Mounts) {
		for _, use := range c.Get("volumeMounts").Elements() {
			f.sizeVolume(use)
		}
	}
}

func (c container) mountsOn(target string) bool {
	return slices.ContainsFunc(c.Get("volumeMounts").Elements(), func(use *document.Node) bool {
		return path.Clean(use.Get("mountPath").String()) == target
	})
}

func (f *podFixer) freeVolumeName(c container) string {
	stem := "tmp"
	if len(f.containers) > 1 {
		stem = strings.TrimRight(fmt.Sprintf("tmp-%.50s", c.Get("name").String()), "-")
	}
	for name, number := stem, 2; ; name, number = fmt.Sprint(stem, "-", number), number+1 {
		if f.volumes[name] == nil && !f.mounted[name] &&
			format.Named(f.owner.Get("spec", "volumeClaimTemplates").Elements(), name, "metadata", "name") == nil {
			return name
		}
	}
}

// sizeVolume moves a volume from disk to memory only where it is known to be small.
func (f *podFixer) sizeVolume(use *document.Node) {
	volumes, target := f.spec.Get("volumes").Elements(), path.Clean(use.Get("mountPath").String())
	volume, wanted := f.volumes[use.Get("name").String()], f.SizeFor(target)
	isInMemory := volume.Get("emptyDir", "medium").String() == "Memory"
	if volume == nil || kindOfVolume(volume) != "emptyDir" || wanted == 0 ||
		!isInMemory && f.Class == nil && target != "/tmp" {
		return
	}
	at := f.atSpec.To("volumes", slices.Index(volumes, volume), "emptyDir")
	has := spec.Size(f.quantity(volume.Get("emptyDir", "sizeLimit"), 1))
	// A size that someone chose for a disk may not fit in memory.
	if !isInMemory && (has > 0 && !f.MayChange("emptyDir", volume.Position) ||
		!f.set(control.Mounts, at.To("medium"), "Memory")) {
		return
	}
	if has == 0 || f.Class != nil && has > wanted {
		f.set(control.Mounts, at.To("sizeLimit"), format.Size(wanted, "Mi"))
	}
}

// everyMountOf is true if the condition is, of each mount m of the volume v.
func everyMountOf(condition string) string {
	return "variables.containers.all(c, c.?volumeMounts.orValue([]).all(m," +
		indent("m.name != v.name || "+condition) + "))"
}

var (
	scratchMounts = append(each("m", "volumeMounts"), "variables.scratch.filter(v, v.name == m.name).all(v,")
	// The sizeLimit of an emptyDir on disk only evicts the Pod later.
	scratchSize = "(v.?emptyDir.?medium.orValue('') == 'Memory' ?" + indent(amount("v.emptyDir.?sizeLimit")+" :\n"+
		amount("v.?ephemeral.?volumeClaimTemplate.?spec.?resources.?requests.?storage")) + ")"
)

// mountedAt goes by the last name, since a mount is known by its source and then its path.
func mountedAt(names []string) string { return "m.mountPath == " + quote(names[len(names)-1]) }

var mountRules = []rule{
	{checks: of(control.MountsHostPath), says: "no hostPath volume is allowed, since it can hold keys and sockets",
		loops: over(volumes), holds: "!has(v.hostPath)",
		excuses: func(names []string) string {
			same := "v.?hostPath.?path.orValue('') == " + quote(names[0])
			if isReadOnly := len(names) > 1; isReadOnly {
				return same + " &&\n" + everyMountOf("m.?readOnly.orValue(false)")
			}
			return same
		}},
	{checks: of(control.MountsShared), says: "no persistentVolumeClaim is allowed",
		loops: over(volumes), holds: "!has(v.persistentVolumeClaim)",
		excuses: sameName("v.?persistentVolumeClaim.?claimName.orValue('')")},
	{checks: of(control.MountsOtherType), says: "a volume must be an emptyDir, or a new and empty claim",
		loops: over(volumes),
		holds: "variables.scratch.exists(s, s.name == v.name) ||\n" +
			"has(v.hostPath) || has(v.persistentVolumeClaim) || v.name in variables.credentials",
		like: likeVolumeAt,
		excuses: func(names []string) string {
			return "variables.containers.exists(c, c.?volumeMounts.orValue([]).exists(m, m.name == v.name)) &&\n" +
				everyMountOf(mountedAt(names))
		}},
	{checks: of(control.MountsUndeclared), says: "a volume may be mounted only where the class has one",
		loops: scratchMounts, holds: "m.mountPath in variables.sizes", excuses: mountedAt},
	{checks: of(control.Unbounded.Of(control.Mounts), control.MountsUndeclared),
		says:  "an emptyDir must be in Memory, and have a sizeLimit",
		loops: scratchMounts, holds: scratchSize + " > 0.0", excuses: mountedAt},
	{checks: of(control.MountsClaimSize), says: "a claim's size is no limit, so a volume must be an emptyDir",
		loops: scratchMounts, holds: "has(v.emptyDir)", excuses: mountedAt},
	{checks: of(control.AboveClass.Of(control.Mounts)), says: "no volume may be larger than the class's",
		loops: scratchMounts, excuses: mountedAt,
		holds: "!(m.mountPath in variables.sizes) || variables.sizes[m.mountPath] >=\n" + scratchSize},
	{checks: of(control.MountsImplicitTmp), says: "every container must mount a volume on /tmp",
		loops: over(containers), holds: "c.?volumeMounts.orValue([]).exists(m, m.mountPath == '/tmp')"},
	{checks: of(control.MountsPropagation), says: "mountPropagation must be None",
		loops: each("m", "volumeMounts"), holds: "m.?mountPropagation.orValue('None') == 'None'", excuses: mountedAt},
}

// socketRules are needed only once a waiver lets a host path or a variable in. Until then other rules refuse those.
func (p Admission) socketRules() []rule {
	var sockets []string
	paths, variables := "true", "true"
	for _, waived := range p.Waived {
		if waived.Check == control.MountsHostPath && control.LeadsToSocket(waived.About[0]) {
			sockets = append(sockets, waived.About[0])
			paths = "!(v.?hostPath.?path.orValue('') in " + list(sockets) + ")"
		} else if waived.Check.Control() == control.Secrets {
			variables = "!e.?value.orValue('').startsWith('unix:') &&\n" +
				"!(e.name in " + list(control.SocketVariables) + ")"
		}
	}
	return []rule{
		{checks: of(control.SocketsSocket, control.SocketsFolder), says: "no engine's or agent's socket may be mounted",
			loops: over(volumes), holds: paths, excuses: sameName("v.?hostPath.?path.orValue('')")},
		{checks: of(control.SocketsAddress), says: "no variable may give the address of an engine or agent",
			loops: each("e", "env"), holds: variables, excuses: sameName("e.name")},
	}
}

// likeVolumeAt keeps a waived ConfigMap from letting a disk or a CSI driver in on the same path.
func likeVolumeAt(spec *document.Node, names []string) string {
	var kinds []string
	for _, mount := range inContainers(spec, "volumeMounts") {
		volume := format.Named(spec.Get("volumes").Elements(), mount.Get("name").String(), "name")
		if volume == nil || mount.Get("mountPath").String() != names[len(names)-1] {
			continue
		}
		kind := quote(kindOfVolume(volume)) + " in v"
		if driver := volume.Get("csi", "driver"); driver != nil {
			kind += " && v.csi.driver == " + quote(driver.Text)
		}
		kinds = append(kinds, kind)
	}
	return anyOf(kinds)
}
