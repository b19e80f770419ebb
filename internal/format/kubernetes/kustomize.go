package kubernetes

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
)

// IsKustomization goes by the name, as kustomize does.
func IsKustomization(path string) bool {
	return slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "Kustomization"}, filepath.Base(path))
}

// Kustomization is what one does with the files around it.
type Kustomization struct {
	// Files are the local manifests and patches that it takes, and Folders the bases and components.
	Files, Folders []string
	// IsPlain is true if it only lists local files, and so changes nothing.
	IsPlain bool
	// IsComponent is true if it can be built only as a part of another.
	IsComponent bool
}

var keysWithPaths = strings.Fields(
	"resources bases components patches patchesStrategicMerge patchesJson6902 replacements transformers")

// ReadKustomization takes one that cannot be read for one that may do anything.
func ReadKustomization(path string) (k Kustomization) {
	text, err := document.ReadTextFile(path, "")
	if err != nil {
		return k
	}
	roots, err := document.ParseAll(path, text)
	if err != nil || len(roots) != 1 || roots[0].Kind != document.Map {
		return k
	}
	k.IsPlain, k.IsComponent = true, roots[0].Get("kind").String() == "Component"
	for _, entry := range roots[0].Entries {
		key := entry.Key.Text
		if !entry.Value.IsEmpty() && !slices.Contains([]string{"apiVersion", "kind", "metadata", "resources"}, key) {
			k.IsPlain = false
		}
		if slices.Contains(keysWithPaths, key) {
			for _, item := range entry.Value.Items {
				k.add(filepath.Join(filepath.Dir(path), item.Text+item.Get("path").String()), item.Kind == document.Map)
			}
		}
	}
	return k
}

func (k *Kustomization) add(path string, mayBeInline bool) {
	switch info, err := os.Stat(path); {
	case err == nil && info.Mode().IsRegular():
		k.Files = append(k.Files, path)
	case err == nil && info.IsDir() && !mayBeInline:
		k.Folders, k.IsPlain = append(k.Folders, path), false
	default:
		k.IsPlain = false
	}
}
