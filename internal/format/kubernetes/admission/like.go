package admission

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
)

// inContainers returns the items of one list, from every container.
func inContainers(spec *document.Node, list string) (items []*document.Node) {
	for _, container := range slices.Concat(spec.Get("containers").Elements(), spec.Get("initContainers").Elements()) {
		items = append(items, container.Get(list).Elements()...)
	}
	return items
}

func anyOf(conditions []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(conditions))), " || ")
}

// likeVolumeAt keeps a waived ConfigMap from letting a disk or a CSI driver in on the same path.
func likeVolumeAt(spec *document.Node, names []string) string {
	var kinds []string
	for _, mount := range inContainers(spec, "volumeMounts") {
		volume := format.Named(spec.Get("volumes").Elements(), mount.Get("name").String(), "name")
		if volume == nil || mount.Get("mountPath").String() != names[len(names)-1] {
			continue
		}
		kind := quote(kubernetes.KindOfVolume(volume)) + " in v"
		if driver := volume.Get("csi", "driver"); driver != nil {
			kind += " && v.csi.driver == " + quote(driver.Text)
		}
		kinds = append(kinds, kind)
	}
	return anyOf(kinds)
}

// likeSecretVolume keeps a Secret to the paths that it is mounted on. A waived variable of that name is no volume.
func likeSecretVolume(spec *document.Node, names []string) string {
	var paths []string
	for _, mount := range inContainers(spec, "volumeMounts") {
		volume := format.Named(spec.Get("volumes").Elements(), mount.Get("name").String(), "name")
		if volume.Get("secret", "secretName").String() == names[0] {
			paths = append(paths, mount.Get("mountPath").String())
		}
	}
	if paths == nil {
		return ""
	}
	return everyMountOf("m.mountPath in " + list(paths))
}

// likeEnvFrom tells a ConfigMap from a Secret of the same name.
func likeEnvFrom(spec *document.Node, names []string) string {
	var kinds []string
	for _, from := range inContainers(spec, "envFrom") {
		for _, kind := range []string{"configMapRef", "secretRef"} {
			if from.Get(kind, "name").String() == names[0] {
				kinds = append(kinds, "has(e."+kind+")")
			}
		}
	}
	return anyOf(kinds)
}
