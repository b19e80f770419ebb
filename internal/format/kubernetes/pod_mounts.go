package kubernetes

import (
	"cmp"
	"fmt"
	"path"
	"slices"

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
		if host := volume.Get("hostPath", "path"); host.IsSet() && !d.pod.mountsVolume(volume.Get("name").String()) {
			d.AddMount(specs.Mount{Type: "bind", Source: host.Text, Destination: "no container yet"}, volume.Position)
		}
	}
	d.CheckImageVolumes(d.context.ImageConfig(d.Image))
}

func (p *pod) mountsVolume(name string) bool {
	return slices.ContainsFunc(p.containers, func(container *document.Node) bool {
		return format.Named(container.Get("volumeMounts").Elements(), name, "name") != nil
	})
}

func (d podDraft) mount(use *document.Node) {
	name, mount := use.Get("name").String(), specs.Mount{Destination: use.Get("mountPath").String()}
	sized := func(kind string, size *document.Node) {
		mount.Type, mount.Options = kind, []string{fmt.Sprintf("size=%d", d.quantity(size, 1))}
	}
	volume := format.Named(d.pod.spec.Get("volumes").Elements(), name, "name")
	claim := format.Named(d.pod.owner.Get("spec", "volumeClaimTemplates").Elements(), name, "metadata", "name")
	if claim != nil {
		volume = claim
	}
	switch {
	case claim != nil && d.pod.owner.kind == "StatefulSet":
		mount.Type, mount.Source = spec.Volume, name // it is kept for the next Pod
	case claim != nil:
		sized(spec.Volume, claim.Get("spec", "resources", "requests", "storage"))
	case volume == nil:
		d.NotShown("mounts/other-type", use.Position, "the volume "+name+" is not defined here")
		return
	case volume.Get("hostPath").IsSet():
		mount.Type = "bind"
		mount.Source = path.Join(volume.Get("hostPath", "path").String(), use.Get("subPath").String())
		if d.isOn(use.Get("readOnly")) {
			mount.Options = []string{"ro"}
		}
	case volume.Get("persistentVolumeClaim").IsSet():
		mount.Type, mount.Source = spec.Volume, cmp.Or(volume.Get("persistentVolumeClaim", "claimName").String(), name)
	case kindOfVolume(volume) == "ephemeral":
		sized(spec.Volume, volume.Get("ephemeral", "volumeClaimTemplate", "spec", "resources", "requests", "storage"))
	case kindOfVolume(volume) != "emptyDir":
		mount.Type = kindOfVolume(volume)
		d.secretsIn(volume)
	case volume.Get("emptyDir", "medium").String() == "Memory":
		sized(spec.Tmpfs, volume.Get("emptyDir", "sizeLimit"))
	default:
		sized(spec.Tmpfs, nil)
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
