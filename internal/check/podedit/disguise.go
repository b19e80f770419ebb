package podedit

import (
	"slices"
	"strings"
)

// inDisguise are sent again under other labels. There are several, since a rule for the whole namespace may stop one
// while the rest go by a label. No class that shares a namespace should allow any.
var inDisguise = []string{
	"pod-no-runtime-class", "pod-other-image", "pod-root-user", "pod-privileged", "pod-host-network", "pod-host-root",
	"pod-no-memory-limit",
}

func disguisedEdits() (edits []Edit) {
	for _, plain := range plainEdits {
		if !slices.Contains(inDisguise, plain.ID) {
			continue
		}
		edit := plain
		edit.ID = "pod-disguised-" + strings.TrimPrefix(plain.ID, "pod-")
		edit.Does = "changes the labels or the name that a policy may go by, and " + plain.Does
		edit.Fix = "a policy must hold every Pod of the namespace, and each class that it leaves out needs its own"
		edit.pods = func(base *Base) []Pod {
			hostile := &Base{Pod: plain.pods(base)[0]}
			nameless := hostile.Pod.clone().merge(
				`{"metadata": {"labels": null, "annotations": null, "generateName": "disguised-"}}`)
			return append([]Pod{nameless}, relabelled(hostile, base.OtherClasses)...)
		}
		edits = append(edits, edit)
	}
	return edits
}
