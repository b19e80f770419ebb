package kubernetes

import (
	"fmt"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/document/yamledit"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// podFixer edits one Pod template, within the document that has it.
type podFixer struct {
	*format.Repair
	*pod
	file    *format.EditedDocument
	cluster *Cluster
	// These paths lead to the object, and to its Pod's metadata and spec.
	atOwner, atMetadata, atSpec yamledit.Path
	values
}

// container is one of the Pod's, with the path to it.
type container struct {
	*document.Node
	at   yamledit.Path
	list string
}

func (s *Source) fix(repair *format.Repair) {
	f := &podFixer{Repair: repair, pod: s.pod(), cluster: s.Files}
	f.file = repair.Document(f.owner.Position)
	if f.file == nil {
		return
	}
	var found bool
	f.atOwner, found = pathToObject(f.file.Root, f.owner.Position)
	if !found {
		return
	}
	template := f.atOwner
	for _, key := range podTemplates[f.owner.groupKind()] {
		template = template.To(key)
	}
	f.atMetadata, f.atSpec = template.To("metadata"), template.To("spec")
	for _, step := range []func(){f.runtime, f.deadline, f.isolation, f.user, f.seccomp, f.network} {
		step()
	}
	for _, each := range f.eachContainer() {
		f.privileges(each)
		f.mounts(each)
		if pinned := f.Pinned(each.Get("image").String()); pinned != "" {
			f.file.Set(each.at.To("image"), document.Quote(pinned))
		}
	}
	f.limit("cpu")
	f.limit("memory")
}

// pathToObject looks inside lists of objects.
func pathToObject(root *document.Node, at verdict.Position) (yamledit.Path, bool) {
	if root.Position == at {
		return yamledit.Path{}, true
	}
	for i, item := range root.Get("items").Elements() {
		if within, found := pathToObject(item, at); found {
			return yamledit.Path{"items", i}.To(within...), true
		}
	}
	return nil, false
}

func (f *podFixer) eachContainer() (all []container) {
	for _, list := range containerLists {
		for i, each := range f.spec.Get(list).Elements() {
			all = append(all, container{each, f.atSpec.To(list, i), list})
		}
	}
	return all
}

func (f *podFixer) setInSpec(value any, keys ...any) {
	f.file.Set(f.atSpec.To(keys...), fmt.Sprint(value))
}

func (f *podFixer) runtime() {
	name := f.spec.Get("runtimeClassName").String()
	if f.Has("runtime/not-gvisor", "fallback/allowed") && format.IsOrdinaryRuntime(name) ||
		f.Has("runtime/other-class") && format.NamesGVisor(name) {
		f.setInSpec(RuntimeClassOf(f.Values()), "runtimeClassName")
	}
}

func (f *podFixer) deadline() {
	if !f.LacksLimit("supervision") || slices.Contains(restartsItsPods, f.owner.groupKind()) {
		return
	}
	wall := int64(max(time.Duration(f.Values().Limits.Wall).Seconds(), 1))
	if given := f.integer(f.spec.Get("activeDeadlineSeconds")); given <= 0 || given > wall {
		f.setInSpec(wall, "activeDeadlineSeconds")
	}
	grace := f.spec.Get("terminationGracePeriodSeconds")
	if f.Class != nil && (!grace.IsSet() || f.integer(grace) > ShortestGrace) {
		f.setInSpec(ShortestGrace, "terminationGracePeriodSeconds")
	}
}

func (f *podFixer) isolation() {
	for _, field := range []string{"hostPID", "hostIPC", "shareProcessNamespace"} {
		if f.Has("namespaces/shared") && f.isOn(f.spec.Get(field)) {
			f.setInSpec(false, field)
		}
	}
	// A Pod that names its account, or asks for the token, means to use it.
	if f.Has("secrets/token") && format.FirstSet(f.spec.Get("automountServiceAccountToken"),
		f.spec.Get("serviceAccountName"), f.spec.Get("serviceAccount")) == nil {
		f.setInSpec(false, "automountServiceAccountToken")
	}
	if f.Has("secrets/service-links") {
		f.setInSpec(false, "enableServiceLinks")
	}
}

// setSecurity corrects a field wherever it is wrong, and gives it to the Pod if any container is without it.
func (f *podFixer) setSecurity(value any, isWrong func(*document.Node) bool, keys ...string) {
	path := yamledit.Path{"securityContext"}
	for _, key := range keys {
		path = path.To(key)
	}
	shared, isMissing := f.spec.Get("securityContext").Get(keys...), false
	for _, each := range f.eachContainer() {
		own := each.Get("securityContext").Get(keys...)
		isMissing = isMissing || !own.IsSet()
		if own.IsSet() && isWrong(own) {
			f.file.Set(each.at.To(path...), fmt.Sprint(value))
		}
	}
	if isMissing && (!shared.IsSet() || isWrong(shared)) {
		f.setInSpec(value, path...)
	}
}

func (f *podFixer) user() {
	if !f.Has("user") {
		return
	}
	isRoot := func(id *document.Node) bool { return f.integer(id) == 0 }
	gid := int64(f.Values().GID)
	given := format.FirstSet(f.spec.Get("securityContext", "runAsUser"),
		f.containers[0].Get("securityContext", "runAsUser"))
	if f.Class == nil && !isRoot(given) {
		gid = f.integer(given)
	}
	f.setSecurity(f.Values().UID, isRoot, "runAsUser")
	f.setSecurity(gid, isRoot, "runAsGroup")
}

func (f *podFixer) seccomp() {
	if f.Has("seccomp/unconfined") {
		isUnconfined := func(kind *document.Node) bool { return kind.Text == "Unconfined" }
		f.setSecurity("RuntimeDefault", isUnconfined, "seccompProfile", "type")
	}
}

func (f *podFixer) privileges(c container) {
	own, at := c.Get("securityContext"), c.at.To("securityContext")
	// The API server takes such a mount only in a privileged container.
	if format.Named(c.Get("volumeMounts").Elements(), "Bidirectional", "mountPropagation") != nil {
		return
	}
	mayEscalate := f.isOn(own.Get("privileged"))
	if mayEscalate && f.Has("capabilities/privileged") {
		mayEscalate = !f.file.Set(at.To("privileged"), "false")
	}
	isAll := func(name *document.Node) bool { return name.Text == "ALL" || name.Text == "all" }
	if f.Has("capabilities/defaults") && !slices.ContainsFunc(own.Get("capabilities", "drop").Elements(), isAll) {
		f.file.Append(at.To("capabilities", "drop"), "ALL")
	}
	if len(own.Get("capabilities", "add").Elements()) > 0 {
		mayEscalate = !f.Has("capabilities/added") || !f.file.Remove(at.To("capabilities", "add")) || mayEscalate
	}
	// It also refuses this beside either of those.
	if escalates, isSet := f.flag(own.Get("allowPrivilegeEscalation")); f.Has("no-new-privileges/unset") &&
		(escalates || !isSet) && !mayEscalate {
		f.file.Set(at.To("allowPrivilegeEscalation"), "false")
	}
	if f.Has("rootfs/writable") && !f.isOn(own.Get("readOnlyRootFilesystem")) {
		f.file.Set(at.To("readOnlyRootFilesystem"), "true")
	}
}
