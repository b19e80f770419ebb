package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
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
	// volumes has each by its name, and mounted the names that a container mounts.
	volumes map[string]*document.Node
	mounted map[string]bool
}

var containerLists = []string{"containers", "initContainers", "ephemeralContainers"}

func newPod(owner object, template *document.Node, knownKind bool) *pod {
	p := &pod{owner: owner, metadata: template.Get("metadata"), spec: template.Get("spec"), knownKind: knownKind}
	for _, list := range containerLists {
		p.containers = append(p.containers, new(values).list(p.spec.Get(list))...)
	}
	p.volumes, p.mounted = map[string]*document.Node{}, map[string]bool{}
	for _, volume := range slices.Backward(p.spec.Get("volumes").Elements()) {
		p.volumes[volume.Get("name").String()] = volume
	}
	for _, container := range p.containers {
		for _, use := range container.Get("volumeMounts").Elements() {
			p.mounted[use.Get("name").String()] = true
		}
	}
	return p
}

// mostContainers is the limit for one Pod, each of whose containers is checked against all the others.
const mostContainers = 100

func (p *pod) countSettings() (count int) {
	for _, holder := range append([]*document.Node{p.spec}, p.containers...) {
		for _, entry := range holder.Fields() {
			count += len(entry.Value.Items)
		}
	}
	return count
}

const fixPatch = "check what it is applied to: `kubectl kustomize DIR | sandvet check -`"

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
	case len(p.containers) > mostContainers:
		return owner.Errorf("split it", "this Pod is past the limit of %d containers", mostContainers)
	case p.countSettings() > format.MostSettings:
		return format.TooManySettings(owner.Position)
	case len(p.spec.Get("containers").Elements()) == 0:
		return format.Incomplete{
			Err: owner.Errorf(fixPatch, "%s/%s has no containers, so it is only a patch", owner.kind, owner.name()),
		}
	case !slices.ContainsFunc(p.containers, hasImage):
		return format.Incomplete{Err: owner.Errorf(fixPatch,
			"no container of %s/%s has an image, so it is only a patch",
			owner.kind, owner.name())}
	}
	for _, container := range p.containers {
		image := container.Get("image")
		if text := image.String() + " " + owner.name(); strings.Contains(text, "{{") && HelmAction.MatchString(text) {
			return UnrenderedHelm(positionIn(image, container))
		}
		p.draft(container, &v, &format.Context{}, &Cluster{})
	}
	return v.err
}

func (p *pod) build(context *format.Context, cluster *Cluster) (drafts []*format.Draft) {
	for _, container := range p.containers {
		drafts = append(drafts, p.draft(container, &values{}, context, cluster))
	}
	return drafts
}

func (p *pod) draft(container *document.Node, v *values, context *format.Context, cluster *Cluster) *format.Draft {
	d := format.NewDraft(container.Get("name").String(), p.owner.Position)
	d.Home = container.Position
	return podDraft{d, p, container, v, context, cluster}.fill()
}

// podDraft applies Kubernetes' rules and defaults to one container.
type podDraft struct {
	*format.Draft
	pod       *pod
	container *document.Node
	*values
	context *format.Context
	cluster *Cluster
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
	return format.FirstSet(own, d.pod.spec.Get("securityContext", field))
}

func (d podDraft) fill() *format.Draft {
	d.Image = d.container.Get("image").String()
	d.Place("/image", positionIn(d.container.Get("image")))
	for _, step := range []func(){
		d.runtime, d.user, d.privileges, d.seccomp, d.namespaces, d.network, d.mounts, d.terminationLog, d.environment,
		d.token, d.limits, d.deadline, d.claims, d.hooks,
	} {
		step()
	}
	d.checkFields(d.pod.spec, podFields, "a Pod's spec")
	d.checkFields(d.section(d.pod.spec.Get("securityContext")), podSecurityFields, "the Pod's own securityContext")
	d.checkFields(d.section(d.container), containerFields, "a container")
	d.checkFields(d.section(d.container.Get("securityContext")), containerSecurityFields,
		"a container's securityContext")
	return d.Finish()
}

func (d podDraft) user() {
	user := &d.OCI.Process.User
	id := func(node *document.Node) uint32 {
		id, _ := format.ParseID(fmt.Sprint(d.integer(node)))
		return id
	}
	uid, gid := d.security("runAsUser"), d.security("runAsGroup")
	user.UID, user.GID = format.UnknownID, format.UnknownID
	d.Place(format.UserField+"/uid", positionIn(uid))
	d.Place(format.UserField+"/gid", positionIn(gid))
	image := d.context.ImageConfig(d.Image)
	imageUser, imageGroup, _ := strings.Cut(image.Get("User").String(), ":")
	imageUID, uidKnown := format.ParseID(cmp.Or(imageUser, "root"))
	imageGID, gidKnown := format.ParseID(imageGroup)
	switch {
	case uid != nil:
		user.UID = id(uid)
	case image != nil && uidKnown:
		user.UID = imageUID
	default:
		d.NotShown(control.UserNamed, positionIn(d.security("runAsNonRoot")),
			"with no runAsUser, the image decides who the task is")
	}
	switch {
	case gid != nil:
		user.GID = id(gid)
	case uid == nil && gidKnown:
		user.GID = imageGID
	case uid == nil && image == nil, user.UID == 0:
	default:
		d.NotShown(control.UserNamed, positionIn(uid),
			"with no runAsGroup the task gets the image's group for that uid, which is often 0")
		d.Refix("write `runAsGroup` in the securityContext, with a gid that is not 0", control.UserNamed)
	}
	shared := d.pod.spec.Get("securityContext")
	for _, group := range append(slices.Clone(d.list(shared.Get("supplementalGroups"))), shared.Get("fsGroup")) {
		if group.IsSet() {
			format.AppendAt(d.Draft, format.UserField+"/additionalGids", &user.AdditionalGids, id(group),
				group.Position)
		}
	}
	if shared.Get("supplementalGroupsPolicy").String() != "Strict" {
		d.Note(control.User,
			"without `supplementalGroupsPolicy: Strict`, the image's /etc/group can add groups, even 0")
	}
}

func (d podDraft) privileges() {
	for _, field := range []string{format.CapsField, format.ReadOnlyField, format.EscalateField} {
		d.Place(field, positionIn(d.container.Get("securityContext")))
	}
	if privileged := d.security("privileged"); d.isOn(privileged) {
		d.SetPrivileged(privileged.Position)
	}
	// containerd ignores a name that starts with CAP_, and CRI-O does not: so it drops nothing, and may add.
	var added, dropped []format.Option
	for _, name := range d.list(d.section(d.security("capabilities")).Get("add")) {
		added = append(added, format.NewOption("add", strings.TrimPrefix(strings.ToUpper(name.Text), "CAP_"),
			name.Position))
	}
	for _, name := range d.list(d.security("capabilities").Get("drop")) {
		dropped = append(dropped, format.NewOption("drop", strings.ToUpper(name.Text), name.Position))
	}
	d.SetCapabilities(added, dropped)

	escalates, isSet := d.flag(d.security("allowPrivilegeEscalation"))
	d.OCI.Process.NoNewPrivileges = isSet && !escalates
	d.OCI.Root.Readonly = d.isOn(d.security("readOnlyRootFilesystem"))
	d.Place(format.EscalateField, positionIn(d.security("allowPrivilegeEscalation")))
	d.Place(format.ReadOnlyField, positionIn(d.security("readOnlyRootFilesystem")))

	if profile := d.security("appArmorProfile").Get("type"); profile.IsSet() && profile.Text != "RuntimeDefault" {
		d.Unmodelled(control.Capabilities, "appArmorProfile", profile.Position)
	}
	for _, keys := range [][2]string{{"seLinuxOptions", "type"}, {"windowsOptions", "hostProcess"}} {
		if option := d.security(keys[0]).Get(keys[1]); !option.IsZero() {
			// The second name is the one that released waivers match.
			d.Unmodelled(control.Capabilities, keys[0], option.Position, "this option of the securityContext")
		}
	}
	d.devices()
}

func (d podDraft) devices() {
	for _, device := range d.list(d.container.Get("volumeDevices")) {
		d.AddDevice(device.Get("devicePath").String(), device.Position)
	}
	for _, claim := range d.list(d.container.Get("resources", "claims")) {
		d.AddDevice("of the claim "+claim.Get("name").String(), claim.Position)
	}
	// A resource with a vendor's prefix, such as nvidia.com/gpu, is handed out by a device plugin.
	for _, limit := range d.container.Get("resources", "limits").Fields() {
		if strings.Contains(limit.Key.Text, "/") && !limit.Value.IsZero() {
			d.AddDevice(limit.Key.Text, limit.Key.Position)
		}
	}
}

func (d podDraft) seccomp() {
	kind := d.security("seccompProfile").Get("type")
	if !d.Privileged {
		d.Place(format.SeccompField, cmp.Or(positionIn(kind), d.atPod("securityContext")))
	}
	switch {
	case kind.String() == "RuntimeDefault", kind == nil && d.cluster.everyKubelet("seccompDefault"):
		d.OCI.Linux.Seccomp = format.EngineSeccomp
	case kind.String() == "Localhost":
		d.OCI.Linux.Seccomp = format.EngineSeccomp
		d.NotShown(control.Unread.Of(control.Seccomp), kind.Position,
			"this seccomp profile is a file on the node, which cannot be read from here")
	}
}

func (d podDraft) namespaces() {
	for _, shared := range []struct {
		field string
		kind  specs.LinuxNamespaceType
	}{{"hostPID", specs.PIDNamespace}, {"hostIPC", specs.IPCNamespace}, {"hostNetwork", specs.NetworkNamespace}} {
		if d.isOn(d.pod.spec.Get(shared.field)) {
			d.ShareNamespace(shared.kind, "the host's", shared.field, d.atPod(shared.field))
		}
	}
	if d.isOn(d.pod.spec.Get("shareProcessNamespace")) {
		d.Add(control.NamespacesShared, verdict.Finding{
			Result: verdict.Fail, Position: d.atPod("shareProcessNamespace"), About: []string{"shareProcessNamespace"},
			Message: "the task shares its pid namespace with the Pod's other containers",
			Fix:     "remove `shareProcessNamespace`",
		})
	}
	for _, sysctl := range d.list(d.pod.spec.Get("securityContext", "sysctls")) {
		d.AddSysctl(sysctl.Get("name").String(), sysctl.Position)
	}
	if mount := d.security("procMount"); mount.IsSet() && mount.Text != "Default" {
		d.Unmodelled(control.Namespaces, "procMount", mount.Position)
	}
}

func (d podDraft) environment() {
	for _, variable := range d.list(d.container.Get("env")) {
		name, from := variable.Get("name").String(), d.section(variable.Get("valueFrom"))
		switch {
		case !from.IsSet():
			d.AddVariable(name+"="+strings.ReplaceAll(variable.Get("value").String(), "$$", "$"), variable.Position)
		case format.FirstSet(from.Get("fieldRef"), from.Get("resourceFieldRef"), from.Get("configMapKeyRef")) != nil:
			d.AddVariable(name+"="+format.FromOutside, variable.Position) // no class can declare that value
		default:
			d.Fail(control.SecretsReferenced, variable.Position, name+" is read from a secret", name,
				from.Get("secretKeyRef", "name").String())
		}
	}
	for _, from := range d.list(d.container.Get("envFrom")) {
		name := format.FirstSet(from.Get("secretRef"), from.Get("configMapRef")).Get("name").String()
		d.Fail(control.SecretsReferenced, from.Position, "the task gets every variable in "+name, name)
	}
	if linked, isSet := d.flag(d.pod.spec.Get("enableServiceLinks")); linked || !isSet {
		const message = "the task gets variables with the address of each Service in its namespace"
		d.Note(control.Secrets, message) // with no class, any variable passes that is no credential
		d.AddFor(func(*spec.Class) bool { return true }, control.SecretsServiceLinks, verdict.Finding{
			Result: verdict.Fail, Position: d.atPod("enableServiceLinks"), Message: message,
			About: []string{"enableServiceLinks"},
		})
	}
}

func (p *pod) account() string {
	return cmp.Or(p.spec.Get("serviceAccountName").String(), p.spec.Get("serviceAccount").String(), "default")
}

func (d podDraft) token() {
	mounted, isSet := d.flag(d.pod.spec.Get("automountServiceAccountToken"))
	if !isSet {
		mounted = d.pod.owner.groupKind() != templateKind &&
			!d.cluster.withholdsToken(d.pod.owner.namespace(), d.pod.account(), d.pod.owner.Position.File)
	}
	if mounted || slices.ContainsFunc(d.pod.spec.Get("volumes").Elements(), isTokenVolume) {
		d.Fail(control.SecretsToken, d.atPod("automountServiceAccountToken"),
			"the task gets a service-account token for the cluster's API", "service-account-token")
	}
}
