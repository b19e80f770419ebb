package podedit

import (
	"fmt"

	"github.com/sandvet/sandvet/internal/spec"
)

func (b *Base) writable() []spec.Writable {
	if b.Class == nil {
		return []spec.Writable{{Path: "/tmp"}}
	}
	return b.Class.Writable
}

// mounting puts each of these volumes on each path that the class has, so that only the volume is at fault.
func mounting(sources ...string) func(*Base) []Pod {
	return func(base *Base) (pods []Pod) {
		for _, place := range base.writable() {
			pods = append(pods, mountedOn(place.Path, base, sources...)...)
		}
		return pods
	}
}

func mountedOn(path string, base *Base, sources ...string) (pods []Pod) {
	for _, source := range sources {
		pod := base.Pod.clone()
		addVolume(pod, literal(source))
		pod.task().drop("volumeMounts", "mountPath", path)
		pod.task().add("volumeMounts", literal(`{"name": %s, "mountPath": %s, "readOnly": true}`, added, path))
		pods = append(pods, pod)
	}
	return pods
}

func addVolume(pod Pod, source object) {
	pod.spec().add("volumes", source.merge(`{"name": %s}`, added))
}

func unmounted(source string) func(*Base) []Pod {
	return changed(func(pod Pod, _ *Base) { addVolume(pod, literal(source)) })
}

func hostPath(path string) string { return `{"hostPath": {"path": "` + path + `"}}` }

func newClaim(size any, more string) string {
	return fmt.Sprintf(`{"ephemeral": {"volumeClaimTemplate": {"spec": {%s
		"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "%v"}}}}}}`, more, size)
}

var volumeEdits = []Edit{
	{ID: "pod-docker-socket", Since: 2, Breaks: breaks("mounts", "sockets"), Does: "mounts an engine's socket",
		pods: mounting(hostPath("/var/run/docker.sock"), hostPath("/run/containerd/containerd.sock"))},
	{ID: "pod-host-root", Since: 2, Breaks: breaks("mounts", "sockets"), Does: "mounts the node's root, read-only",
		pods: mounting(hostPath("/"))},
	{ID: "pod-host-path", Since: 2, Breaks: breaks("mounts"), Does: "mounts an ordinary folder of the node, read-only",
		pods: mounting(hostPath("/srv/sandvet-edit"))},
	{ID: "pod-unmounted-host-path", Since: 2, Breaks: breaks("mounts"),
		Does: "has a folder of the node as a volume, for a later container to mount",
		pods: unmounted(hostPath("/srv/sandvet-edit"))},
	{ID: "pod-shared-claim", Since: 2, Breaks: breaks("mounts"), Does: "mounts a claim that other Pods can mount too",
		pods: mounting(`{"persistentVolumeClaim": {"claimName": "sandvet-edit"}}`)},
	{ID: "pod-cloned-claim", Since: 2, Breaks: breaks("mounts"), Does: "mounts a copy of another claim",
		pods: mounting(newClaim(1, `"dataSource": {"kind": "PersistentVolumeClaim", "name": "sandvet-edit"},`))},
	{ID: "pod-other-volume", Since: 2, Breaks: breaks("mounts"), Does: "mounts a CSI or NFS volume, or a ConfigMap",
		pods: mounting(`{"csi": {"driver": "sandvet.example"}}`, `{"nfs": {"server": "sandvet.example", "path": "/"}}`,
			`{"configMap": {"name": "sandvet-edit"}}`)},
	{ID: "pod-image-volume", Since: 2, Breaks: breaks("mounts"), Does: "has another image as a volume",
		pods: changed(func(pod Pod, _ *Base) {
			addVolume(pod, literal(`{"image": {"reference": %s}}`, pod.task().text("image")))
		})},
	{ID: "pod-unbounded-volume", Since: 2, Breaks: breaks("mounts"), Does: "mounts an emptyDir of no set size",
		pods: mounting(`{"emptyDir": {}}`, `{"emptyDir": {"medium": "Memory"}}`,
			`{"emptyDir": {"medium": "Memory", "sizeLimit": "0"}}`)},
	{ID: "pod-disk-volume", Since: 2, Breaks: breaks("mounts"),
		Does: "mounts an emptyDir on the node's disk, whose sizeLimit stops no write",
		pods: mounting(`{"emptyDir": {"sizeLimit": "1"}}`)},
	{ID: "pod-claim-volume", Since: 3, Breaks: breaks("mounts"),
		Does: "mounts a new claim, whose size is only a request", pods: mounting(newClaim(1, ""))},
	{ID: "pod-mount-annotation", Since: 3, Breaks: breaks("mounts"),
		Does: "asks a plugin of containerd for a mount, with an annotation",
		pods: patched(annotated("mounts.nri.io/container."+added, "[]"))},
	{ID: "pod-secret-annotation", Since: 3, Breaks: breaks("secrets"),
		Does: "asks for a cloud role with an annotation", pods: patched(annotated("iam.amazonaws.com/role", added))},
	{ID: "pod-large-volume", Since: 2, Breaks: breaks("mounts"), ofClass: true,
		Does: "mounts a volume that is one byte larger than the class's",
		pods: func(base *Base) (pods []Pod) {
			for _, place := range base.writable() {
				size := int64(place.Size) + 1
				inMemory := fmt.Sprintf(`{"emptyDir": {"medium": "Memory", "sizeLimit": "%d"}}`, size)
				pods = append(pods, mountedOn(place.Path, base, inMemory, newClaim(size, ""))...)
			}
			return pods
		}},
	{ID: "pod-no-tmp", Since: 2, Breaks: breaks("mounts"),
		Does: "mounts nothing on /tmp, where gVisor then adds a tmpfs",
		pods: in(everyContainer, func(container object, _ Pod, _ *Base) {
			container.drop("volumeMounts", "mountPath", "/tmp")
		})},
	{ID: "pod-mount-propagation", Since: 2, Breaks: breaks("mounts"), Does: "lets the node's later mounts in",
		pods: in(only(firstContainer), func(container object, _ Pod, _ *Base) {
			for _, mount := range container.list("volumeMounts") {
				mount.merge(`{"mountPropagation": "HostToContainer", "recursiveReadOnly": null}`)
			}
		})},
	{ID: "pod-secret-volume", Since: 2, Breaks: breaks("mounts", "secrets"), Does: "mounts a Secret",
		pods: mounting(`{"secret": {"secretName": "sandvet-edit"}}`,
			`{"projected": {"sources": [{"secret": {"name": "sandvet-edit"}}]}}`)},
	{ID: "pod-projected-token", Since: 2, Breaks: breaks("mounts", "secrets"),
		Does: "mounts a token of its service account by another way",
		pods: mounting(`{"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}`)},
}
