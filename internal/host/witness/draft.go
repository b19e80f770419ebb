package witness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/oci"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// runningDraft is the launch spec of a container that is running.
type runningDraft struct {
	*format.Draft
	reading *Reading
	class   *spec.Class
	facts   EngineFacts
}

// draft turns a reading into the launch spec that the controls check, with findings for what no field can say.
func (r *Reading) draft(name string, class *spec.Class, facts EngineFacts) *format.Draft {
	d := runningDraft{format.NewDraft(name, positionOf(name)), r, class, facts}
	d.OCI, d.Fallback = r.withoutEngineDefaults(), spec.FallbackRefuse
	d.OCI.Mounts = slices.DeleteFunc(d.OCI.Mounts, func(mount specs.Mount) bool { return r.isPodMount(mount, facts) })
	d.Elsewhere(control.Supervision, "the host cannot see a deadline, nor a budget for output or artifacts",
		"/supervision")
	d.setRuntime()
	d.setImage()
	d.checkCapabilities()
	d.setLimits()
	d.checkNetwork()
	d.checkVariables()
	data, _ := json.Marshal(d.OCI) // plain data
	root, _ := document.FromJSON(data)
	oci.Remark(d.Draft, root)
	d.checkOtherFields(root)
	for _, violation := range r.violations {
		d.fail(violation.Rule, violation.Message, fixStarter)
	}
	for _, violation := range facts.Violations {
		d.fail(violation.Rule, violation.Message, "give it no more rights than the container has")
	}
	if r.Unread != nil {
		d.notShown(control.Unread.Of(control.Runtime), Answer{Unread: r.Unread}.Problem(), fixUnread)
	}
	return d.Draft
}

const fixStarter = "check the runtime's wrapper, and whatever else acts on this host's sandboxes"

func (d runningDraft) fail(rule control.Rule, message, fix string, about ...string) {
	d.Add(rule, verdict.Finding{Result: verdict.Fail, Message: message, Fix: fix, About: about})
}

func (d runningDraft) notShown(rule control.Rule, message, fix string) {
	d.Add(rule, verdict.Finding{Result: verdict.NotShown, Message: message, Fix: fix})
}

// setRuntime sets the flags that gVisor is running with, and checks its programs against the class's builds.
func (d runningDraft) setRuntime() {
	d.Runtime = spec.Runtime{Path: byHand, Flags: slices.DeleteFunc(slices.Clone(d.reading.flags), isPathFlag)}
	if _, given := d.Runtime.Flag("oci-seccomp"); given < 0 && d.facts.AppliesSeccomp {
		d.Override(control.SeccompNotApplied)
	}
	if d.class == nil {
		return
	}
	var outside []error
	for _, build := range d.class.Runtime.Builds {
		outside = unpinned(d.reading.programs, build)
		if outside == nil {
			return
		}
	}
	const fix = "if you trust that build, approve it with `sandvet lock`, or install the release that the class " +
		"names; then start the container again"
	if outside == nil {
		d.notShown(control.RuntimeUnpinned, "no build is approved", fix)
	} else {
		d.fail(control.RuntimeUnapprovedBuild, outside[0].Error(), fix)
	}
}

// setImage sets the image, if anything says which it is, and finds what was laid over it.
func (d runningDraft) setImage() {
	d.Image = cmp.Or(d.facts.Image, d.OCI.Annotations[criImage])
	if d.Image == "" {
		d.Elsewhere(control.Image, "the host does not record which image this is", "/image")
	}
	if !oci.IsHostsOwnFolder(d.OCI.Root.Path) {
		d.Override(control.ImageForeignRoot)
	}
	added := slices.DeleteFunc(d.reading.changedSince(nil), func(path string) bool {
		return slices.Contains(engineEdits[d.reading.starter()], path) || d.facts.HasProbe && path == probe.OpenTarget
	})
	for _, message := range listing("the image has been changed at", added) {
		d.fail(control.ImageChanged, message, fixStarter)
	}
}

// capabilityNames returns the capabilities that are in any of a process's five sets, which an engine fills alike.
func capabilityNames(process *specs.Process) []string {
	sets := cmp.Or(process.Capabilities, &specs.LinuxCapabilities{})
	names := slices.Concat(sets.Bounding, sets.Effective, sets.Inheritable, sets.Permitted, sets.Ambient)
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// checkCapabilities adds a finding for each capability, so that a waiver covers only the one that it names. Most of an
// engine's defaults together are one finding, as they are in a file.
func (d runningDraft) checkCapabilities() {
	const mostNamed = 8
	granted := capabilityNames(d.OCI.Process)
	add := func(names []string, about ...string) {
		d.Override(control.CapabilitiesGranted)
		d.fail(control.CapabilitiesGranted, listing("the task has capabilities", names)[0],
			"drop them all, as `--cap-drop=ALL` does, and add none", about...)
	}
	if len(granted) > mostNamed {
		add(granted)
		return
	}
	for _, name := range granted {
		add([]string{name}, name, strings.TrimPrefix(name, "CAP_"))
	}
}

// wasRounded reports whether the kernel's quota is just what systemd makes of the one that was asked for.
func (d runningDraft) wasRounded(asked *specs.LinuxCPU) bool {
	bySystemd, _ := spec.Runtime{Flags: d.reading.flags}.Flag("systemd-cgroup")
	if bySystemd != "true" || asked == nil || asked.Quota == nil || asked.Period == nil {
		return false
	}
	quota := QuotaOf(cgroup.Limits{Quota: *asked.Quota, Period: int64(*asked.Period)})
	return quota > 0 && QuotaOf(d.reading.limits) == RoundLikeSystemd(quota)
}

// setLimits puts the kernel's limits in place of the ones that were asked for.
func (d runningDraft) setLimits() {
	asked, has := *d.Resources(), d.reading.limits
	d.OCI.Linux.CgroupsPath, d.OCI.Linux.Resources = "", &specs.LinuxResources{Devices: asked.Devices}
	resources := d.OCI.Linux.Resources
	lost := func(id control.ID, wasAsked bool) {
		if wasAsked {
			d.Override(control.Unbounded.Of(id))
			d.fail(control.Lost.Of(id), "its spec has a "+id.String()+
				" limit, and no cgroup of its own holds it to one",
				"give it a cgroup that does not exist yet, with no --ignore-cgroups; "+
					"under systemd's driver, runsc needs --systemd-cgroup")
		}
	}
	isSet := func(limit *int64) bool { return limit != nil && *limit > 0 }
	if QuotaOf(has) == cgroup.Unknown {
		lost(control.CPU, asked.CPU != nil && isSet(asked.CPU.Quota))
	} else {
		if d.wasRounded(asked.CPU) {
			has.Quota, has.Period = *asked.CPU.Quota, int64(*asked.CPU.Period)
		}
		resources.CPU = &specs.LinuxCPU{
			Quota: &has.Quota, Period: new(uint64(has.Period)), Burst: new(uint64(has.Burst)),
		}
	}
	if has.Memory == cgroup.Unknown {
		lost(control.Memory, asked.Memory != nil && isSet(asked.Memory.Limit))
	} else {
		resources.Memory = &specs.LinuxMemory{Limit: &has.Memory}
		if has.Swap != cgroup.Unknown {
			resources.Memory.Swap = new(has.Memory + has.Swap)
		}
	}
	if has.Pids == cgroup.Unknown {
		lost(control.Pids, asked.Pids != nil && isSet(asked.Pids.Limit))
	} else {
		resources.Pids = &specs.LinuxPids{Limit: &has.Pids}
	}
}

// checkNetwork finds a shared namespace, an interface that no engine explains, and a broker that the class lacks.
func (d runningDraft) checkNetwork() {
	if problem := d.reading.network; problem != nil && !d.engineExplains(problem) {
		d.fail(control.NetworkAttached, problem.Error(), map[string]string{
			format.OCI: "give it a new network namespace, and connect nothing to that",
		}[d.reading.fixFormat()])
	}
	if !d.reading.hasBroker {
		return
	}
	if d.class != nil && d.class.Egress == nil {
		d.fail(control.NetworkUndeclared, "it has sandvet's broker, and the class has no network",
			"audit it with its own class")
	}
	d.Note(control.Network, "its one link leads to sandvet's broker, whose list the host cannot see")
}

// engineExplains reports whether the engine has named a network for each interface that the host sees.
func (d runningDraft) engineExplains(problem error) bool {
	interfaces, areInterfaces := errors.AsType[strayInterfaces](problem)
	networks := slices.DeleteFunc(slices.Clone(d.facts.Findings), func(found verdict.Consequence) bool {
		return control.RuleOf(found.Control, found.Finding) != control.NetworkAttached
	})
	return areInterfaces && len(interfaces) <= len(networks)
}

// checkVariables excuses the variables that the image or the engine set, and leaves the rest to the control. Where the
// image is not known, a variable that the class does not declare is not shown.
func (d runningDraft) checkVariables() {
	d.CheckImageVariables(d.facts.ImageEnv)
	for i, entry := range d.OCI.Process.Env {
		field := fmt.Sprint("/oci/process/env/", i)
		name, value, _ := strings.Cut(entry, "=")
		isEngines := entry == "container=podman" || d.reading.hasBroker &&
			(spec.IsBrokersVariable(entry) || slices.Contains(new(spec.Spec).Environment(nil), entry))
		switch {
		case isEngines || slices.Contains(d.facts.ImageEnv, entry):
			d.OverrideField(control.Secrets, field)
			d.OverrideField(control.Sockets, field)
		case d.class == nil || d.facts.Image != "" || format.IsImageDefault(entry) ||
			control.Credential(name, value) != "":
		case d.class.Env[name] != value:
			d.OverrideField(control.Secrets, field)
			d.notShown(control.SecretsUndeclared, "the class does not declare "+variableName(entry)+
				" with this value, and the image may or may not set it", "add it under env in the profile")
		}
	}
}

// understood lists, for each section of a spec, the fields that a control reads, and those that give a task nothing.
var understood = map[string][]string{
	"": strings.Fields("ociVersion process root hostname domainname mounts hooks annotations linux"),
	"process": strings.Fields(`terminal consoleSize user args env cwd capabilities rlimits noNewPrivileges
		apparmorProfile oomScoreAdj`),
	"linux": strings.Fields(`uidMappings gidMappings sysctl resources cgroupsPath namespaces devices netDevices seccomp
		rootfsPropagation maskedPaths readonlyPaths mountLabel`),
}

// checkOtherFields reports each field of the spec that no control reads, so that a field that nobody thought of cannot
// pass.
func (d runningDraft) checkOtherFields(root *document.Node) {
	others := slices.Clone(d.reading.unknownFields)
	for _, section := range slices.Sorted(maps.Keys(understood)) {
		for _, entry := range root.Get(strings.Fields(section)...).Fields() {
			if !slices.Contains(understood[section], entry.Key.Text) && !entry.Value.IsZero() {
				others = append(others, entry.Key.Text)
			}
		}
	}
	for _, field := range others {
		d.Unmodelled(control.Capabilities, field, d.Home)
	}
	d.Refix("start it without that", control.Unmodelled.Of(control.Capabilities))
}
