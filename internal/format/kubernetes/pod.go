package kubernetes

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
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

func hasImage(container *document.Node) bool { return container.Get("image").String() != "" }

const fixPatch = "check what it is applied to: `kubectl kustomize DIR | sandvet check -`"

// validate builds the specs once with no context, which finds every value that has the wrong form.
func (p *pod) validate() error {
	var v values
	for _, list := range containerLists {
		v.list(p.spec.Get(list))
	}
	owner := p.owner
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
	d.Home, d.Image = container.Position, container.Get("image").String()
	return podDraft{d, p, container, v, context, cluster, context.ImageConfig(d.Image)}.fill()
}

// podDraft applies Kubernetes' rules and defaults to one container.
type podDraft struct {
	*format.Draft
	pod       *pod
	container *document.Node
	*values
	context *format.Context
	cluster *Cluster
	// image is the image's config, or nil where it is not known.
	image *document.Node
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
