package kubernetes

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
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
	d.CheckImageVolumes(d.context.ImageConfig(d.Image))
}

// closedLog matches a file in the one folder that images keep for root alone.
var closedLog = regexp.MustCompile(ClosedLogPattern)

// ClosedLogPattern is closedLog, for an admission policy.
const ClosedLogPattern = `^/root/[A-Za-z0-9_-][A-Za-z0-9_.-]*$`

// terminationLog is for a file of the node's that the kubelet mounts, writable by anyone, in every container. No limit
// counts it and no mount can cover it, so the one remedy is a folder that the task cannot enter.
func (d podDraft) terminationLog() {
	given := d.container.Get("terminationMessagePath")
	file := cmp.Or(given.String(), "/dev/termination-log")
	if closedLog.MatchString(file) && !d.IsMounted("/root") {
		d.Note(control.Mounts,
			"the termination log is out of reach only if the image's /root is closed to others")
		return
	}
	d.Fail(control.MountsTerminationLog, positionIn(given),
		"the task can fill the node's disk through "+file+", which no limit counts", file)
}

// isScratch reports whether a volume starts empty and goes with its Pod.
func isScratch(volume *document.Node) bool {
	claim := volume.Get("ephemeral", "volumeClaimTemplate", "spec")
	filled := slices.ContainsFunc(ClaimSources, func(key string) bool { return claim.Get(key).IsSet() })
	return KindOfVolume(volume) == "emptyDir" || KindOfVolume(volume) == "ephemeral" && !filled
}

// ClaimSources are the fields with which a new claim gets data that exists.
var ClaimSources = []string{"dataSource", "dataSourceRef", "selector", "volumeName"}

// isTokenVolume matches the one that the API server adds for the service account, which token reports.
func isTokenVolume(volume *document.Node) bool {
	isOther := func(source *document.Node) bool {
		return format.FirstSet(source.Get("serviceAccountToken"), source.Get("configMap"),
			source.Get("downwardAPI")) == nil
	}
	return strings.HasPrefix(volume.Get("name").String(), TokenVolumePrefix) && KindOfVolume(volume) == "projected" &&
		!slices.ContainsFunc(volume.Get("projected", "sources").Elements(), isOther)
}

// TokenVolumePrefix starts that volume's name.
const TokenVolumePrefix = "kube-api-access-"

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
	case KindOfVolume(volume) == "ephemeral" && !isScratch(volume):
		mount.Type, mount.Source = spec.Volume, name
	case KindOfVolume(volume) == "ephemeral":
		mount = d.newClaim(volume.Get("ephemeral", "volumeClaimTemplate", "spec"), destination)
	case KindOfVolume(volume) != "emptyDir":
		mount.Type = KindOfVolume(volume)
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

// KindOfVolume returns the one key beside its name. With none, Kubernetes makes it an emptyDir.
func KindOfVolume(volume *document.Node) string {
	kind := "emptyDir"
	for _, entry := range volume.Fields() {
		if entry.Key.Text != "name" && entry.Key.Text != "emptyDir" && entry.Value.IsSet() {
			kind = entry.Key.Text
		}
	}
	return kind
}

func (d podDraft) secretsIn(volume *document.Node) {
	if secret := volume.Get("secret"); secret.IsSet() {
		d.AddSecret(secret.Get("secretName").String(), volume.Position)
	}
	if volume.Get("csi", "driver").String() == "secrets-store.csi.k8s.io" {
		d.AddSecret("volume "+volume.Get("name").String(), volume.Position)
	}
	for _, source := range d.list(volume.Get("projected", "sources")) {
		if secret := source.Get("secret"); secret.IsSet() {
			d.AddSecret(secret.Get("name").String(), source.Position)
		} else if format.FirstSet(source.Get("serviceAccountToken"), source.Get("podCertificate")) != nil {
			d.Fail(control.SecretsReferenced, source.Position, "the task gets a credential of its service account",
				"service-account-token")
		}
	}
}
