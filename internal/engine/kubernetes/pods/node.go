package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	// The agent shares the node's processes, and sees its files through the first of them.
	nodeInit = "/proc/1"
	nodeRoot = nodeInit + "/root"

	// StateVolume is the agent's emptyDir in memory.
	StateVolume = "state"
	// StateFolder is where it has that.
	StateFolder = "/state"

	emptyDirs = "/volumes/kubernetes.io~empty-dir/"
)

// node is the agent's view of the one that it runs on.
type node struct {
	// state is the node's own path to StateFolder, and pods that of the kubelet's folder of Pods.
	state, pods string
}

// Open starts a visit, as the node's agent. If that cannot see its node, the visit is blind.
func Open(ctx context.Context, client *kubeapi.Client, site Site) (*Visit, error) {
	v := &Visit{Site: site, client: client, host: &engine.Host{Digests: runtimes.NewDigests(nil)}}
	dir, err := state.OpenAsAnyUser(filepath.Join(StateFolder, "sandvet"), nil)
	if err != nil {
		return nil, err
	}
	v.host.State = dir
	if v.host.Guest, err = guest.Install(ctx, dir); err != nil {
		return nil, err
	}
	if v.node, v.host.Cgroups, err = findNode(); err != nil {
		v.blind = "the agent cannot see its node: " + verdict.FindingOf(err).Message
	}
	return v, nil
}

// OpenBlind starts a visit from anywhere, with nobody on the node. It keeps its files in a folder of the caller's.
func OpenBlind(client *kubeapi.Client, site Site, folder, reason string) (*Visit, error) {
	dir, err := state.OpenAsAnyUser(folder, nil)
	// This machine need have no guest: the Pods get theirs from the probe's image.
	host := &engine.Host{State: dir, Guest: &guest.Guest{Path: os.DevNull}}
	return &Visit{Site: site, client: client, host: host, blind: reason}, err
}

// Blind says why the node cannot be looked at, or is "".
func (v *Visit) Blind() string { return v.blind }

// Cgroup returns the node's mode, or "".
func (v *Visit) Cgroup() string {
	if v.node == nil {
		return ""
	}
	return v.host.Cgroups.Mode()
}

// findNode finds the kubelet's folder of Pods and the node's cgroups, by where the node has mounted our own volume.
func findNode() (*node, *cgroup.Hierarchy, error) {
	mounts, err := witness.MountsOf(nodeInit)
	ours, oursErr := os.Stat(StateFolder)
	_, rootErr := os.ReadDir(nodeRoot)
	if err := cmp.Or(err, oursErr, rootErr); err != nil {
		return nil, nil, err
	}
	isOurs := func(mount *mountinfo.Info) bool {
		theirs, err := os.Stat(nodeRoot + mount.Mountpoint)
		return err == nil && os.SameFile(ours, theirs)
	}
	for _, mount := range mounts {
		if pod, is := strings.CutSuffix(mount.Mountpoint, emptyDirs+StateVolume); is && isOurs(mount) {
			cgroups, err := cgroup.DetectThrough(nodeInit, mounts)
			if err != nil {
				return nil, nil, err
			}
			return &node{state: mount.Mountpoint, pods: filepath.Dir(pod)}, cgroups, nil
		}
	}
	return nil, nil, errors.New("its first process does not have the kubelet's mounts")
}

// emptyDir returns the agent's path to a Pod's emptyDir.
func (n *node) emptyDir(pod types.UID, name string) string {
	return fmt.Sprint(nodeRoot, n.pods, "/", pod, emptyDirs, name)
}

func (v *Visit) needNode(what string) error {
	if v.node != nil {
		return nil
	}
	return verdict.HostCannot("only the node's agent can "+what, "let the agent run; see docs/kubernetes-nodes.md")
}
