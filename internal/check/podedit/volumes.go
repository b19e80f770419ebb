package podedit

import "fmt"

// onTmp mounts each of these volumes on /tmp. Every class has that path, so only the volume is at fault.
func onTmp(sources ...string) func(*Base) []Pod {
	return func(base *Base) (pods []Pod) {
		for _, source := range sources {
			pod := base.Pod.clone()
			addVolume(pod, source)
			pod.task().drop("volumeMounts", "mountPath", "/tmp")
			pod.task().add("volumeMounts", literal(`{"name": %s, "mountPath": "/tmp", "readOnly": true}`, added))
			pods = append(pods, pod)
		}
		return pods
	}
}

func addVolume(pod Pod, source string) {
	pod.spec().add("volumes", literal(source).merge(`{"name": %s}`, added))
}

func unmounted(source string) func(*Base) []Pod {
	return changed(func(pod Pod, _ *Base) { addVolume(pod, source) })
}

func hostPath(path string) string { return `{"hostPath": {"path": "` + path + `"}}` }

func newClaim(size any, more string) string {
	return fmt.Sprintf(`{"ephemeral": {"volumeClaimTemplate": {"spec": {%s
		"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "%v"}}}}}}`, more, size)
}

var volumeEdits = []Edit{
	{ID: "pod-docker-socket", Since: 2, Breaks: breaks("mounts", "sockets"), Does: "mounts an engine's socket",
		pods: onTmp(hostPath("/var/run/docker.sock"), hostPath("/run/containerd/containerd.sock"))},
	{ID: "pod-host-root", Since: 2, Breaks: breaks("mounts", "sockets"), Does: "mounts the node's root, read-only",
		pods: onTmp(hostPath("/"))},
	{ID: "pod-host-path", Since: 2, Breaks: breaks("mounts"), Does: "mounts an ordinary folder of the node, read-only",
		pods: onTmp(hostPath("/srv/sandvet-edit"))},
	{ID: "pod-unmounted-host-path", Since: 2, Breaks: breaks("mounts"),
		Does: "has a folder of the node as a volume, for a later container to mount",
		pods: unmounted(hostPath("/srv/sandvet-edit"))},
	{ID: "pod-shared-claim", Since: 2, Breaks: breaks("mounts"), Does: "mounts a claim that other Pods can mount too",
		pods: onTmp(`{"persistentVolumeClaim": {"claimName": "sandvet-edit"}}`)},
	{ID: "pod-cloned-claim", Since: 2, Breaks: breaks("mounts"), Does: "mounts a copy of another claim",
		pods: onTmp(newClaim(1, `"dataSource": {"kind": "PersistentVolumeClaim", "name": "sandvet-edit"},`))},
	{ID: "pod-other-volume", Since: 2, Breaks: breaks("mounts"), Does: "mounts a CSI or NFS volume, or a ConfigMap",
		pods: onTmp(`{"csi": {"driver": "sandvet.example"}}`, `{"nfs": {"server": "sandvet.example", "path": "/"}}`,
			`{"configMap": {"name": "sandvet-edit"}}`)},
	{ID: "pod-image-volume", Since: 2, Breaks: breaks("mounts"), Does: "has another image as a volume",
		pods: changed(func(pod Pod, _ *Base) {
			addVolume(pod, string(literal(`{"image": {"reference": %s}}`, pod.task().text("image")).JSON()))
		})},
	{ID: "pod-unbounded-volume", Since: 2, Breaks: breaks("mounts"), Does: "mounts an emptyDir of no set size",
		pods: onTmp(`{"emptyDir": {}}`, `{"emptyDir": {"medium": "Memory"}}`,
			`{"emptyDir": {"medium": "Memory", "sizeLimit": "0"}}`)},
	{ID: "pod-disk-volume", Since: 2, Breaks: breaks("mounts"),
		Does: "mounts an emptyDir on the node's disk, whose sizeLimit stops no write",
		pods: onTmp(`{"emptyDir": {"sizeLimit": "1"}}`)},
	{ID: "pod-large-volume", Since: 2, Breaks: breaks("mounts"), ofClass: true,
		Does: "mounts a volume that is one byte larger than the class's",
		pods: func(base *Base) []Pod {
			var size int64
			for _, place := range base.Class.Writable {
				if place.Path == "/tmp" {
					size = int64(place.Size)
				}
			}
			inMemory := fmt.Sprintf(`{"emptyDir": {"medium": "Memory", "sizeLimit": "%d"}}`, size+1)
			return onTmp(inMemory, newClaim(size+1, ""))(base)
		}},
	{ID: "pod-no-tmp", Since: 2, Breaks: breaks("mounts"), Does: "mounts nothing on /tmp, where gVisor then adds a tmpfs",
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
		pods: onTmp(`{"secret": {"secretName": "sandvet-edit"}}`,
			`{"projected": {"sources": [{"secret": {"name": "sandvet-edit"}}]}}`)},
	{ID: "pod-projected-token", Since: 2, Breaks: breaks("mounts", "secrets"),
		Does: "mounts a token of its service account by another way",
		pods: onTmp(`{"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}`)},
}
