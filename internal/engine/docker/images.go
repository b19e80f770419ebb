package docker

import (
	"context"
	"errors"
	"fmt"

	"github.com/containerd/errdefs"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Image returns an image as `docker image inspect` has it, and has the daemon pull it if need be.
func (d *Daemon) Image(ctx context.Context, reference string, pulling func()) (*document.Node, error) {
	found, err := d.ImageInspect(ctx, reference)
	if errdefs.IsNotFound(err) && spec.ImageID(reference) == "" { // no registry has an image by its ID
		pulling()
		d.holds = append(d.holds, interrupt.Hold())
		if err = d.pull(ctx, reference); err == nil {
			d.pulled = append(d.pulled, reference)
			found, err = d.ImageInspect(ctx, reference)
		}
	}
	if err != nil {
		return nil, errors.Join(ctx.Err(),
			verdict.BadUsage(fmt.Sprintf("the daemon cannot get the image %s: %v", reference, err),
				"check the reference, or `docker pull` it first"))
	}
	return nodeOf(found.InspectResponse), nil
}

// HasImage reports whether the daemon has an image with this reference or ID.
func (d *Daemon) HasImage(ctx context.Context, reference string) bool {
	_, err := d.ImageInspect(ctx, reference)
	return err == nil
}

func (d *Daemon) pull(ctx context.Context, reference string) error {
	progress, err := d.ImagePull(ctx, reference, client.ImagePullOptions{RegistryAuth: d.user.login(ctx, reference)})
	if err != nil {
		return err
	}
	defer progress.Close()
	return progress.Wait(ctx)
}

// credentialsFor returns the user's login for an image's registry, or "". The registry says whether it needs one.
func credentialsFor(ctx context.Context, reference string) string {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// A credential helper heeds no context, and may be waiting for a person.
	given, err := bounded.Call(ctx, func() (*authn.AuthConfig, error) {
		parsed, err := name.ParseReference(reference)
		if err != nil {
			return nil, err
		}
		found, err := authn.Resolve(ctx, authn.DefaultKeychain, parsed.Context())
		if err != nil {
			return nil, err
		}
		return authn.Authorization(ctx, found)
	})
	if err != nil {
		return ""
	}
	encoded, _ := authconfig.Encode(registry.AuthConfig{ // plain data
		Username: given.Username, Password: given.Password, IdentityToken: given.IdentityToken,
		RegistryToken: given.RegistryToken,
	})
	return encoded
}

// removePulled removes the images that were pulled for this run. One that somebody has begun to use stays.
func (d *Daemon) removePulled() {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	for _, reference := range d.pulled {
		_, _ = d.ImageRemove(ctx, reference, client.ImageRemoveOptions{PruneChildren: true})
	}
	for _, release := range d.holds {
		release()
	}
	d.pulled, d.holds = nil, nil
}
