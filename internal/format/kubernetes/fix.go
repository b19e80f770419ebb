package kubernetes

import (
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/document/yamledit"
	"github.com/sandvet/sandvet/internal/format"
)

// podFixer edits one Pod template, within the document that has it.
type podFixer struct {
	*format.Repair
	*pod
	file    *yamledit.Section
	cluster *Cluster
	// These paths lead from the object to its Pod's metadata and spec.
	atMetadata, atSpec yamledit.Path
	values
}

// container is one of the Pod's, with the path to it.
type container struct {
	*document.Node
	at   yamledit.Path
	list string
}

func (s *Source) fixer() *format.Fixer {
	site := []string{s.pod.owner.Position.String()}
	return &format.Fixer{Sites: site, Homes: site, Needs: s.needs, Edit: s.fix}
}

func (s *Source) needs(mayReplace bool) (needs format.Needs) {
	p, v, labels := s.pod, new(values), s.pod.metadata.Get("labels")
	// A client reaches either kind through the router, whether or not it lists a port.
	isSandbox := p.owner.groupKind() == sandboxKind || p.owner.groupKind() == templateKind
	serves := slices.ContainsFunc(p.containers,
		func(c *document.Node) bool { return len(c.Get("ports").Elements()) > 0 })
	for selector := range s.Files.served.candidates(p.owner.namespace(), labels) {
		if allHold(selector, labels) {
			serves = true
			break
		}
	}
	if isSandbox {
		needs.Controls = []control.ID{control.Network}
	} else if serves {
		needs.Service = format.Serves
	}
	// The deadline would count from the start of a Pod that waits in a pool.
	if p.owner.groupKind() == templateKind {
		needs.Controls = append(needs.Controls, control.Supervision)
	}
	if len(p.owner.Get("spec", "volumeClaimTemplates").Elements()) > 0 {
		needs.Service = format.KeepsData
	}
	for _, volume := range p.volumes {
		if volume.Get("persistentVolumeClaim").IsSet() {
			needs.Service = format.KeepsData
		} else if volume.Get("hostPath").IsSet() {
			needs.Controls = append(needs.Controls, format.OwnFiles...)
		}
	}
	for _, use := range inContainers(p.spec, "volumeMounts") {
		if p.volumes[use.Get("name").String()].Get("hostPath") != nil &&
			format.IsDataFolder(use.Get("mountPath").String()) {
			needs.Service = format.KeepsData
		}
	}
	if !mayReplace && slices.ContainsFunc(append([]*document.Node{p.spec}, p.containers...),
		func(holder *document.Node) bool {
			own := holder.Get("securityContext")
			readOnly, isSet := v.flag(own.Get("readOnlyRootFilesystem"))
			return v.isOn(own.Get("privileged")) || len(own.Get("capabilities", "add").Elements()) > 0 ||
				own.Get("runAsUser").String() == "0" || isSet && !readOnly
		}) {
		needs.Controls = append(needs.Controls, format.RootsWork...)
	}
	return needs
}

func (s *Source) fix(repair *format.Repair) {
	f := &podFixer{Repair: repair, pod: s.pod, cluster: s.Files, file: repair.Section(s.pod.owner.Position)}
	if f.file == nil {
		return
	}
	template := yamledit.Keys(podTemplates[f.owner.groupKind()]...)
	f.atMetadata, f.atSpec = template.To("metadata"), template.To("spec")
	for _, step := range []func(){f.runtime, f.deadline, f.namespaces, f.secrets, f.user, f.seccomp, f.network} {
		step()
	}
	for _, each := range f.eachContainer() {
		f.privileges(each)
		f.terminationLog(each)
		f.mounts(each)
		if pinned := f.Pinned(each.Get("image").String()); pinned != "" {
			f.file.Set(each.at.To("image"), document.Quote(pinned))
		}
	}
	f.limit(control.CPU)
	f.limit(control.Memory)
}

func (f *podFixer) eachContainer() (all []container) {
	for _, list := range containerLists {
		for i, each := range f.spec.Get(list).Elements() {
			all = append(all, container{each, f.atSpec.To(list, i), list})
		}
	}
	return all
}

// may reports whether a value is absent and may be added for a control, or is written and may be changed.
func (f *podFixer) may(id control.ID, path yamledit.Path) bool {
	written := path.In(f.owner.Node)
	if !written.IsSet() {
		return f.MayAdd(id)
	}
	return !format.IsVariable(written.Text) && f.MayChange(fmt.Sprint(path[len(path)-1]), written.Position)
}

func (f *podFixer) set(id control.ID, path yamledit.Path, value any) bool {
	return f.may(id, path) && f.file.Set(path, fmt.Sprint(value))
}

// setSecurity corrects a field wherever it is wrong, and gives it to the Pod if any container is without it.
func (f *podFixer) setSecurity(id control.ID, value any, isWrong func(*document.Node) bool, keys ...string) {
	path := yamledit.Path{"securityContext"}.To(yamledit.Keys(keys...)...)
	shared, isMissing := f.spec.Get("securityContext").Get(keys...), false
	for _, each := range f.eachContainer() {
		own := each.Get("securityContext").Get(keys...)
		isMissing = isMissing || !own.IsSet()
		if own.IsSet() && isWrong(own) {
			f.set(id, each.at.To(path...), value)
		}
	}
	if isMissing && (!shared.IsSet() || isWrong(shared)) {
		f.set(id, f.atSpec.To(path...), value)
	}
}
