package kubernetes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// describesOthers matches the kinds whose containers are patterns, patches or examples, and whose images are disks.
var describesOthers = regexp.MustCompile(`^(Secret|Event|PersistentVolume)$|kyverno\.io/|gatekeeper\.sh/|` +
	`^(admissionregistration|apiextensions|storage|kustomize\.config)\.k8s\.io/|^(skaffold|backstage\.io)/|` +
	`^(source|image)\.toolkit\.fluxcd\.io/`)

// installsOthers matches the kinds that have a controller render and apply something from elsewhere.
var installsOthers = regexp.MustCompile(`^(helm\.toolkit\.fluxcd\.io/HelmRelease|helm\.cattle\.io/HelmChart|` +
	`kustomize\.toolkit\.fluxcd\.io/Kustomization|argoproj\.io/Application(Set)?)$`)

var manifestText = regexp.MustCompile(`(?m)^[\s-]*"?containers"?:[\s\S]*\bimage"?:|` +
	`^\s*(sudo |exec )?(docker|podman|nerdctl) run\s`)

// contents is what a kind that we do not model holds.
type contents struct {
	// templates have a Pod's spec. containers are those that stand outside any, and texts hold a launch as a string.
	templates, containers, texts []*document.Node
}

func (c *contents) search(node *document.Node) {
	switch image := node.Get("image"); {
	case slices.ContainsFunc(node.Get("spec", "containers").Elements(), hasImage):
		c.templates = append(c.templates, node)
		return
	case hasImage(node), format.FirstSet(image.Get("repository"), image.Get("name"), node.Get("imageName"),
		node.Get("securityContext"), node.Get("resolver")) != nil:
		c.containers = append(c.containers, node)
	case strings.Contains(node.Text, "\n") && manifestText.MatchString(node.Text):
		c.texts = append(c.texts, node)
	}
	for _, item := range node.Items {
		c.search(item)
	}
	for _, entry := range node.Entries {
		if entry.Key.Text != "metadata" && entry.Key.Text != "status" {
			c.search(entry.Value)
		}
	}
}

func (o object) contents() (found contents) {
	if !describesOthers.MatchString(o.groupKind()) {
		found.search(o.Node)
	}
	if o.groupKind() == "ConfigMap" { // a key called image is only a setting
		found.containers = nil
	}
	return found
}

const fixPods = "check the Pods that it makes: `kubectl get pod NAME -o yaml | sandvet check -`"

// unread returns the launch in an object that has no Pod template for it, or nil.
func (o object) unread(found contents) *format.Workload {
	name := o.kind + "/" + o.name()
	switch {
	case installsOthers.MatchString(o.groupKind()):
		return format.Unread(name, format.Kubernetes, o.Position, "its controller installs what is written elsewhere",
			"render that with the same values, and pipe it to `sandvet check -`")
	case len(found.containers) > 0:
		workload := format.Unread(name, format.Kubernetes, o.Position, "", "")
		workload.Build = func(*format.Context) []*format.Draft {
			return o.looseContainers(found.containers, &format.Doubt{
				Position: o.Position, Fix: fixPods, Keeps: isWrittenOut,
				Message: "sandvet does not know what Pod the controller of " + o.kind + " puts this container in",
			})
		}
		return workload
	case len(found.texts) > 0:
		return format.Unread(name, format.Kubernetes, found.texts[0].Position,
			"this text is a launch for another program to make", fixPods)
	default:
		return nil
	}
}

// writtenOut lists what a container can be seen to ask for, whatever Pod it is put in.
var writtenOut = []control.Rule{
	control.CapabilitiesPrivileged, control.CapabilitiesAdded, control.CapabilitiesDevice, control.UserRootUser,
	control.UserRootGroup, control.SecretsReferenced, control.SecretsUndeclared, control.NetworkPort,
	control.SocketsAddress,
}

func isWrittenOut(rule control.Rule, _ verdict.Finding) bool {
	return slices.Contains(writtenOut, rule)
}

func (o object) looseContainers(containers []*document.Node, doubt *format.Doubt) []*format.Draft {
	p := &pod{owner: o, containers: containers[:min(len(containers), mostContainers)], knownKind: true}
	drafts := p.build(&format.Context{}, &Cluster{})
	for _, each := range drafts {
		each.Doubt = doubt
		if each.Name == "" {
			each.Name = fmt.Sprint("on line ", each.Home.Line)
		}
	}
	return drafts
}
