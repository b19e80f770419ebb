// Package image resolves image references to digests, and unpacks the pinned image. Start with Parse, then
// Source.Resolve and Store.Unpack.
//
// Nothing that a registry, a layout or an archive says is trusted. The pin vouches for the manifest, the manifest for
// the config and the layers, and every one of them is hashed here as it is read.
package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// HostPlatform is the platform whose images this machine can run.
const HostPlatform = "linux/" + runtime.GOARCH

// How long resolving and pulling may take, unless Options says otherwise. The registry client has no limit of its own.
const (
	DefaultResolveTimeout = time.Minute
	DefaultPullTimeout    = 30 * time.Minute
)

// Options say where and how to look for an image.
type Options struct {
	// Dir is what relative paths start from.
	Dir string
	// Timeout replaces both default timeouts.
	Timeout time.Duration
	// Pulled is a folder that Source.Pull filled. It stands in for the registry.
	Pulled string
	// Insecure allows plain HTTP. InsecureBeside does so only for the registry of this other reference.
	Insecure       bool
	InsecureBeside string

	// Tests set these to keep every packet on loopback, to shorten retries, and to leave the host's settings alone.
	transport      http.RoundTripper
	certificates   string
	backoff, stall time.Duration
}

// Source is a place that holds an image.
type Source struct {
	reference string
	// digest is the one in the reference, if it has one.
	digest  string
	timeout time.Duration
	backend backend
}

type backend interface {
	// resolve follows the tag only if the digest is empty.
	resolve(ctx context.Context, digest string) (lockfile.Image, error)
	// open may keep files in the folder scratch. A caller that gives none must not ask an archive for a layer.
	open(ctx context.Context, manifest, scratch string) (*contents, error)
}

// contents is an image whose config has been checked against its pin. Layers come uncompressed, lowest first.
type contents struct {
	config *v1.ConfigFile
	layer  func(index int) (io.ReadCloser, error)
	close  func()
}

// Parse reads a registry reference, oci:PATH[:TAG] or docker-archive:PATH, each with an optional @sha256:DIGEST;
// or an image ID.
func Parse(reference string, options Options) (*Source, error) {
	name, digest := spec.SplitImage(reference)
	source := &Source{reference: reference, digest: digest, timeout: options.Timeout}
	local := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(options.Dir, path)
	}
	if path, ok := strings.CutPrefix(name, "oci:"); ok {
		tag := ""
		if colon := strings.LastIndex(path, ":"); colon > strings.LastIndex(path, "/") {
			path, tag = path[:colon], path[colon+1:]
		}
		source.backend = manifests{layoutStore{local(path), tag}}
	} else if path, ok := strings.CutPrefix(name, archivePrefix); ok {
		source.backend = archive{local(path)}
	} else if id := spec.ImageID(name); id != "" {
		source.backend = inDaemon{id}
	} else {
		registry, err := newRegistryStore(name, options)
		if err != nil {
			return nil, err
		}
		source.backend = manifests{registry}
		if options.Pulled != "" {
			source.backend = manifests{layoutStore{dir: options.Pulled}}
		}
	}
	return source, nil
}

// Resolve asks what the reference stands for now.
func (s *Source) Resolve(ctx context.Context) (lockfile.Image, error) {
	ctx, cancel := s.bound(ctx, DefaultResolveTimeout)
	defer cancel()
	pin, err := s.backend.resolve(ctx, s.digest)
	if err == nil && len(pin.Platforms) == 0 {
		err = verdict.BadUsage("it holds no image for any platform", "name a container image")
	}
	return pin, s.explain(ctx, "resolve", err)
}

// Layers returns the digest of each layer of an image, as it is unpacked.
func (s *Source) Layers(ctx context.Context, manifest string) (digests []string, err error) {
	ctx, cancel := s.bound(ctx, DefaultResolveTimeout)
	defer cancel()
	image, err := s.backend.open(ctx, manifest, "")
	if err != nil {
		return nil, s.explain(ctx, "use", err)
	}
	image.close()
	for _, digest := range image.config.RootFS.DiffIDs {
		digests = append(digests, digest.String())
	}
	return digests, nil
}

// Variables returns those that an image sets, for each Linux platform that a node may have.
func (s *Source) Variables(ctx context.Context) (map[string][]string, error) {
	pin, err := s.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := s.bound(ctx, DefaultResolveTimeout)
	defer cancel()
	variables := map[string][]string{}
	for _, platform := range NodePlatforms {
		if manifest := pin.Platforms[platform]; manifest != "" {
			image, err := s.backend.open(ctx, manifest, "")
			if err != nil {
				return nil, s.explain(ctx, "use", err)
			}
			image.close()
			variables[platform] = image.config.Config.Env
		}
	}
	return variables, nil
}

// NodePlatforms are those that gVisor runs on.
var NodePlatforms = []string{"linux/amd64", "linux/arm64"}

// ManifestFor returns the digest to pull for a platform.
func ManifestFor(reference string, pin lockfile.Image, platform string) (string, error) {
	if manifest, ok := pin.Platforms[platform]; ok {
		return manifest, nil
	}
	have := slices.Sorted(maps.Keys(pin.Platforms))
	return "", verdict.BadUsage(
		fmt.Sprintf("the image %s is built for %s, not for %s", reference, strings.Join(have, ", "), platform),
		"use an image built for "+platform)
}

// confirm checks that a lock's two digests belong together. Reports name the index, and it is the manifest that runs.
func (s *Source) confirm(ctx context.Context, from backend, pinned, manifest string) error {
	pin, err := from.resolve(ctx, pinned)
	if err == nil && pin.Platforms[HostPlatform] != manifest {
		err = verdict.BadUsage(fmt.Sprintf("the lock's digest for %s is not part of %s", HostPlatform,
			spec.ShortDigest(pinned)),
			"the lock was edited or badly merged: restore it, or run `sandvet lock`")
	}
	return s.explain(ctx, "use", err)
}

func (s *Source) bound(ctx context.Context, fallback time.Duration) (context.Context, context.CancelFunc) {
	limit := cmp.Or(max(s.timeout, 0), fallback)
	return context.WithTimeoutCause(ctx, limit, verdict.BadUsage(
		fmt.Sprintf("it took longer than %s", limit), "check the registry and the network, or raise --timeout"))
}

// explain names the image in an error, and gives it a fix.
func (s *Source) explain(ctx context.Context, verb string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	known, ok := errors.AsType[*verdict.Error](err)
	if !ok {
		known = explainForeign(err)
	}
	return &verdict.Error{
		Exit: known.Exit, Problem: fmt.Sprintf("cannot %s the image %s: %s", verb, s.reference, known.Problem),
		Fix: known.Fix,
	}
}

// IsHostPlatform reports whether a platform, as Docker's --platform takes it, is this machine's.
func IsHostPlatform(text string) bool {
	text = strings.NewReplacer("x86_64", "amd64", "x86-64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(text))
	platform, err := v1.ParsePlatform(text)
	return err == nil && (platformName(platform) == HostPlatform || text == "linux" || text == runtime.GOARCH)
}

func platformName(platform *v1.Platform) string {
	if platform == nil || platform.OS == "" || platform.Architecture == "" {
		return ""
	}
	name := platform.OS + "/" + platform.Architecture
	baseline := platform.Variant == "" || name == "linux/arm64" && platform.Variant == "v8" ||
		name == "linux/amd64" && platform.Variant == "v1"
	if baseline {
		return name
	}
	return name + "/" + platform.Variant
}
