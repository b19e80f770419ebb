package image

import (
	"context"

	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// inDaemon is an image that goes by its ID. That pins it, and only a Docker daemon that has it can launch it.
type inDaemon struct{ id string }

func (i inDaemon) resolve(_ context.Context, pinned string) (lockfile.Image, error) {
	if pinned != "" && pinned != i.id {
		return lockfile.Image{}, mismatch(pinned)
	}
	// An ID does not say its platform. The daemon does, before any launch.
	pin := lockfile.Image{Digest: i.id, Platforms: map[string]string{}}
	for _, platform := range NodePlatforms {
		pin.Platforms[platform] = i.id
	}
	return pin, nil
}

func (inDaemon) open(context.Context, string, string) (*contents, error) {
	return nil, verdict.BadUsage("an ID names an image in a Docker daemon, and only a Docker target can launch that",
		"`docker save` it, and write `image: docker-archive:FILE`; or push it, and name that")
}
