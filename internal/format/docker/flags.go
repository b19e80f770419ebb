package docker

import "strings"

type flagKind int

const (
	textFlag flagKind = iota
	switchFlag
	integerFlag
	sizeFlag
	numberFlag
)

type dockerFlag struct {
	kind flagKind
	// unmodelled lists the controls that the flag can weaken, for one whose effect we do not work out.
	unmodelled string
}

// dockerFlags holds every flag of `docker run`. One that no rule reads, and that is not unmodelled, cannot give a task
// more.
var dockerFlags = flagsOf(map[dockerFlag]string{
	{kind: textFlag}: `add-host annotation attach blkio-weight blkio-weight-device cap-add cap-drop cgroupns cidfile
		cpu-count cpu-percent cpu-rt-period cpu-shares cpuset-cpus cpuset-mems detach-keys device device-cgroup-rule
		device-read-bps device-read-iops device-write-bps device-write-iops dns dns-option dns-search
		domainname entrypoint env env-file expose gpus group-add health-cmd health-interval health-retries
		health-start-interval health-start-period health-timeout hostname io-maxbandwidth io-maxiops ip ip6 ipc
		kernel-memory label label-file link link-local-ip log-driver log-opt mac-address memory-reservation
		memory-swappiness mount name network network-alias oom-score-adj pid platform publish pull restart
		runtime security-opt stop-signal stop-timeout storage-opt sysctl tmpfs ulimit umask user userns uts
		volume volumes-from workdir`,
	{kind: switchFlag}: `detach disable-content-trust init interactive no-healthcheck privileged publish-all quiet
		read-only rm sig-proxy tty use-api-socket`,
	{kind: integerFlag}: `cpu-period cpu-quota cpu-rt-runtime pids-limit`,
	{kind: sizeFlag}:    `memory memory-swap shm-size`,
	{kind: numberFlag}:  `cpus`,

	{kind: switchFlag, unmodelled: "memory"}: `oom-kill-disable`,
	{unmodelled: "memory"}:                   `cgroup-parent`,
	{unmodelled: "mounts"}:                   `volume-driver`,
	{unmodelled: "namespaces"}:               `isolation`,
})

func flagsOf(lists map[dockerFlag]string) map[string]dockerFlag {
	flags := map[string]dockerFlag{}
	for flag, names := range lists {
		for name := range strings.FieldsSeq(names) {
			flags[name] = flag
		}
	}
	return flags
}

var dockerAliases = map[string]string{
	"a": "attach", "c": "cpu-shares", "d": "detach", "e": "env", "h": "hostname", "i": "interactive", "l": "label",
	"m": "memory",
	"p": "publish", "P": "publish-all", "q": "quiet", "t": "tty", "u": "user", "v": "volume", "w": "workdir",
	"net": "network", "net-alias": "network-alias", "dns-opt": "dns-option",
}
