package docker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
)

// trait is a set of facts about a flag.
type trait uint16

const (
	isSwitch trait = 1 << iota
	isInteger
	isSize
	isNumber
	// settles marks a flag whose last use decides its control, whatever flags came before.
	settles
	// telltale marks one that few commands but `docker run` have.
	telltale
	// needsNetwork marks one that says that the container is meant to have a network.
	needsNetwork
	// unmodelled marks one whose effect we do not work out. Only its harmless values leave its controls shown.
	unmodelled
	// notDockers marks one that only podman, nerdctl or `compose exec` has.
	notDockers
)

// flag is a row of the table. Its names are for flags that are alike in all else.
type flag struct {
	names, alias string
	is           trait
	// of lists the controls that it bears on. A flag with none cannot give a task more.
	of       []control.ID
	harmless string
	// These are the keys for the same in a Compose service, in HostConfig and in a Quadlet unit.
	compose, inspect, quadlet string
}

func (f flag) has(traits trait) bool { return f.is&traits != 0 }

func of(ids ...control.ID) []control.ID { return ids }

var (
	user, caps, secrets         = of(control.User), of(control.Capabilities), of(control.Secrets)
	namespaces, network, mounts = of(control.Namespaces), of(control.Network), of(control.Mounts)
	cpu, memory                 = of(control.CPU), of(control.Memory)
)

// table has all that we know of each flag of `docker run`, and of the settings that are kept as if they were flags.
var table = []flag{
	{names: "runtime", of: of(control.Fallback, control.Runtime), is: settles | telltale, inspect: "Runtime"},
	{names: "annotation", of: of(control.Runtime), quadlet: "Annotation"},
	{names: "user", alias: "u", of: user, compose: "user", quadlet: "User"},
	{names: "group-add", of: user, compose: "group_add", inspect: "GroupAdd", quadlet: "GroupAdd"},

	{names: "privileged", of: caps, is: isSwitch | telltale, compose: "privileged", inspect: "Privileged"},
	{names: "cap-add", of: caps, is: telltale, compose: "cap_add", inspect: "CapAdd", quadlet: "AddCapability"},
	{names: "cap-drop", of: caps, is: telltale, compose: "cap_drop", inspect: "CapDrop", quadlet: "DropCapability"},
	{names: "security-opt", of: caps, is: telltale, compose: "security_opt", inspect: "SecurityOpt"},
	{names: "device", of: caps, quadlet: "AddDevice"}, {names: "gpus", of: caps},
	{names: "device-cgroup-rule", of: caps, compose: "device_cgroup_rules", inspect: "DeviceCgroupRules"},

	{names: "pid", of: namespaces, compose: "pid", inspect: "PidMode"},
	{names: "ipc", of: namespaces, compose: "ipc", inspect: "IpcMode"},
	{names: "uts", of: namespaces, compose: "uts", inspect: "UTSMode"},
	{names: "userns", of: namespaces, compose: "userns_mode", inspect: "UsernsMode", quadlet: "UserNS"},
	{names: "cgroupns", of: namespaces, compose: "cgroup", inspect: "CgroupnsMode"},
	{names: "sysctl", of: namespaces, quadlet: "Sysctl"},
	{names: "isolation", of: namespaces, is: unmodelled, harmless: "default", compose: "isolation",
		inspect: "Isolation"},

	{names: "network", alias: "net", of: network, is: telltale | needsNetwork,
		compose: "network_mode", inspect: "NetworkMode", quadlet: "Network"},
	{names: "publish", alias: "p", of: network, is: needsNetwork, quadlet: "PublishPort"},
	{names: "publish-all", alias: "P", of: network, is: isSwitch | needsNetwork, inspect: "PublishAllPorts"},
	{names: "add-host dns dns-search expose ip ip6 link mac-address", is: needsNetwork},
	{names: "dns-option", alias: "dns-opt", is: needsNetwork},
	{names: "network-alias", alias: "net-alias", is: needsNetwork},

	{names: "read-only", of: of(control.Rootfs), is: isSwitch | settles | telltale,
		compose: "read_only", inspect: "ReadonlyRootfs", quadlet: "ReadOnly"},
	{names: "volume", alias: "v", of: mounts, is: telltale, inspect: "Binds", quadlet: "Volume"},
	{names: "mount", of: mounts, is: telltale, quadlet: "Mount"},
	{names: "tmpfs", of: mounts, is: telltale, compose: "tmpfs", quadlet: "Tmpfs"},
	{names: "volumes-from", of: mounts, compose: "volumes_from", inspect: "VolumesFrom"},
	{names: "shm-size", of: mounts, is: isSize, compose: "shm_size", inspect: "ShmSize", quadlet: "ShmSize"},
	{names: "use-api-socket", of: mounts, is: isSwitch, compose: "use_api_socket"},
	{names: "volume-driver", of: mounts, is: unmodelled, harmless: "local",
		compose: "volume_driver", inspect: "VolumeDriver"},
	{names: "env", alias: "e", of: secrets, quadlet: "Environment"},
	{names: "env-file", of: secrets, quadlet: "EnvironmentFile"},

	{names: "cpus", of: cpu, is: isNumber, compose: "cpus"},
	{names: "cpu-quota", of: cpu, is: isInteger, compose: "cpu_quota", inspect: "CpuQuota"},
	{names: "cpu-period", of: cpu, is: isInteger, compose: "cpu_period", inspect: "CpuPeriod"},
	{names: "cpu-rt-runtime", of: cpu, is: isInteger, compose: "cpu_rt_runtime", inspect: "CpuRealtimeRuntime"},
	{names: "memory", alias: "m", of: memory, is: isSize, compose: "mem_limit", inspect: "Memory", quadlet: "Memory"},
	{names: "memory-swap", of: memory, is: isSize, compose: "memswap_limit", inspect: "MemorySwap"},
	{names: "oom-score-adj", of: memory, compose: "oom_score_adj", inspect: "OomScoreAdj"},
	{names: "oom-kill-disable", of: memory, is: isSwitch | unmodelled,
		compose: "oom_kill_disable", inspect: "OomKillDisable"},
	{names: "cgroup-parent", of: memory, is: unmodelled, compose: "cgroup_parent", inspect: "CgroupParent"},
	{names: "pids-limit", of: of(control.Pids), is: isInteger | settles | telltale,
		compose: "pids_limit", inspect: "PidsLimit", quadlet: "PidsLimit"},
	{names: "ulimit", of: of(control.Pids), quadlet: "Ulimit"},

	{names: "name", compose: "container_name", quadlet: "ContainerName"}, {names: "platform", compose: "platform"},
	{names: "hostname", alias: "h", compose: "hostname"}, {names: "domainname", compose: "domainname"},
	{names: "workdir", alias: "w", compose: "working_dir"}, {names: "tty", alias: "t", is: isSwitch, compose: "tty"},
	{names: "init", is: isSwitch, compose: "init", inspect: "Init"}, {names: "blkio-weight", inspect: "BlkioWeight"},
	{names: "cpu-shares", alias: "c", compose: "cpu_shares", inspect: "CpuShares"},
	{names: "cpuset-cpus", compose: "cpuset", inspect: "CpusetCpus"}, {names: "cpuset-mems", inspect: "CpusetMems"},
	{names: "memory-reservation", compose: "mem_reservation", inspect: "MemoryReservation"},
	{names: "attach", alias: "a"}, {names: "label", alias: "l"}, {names: "entrypoint", is: telltale},
	{names: "detach", alias: "d", is: isSwitch}, {names: "interactive", alias: "i", is: isSwitch},
	{names: "quiet", alias: "q", is: isSwitch}, {names: "rm", is: isSwitch | telltale},
	{names: "disable-content-trust no-healthcheck sig-proxy", is: isSwitch},
	{names: `blkio-weight-device cidfile cpu-count cpu-percent cpu-rt-period detach-keys device-read-bps
		device-read-iops device-write-bps device-write-iops health-cmd health-interval health-retries
		health-start-interval health-start-period health-timeout io-maxbandwidth io-maxiops kernel-memory label-file
		link-local-ip log-driver log-opt memory-swappiness pull restart stop-signal stop-timeout storage-opt umask`},

	{is: notDockers, names: `arch authfile cert-dir conmon-pidfile cosign-key creds decryption-key group-entry
		health-on-failure health-startup-cmd health-startup-interval health-startup-retries health-startup-success
		health-startup-timeout image-volume index os passwd-entry personality pidfile requires retry retry-delay
		runtime-flag snapshotter timeout tz unsetenv variant verify`},
	{is: notDockers | isSwitch, names: `insecure-registry no-hostname no-hosts passwd replace rmi tls-verify
		unsetenv-all`},
	{is: notDockers | isSwitch, names: "http-proxy", quadlet: "HttpProxy"},
	{is: notDockers | isSwitch, names: "no-tty", alias: "T"},
	{is: notDockers | isSwitch, names: "read-only-tmpfs", of: mounts, quadlet: "ReadOnlyTmpfs"},
	{is: notDockers, names: SecretOption, of: secrets, quadlet: "Secret"},
	{is: others | isSwitch, names: "env-host", of: secrets, quadlet: "EnvironmentHost"},
	{is: others | isSwitch, names: "rootfs", of: of(control.Image)},
	{is: others, names: "cgroups", of: control.OfCgroup, harmless: "enabled split", quadlet: "CgroupsMode"},
	{is: others, names: "cgroup-conf", of: control.OfCgroup}, {is: others, names: "env-merge", of: secrets},
	{is: others, names: "systemd", of: mounts, harmless: "false"},
	{is: others, names: "chrootdirs init-binary init-path", of: mounts},
	{is: others | needsNetwork, names: "pod", of: slices.Concat(network, namespaces, mounts), quadlet: "Pod"},
	{is: others | needsNetwork, names: "pod-id-file", of: slices.Concat(network, namespaces, mounts)},
	{is: others, names: "hooks-dir module", of: of(control.Runtime)},
	{is: others, names: "seccomp-policy", of: of(control.Seccomp), harmless: "default"},
	{is: others, names: "preserve-fd preserve-fds", of: of(control.Sockets)},
	{is: others, names: "sdnotify", of: of(control.Sockets), harmless: "conmon healthy ignore", quadlet: "Notify"},
	{is: others, names: "gidmap hostuser subgidname subuidname uidmap", of: user},

	{is: noFlag | settles, names: imageOption, of: of(control.Image), compose: "image", quadlet: "Image"},
	{is: noFlag, names: InheritOption + " " + ClientProxyOption, of: secrets},
	{is: noFlag, names: ConfigOption, of: mounts}, {is: noFlag, names: FileOption, of: of(control.Sockets)},
}

const (
	others = notDockers | unmodelled
	// noFlag marks a setting that no command line can give.
	noFlag = notDockers << 1
)

// engineFlags come before the subcommand of docker, podman or nerdctl, and take a value.
var engineFlags = strings.Fields(`-H --host -c --context --config -l --log-level --tlscacert --tlscert --tlskey
	--connection --cgroup-manager --conmon --events-backend --hooks-dir --identity --imagestore --module --namespace
	--network-cmd-path --network-config-dir --out --root --runroot --runtime --runtime-flag --ssh --storage-driver
	--storage-opt --tmpdir --url --volumepath -a --address -n --cni-netconfpath --cni-path --data-root --hosts-dir
	--snapshotter`)

// namesBy maps one column of the table to the names of its flags.
func namesBy(column func(flag) string) map[string]string {
	names := map[string]string{}
	for _, row := range table {
		if key := column(row); key != "" {
			names[key] = row.names
		}
	}
	return names
}

var (
	aliases      = namesBy(func(f flag) string { return f.alias })
	inspectFlags = namesBy(func(f flag) string { return f.inspect })
	quadletFlags = namesBy(func(f flag) string { return f.quadlet })
	// ComposeFlags has each key of a service that is a plain value, or a list of them.
	ComposeFlags = namesBy(func(f flag) string { return f.compose })

	flags = func() map[string]flag {
		byName := map[string]flag{}
		for _, row := range table {
			for name := range strings.FieldsSeq(row.names) {
				byName[name] = row
			}
		}
		return byName
	}()
)

// ComposeKey returns the key of a service that does what a flag does.
func ComposeKey(flag string) string { return cmp.Or(flags[flag].compose, flag) }

// isHarmless reports whether an unmodelled flag asks for nothing with this value.
func (f flag) isHarmless(value string) bool {
	on, isBool := format.ParseBool(value)
	return value == "" || f.has(isSwitch) && isBool && !on || slices.Contains(strings.Fields(f.harmless), value)
}

// controlsOf returns those that one use of a flag bears on.
func controlsOf(option format.Option) []control.ID {
	switch key, _ := SplitSecurityOption(option.Value); {
	case option.Name == "security-opt" && format.IsVariable(key):
		return of(control.Capabilities, control.Seccomp, control.NoNewPrivileges)
	case option.Name == "security-opt" && key == "seccomp":
		return of(control.Seccomp)
	case option.Name == "security-opt" && key == "no-new-privileges":
		return of(control.NoNewPrivileges)
	case option.Name == "ulimit" && key != "nproc" && !format.IsVariable(key):
		return nil
	case option.Name == "annotation" && format.HookedBy(key, "") != nil:
		return format.HookedBy(key, "")
	default:
		return flags[option.Name].of
	}
}
