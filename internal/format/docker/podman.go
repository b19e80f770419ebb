package docker

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/verdict"
)

const podman = "podman"

// otherFlags are those that podman or nerdctl have beside Docker's.
var otherFlags = flagsOf(map[dockerFlag]string{
	{kind: textFlag}: `arch authfile cert-dir conmon-pidfile cosign-key creds decryption-key group-entry
		health-on-failure health-startup-cmd health-startup-interval health-startup-retries health-startup-success
		health-startup-timeout image-volume os passwd-entry personality pidfile requires retry retry-delay runtime-flag
		sdnotify secret snapshotter timeout tz unsetenv variant verify`,
	{kind: switchFlag}: `http-proxy insecure-registry no-hostname no-hosts passwd read-only-tmpfs replace rmi tls-verify
		unsetenv-all`,

	{kind: switchFlag, unmodelled: "secrets"}: `env-host`,
	{kind: switchFlag, unmodelled: "image"}:   `rootfs`,
	{unmodelled: "cpu memory pids"}:           `cgroups cgroup-conf`,
	{unmodelled: "mounts"}:                    `chrootdirs init-binary init-path systemd`,
	{unmodelled: "network namespaces mounts"}: `pod pod-id-file`,
	{unmodelled: "runtime"}:                   `hooks-dir module`,
	{unmodelled: "seccomp"}:                   `seccomp-policy`,
	{unmodelled: "secrets"}:                   `env-merge`,
	{unmodelled: "sockets"}:                   `preserve-fd preserve-fds`,
	{unmodelled: "user"}:                      `gidmap hostuser subgidname subuidname uidmap`,
})

func (d *Container) flagCalled(name string) (flag dockerFlag, known bool) {
	flag, known = dockerFlags[name]
	if !known && d.Program != "" {
		flag, known = otherFlags[name]
	}
	return flag, known
}

// addPodmanOwn takes the flags before the subcommand, where Podman has those for the runtime.
func (l *commandLine) addPodmanOwn(words []shell.Word) {
	for i, word := range words {
		name, value, hasValue := strings.Cut(word.Text, "=")
		if !slices.Contains([]string{"--runtime", "--runtime-flag", "--hooks-dir", "--module"}, name) {
			continue
		}
		if !hasValue && i+1 < len(words) {
			value = words[i+1].Text
		}
		l.Add(name[2:], value, word.Position)
	}
}

func (d *Container) notes() []string {
	if d.Program != podman {
		return nil
	}
	return []string{"This is podman, whose containers.conf is not read. By default it also passes on the proxy " +
		"variables of its caller, and lets other containers join the ipc namespace."}
}

// podmanDefaults is for what Podman gives a container, and Docker does not.
func (d dockerDraft) podmanDefaults() {
	if d.docker.Program != podman {
		return
	}
	for _, flag := range d.docker.All("runtime-flag") {
		format.AppendAt(d.Draft, "/runtime/flags", &d.Runtime.Flags, "--"+flag.Value, flag.Position)
	}
	added := d.docker.Last("read-only-tmpfs")
	unsized := slices.DeleteFunc([]string{"/run", "/var/tmp"}, d.IsMounted)
	if d.OCI.Root.Readonly && len(unsized) > 0 && (added.Name == "" || added.IsOn() || format.IsVariable(added.Value)) {
		remark := d.Remark(verdict.Fail, "mounts/"+rulePodmanTmpfs, d.PlaceOf(format.ReadOnlyField),
			"with --read-only, podman adds a writable tmpfs of no set size on "+strings.Join(unsized, " and "))
		remark.Fix, remark.About = "add `--read-only-tmpfs=false`", unsized
	}
}

const rulePodmanTmpfs = "podman-tmpfs"
