package kubernetes

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
)

func (f *podFixer) mounts(c container) {
	uses := c.Get("volumeMounts").Elements()
	mountsOn := func(target string) bool {
		return slices.ContainsFunc(uses, func(use *document.Node) bool {
			return path.Clean(use.Get("mountPath").String()) == target
		})
	}
	if f.Has(control.MountsTerminationLog) && !closedLog.MatchString(c.Get("terminationMessagePath").String()) &&
		!mountsOn("/root") {
		f.set(control.Mounts, c.at.To("terminationMessagePath"), "/root/termination-log")
	}
	if size := f.SizeFor("/tmp"); f.Has(control.MountsImplicitTmp) && !mountsOn("/tmp") && size > 0 &&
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
		for _, use := range uses {
			f.sizeVolume(use)
		}
	}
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
	if volume == nil || KindOfVolume(volume) != "emptyDir" || wanted == 0 ||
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

// limit gives one to each container that has none. With a class, those share what the others and the overhead leave.
// The API server refuses a limit below its request.
func (f *podFixer) limit(id control.ID) {
	resource := id.String()
	if !f.LacksLimit(id) || f.spec.Get("resources", "limits", resource).IsSet() {
		return
	}
	scale, unit, whole := 1.0, int64(spec.MiB), int64(f.Values().Limits.Memory)
	text := func(amount int64) string { return format.Size(spec.Size(amount), "Mi") }
	if id == control.CPU {
		scale, unit, whole = 1000, 1, f.Values().Limits.Quota()*1000/spec.CPUPeriod
		text = func(amount int64) string { return fmt.Sprintf(`"%g"`, float64(amount)/scale) }
	}
	all := slices.DeleteFunc(f.eachContainer(), func(c container) bool { return c.list == "ephemeralContainers" })
	limitOf := func(c container) int64 { return f.quantity(c.Get("resources", "limits", resource), scale) }
	// How to divide too much among several is a decision.
	without := slices.DeleteFunc(slices.Clone(all), func(c container) bool { return limitOf(c) > 0 && len(all) > 1 })
	share := whole
	if f.Class != nil && len(without) > 0 {
		whole -= f.cluster.overhead(f.spec.Get("runtimeClassName").String(), resource, scale)
		for _, c := range all {
			if len(all) > 1 {
				whole -= limitOf(c)
			}
		}
		share = whole / int64(len(without))
		if len(without) > 1 {
			share -= share % unit
		}
	}
	for _, c := range without {
		requested := f.quantity(c.Get("resources", "requests", resource), scale)
		if share > 0 && (requested <= share || f.Class == nil) {
			f.set(id, c.at.To("resources", "limits", resource), text(max(share, requested)))
		}
	}
}

const noNetworkLabel = "sandvet-network"

// network closes it only where nothing says that the Pod is meant to have one.
func (f *podFixer) network() {
	if !f.MayAdd(control.Network) ||
		f.Has(control.NetworkRule, control.NetworkHost, control.NetworkProbe, control.Unmodelled.Of(control.Network)) {
		return
	}
	// With a label of its own, the policy takes no other Pod's network away.
	if !f.Has(control.NetworkAttached) || f.file.IsJSON() || f.metadata.Get("labels", noNetworkLabel) != nil {
		return
	}
	isLabelled := f.file.Set(f.atMetadata.To("labels", noNetworkLabel), "none")
	if !isLabelled {
		return
	}
	name := strings.TrimSuffix(f.owner.name(), "-") + "-no-network"
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		name = "no-network"
	}
	metadata := "name: " + name
	if namespace := f.owner.namespace(); namespace != "" {
		metadata += "\n  namespace: " + document.Quote(namespace)
	}
	f.file.Below += fmt.Sprintf(noNetworkPolicy, metadata)
}

const noNetworkPolicy = `---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  %s
spec:
  podSelector:
    matchLabels:
      ` + noNetworkLabel + `: none
  policyTypes: [Ingress, Egress]
`
