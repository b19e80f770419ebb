package docker

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// dockerDraft applies Docker's rules and defaults.
type dockerDraft struct {
	*format.Draft
	docker  *Container
	context *format.Context
	// image is the image's config, or nil where it is not known.
	image      *document.Node
	formatName string
}

func (d dockerDraft) fill() *format.Draft {
	d.Image = d.docker.Image()
	d.Place("/image", d.docker.Last(imageOption).Position)
	d.pinByID()
	if built := d.docker.Last(BuiltOption); built.Name != "" {
		d.Fail(control.ImageBuilt, built.Position, "the image is built here, so no digest pins what runs")
		d.Override(control.ImageUnpinned)
	}
	d.Elsewhere(control.Supervision, "Docker has no deadline, nor a budget for output or artifacts", "/supervision")
	for _, step := range []func(){
		d.runtime, d.user, d.privileges, d.securityOptions, d.namespaces, d.network, d.mounts, d.environment, d.limits,
		d.log, d.podmanDefaults, d.hiddenFlags, d.unknowns,
	} {
		step()
	}
	return d.Finish()
}

func (d dockerDraft) unknowns() {
	for _, option := range d.docker.Options {
		if flag := flags[option.Name]; flag.has(unmodelled) && !flag.isHarmless(option.Value) {
			for _, id := range flag.of {
				d.Unmodelled(id, d.spelled(option.Name), option.Position, option.Name)
			}
		}
	}
	for _, each := range d.docker.Unknowns {
		if each.Variables == "" {
			d.Unmodelled(each.Control, each.Setting, each.Position)
			continue
		}
		d.Add(control.Variable.Of(each.Control), verdict.Finding{
			Result: verdict.NotShown, Position: each.Position, About: strings.Split(each.Variables, ", "),
			Message: "the launch may set " + each.Variables + ", which decides this, to a value that is not known here",
			Fix:     "write the value itself, or set the variable as the launch does",
		})
	}
}

// log notes a log that grows without end. Only the daemon's settings say whether that is so.
func (d dockerDraft) log() {
	hasSize := func(option format.Option) bool { return strings.HasPrefix(option.Value, "max-size=") }
	if !d.docker.Created && !d.docker.CapsLog && !slices.ContainsFunc(d.docker.All("log-opt"), hasSize) &&
		slices.Contains([]string{"", "json-file"}, d.docker.Last("log-driver").Value) {
		d.Note(control.Mounts, "unless its log has a `max-size`, all that the task prints is kept on the host's disk")
	}
}

// pinByID takes a whole ID for a digest. With the classic store it is the config's, which a class's pin is not.
func (d dockerDraft) pinByID() {
	digest := spec.ImageID(d.Image)
	if digest == "" {
		return
	}
	d.Override(control.ImageUnpinned)
	d.AddFor(func(class *spec.Class) bool {
		return class.Name != "" && !strings.HasSuffix(class.Image, digest) && !slices.Contains(class.Manifests, digest)
	}, control.ImageOtherImage, verdict.Finding{
		Result: verdict.NotShown, Position: d.PlaceOf("/image"),
		Message: "an ID pins the image, and does not say that it is the class's",
	})
}

// known returns the last use of a flag. If that is left to a variable, it says so and returns none.
func (d dockerDraft) known(flag string, id control.ID, fields ...string) format.Option {
	option := d.docker.Last(flag)
	if format.IsVariable(option.Value) {
		d.Variable(id, flag, option.Position, fields...)
		return format.Option{}
	}
	return option
}

func (d dockerDraft) runtime() {
	named := d.docker.Last("runtime")
	d.Runtime.Path = named.Value
	d.Place(format.RuntimeField, named.Position)
	d.Fallback = spec.FallbackRefuse
	if d.docker.Last(VariableRuntimeOption).Name != "" || format.IsVariable(named.Value) {
		d.Fail(control.FallbackAllowed, named.Position,
			"a variable chooses the runtime, so the task can start under another")
		d.AsksForGVisor = true
	} else if named.Value == "" {
		d.Fail(control.FallbackAllowed, d.Home,
			"no runtime is named, so the task gets whichever is the daemon's default")
		d.Runtime.Path = format.FirstSet(daemonSettings(d.context, "default-runtime")...).String()
	}
	bindings := dockerRuntime(d.context, d.Runtime.Path)
	d.Bind(bindings, d.context)
	if bindings != nil && format.NamesGVisor(named.Value) {
		d.Refix("in daemon.json, give this runtime the path of gVisor's runsc", control.RuntimeNotGVisor,
			control.RuntimeUnknownName)
	} else if bindings != nil {
		d.Refix("name a runtime whose path in daemon.json is gVisor's runsc", control.RuntimeUnknownName)
	}
	if bindings == nil && daemonSettings(d.context, "runtimes") != nil &&
		!slices.Contains([]string{"", "runc"}, d.Runtime.Path) {
		if d.Runtime.Path == format.GVisorShim {
			d.Bind(d.context.Shims, d.context)
		} else {
			d.NotShown(control.RuntimeUndefined, named.Position, "the daemon has no runtime called "+d.Runtime.Path)
			d.OverrideField(control.Runtime, format.RuntimeField)
		}
	}
	if d.context.Measured && bindings != nil {
		d.Override(control.RuntimeUnknownName)
	}
	for _, option := range d.docker.All("annotation") {
		key, value, _ := strings.Cut(option.Value, "=")
		d.Annotate(key, value, option.Position)
	}
}

func (d dockerDraft) user() {
	given, user := d.docker.Last("user"), &d.OCI.Process.User
	d.Place(format.UserField, given.Position)
	text := cmp.Or(given.Value, d.image.Get("User").String())
	if text == "" && (d.image != nil || d.docker.Created) {
		text = "root:root"
	}
	name, group, _ := strings.Cut(text, ":")
	uid, uidKnown := format.ParseID(name)
	gid, gidKnown := format.ParseID(group)
	user.UID, user.GID = uid, format.UnknownID
	switch {
	case text == "":
		d.NotShown(control.UserNamed, d.Home, "no user is set, so the image decides, and most images run as root")
	case !uidKnown:
		d.NotShown(control.UserNamed, given.Position,
			fmt.Sprintf("the image or a variable decides which uid %s stands for", name))
	case group == "" && user.UID == 0:
	case group == "":
		d.NotShown(control.UserNamed, given.Position,
			"with no gid the task gets the image's group for that uid, which is often 0")
		d.Refix("add a gid that is not 0 after the uid, as in `"+name+":"+name+"`", control.UserNamed)
	case gidKnown:
		user.GID = gid
	default:
		d.NotShown(control.UserNamed, given.Position,
			fmt.Sprintf("the image or a variable decides which gid %s stands for", group))
	}
	for _, option := range d.docker.All("group-add") {
		if gid, known := format.ParseID(option.Value); known {
			format.AppendAt(d.Draft, format.UserField+"/additionalGids", &user.AdditionalGids, gid, option.Position)
		} else {
			d.NotShown(control.UserNamed, option.Position,
				fmt.Sprintf("the image decides which gid the extra group %s stands for", option.Value))
		}
	}
}

func (d dockerDraft) privileges() {
	if privileged := d.known("privileged", control.Capabilities); privileged.IsOn() {
		d.SetPrivileged(privileged.Position)
	}
	names := func(flag string) []format.Option {
		options := d.docker.All(flag)
		for i, option := range options {
			// Docker takes a name with or without CAP_, but "ALL" only without.
			options[i].Value = strings.ToUpper(option.Value)
			if options[i].Value != "CAP_ALL" {
				options[i].Value = strings.TrimPrefix(options[i].Value, "CAP_")
			}
		}
		return options
	}
	d.SetCapabilities(names("cap-add"), names("cap-drop"))
	for _, option := range d.docker.All("device", "gpus", "device-cgroup-rule") {
		name, _, _ := strings.Cut(option.Value, ":")
		if option.Name != "device" {
			name = "that " + option.Name + " gives"
		}
		d.AddDevice(name, option.Position)
	}
	readOnly := d.known("read-only", control.Rootfs, format.ReadOnlyField)
	d.OCI.Root.Readonly = readOnly.IsOn()
	d.Place(format.ReadOnlyField, readOnly.Position)
}

// spelled returns a flag as the user's file has it.
func (d dockerDraft) spelled(flag string) string {
	if d.formatName != format.Compose {
		return "--" + flag
	}
	return ComposeKey(flag)
}

func (d dockerDraft) namespaces() {
	for _, namespace := range []struct {
		flag string
		kind specs.LinuxNamespaceType
	}{
		{"pid", specs.PIDNamespace}, {"ipc", specs.IPCNamespace}, {"uts", specs.UTSNamespace},
		{"userns", specs.UserNamespace}, {"cgroupns", specs.CgroupNamespace},
	} {
		switch option := d.known(namespace.flag, control.Namespaces); {
		case slices.Contains([]string{"", "private", "none"}, option.Value):
		// These two are what some daemons give a container that did not ask. A running daemon's own choice counts.
		case d.docker.Created && (option.Value == "shareable" && !d.context.Measured || namespace.flag == "cgroupns"):
		case option.Value == "host":
			d.ShareNamespace(namespace.kind, "the host's", d.spelled(namespace.flag), option.Position)
		case d.docker.Program == podman && namespace.flag == "userns" && !strings.Contains(option.Value, "container:"):
			d.Unmodelled(control.User, "--userns", option.Position)
		default:
			d.ShareNamespace(namespace.kind, "another container's", d.spelled(namespace.flag), option.Position)
		}
	}
	mode := daemonSettings(d.context, "default-ipc-mode")
	if d.docker.Last("ipc").Value == "" && format.Named(mode, "shareable") != nil {
		d.ShareNamespace(specs.IPCNamespace, "another container's", "default-ipc-mode",
			format.Named(mode, "shareable").Position)
	}
	for _, option := range d.docker.All("sysctl") {
		name, _, _ := strings.Cut(option.Value, "=")
		d.AddSysctl(name, option.Position)
	}
}

func (d dockerDraft) network() {
	networks := d.docker.All("network")
	if len(networks) == 0 {
		d.Fail(control.NetworkAttached, d.Home,
			"the task is on Docker's default network, from which it reaches the host and the internet")
	}
	for _, option := range networks {
		switch name := option.Value; {
		case name == "none":
		case format.IsVariable(name):
			d.Variable(control.Network, "the network", option.Position)
		case name == "host":
			d.Fail(control.NetworkHost, option.Position, "the task shares the host's network")
		case strings.HasPrefix(name, "container:"), strings.HasPrefix(name, "service:"):
			d.Fail(control.NetworkHost, option.Position,
				"the task shares another container's network, and firewall rules in there do not govern gVisor")
		default:
			d.Fail(control.NetworkAttached, option.Position,
				"the task is on the network "+cmp.Or(name, "default")+
					"; even an internal one reaches the host, and proxy variables bind nobody", name)
		}
	}
	// Compose makes a port of each in a range.
	samePlace := func(a, b format.Option) bool { return a.Position == b.Position }
	for _, option := range slices.CompactFunc(d.docker.All("publish"), samePlace) {
		format.AppendAt(d.Draft, "/ports", &d.Ports, option.Value, option.Position)
	}
	if all := d.known("publish-all", control.Network); all.IsOn() {
		d.Fail(control.NetworkPort, all.Position, "every port of the image is published")
	}
}

func (d dockerDraft) environment() {
	imageEnv := format.ImageEnv(d.image)
	for _, option := range d.docker.All("env", InheritOption) {
		name, _, hasValue := strings.Cut(option.Value, "=")
		switch {
		case d.docker.Created && (slices.Contains(imageEnv, option.Value) || format.IsImageDefault(option.Value)):
		case hasValue && option.Name == "env":
			d.AddVariable(option.Value, option.Position)
		case !variableName.MatchString(name):
			// It may be a pasted secret.
			d.Fail(control.SecretsInherited, option.Position, "a variable with no value takes the launcher's")
		default:
			format.AppendAt(d.Draft, "/secrets/inherit", &d.Secrets.Inherit, name, option.Position)
		}
	}
	for _, option := range d.docker.All("env-file") {
		d.Fail(control.SecretsInherited, option.Position, "the task gets every variable in the file "+option.Value,
			option.Value)
	}
	for _, option := range d.docker.All(ClientProxyOption) {
		d.Add(control.SecretsInherited, verdict.Finding{
			Result: verdict.Fail, Position: option.Position, About: []string{option.Value},
			Message: "the docker command gives the task " + option.Value + ", from `proxies` in its config.json",
			Fix:     "launch with a DOCKER_CONFIG that has no `proxies`",
		})
	}
	for _, option := range d.docker.All(SecretOption) {
		d.AddSecret(option.Value, option.Position)
	}
	d.CheckImageVariables(imageEnv)
}

var variableName = regexp.MustCompile(`^([A-Z_][A-Z0-9_]*|[a-z_]+)$`)

// limits ignores the errors that validate has already ruled out.
func (d dockerDraft) limits() {
	resources := d.OCI.Linux.Resources
	cpus := d.known("cpus", control.CPU, format.CPUField)
	quota := d.known("cpu-quota", control.CPU, format.CPUField)
	period := d.known("cpu-period", control.CPU, format.CPUField)
	realTime := d.known("cpu-rt-runtime", control.CPU)
	microseconds, _ := quota.Integer()
	each, _ := period.Integer()
	d.Place(format.CPUField, cmp.Or(quota.Position, cpus.Position, d.docker.Last("cpu-shares").Position))
	// The daemon applies a quota over --cpus, even the -1 that is no limit.
	if count, _ := cpus.Number(); count != 0 && microseconds == 0 {
		microseconds, each = int64(math.Round(count*spec.CPUPeriod)), spec.CPUPeriod
		d.Place(format.CPUField, cpus.Position)
	}
	extra, _ := realTime.Integer()
	resources.CPU = &specs.LinuxCPU{Quota: &microseconds, Period: new(uint64(max(each, 0))), RealtimeRuntime: &extra}

	memory, swap := d.known("memory", control.Memory, format.MemoryField),
		d.known("memory-swap", control.Memory, format.MemoryField+"/swap")
	limit, _ := memory.Bytes()
	withSwap, _ := swap.Bytes()
	resources.Memory = &specs.LinuxMemory{Limit: &limit, Swap: &withSwap}
	d.Place(format.MemoryField, memory.Position)
	d.Place(format.MemoryField+"/swap", swap.Position)

	// At its lowest, this does what --oom-kill-disable does.
	if score := d.docker.Last("oom-score-adj"); score.Name != "" {
		if value, err := score.Integer(); err != nil || value <= -1000 {
			d.Unmodelled(control.Memory, score.Name, score.Position)
		}
	}

	pids := d.known("pids-limit", control.Pids, format.PidsField)
	most, _ := pids.Integer()
	resources.Pids = &specs.LinuxPids{Limit: &most}
	d.Place(format.PidsField, pids.Position)
	d.taskLimit()
}

// taskLimit reads the last nproc ulimit. One that is no number, or is -1, is as good as the highest.
func (d dockerDraft) taskLimit() {
	for _, option := range slices.Backward(d.docker.All("ulimit")) {
		if !strings.HasPrefix(option.Value, "nproc=") {
			continue
		}
		most := uint64(math.MaxUint64)
		if limit, err := units.ParseUlimit(option.Value); err == nil && limit.Hard >= 0 {
			most = uint64(limit.Hard)
		}
		format.AppendAt(d.Draft, "/oci/process/rlimits", &d.OCI.Process.Rlimits,
			specs.POSIXRlimit{Type: spec.RlimitProcesses, Soft: most, Hard: most}, option.Position)
		return
	}
}
