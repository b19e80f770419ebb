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
		d.Remark(verdict.Fail, "image/built", built.Position,
			"the image is built here, so no digest pins what runs").Replaces = []string{"unpinned"}
	}
	d.Elsewhere("supervision", "Docker has no deadline, nor a budget for output or artifacts", "/supervision")
	for _, step := range []func(){
		d.runtime, d.user, d.privileges, d.securityOptions, d.namespaces, d.network, d.mounts, d.environment, d.limits,
		d.podmanDefaults, d.hiddenFlags,
	} {
		step()
	}
	for _, option := range d.docker.Options {
		if control, is := strings.CutPrefix(option.Name, UnmodelledOption); is {
			d.Unmodelled(control, option.Value, option.Position)
		} else if flag, _ := d.docker.flagCalled(option.Name); !isDefault(option.Value) {
			for control := range strings.FieldsSeq(flag.unmodelled) {
				d.Unmodelled(control, option.Name, option.Position)
			}
		}
	}
	return d.Finish()
}

// pinByID takes a whole ID for a digest. With the classic store it is the config's, which a class's pin is not.
func (d dockerDraft) pinByID() {
	digest := spec.ImageID(d.Image)
	if digest == "" {
		return
	}
	d.Suppress("image", "unpinned")
	remark := d.Remark(verdict.NotShown, "image/other-image", d.PlaceOf("/image"),
		"an ID pins the image, and does not say that it is the class's")
	remark.Breaks = func(class *spec.Class) bool {
		return class.Name != "" && !strings.HasSuffix(class.Image, digest) && !slices.Contains(class.Manifests, digest)
	}
}

// known returns the last use of a flag. If that is left to a variable, it says so and returns none.
func (d dockerDraft) known(flag, control string, replaces ...string) format.Option {
	option := d.docker.Last(flag)
	if format.IsVariable(option.Value) {
		d.Variable(control, flag, option.Position, replaces...)
		return format.Option{}
	}
	return option
}

func (d dockerDraft) runtime() {
	named := d.docker.Last("runtime")
	d.Runtime.Path = named.Value
	d.Place(format.RuntimeField, named.Position)
	switch chosen := d.docker.Last(VariableRuntimeOption); {
	case chosen.Name != "" || format.IsVariable(named.Value):
		d.Remark(verdict.Fail, "fallback/allowed", named.Position,
			"a variable chooses the runtime, so the task can start under another").Replaces = []string{"allowed"}
	case named.Value == "":
		d.Remark(verdict.Fail, "fallback/allowed", d.Home,
			"no runtime is named, so the task gets whichever is the daemon's default").Replaces = []string{"allowed"}
		d.Runtime.Path = format.FirstSet(daemonSettings(d.context, "default-runtime")...).String()
	default:
		d.Fallback = spec.FallbackRefuse
	}
	bindings := dockerRuntime(d.context, d.Runtime.Path)
	d.Bind(bindings, d.context)
	if bindings != nil && format.NamesGVisor(named.Value) {
		d.Refix("in daemon.json, give this runtime the path of gVisor's runsc", "runtime/not-gvisor",
			"runtime/unknown-name")
	} else if bindings != nil {
		d.Refix("name a runtime whose path in daemon.json is gVisor's runsc", "runtime/unknown-name")
	}
	if bindings == nil && daemonSettings(d.context, "runtimes") != nil &&
		!slices.Contains([]string{"", "runc"}, d.Runtime.Path) {
		if d.Runtime.Path == format.GVisorShim {
			d.Bind(d.context.Shims, d.context)
		} else {
			d.NotShown("runtime/undefined", named.Position, "the daemon has no runtime called "+d.Runtime.Path,
				format.RuntimeField)
		}
	}
	if d.context.Measured && bindings != nil {
		d.Suppress("runtime", "unknown-name")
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
		d.NotShown("user/named", d.Home, "no user is set, so the image decides, and most images run as root")
	case !uidKnown:
		d.NotShown("user/named", given.Position,
			fmt.Sprintf("the image or a variable decides which uid %s stands for", name))
	case group == "" && user.UID == 0:
	case group == "":
		d.NotShown("user/named", given.Position,
			"with no gid the task gets the image's group for that uid, which is often 0")
		d.Refix("add a gid that is not 0 after the uid, as in `"+name+":"+name+"`", "user/named")
	case gidKnown:
		user.GID = gid
	default:
		d.NotShown("user/named", given.Position,
			fmt.Sprintf("the image or a variable decides which gid %s stands for", group))
	}
	for _, option := range d.docker.All("group-add") {
		if gid, known := format.ParseID(option.Value); known {
			format.AppendAt(d.Draft, format.UserField+"/additionalGids", &user.AdditionalGids, gid, option.Position)
		} else {
			d.NotShown("user/named", option.Position,
				fmt.Sprintf("the image decides which gid the extra group %s stands for", option.Value))
		}
	}
}

func (d dockerDraft) privileges() {
	if privileged := d.known("privileged", "capabilities"); privileged.IsOn() {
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
	readOnly := d.known("read-only", "rootfs", format.ReadOnlyField)
	d.OCI.Root.Readonly = readOnly.IsOn()
	d.Place(format.ReadOnlyField, readOnly.Position)
}

// spelled returns the flag for a namespace as the user's file has it.
func (d dockerDraft) spelled(flag string) string {
	if d.formatName != format.Compose {
		return "--" + flag
	}
	return cmp.Or(map[string]string{"userns": "userns_mode", "cgroupns": "cgroup"}[flag], flag)
}

func (d dockerDraft) namespaces() {
	for _, namespace := range []struct {
		flag string
		kind specs.LinuxNamespaceType
	}{
		{"pid", specs.PIDNamespace}, {"ipc", specs.IPCNamespace}, {"uts", specs.UTSNamespace},
		{"userns", specs.UserNamespace}, {"cgroupns", specs.CgroupNamespace},
	} {
		switch option := d.known(namespace.flag, "namespaces"); {
		case slices.Contains([]string{"", "private", "none"}, option.Value):
		// These two are what some daemons give a container that did not ask. A running daemon's own choice counts.
		case d.docker.Created && (option.Value == "shareable" && !d.context.Measured || namespace.flag == "cgroupns"):
		case option.Value == "host":
			d.ShareNamespace(namespace.kind, "the host's", d.spelled(namespace.flag), option.Position)
		case d.docker.Program == podman && namespace.flag == "userns" && !strings.Contains(option.Value, "container:"):
			d.Unmodelled("user", "--userns", option.Position)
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
		d.Fail("network/attached", d.Home,
			"the task is on Docker's default network, from which it reaches the host and the internet")
	}
	for _, option := range networks {
		switch name := option.Value; {
		case name == "none":
		case format.IsVariable(name):
			d.Variable("network", "the network", option.Position)
		case name == "host":
			d.Fail("network/host", option.Position, "the task shares the host's network")
		case strings.HasPrefix(name, "container:"), strings.HasPrefix(name, "service:"):
			d.Fail("network/host", option.Position,
				"the task shares another container's network, and firewall rules in there do not govern gVisor")
		default:
			d.Fail("network/attached", option.Position,
				"the task is on the network "+cmp.Or(name, "default")+
					"; even an internal one reaches the host, and proxy variables bind nobody", name)
		}
	}
	// Compose makes a port of each in a range.
	samePlace := func(a, b format.Option) bool { return a.Position == b.Position }
	for _, option := range slices.CompactFunc(d.docker.All("publish"), samePlace) {
		format.AppendAt(d.Draft, "/ports", &d.Ports, option.Value, option.Position)
	}
	if all := d.known("publish-all", "network"); all.IsOn() {
		d.Fail("network/port", all.Position, "every port of the image is published")
	}
}

func (d dockerDraft) environment() {
	for _, option := range d.docker.All("env", InheritOption) {
		name, _, hasValue := strings.Cut(option.Value, "=")
		fromImage := slices.ContainsFunc(d.image.Get("Env").Elements(),
			func(entry *document.Node) bool { return entry.Text == option.Value })
		switch {
		case d.docker.Created && (fromImage || format.IsImageDefault(option.Value)):
		case hasValue && option.Name == "env":
			d.AddVariable(option.Value, option.Position)
		case !variableName.MatchString(name):
			// It may be a pasted secret.
			d.Fail("secrets/inherited", option.Position, "a variable with no value takes the launcher's")
		default:
			format.AppendAt(d.Draft, "/secrets/inherit", &d.Secrets.Inherit, name, option.Position)
		}
	}
	for _, option := range d.docker.All("env-file") {
		d.Fail("secrets/inherited", option.Position, "the task gets every variable in the file "+option.Value,
			option.Value)
	}
	for _, option := range d.docker.All(ClientProxyOption) {
		remark := d.Remark(verdict.Fail, "secrets/inherited", option.Position,
			"the docker command gives the task "+option.Value+", from `proxies` in its config.json")
		remark.Fix, remark.About = "launch with a DOCKER_CONFIG that has no `proxies`", []string{option.Value}
	}
	for _, option := range d.docker.All(SecretOption) {
		d.AddSecret(option.Value, option.Position)
	}
	var imageEnv []string
	for _, entry := range d.image.Get("Env").Elements() {
		imageEnv = append(imageEnv, entry.Text)
	}
	d.CheckImageVariables(imageEnv)
}

var variableName = regexp.MustCompile(`^([A-Z_][A-Z0-9_]*|[a-z_]+)$`)

// limits ignores the errors that validate has already ruled out.
func (d dockerDraft) limits() {
	resources := d.OCI.Linux.Resources
	cpus := d.known("cpus", "cpu", format.CPUField)
	quota := d.known("cpu-quota", "cpu", format.CPUField)
	period := d.known("cpu-period", "cpu", format.CPUField)
	realTime := d.known("cpu-rt-runtime", "cpu")
	microseconds, _ := quota.Integer()
	each, _ := period.Integer()
	d.Place(format.CPUField, cmp.Or(quota.Position, cpus.Position, d.docker.Last("cpu-shares").Position))
	if count, _ := cpus.Number(); count != 0 {
		microseconds, each = int64(math.Round(count*spec.CPUPeriod)), spec.CPUPeriod
		d.Place(format.CPUField, cpus.Position)
	}
	extra, _ := realTime.Integer()
	resources.CPU = &specs.LinuxCPU{Quota: &microseconds, Period: new(uint64(max(each, 0))), RealtimeRuntime: &extra}

	memory, swap := d.known("memory", "memory", format.MemoryField),
		d.known("memory-swap", "memory", format.MemoryField+"/swap")
	limit, _ := memory.Bytes()
	withSwap, _ := swap.Bytes()
	resources.Memory = &specs.LinuxMemory{Limit: &limit, Swap: &withSwap}
	d.Place(format.MemoryField, memory.Position)
	d.Place(format.MemoryField+"/swap", swap.Position)

	// At its lowest, this does what --oom-kill-disable does.
	if score := d.docker.Last("oom-score-adj"); score.Name != "" {
		if value, err := score.Integer(); err != nil || value <= -1000 {
			d.Unmodelled("memory", score.Name, score.Position)
		}
	}

	pids := d.known("pids-limit", "pids", format.PidsField)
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

func isDefault(value string) bool {
	return slices.Contains([]string{"", "false", "default", "local"}, value)
}
