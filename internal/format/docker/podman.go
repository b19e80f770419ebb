package docker

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
)

const podman = "podman"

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
	note := "This is podman, whose containers.conf is not read. By default it lets others join the ipc namespace"
	if proxy := d.Last("http-proxy"); proxy.Name == "" || proxy.IsOn() {
		note += ", and passes on the proxy variables of its caller"
	}
	return []string{note + "."}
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
		d.Fail(control.MountsPodmanTmpfs, d.PlaceOf(format.ReadOnlyField),
			"with --read-only, podman adds a writable tmpfs of no set size on "+strings.Join(unsized, " and "),
			unsized...)
	}
}
