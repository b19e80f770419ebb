// Package cluster sets one up for `verify --engine kubernetes`, and looks after it: Init, Examine and Reconcile.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	kubeformat "github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// DefaultNamespace is sandvet's own, unless it is given another.
const DefaultNamespace = "sandvet"

// InitOptions say where the images go, and what may use them.
type InitOptions struct {
	Profile, Class string
	// Registry is a repository, with no tag.
	Registry  string
	Insecure  bool
	Platforms []string
	// Namespace replaces that of the classes' Pods, and Own is sandvet's.
	Namespace, Own string
	Progress       func(line string)
}

// Init pushes the two images, pins them in the lock, and returns the objects to apply. It reads no kubeconfig.
func Init(ctx context.Context, options InitOptions) ([]byte, error) {
	path := lockfile.Beside(options.Profile)
	lock, err := lockfile.Load(path)
	if err != nil {
		return nil, err
	}
	pins := lockfile.Cluster{
		Namespace: cmp.Or(options.Own, lock.Cluster.Namespace, DefaultNamespace), PlainHTTP: options.Insecure,
	}
	if err := options.validate(pins.Namespace); err != nil {
		return nil, err
	}
	namespaces, err := usersNamespaces(ctx, options.Profile, options.Class, options.Namespace, "default")
	if err != nil {
		return nil, err
	} else if slices.Contains(namespaces, pins.Namespace) {
		return nil, kubernetes.ErrOwnNamespace(pins.Namespace)
	}
	agents, probes := map[string][]image.File{}, map[string][]image.File{}
	for _, platform := range options.Platforms {
		found, err := programsFor(ctx, platform, options.Progress)
		if err != nil {
			return nil, err
		}
		agents[platform], probes[platform] = agentFiles(found), probeFiles(found[guest.Name])
	}
	if pins.Agent, err = options.push(ctx, "agent-", agents); err != nil {
		return nil, err
	}
	if pins.Probe, err = options.push(ctx, "probe-", probes); err != nil {
		return nil, err
	}
	if pins != lock.Cluster {
		lock.Cluster = pins
		if err := lock.Save(path); err != nil {
			return nil, err
		}
		options.Progress("wrote " + path +
			"; commit it, and apply any policy from `render --as admission-policy` again")
	}
	return objects(pins.Namespace, namespaces)
}

func (o InitOptions) validate(own string) error {
	_, last := filepath.Split(o.Registry)
	_, unparsed := image.Parse(o.Registry, image.Options{})
	switch {
	case !strings.Contains(o.Registry, "/") || strings.ContainsAny(last, ":@") || unparsed != nil ||
		strings.HasPrefix(o.Registry, "oci:") || image.IsArchive(o.Registry):
		return verdict.BadUsage("--registry must be a repository that the nodes can pull from, with no tag",
			"write one such as registry.example/team/sandvet")
	case !kubeformat.IsNamespace(own):
		return verdict.BadUsage(fmt.Sprintf("%q cannot be a namespace", own), kubeformat.FixNamespace)
	case own == "default" || strings.HasPrefix(own, "kube-"):
		return verdict.BadUsage("the namespace "+own+" would be opened to privileged Pods",
			"give --agent-namespace one that is sandvet's alone")
	case len(o.Platforms) == 0:
		return verdict.BadUsage("--platform names none", "leave it out")
	}
	for _, platform := range o.Platforms {
		if !slices.Contains(image.NodePlatforms, platform) {
			return verdict.BadUsage(fmt.Sprintf("gVisor does not run on %q", platform),
				document.Suggest(platform, image.NodePlatforms))
		}
	}
	return nil
}

// usersNamespaces lists those that the classes' Pods go to.
func usersNamespaces(ctx context.Context, profile, class, given, fallback string) (names []string, err error) {
	_, classes, err := check.Open(ctx, project.Options{Profile: profile, Class: class})
	if err != nil {
		return nil, err
	}
	for _, each := range classes {
		if err := verdict.Problems(each.Inputs()); err != nil {
			return nil, err
		}
		placements, err := kubernetes.Placements(each.Policy, each.Targets)
		if err != nil {
			return nil, err
		}
		for _, placement := range placements {
			if err := placement.Settle(given, fallback); err != nil {
				return nil, err
			}
			names = append(names, placement.Namespace)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func agentFiles(found programs) (files []image.File) {
	for _, name := range programNames {
		files = append(files, image.File{Name: name, Mode: 0o755, Content: found[name]})
	}
	return files
}

func probeFiles(small []byte) []image.File {
	files := []image.File{
		{Name: "guest", Mode: 0o755, Content: small}, {Name: probe.SetuidName, Mode: 0o4755, Content: small},
		{Name: probe.RootOnlyName, Content: []byte("canary")},
		{Name: probe.OpenName, Mode: 0o777, Link: probe.OpenTarget},
		{Name: "root/", Mode: 0o700}, // for the termination log of a Pod that has this image as its root
	}
	for _, name := range probe.MountPoints {
		files = append(files, image.File{Name: name + "/", Mode: 0o755})
	}
	return files
}

func (o InitOptions) push(ctx context.Context, prefix string, files map[string][]image.File) (string, error) {
	index, err := image.Assemble(files)
	if err != nil {
		return "", err
	}
	pinned, err := image.Push(ctx, o.Registry, prefix, index, image.Options{Insecure: o.Insecure})
	if err == nil {
		o.Progress("pushed " + pinned)
	}
	return pinned, err
}
