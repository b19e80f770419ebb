package kubernetes

import (
	"encoding/json"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Source is the Pod behind a workload, for a check that sends it to a cluster.
type Source struct {
	// Files is what the files beside it say of the cluster.
	Files *Cluster

	pod      *pod
	workload *format.Workload
}

// SourceOf returns nil for a workload of another format.
func SourceOf(workload *format.Workload) *Source {
	source, _ := workload.Settings.(*Source)
	return source
}

func (s *Source) build(context *format.Context) []*format.Draft { return s.pod.build(context, s.Files) }

// Namespace is the one that the file names, if any.
func (s *Source) Namespace() string { return s.pod.owner.namespace() }

// RuntimeClass is the one that the Pod names, if any.
func (s *Source) RuntimeClass() string { return s.pod.spec.Get("runtimeClassName").String() }

// Spec is the Pod's, as it is written.
func (s *Source) Spec() *document.Node { return s.pod.spec }

// Manifest returns the Pod that would be created, as JSON. The API server gives it a fresh name.
func (s *Source) Manifest(namespace string) []byte {
	p := s.pod
	metadata := map[string]any{"generateName": "sandvet-dry-run-", "namespace": namespace}
	if name := p.owner.Get("metadata", "name").String(); name != "" {
		metadata["generateName"] = name + "-" // a policy may go by the start of a name
	}
	for _, key := range []string{"labels", "annotations"} {
		if given := p.metadata.Get(key); given.IsSet() {
			metadata[key] = asKubectl(given)
		}
	}
	spec := asKubectl(p.spec).(map[string]any) // it has containers
	// A controller makes a claim from each template, and adds it to its Pod.
	for _, claim := range p.owner.Get("spec", "volumeClaimTemplates").Elements() {
		volumes, _ := spec["volumes"].([]any)
		volume := map[string]any{"name": claim.Get("metadata", "name").String()}
		volume["persistentVolumeClaim"] = map[string]any{"claimName": volume["name"]}
		spec["volumes"] = append(volumes, volume)
	}
	manifest, _ := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
	return manifest // plain data
}

// asKubectl gives each scalar the type that kubectl's own parser does, for which `on` is true and 0644 is octal.
func asKubectl(node *document.Node) any { return node.PlainWith(kubectlScalar) }

func kubectlScalar(node *document.Node) any {
	if node.Bare {
		typed, err := yaml.YAMLToJSON([]byte(node.Text))
		if err == nil && !slices.Contains([]byte(`"{[n`), typed[0]) {
			return json.RawMessage(typed)
		}
	}
	return node.Typed
}

// In returns the workload as a cluster has it, given a Pod that came back from there. That is judged as a bare Pod,
// since admission sees no more: a deadline that only its Job has gets no credit.
func (s *Source) In(cluster *Cluster, returned *document.Node) *format.Workload {
	written := s.pod
	returned.PlaceLike(nil, written.owner.Position)
	for key, model := range map[string]*document.Node{"metadata": written.metadata, "spec": written.spec} {
		if part := returned.Get(key); part != nil {
			part.PlaceLike(model, written.owner.Position)
		}
	}
	got := newPod(object{returned, "Pod", "v1"}, returned, true)
	workload := *s.workload
	workload.Build = func(context *format.Context) []*format.Draft {
		drafts := got.build(context, cluster)
		for _, each := range drafts {
			written.checkKind(each)
		}
		return drafts
	}
	return &workload
}

// Live returns the cluster as it really is in one namespace, given its lists of RuntimeClasses, NetworkPolicies and
// ServiceAccounts. What the API does not tell is kept from the files.
func (c *Cluster) Live(namespace string, lists ...*document.Node) *Cluster {
	live := &Cluster{namespace: namespace, kubelets: c.kubelets, foreignPolicies: c.foreignPolicies}
	for _, list := range lists {
		for _, item := range (object{list, list.Get("kind").String(), list.Get("apiVersion").String()}).items() {
			item.PlaceLike(nil, inCluster(item))
			live.add(item)
		}
	}
	return live
}

// WithPids returns the cluster as it is on a node whose kubelet gives a Pod this ceiling for processes.
func (c *Cluster) WithPids(limit int64) *Cluster {
	onNode := *c
	onNode.measuredPids = &limit
	return &onNode
}

func inCluster(o object) verdict.Position {
	return verdict.Position{File: "<the cluster's " + o.kind + " " + o.name() + ">"}
}

// OtherRuntimeClasses names those that lead to another handler than this one does.
func (c *Cluster) OtherRuntimeClasses(name string) (others []string) {
	sameHandler := func(a, b format.Option) bool { return a.Value == b.Value }
	for _, other := range slices.Sorted(maps.Keys(c.handlers)) {
		if !slices.EqualFunc(c.handlers[other], c.handlers[name], sameHandler) {
			others = append(others, other)
		}
	}
	return others
}

// AccountsWithTokens names the ServiceAccounts of a Live cluster that do not withhold their token.
func (c *Cluster) AccountsWithTokens() (names []string) {
	for key := range c.accounts {
		if !c.withholdsToken(key[0], key[1], "") {
			names = append(names, key[1])
		}
	}
	slices.Sort(names)
	return names
}
