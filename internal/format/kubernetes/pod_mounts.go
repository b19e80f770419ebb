package kubernetes

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (d podDraft) mounts() {
	for _, use := range d.list(d.container.Get("volumeMounts")) {
		d.mount(use)
		if propagation := use.Get("mountPropagation"); propagation.IsSet() && propagation.Text != "None" {
			target := use.Get("mountPath").String()
			d.Fail("mounts/propagation", propagation.Position,
				"mounts that the host makes under "+target+" reach the task", target)
		}
	}
	// A volume that nothing mounts today is one `kubectl debug` away from being mounted.
	for _, volume := range d.list(d.pod.spec.Get("volumes")) {
		if !isScratch(volume) && !d.pod.mountsVolume(volume.Get("name").String()) {
			d.mountVolume(volume, nil, "no container yet")
		}
	}
	d.CheckImageVolumes(d.context.ImageConfig(d.Image))
}

func (p *pod) mountsVolume(name string) bool {
	return slices.ContainsFunc(p.containers, func(container *document.Node) bool {
		return format.Named(container.Get("volumeMounts").Elements(), name, "name") != nil
	})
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
		d.SuppressWithNote("mounts",
			"the termination log is out of reach only if the image's /root is closed to others")
		return
	}
	remark := d.Remark(verdict.Fail, "mounts/termination-log", positionIn(given),
		"the task can fill the node's disk through "+file+", which no limit counts")
	remark.Breaks, remark.About = spec.EveryClass, []string{file}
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
	volume := format.Named(d.pod.spec.Get("volumes").Elements(), name, "name")
	claim := format.Named(d.pod.owner.Get("spec", "volumeClaimTemplates").Elements(), name, "metadata", "name")
	switch {
	case claim != nil && d.pod.owner.kind == "StatefulSet": // it is kept for the next Pod
		d.AddMount(specs.Mount{Type: spec.Volume, Source: name, Destination: destination}, claim.Position)
	case claim != nil:
		size := d.quantity(claim.Get("spec", "resources", "requests", "storage"), 1)
		d.AddMount(sized(spec.Volume, destination, size), claim.Position)
	case volume == nil:
		d.NotShown("mounts/other-type", use.Position, "the volume "+name+" is not defined here")
	default:
		d.mountVolume(volume, use, destination)
	}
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
		size := volume.Get("ephemeral", "volumeClaimTemplate", "spec", "resources", "requests", "storage")
		mount = sized(spec.Volume, destination, d.quantity(size, 1))
	case KindOfVolume(volume) != "emptyDir":
		mount.Type = KindOfVolume(volume)
		d.secretsIn(volume)
	case volume.Get("emptyDir", "medium").String() == "Memory":
		mount = sized(spec.Tmpfs, destination, d.quantity(volume.Get("emptyDir", "sizeLimit"), 1))
	default:
		mount = sized(spec.Tmpfs, destination, 0)
		if volume.Get("emptyDir", "sizeLimit").IsSet() {
			remark := d.Remark(verdict.Fail, "mounts/unbounded", volume.Position,
				"the sizeLimit of the disk emptyDir on "+mount.Destination+
					" only evicts the Pod later, and stops no write")
			remark.Replaces = []string{fmt.Sprintf("/oci/mounts/%d", len(d.OCI.Mounts))}
			remark.About = []string{mount.Destination}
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
			d.Fail("secrets/referenced", source.Position, "the task gets a credential of its service account",
				"service-account-token")
		}
	}
}
