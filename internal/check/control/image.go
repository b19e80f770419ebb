package control

import (
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	Image = ID{"image"}

	ImageUnpinned    = Image.rule("unpinned")
	ImageOtherImage  = Image.rule("other-image")
	ImageForeignRoot = Image.rule("foreign-root")
	ImageBuilt       = Image.rule("built")
	ImageChanged     = Image.rule("changed")
)

var image = Control{
	ID:       Image.name,
	Since:    1,
	Severity: 7.2,
	Passes:   "the image is pinned by digest, and is the class's image",
	Why:      "Whoever can push to a tag decides what runs under it, after the review.",
	Rules:    []AnyRule{ImageUnpinned, ImageOtherImage, ImageForeignRoot},
	Values: func(launch *spec.Spec) []Value {
		reference, _ := spec.SplitImage(launch.Image)
		return []Value{{"reference", reference}}
	},
	check: func(r *review) {
		switch _, digest := spec.SplitImage(r.spec.Image); {
		case digest == "":
			r.fail(ImageUnpinned, "/image", fmt.Sprintf("the image %q is not pinned by digest", r.spec.Image),
				"add @sha256: and its digest")
		case r.class != nil && !isClassImage(r.spec, r.class):
			r.fail(ImageOtherImage, "/image",
				fmt.Sprintf("the image is %s, not the class's %s", r.spec.Image, r.class.Image),
				"use the class's image")
		}
		if root := r.spec.OCI.Root; root != nil && root.Path != "rootfs" {
			r.fail(ImageForeignRoot, "/oci/root/path",
				fmt.Sprintf("the root is the host path %q, not the image", root.Path), `set it to "rootfs"`)
		}
	},
	Fixes: []Fix{
		onlyALauncherShows,
		{
			For:        rules(ImageUnpinned, ImageOtherImage),
			Docker:     "name it as `${image}`",
			Compose:    "write `image: ${image}`",
			Kubernetes: "write `image: ${image}`",
		},
		{For: rules(ImageBuilt), Files: "remove `build`, push the image, and write `image: ${image}`"},
		{For: rules(ImageForeignRoot), Files: "point root.path at the unpacked image"},
		{For: rules(ImageUnpinned), Profile: "run `sandvet lock`, and commit sandvet.lock"},
	},
}

// isClassImage goes by the digest alone where another launcher may get the same image from another place.
func isClassImage(launch *spec.Spec, class *spec.Class) bool {
	_, digest := spec.SplitImage(launch.Image)
	_, pinned := spec.SplitImage(class.Image)
	return launch.Image == class.Image ||
		launch.Foreign && (digest == pinned || slices.Contains(class.Manifests, digest))
}
