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
	known   EngineFacts
}

func (r *Reading) draft(name string, class *spec.Class, known EngineFacts) *format.Draft {
	d := runningDraft{format.NewDraft(name, Position(name)), r, class, known}
	d.OCI, d.Fallback = r.lessStarter(), spec.FallbackRefuse
	d.OCI.Mounts = slices.DeleteFunc(d.OCI.Mounts, func(mount specs.Mount) bool { return r.isKnownMount(mount, known) })
	d.Elsewhere(control.Supervision, "the host cannot see a deadline, nor a budget for output or artifacts",
		"/supervision")
	for _, step := range []func(){d.runtime, d.image, d.capabilities, d.limits, d.network, d.variables} {
		step()
	}
	data, _ := json.Marshal(d.OCI) // plain data
	root, _ := document.FromJSON(data)
	oci.Remark(d.Draft, root)
	d.otherFields(root)
	for _, lapse := range r.Violations {
		d.fail(lapse.Rule, lapse.Message, fixStarter)
	}
	for _, lapse := range known.Violations {
		d.fail(lapse.Rule, lapse.Message, "give it no more rights than the container has")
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

func (d runningDraft) runtime() {
	d.Runtime = spec.Runtime{Path: ByHand, Flags: slices.DeleteFunc(slices.Clone(d.reading.Flags), isPlumbing)}
	if _, given := d.Runtime.Flag("oci-seccomp"); given < 0 && d.known.AppliesSeccomp {
		d.Override(control.SeccompNotApplied)
	}
	if d.class == nil {
		return
	}
	var unpinned error
	for _, build := range d.class.Runtime.Builds {
		unpinned = d.reading.unpinnedIn(build)
		if unpinned == nil {
			return
		}
	}
	const fix = "if you trust that build, approve it with `sandvet lock`, or install the release that the class " +
		"names; then start the container again"
	if unpinned == nil {
		d.notShown(control.RuntimeUnpinned, "no build is approved", fix)
	} else {
		d.fail(control.RuntimeUnapprovedBuild, unpinned.Error(), fix)
	}
}

func (r *Reading) unpinnedIn(build spec.Build) error {
	for _, each := range r.programs {
		if _, err := each.nameIn(build); err != nil {
			return err
		}
	}
	return nil
}

func (d runningDraft) image() {
	d.Image = cmp.Or(d.known.Image, d.OCI.Annotations[criPrefix+"image-name"])
	if d.Image == "" {
		d.Elsewhere(control.Image, "the host does not record which image this is", "/image")
	}
	if !oci.IsHostsOwnFolder(d.OCI.Root.Path) {
		d.Override(control.ImageForeignRoot)
	}
	added := slices.DeleteFunc(d.reading.changedSince(nil), func(path string) bool {
		return slices.Contains(startersEdits[d.reading.Starter()], path) || d.known.HasProbe && path == probe.OpenTarget
	})
	for _, message := range listing("the image has been changed at", added) {
		d.fail(control.ImageChanged, message, fixStarter)
	}
}

// namesIn merges the five sets, which an engine fills alike.
func namesIn(sets *specs.LinuxCapabilities) []string {
	held := slices.Concat(sets.Bounding, sets.Effective, sets.Inheritable, sets.Permitted, sets.Ambient)
	return slices.Compact(slices.Sorted(slices.Values(held)))
}

// capabilities gives a finding for each, so that a waiver covers only the one that it names. Most of an engine's
// defaults together are one finding, as they are in a file.
func (d runningDraft) capabilities() {
	const mostNamed = 8
	held := namesIn(cmp.Or(d.OCI.Process.Capabilities, &specs.LinuxCapabilities{}))
	add := func(names []string, about ...string) {
		d.Override(control.CapabilitiesGranted)
		d.fail(control.CapabilitiesGranted, listing("the task has capabilities", names)[0],
			"drop them all, as `--cap-drop=ALL` does, and add none", about...)
	}
	if len(held) > mostNamed {
		add(held)
		return
	}
	for _, name := range held {
		add([]string{name}, name, strings.TrimPrefix(name, "CAP_"))
	}
}

// wasRounded reports whether the kernel's quota is just what systemd makes of the one that was asked for.
func (d runningDraft) wasRounded(asked *specs.LinuxCPU) bool {
	bySystemd, _ := spec.Runtime{Flags: d.reading.Flags}.Flag("systemd-cgroup")
	if bySystemd != "true" || asked == nil || asked.Quota == nil || asked.Period == nil {
		return false
	}
	quota := QuotaOf(cgroup.Limits{Quota: *asked.Quota, Period: int64(*asked.Period)})
	return quota > 0 && QuotaOf(d.reading.Limits) == RoundLikeSystemd(quota)
}

// limits puts the kernel's in place of the ones that were asked for.
func (d runningDraft) limits() {
	asked, has := *d.Resources(), d.reading.Limits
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

func (d runningDraft) network() {
	if problem := d.reading.Network; problem != nil && !d.startersNetworksExplain(problem) {
		d.fail(control.NetworkAttached, problem.Error(), map[string]string{
			format.OCI: "give it a new network namespace, and connect nothing to that",
		}[d.reading.wording()])
	}
	if !d.reading.brokered {
		return
	}
	if d.class != nil && d.class.Egress == nil {
		d.fail(control.NetworkUndeclared, "it has sandvet's broker, and the class has no network",
			"audit it with its own class")
	}
	d.Note(control.Network, "its one link leads to sandvet's broker, whose list the host cannot see")
}

// startersNetworksExplain reports whether the starter has named a network for each interface that the host sees.
func (d runningDraft) startersNetworksExplain(problem error) bool {
	interfaces, areInterfaces := errors.AsType[strayInterfaces](problem)
	networks := slices.DeleteFunc(slices.Clone(d.known.Findings), func(found verdict.Consequence) bool {
		return control.RuleOf(found.Control, found.Finding) != control.NetworkAttached
	})
	return areInterfaces && len(interfaces) <= len(networks)
}

// variables leaves the class's own, and those of unknown origin, for the control.
func (d runningDraft) variables() {
	d.CheckImageVariables(d.known.ImageEnv)
	for i, entry := range d.OCI.Process.Env {
		field := fmt.Sprint("/oci/process/env/", i)
		name, value, _ := strings.Cut(entry, "=")
		isStarters := entry == "container=podman" || d.reading.brokered &&
			(spec.IsBrokersVariable(entry) || slices.Contains(new(spec.Spec).Environment(nil), entry))
		switch {
		case isStarters || slices.Contains(d.known.ImageEnv, entry):
			d.OverrideField(control.Secrets, field)
			d.OverrideField(control.Sockets, field)
		case d.class == nil || d.known.Image != "" || format.IsImageDefault(entry) ||
			control.Credential(name, value) != "":
		case d.class.Env[name] != value:
			d.OverrideField(control.Secrets, field)
			d.notShown(control.SecretsUndeclared,
				"the class does not declare "+nameOf(entry)+" with this value, and the image may or may not set it",
				"add it under env in the profile")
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

// otherFields keeps a field that nobody thought of from passing.
func (d runningDraft) otherFields(root *document.Node) {
	others := slices.Clone(d.reading.Unknown)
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
