package control

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	Sockets = ID{"sockets"}

	SocketsSocket  = Sockets.rule("socket")
	SocketsFolder  = Sockets.rule("folder")
	SocketsAddress = Sockets.rule("address")
)

var sockets = Control{
	ID:       Sockets.name,
	Since:    1,
	Severity: 9.6,
	Passes: "no engine or agent socket is mounted, nor a folder that holds one, " +
		"and no variable gives the address of one",
	Why: "Whoever can talk to the container engine is root on the host, " +
		"and a read-only mount does not stop a connection.",
	Rules: []AnyRule{SocketsSocket, SocketsFolder, SocketsAddress},
	Values: func(launch *spec.Spec) []Value {
		binds := slices.DeleteFunc(slices.Clone(launch.OCI.Mounts), func(m specs.Mount) bool { return !spec.IsBind(m) })
		return []Value{{"hostPaths", len(binds)}}
	},
	check: func(r *review) {
		for i, mount := range r.spec.OCI.Mounts {
			switch source := path.Clean(mount.Source); {
			case !spec.IsBind(mount):
			case isSocket(source):
				r.fail(SocketsSocket, item(mountsField, i), fmt.Sprintf("the socket %s is mounted", source),
					"remove it")
			case holdsSockets(source):
				r.fail(SocketsFolder, item(mountsField, i),
					fmt.Sprintf("%s is where engines and agents keep their sockets", source), "remove it")
			}
		}
		for i, entry := range r.spec.Process().Env {
			name, value, _ := strings.Cut(entry, "=")
			if slices.Contains(SocketVariables, name) || strings.HasPrefix(value, "unix:") {
				r.fail(SocketsAddress, item(envField, i), name+" gives the address of an engine or agent", "remove it")
			}
		}
		for i, name := range r.spec.Secrets.Inherit {
			if slices.Contains(SocketVariables, name) {
				r.fail(SocketsAddress, item("/secrets/inherit", i), name+" gives the address of an engine or agent",
					"remove it")
			}
		}
	},
}

func isSocket(source string) bool {
	return slices.Contains([]string{".sock", ".socket"}, path.Ext(source))
}

// LeadsToSocket reports whether the control would refuse a mount of this host path.
func LeadsToSocket(source string) bool {
	return isSocket(path.Clean(source)) || holdsSockets(path.Clean(source))
}

// SocketVariables give the address of an engine or an agent.
var SocketVariables = strings.Fields(
	`DOCKER_HOST CONTAINER_HOST CONTAINERD_ADDRESS CONTAINER_RUNTIME_ENDPOINT BUILDKIT_HOST
	SSH_AUTH_SOCK GPG_AGENT_INFO DBUS_SESSION_BUS_ADDRESS DBUS_SYSTEM_BUS_ADDRESS`)

var socketFolders = strings.Fields(
	`/run/docker /run/containerd /run/podman /run/crio /run/buildkit /run/k3s /run/dbus /run/systemd
	/run/user /run/host-services /var/lib/kubelet /var/lib/lxd /var/snap/lxd /tmp/ssh-* /proc/*/root
	/root/.docker /root/.gnupg /home/*/.docker /home/*/.gnupg`)

var homeFolder = regexp.MustCompile(`^(~\w*|\$HOME|\$\{HOME\})(/|$)`)

// holdsSockets reports whether source is one of the socket folders, above one, or inside one.
func holdsSockets(source string) bool {
	split := func(name string) []string { return strings.FieldsFunc(name, func(c rune) bool { return c == '/' }) }
	// The working folder is not known, but enough ".." lead to the root from anywhere.
	switch rooted := homeFolder.ReplaceAllString(source, "/home/user$2"); {
	case path.IsAbs(rooted):
		source = rooted
	case strings.HasPrefix(source, "../") && path.Base(source) != "..":
		source = path.Clean("/" + source)
	default:
		return false
	}
	have := split(source)
	if len(have) > 1 && have[0] == "var" && have[1] == "run" {
		have = have[1:]
	}
	return slices.ContainsFunc(socketFolders, func(folder string) bool {
		want := split(folder)
		shared := min(len(have), len(want))
		matched, _ := path.Match(path.Join(want[:shared]...), path.Join(have[:shared]...))
		return matched
	})
}
