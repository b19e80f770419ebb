package platform

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// pod is one Pod template, within the object that owns it.
type pod struct {
	owner          object
	metadata, spec *document.Node
	containers     []*document.Node
	// knownKind is false for a kind whose controller may do anything with the template.
	knownKind bool
}

var containerLists = []string{"containers", "initContainers", "ephemeralContainers"}

func newPod(owner object, template *document.Node, knownKind bool) *pod {
	p := &pod{owner: owner, metadata: template.Get("metadata"), spec: template.Get("spec"), knownKind: knownKind}
	for _, list := range containerLists {
		p.containers = append(p.containers, new(values).list(p.spec.Get(list))...)
	}
	return p
}

// validate builds the specs once with no context, which finds every value that has the wrong form.
func (p *pod) validate() error {
	var v values
	for _, list := range containerLists {
		v.list(p.spec.Get(list))
	}
	owner := p.owner
	hasImage := func(container *document.Node) bool { return container.Get("image").String() != "" }
	switch {
	case v.err != nil:
		return v.err
	case len(p.spec.Get("containers").Elements()) == 0:
		return owner.Errorf("check what it is applied to: `kubectl kustomize DIR | sandvet check -`", "%s/%s has no containers, so it is only a patch", owner.kind, owner.name())
	case !slices.ContainsFunc(p.containers, hasImage):
		return owner.Errorf("check what it is applied to: `kubectl kustomize DIR | sandvet check -`", "no container of %s/%s has an image, so it is only a patch", owner.kind, owner.name())
	}
	for _, container := range p.containers {
		if image := container.Get("image"); helmAction.MatchString(image.String()) || helmAction.MatchString(owner.name()) {
			return unrenderedHelm(positionIn(image, container))
		}
		podDraft{newDraft("", container.Position), p, container, &v, &Context{}}.fill()
	}
	return v.err
}

func (p *pod) build(context *Context) (drafts []*draft) {
	for _, container := range p.containers {
		drafts = append(drafts, podDraft{newDraft(container.Get("name").String(), container.Position), p, container, &values{}, context}.fill())
	}
	return drafts
}

// podDraft applies Kubernetes' rules and defaults to one container.
type podDraft struct {
	*draft
	pod       *pod
	container *document.Node
	*values
	context *Context
}

// atPod is for a finding that is the same for every container: where a setting of the Pod is, or would go.
func (d podDraft) atPod(keys ...string) verdict.Position {
	return positionIn(d.pod.spec.Get(keys...), d.pod.spec)
}

// security returns a field of the container's securityContext, or else of the Pod's.
func (d podDraft) security(field string) *document.Node {
	own := d.container.Get("securityContext", field)
	if !slices.Contains(sharedSecurityFields, field) {
		return own
	}
	return firstSet(own, d.pod.spec.Get("securityContext", field))
}

func (d podDraft) fill() *draft {
	d.Remarks[len(d.Remarks)-1].Position = d.pod.owner.Position // evidence is the Pod's matter, not a container's
	d.Image = d.container.Get("image").String()
	d.place("/image", positionIn(d.container.Get("image")))
	for _, step := range []func(){d.runtime, d.user, d.privileges, d.seccomp, d.namespaces, d.network, d.mounts, d.environment, d.token, d.limits, d.deadline} {
		step()
	}
	d.checkFields(d.pod.spec, podFields, "a Pod's spec")
	d.checkFields(d.section(d.pod.spec.Get("securityContext")), podSecurityFields, "the Pod's own securityContext")
	d.checkFields(d.section(d.container), containerFields, "a container")
	d.checkFields(d.section(d.container.Get("securityContext")), containerSecurityFields, "a container's securityContext")
	return d.finish()
}

func (d podDraft) runtime() {
	name := d.pod.spec.Get("runtimeClassName").String()
	d.Runtime.Path = name
	d.place(runtimeField, d.atPod("runtimeClassName"))
	if d.Fallback = spec.FallbackRefuse; name == "" || isVariable(name) {
		d.fail("fallback/allowed", d.atPod("runtimeClassName"), "no RuntimeClass is named outright, so the task can get the node's default runtime")
	}
	d.bind(d.context.runtimeClass(name))
	for _, annotation := range d.pod.metadata.Get("annotations").Fields() {
		d.annotate(annotation.Key.Text, annotation.Value.Text, annotation.Key.Position)
	}
	if !d.pod.knownKind {
		d.unmodelled("capabilities", "what the controller of "+d.pod.owner.kind+" adds to its Pods", d.pod.owner.Position)
	}
}

func (d podDraft) user() {
	user := &d.OCI.Process.User
	id := func(node *document.Node) (id uint32) {
		setID(&id, fmt.Sprint(d.integer(node)))
		return id
	}
	uid, gid := d.security("runAsUser"), d.security("runAsGroup")
	user.UID, user.GID = unknownID, unknownID
	d.place(userField+"/uid", positionIn(uid))
	d.place(userField+"/gid", positionIn(gid))
	image := d.context.imageConfig(d.Image)
	imageUser, imageGroup, _ := strings.Cut(image.Get("User").String(), ":")
	if uid != nil {
		user.UID = id(uid)
	} else if image == nil || !setID(&user.UID, cmp.Or(imageUser, "root")) {
		d.notShown("user/named", positionIn(d.security("runAsNonRoot")), "with no runAsUser, the image decides who the task is")
	}
	switch {
	case gid != nil:
		user.GID = id(gid)
	case uid == nil && (image == nil || setID(&user.GID, imageGroup)), user.UID == 0:
	default:
		d.notShown("user/named", positionIn(uid), "with no runAsGroup the task gets the image's group for that uid, which is often 0")
	}
	shared := d.pod.spec.Get("securityContext")
	for _, group := range append(slices.Clone(d.list(shared.Get("supplementalGroups"))), shared.Get("fsGroup")) {
		if group.IsSet() {
			appendAt(d.draft, userField+"/additionalGids", &user.AdditionalGids, id(group), group.Position)
		}
	}
}

func (d podDraft) privileges() {
	for _, field := range []string{capsField, readOnlyField, escalateField} {
		d.place(field, positionIn(d.container.Get("securityContext")))
	}
	if privileged := d.security("privileged"); d.isOn(privileged) {
		d.setPrivileged(privileged.Position)
	}
	// containerd ignores a name that starts with CAP_, and CRI-O does not: so it drops nothing, and may add.
	var added, dropped []Option
	for _, name := range d.list(d.section(d.security("capabilities")).Get("add")) {
		added = append(added, Option{"add", strings.TrimPrefix(strings.ToUpper(name.Text), "CAP_"), name.Position})
	}
	for _, name := range d.list(d.security("capabilities").Get("drop")) {
		dropped = append(dropped, Option{"drop", strings.ToUpper(name.Text), name.Position})
	}
	d.setCapabilities(added, dropped)

	escalates, isSet := d.flag(d.security("allowPrivilegeEscalation"))
	d.OCI.Process.NoNewPrivileges, d.OCI.Root.Readonly = isSet && !escalates, d.isOn(d.security("readOnlyRootFilesystem"))
	d.place(escalateField, positionIn(d.security("allowPrivilegeEscalation")))
	d.place(readOnlyField, positionIn(d.security("readOnlyRootFilesystem")))

	if profile := d.security("appArmorProfile").Get("type"); profile.String() == "Unconfined" {
		d.unmodelled("capabilities", "appArmorProfile", profile.Position)
	}
	for _, option := range []*document.Node{d.security("seLinuxOptions").Get("type"), d.security("windowsOptions").Get("hostProcess")} {
		if !option.IsZero() {
			d.unmodelled("capabilities", "this option of the securityContext", option.Position)
		}
	}
	d.devices()
}

func (d podDraft) devices() {
	for _, device := range d.list(d.container.Get("volumeDevices")) {
		d.addDevice(device.Get("devicePath").String(), device.Position)
	}
	for _, claim := range d.list(d.container.Get("resources", "claims")) {
		d.addDevice("of the claim "+claim.Get("name").String(), claim.Position)
	}
	// A resource with a vendor's prefix, such as nvidia.com/gpu, is handed out by a device plugin.
	for _, limit := range d.container.Get("resources", "limits").Fields() {
		if strings.Contains(limit.Key.Text, "/") && !limit.Value.IsZero() {
			d.addDevice(limit.Key.Text, limit.Key.Position)
		} else if strings.HasPrefix(limit.Key.Text, "hugepages-") && !limit.Value.IsZero() {
			d.unmodelled("memory", limit.Key.Text, limit.Key.Position)
		}
	}
}

func (d podDraft) seccomp() {
	kind := d.security("seccompProfile").Get("type")
	if !d.Privileged {
		d.place(seccompField, cmp.Or(positionIn(kind), d.atPod("securityContext")))
	}
	switch {
	case kind.String() == "RuntimeDefault", kind == nil && d.context.cluster.everyKubelet("seccompDefault"):
		d.OCI.Linux.Seccomp = engineSeccomp
	case kind.String() == "Localhost":
		d.OCI.Linux.Seccomp = engineSeccomp
		d.notShown("seccomp/unread", kind.Position, "this seccomp profile is a file on the node, which cannot be read from here")
	}
}

func (d podDraft) namespaces() {
	for _, shared := range []struct {
		field string
		kind  specs.LinuxNamespaceType
	}{{"hostPID", specs.PIDNamespace}, {"hostIPC", specs.IPCNamespace}, {"hostNetwork", specs.NetworkNamespace}} {
		if d.isOn(d.pod.spec.Get(shared.field)) {
			d.shareNamespace(shared.kind, "the host's", d.atPod(shared.field))
		}
	}
	for _, sysctl := range d.list(d.pod.spec.Get("securityContext", "sysctls")) {
		d.addSysctl(sysctl.Get("name").String(), sysctl.Position)
	}
	if mount := d.security("procMount"); mount.IsSet() && mount.Text != "Default" {
		d.unmodelled("namespaces", "procMount", mount.Position)
	}
}

func (d podDraft) environment() {
	for _, variable := range d.list(d.container.Get("env")) {
		name, from := variable.Get("name").String(), d.section(variable.Get("valueFrom"))
		switch {
		case !from.IsSet():
			d.addVariable(name+"="+strings.ReplaceAll(variable.Get("value").String(), "$$", "$"), variable.Position)
		case firstSet(from.Get("fieldRef"), from.Get("resourceFieldRef"), from.Get("configMapKeyRef")) != nil:
			d.addVariable(name+"="+fromOutside, variable.Position) // no class can declare that value
		default:
			d.fail("secrets/referenced", variable.Position, name+" is read from a secret", name, from.Get("secretKeyRef", "name").String())
		}
	}
	for _, from := range d.list(d.container.Get("envFrom")) {
		name := firstSet(from.Get("secretRef"), from.Get("configMapRef")).Get("name").String()
		d.fail("secrets/referenced", from.Position, "the task gets every variable in "+name, name)
	}
}

func (d podDraft) token() {
	mounted, isSet := d.flag(d.pod.spec.Get("automountServiceAccountToken"))
	if !isSet {
		account := cmp.Or(d.pod.spec.Get("serviceAccountName").String(), d.pod.spec.Get("serviceAccount").String(), "default")
		mounted = d.pod.owner.groupKind() != templateKind && !d.context.cluster.withholdsToken(d.pod.owner.namespace(), account)
	}
	if mounted {
		d.fail("secrets/token", d.atPod("automountServiceAccountToken"), "the task gets a service-account token for the cluster's API", "service-account-token")
	}
}

func (d podDraft) deadline() {
	owner := d.pod.owner
	deadlines := []*document.Node{d.pod.spec.Get("activeDeadlineSeconds")}
	switch owner.groupKind() {
	case "batch/Job":
		deadlines = append(deadlines, owner.Get("spec", "activeDeadlineSeconds"))
	case "batch/CronJob":
		deadlines = append(deadlines, owner.Get("spec", "jobTemplate", "spec", "activeDeadlineSeconds"))
	}
	const year = 365 * 24 * 60 * 60
	d.place("/supervision", d.atPod())
	for _, deadline := range deadlines {
		wall := spec.Duration(time.Duration(min(d.integer(deadline), 100*year)) * time.Second)
		if wall > 0 && (d.Supervision.Wall == 0 || wall < d.Supervision.Wall) {
			d.Supervision.Wall = wall
			d.place("/supervision", deadline.Position)
		}
	}
	unsaid := []string{"/supervision/output", "/supervision/fileSize", "/supervision/artifacts"}
	// A time of day cannot be held against a class's wall time.
	if owner.groupKind() == sandboxKind && owner.Get("spec", "shutdownTime").String() != "" && d.Supervision.Wall == 0 {
		unsaid = []string{"/supervision"}
	}
	d.remark(verdict.Elsewhere, "supervision/elsewhere", d.atPod(), "Kubernetes has no budget for output, file size or artifacts").Replaces = unsaid
}
