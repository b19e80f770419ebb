package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (d podDraft) runtime() {
	name := d.pod.spec.Get("runtimeClassName").String()
	d.Runtime.Path = name
	d.Place(format.RuntimeField, d.atPod("runtimeClassName"))
	d.Fallback = spec.FallbackRefuse
	if chosen := d.cluster.knativeRuntime; name == "" && chosen != nil &&
		strings.HasPrefix(d.pod.owner.apiVersion, "serving.knative.dev/") {
		d.leaveRuntimeToKnative(chosen)
	} else if name == "" || format.IsVariable(name) {
		d.Fail(control.FallbackAllowed, d.atPod("runtimeClassName"),
			"no RuntimeClass is named outright, so the task can get the node's default runtime")
	}
	if name != "" {
		d.AddFor(func(class *spec.Class) bool { return cmp.Or(class.Kubernetes.RuntimeClass, name) != name },
			control.RuntimeOtherClass, verdict.Finding{
				Result: verdict.Fail, Position: d.atPod("runtimeClassName"),
				Message: "the RuntimeClass is " + name + ", which is not the one that the class names",
			})
	}
	d.bind(name)
	if d.context.Measured {
		d.Override(control.RuntimeUnknownName)
	}
	for _, annotation := range d.pod.metadata.Get("annotations").Fields() {
		d.Annotate(annotation.Key.Text, annotation.Value.Text, annotation.Key.Position)
	}
	d.pod.checkKind(d.Draft)
}

func (d podDraft) leaveRuntimeToKnative(setting *document.Node) {
	d.AsksForGVisor = format.NamesGVisor(setting.Text)
	d.Override(control.RuntimeNotGVisor)
	for _, id := range []control.ID{control.Runtime, control.Fallback} {
		d.NotShown(control.Knative.Of(id), setting.Position,
			"Knative chooses the RuntimeClass by runtime-class-name, whose selectors sandvet does not follow")
		d.Refix("write `runtimeClassName: gvisor` in the Service", control.Knative.Of(id))
	}
}

func (d podDraft) bind(name string) {
	bindings := d.cluster.runtimeClass(name, d.context)
	d.Bind(bindings, d.context)
	// Its program is the last step that the files show.
	switch handlers := d.cluster.handlers[name]; {
	case len(bindings) == 0:
	case len(handlers) > 0 && d.context.Handlers[handlers[0].Value] == nil && d.Runtime.Path == handlers[0].Value:
		d.Refix("give containerd's config.toml with --context, to show what this handler starts",
			control.RuntimeUnknownName)
		d.Refix("give the RuntimeClass `handler: runsc`, or name one that has it", control.RuntimeNotGVisor)
	default:
		d.Refix("make this gVisor's: `runtime_type = \""+format.GVisorShim+"\"`, with runsc as its `binary_name`",
			control.RuntimeUnknownName, control.RuntimeNotGVisor)
	}
	if driver := d.cluster.systemdDriver(); driver != nil && !d.context.Measured {
		d.checkSystemdCgroups(driver, bindings)
	}
}

// checkSystemdCgroups is for a runsc that takes systemd's name for a plain path, and so leaves the Pod's cgroup.
func (d podDraft) checkSystemdCgroups(driver *document.Node, bindings []format.Binding) {
	isUntold := func(binding format.Binding) bool {
		return binding.AddSeccompFlag != "" && !slices.ContainsFunc(binding.Flags, func(flag format.Option) bool {
			return spec.ParseFlag(flag.Value) == spec.Flag{Name: "systemd-cgroup", Value: "true"}
		})
	}
	for _, id := range control.OfCgroup {
		if slices.ContainsFunc(bindings, isUntold) {
			d.NotShown(control.Systemd.Of(id), driver.Position,
				"the kubelet's cgroupDriver is systemd, and runsc is not told, so the sandbox may get no limit")
			d.Refix("write `systemd-cgroup = \"true\"` under [runsc_config] in runsc.toml", control.Systemd.Of(id))
		} else if len(d.context.Shims) == 0 {
			d.Note(id, "under the systemd driver, runsc.toml must have `systemd-cgroup = \"true\"`")
		}
	}
}

func (p *pod) checkKind(d *format.Draft) {
	if !p.knownKind {
		d.Unmodelled(control.Capabilities, "what the controller of "+p.owner.kind+" adds to its Pods", p.owner.Position)
	}
}

func (f *podFixer) runtime() {
	name := f.spec.Get("runtimeClassName").String()
	if f.Has(control.RuntimeNotGVisor, control.FallbackAllowed) && format.IsOrdinaryRuntime(name) ||
		f.Has(control.RuntimeOtherClass) && format.NamesGVisor(name) {
		f.set(control.Runtime, f.atSpec.To("runtimeClassName"), RuntimeClassOf(f.Values()))
	}
}

func (p Admission) runtimeRules() []rule {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(spec.AllowedFlags)) {
		for _, value := range spec.AllowedFlags[name] {
			flags = append(flags, name+"="+value)
		}
	}
	var allowed []string
	for some := range slices.Chunk(flags, 4) {
		allowed = append(allowed, list(some))
	}
	_, digest := spec.SplitImage(p.Class.Image)
	return []rule{
		{checks: of(control.RuntimeNotGVisor), says: "name the class's RuntimeClass: there is no fallback",
			holds: "variables.pod.?runtimeClassName.orValue('') in " + list(p.RuntimeClasses)},
		{checks: of(control.RuntimeAnnotation), says: "no annotation may reconfigure gVisor",
			loops: over(annotations),
			holds: "!k.startsWith('dev.gvisor.') ||\n" +
				"k.replace('dev.gvisor.flag.', '', 1) + '=' + variables.annotations[k] in" +
				indent(strings.Join(allowed, " +\n"))},
		{checks: of(control.ImageUnpinned, control.ImageOtherImage),
			says:  "every container must name the class's image by digest",
			loops: over(containers),
			holds: list(append([]string{digest}, p.Class.Manifests...)) + "\n  .exists(d, c.image.endsWith('@' + d))" +
				" ||\nc.name in variables.installers"},
	}
}
