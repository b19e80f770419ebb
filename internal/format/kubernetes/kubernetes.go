// Package kubernetes reads and fixes manifests, and prints a class as a Pod or as an admission policy. Each pod_ file
// has one subject's reader, its fix and its CEL, which is written by hand so that it checks the reader. Start with
// Cluster, or with Admission.
package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// ObjectReader takes manifests. An object that is no workload may be added to the cluster.
func (c *Cluster) ObjectReader() format.Reader {
	matches := func(root *document.Node) bool {
		return root.Get("kind").String() != "" && root.Get("apiVersion").String() != ""
	}
	return format.Reader{Format: format.Kubernetes, Matches: matches,
		Read: func(file *format.File, root *document.Node) error {
			if key := root.Ambiguous(); key != nil {
				return key.Errorf("move << to the top of its map",
					"a merge key below also sets %s, and parsers disagree on which wins", key.Text)
			}
			return c.readObject(file, object{root, root.Get("kind").String(), root.Get("apiVersion").String()})
		}}
}

// object is one Kubernetes object. An item of a list may leave its kind and version to the list.
type object struct {
	*document.Node
	kind, apiVersion string
}

// groupKind is such as "apps/Deployment", or "Pod" for the core group.
func (o object) groupKind() string {
	return o.apiVersion[:strings.LastIndex(o.apiVersion, "/")+1] + o.kind
}

func (o object) name() string {
	return cmp.Or(o.Get("metadata", "name").String(), o.Get("metadata", "generateName").String(), "unnamed")
}

func (o object) namespace() string { return o.Get("metadata", "namespace").String() }

// key tells objects of one kind apart within a file. Another file may well be for another cluster.
func (o object) key() string {
	return o.Position.File + "/" + cmp.Or(o.namespace(), "default") + "/" + o.name()
}

const (
	sandboxKind  = "agents.x-k8s.io/Sandbox"
	templateKind = "extensions.agents.x-k8s.io/SandboxTemplate"
)

// podTemplates says where each kind keeps the metadata and spec of its Pods.
var podTemplates = map[string][]string{
	"Pod": {}, "PodTemplate": {"template"}, "ReplicationController": {"spec", "template"},
	"apps/Deployment": {"spec", "template"}, "apps/StatefulSet": {"spec", "template"},
	"apps/DaemonSet":  {"spec", "template"},
	"apps/ReplicaSet": {"spec", "template"}, "batch/Job": {"spec", "template"},
	"batch/CronJob": {"spec", "jobTemplate", "spec", "template"},
	sandboxKind:     {"spec", "podTemplate"}, templateKind: {"spec", "podTemplate"},
}

func (o object) isList() bool { return strings.HasSuffix(o.kind, "List") && o.Get("items") != nil }

// items returns a list's objects, or else the object itself.
func (o object) items() (items []object) {
	if !o.isList() {
		return []object{o}
	}
	for _, item := range o.Get("items").Elements() {
		items = append(items, object{
			item, cmp.Or(item.Get("kind").String(), strings.TrimSuffix(o.kind, "List")),
			cmp.Or(item.Get("apiVersion").String(), o.apiVersion),
		})
	}
	return items
}

func (c *Cluster) readObject(file *format.File, o object) (err error) {
	if o.isList() {
		for _, item := range o.items() {
			err = cmp.Or(err, c.readObject(file, item))
		}
		return err
	}
	if isContext := c.add(o); isContext {
		if !slices.Contains(c.Files[max(len(c.Files)-1, 0):], file.Path) {
			c.Files = append(c.Files, file.Path)
		}
		if kind := o.groupKind(); kind == claimKind || kind == poolKind {
			file.Workloads = append(file.Workloads, c.withoutTemplate(o))
		}
		return nil
	}
	if o.groupKind() == templateKind {
		format.AppendUnder(&c.templates, o.name(), o.namespace())
	}
	found, known := o.pods()
	if unread := o.unread(found); unread != nil {
		file.Workloads = append(file.Workloads, unread)
	} else if len(found.templates) == 0 {
		file.Skip(o.kind + " objects")
	}
	for _, template := range found.templates {
		workload := &format.Workload{Name: o.kind + "/" + o.name(), Format: format.Kubernetes, Position: o.Position}
		source := &Source{pod: newPod(o, template, known), workload: workload, Files: c}
		switch failure := source.pod.validate(); {
		case failure != nil && known:
			err = cmp.Or(err, failure)
			continue
		case failure != nil: // its controller may give any value a meaning
			workload = format.Unread(workload.Name, format.Kubernetes, verdict.FindingOf(failure).Position,
				"this is no Pod until the controller of "+o.kind+" has filled it in", fixPods)
		default:
			workload.Settings, workload.Build = source, source.build
			if known && !file.Embedded {
				workload.Fixer = source.fixer()
			}
		}
		file.Workloads = append(file.Workloads, workload)
	}
	return err
}

func (o object) pods() (found contents, knownKind bool) {
	if keys, known := podTemplates[o.groupKind()]; known {
		return contents{templates: []*document.Node{o.Get(keys...)}}, true
	}
	return o.contents(), false
}
