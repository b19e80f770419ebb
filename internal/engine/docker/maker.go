package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/support/atomicfile"
)

const (
	// unansweredName is a file in a run's folder. It exists while a request is on its way, and holds the number of
	// things that the run will then have in the daemon.
	unansweredName = "unanswered"
	makeTimeout    = time.Minute
)

// Maker makes the containers and images of one run. A daemon goes on with a request whose sender has gone, so a
// request is never cut short, and is written down first, for RemoveRun to wait for after a crash.
type Maker struct {
	daemon *Daemon
	dir    string
	made   int
}

// ask notes a request in the run's folder, sends it, and returns the ID of what was made.
func (m *Maker) ask(ctx context.Context, request func(context.Context) (id string, err error)) (string, error) {
	unanswered := filepath.Join(m.dir, unansweredName)
	if err := atomicfile.Write(unanswered, []byte(strconv.Itoa(m.made+1)), 0o600); err != nil {
		return "", err
	}
	defer os.Remove(unanswered)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), makeTimeout)
	defer cancel()
	id, err := request(ctx)
	if err == nil {
		m.made++
	}
	return id, err
}

// Container creates a container, which must have the run's Labels.
func (m *Maker) Container(
	ctx context.Context, config *container.Config, host *container.HostConfig,
) (id string, err error) {
	return m.ask(ctx, func(ctx context.Context) (string, error) {
		made, err := m.daemon.ContainerCreate(ctx, client.ContainerCreateOptions{Config: config, HostConfig: host})
		return made.ID, err
	})
}

// WithLayer makes an image that is another with a folder laid over it. Docker copies nothing into a read-only root, so
// this is the one way to put a fixture's file there.
func (m *Maker) WithLayer(ctx context.Context, image, folder string, labels map[string]string) (id string, err error) {
	var layer bytes.Buffer
	writer := tar.NewWriter(&layer)
	if err := errors.Join(writer.AddFS(os.DirFS(folder)), writer.Close()); err != nil {
		return "", err
	}
	scratch, err := m.Container(ctx, &container.Config{
		Image: image, Entrypoint: []string{"never-started"}, Labels: labels,
	}, &container.HostConfig{NetworkMode: "none"})
	if err != nil {
		return "", err
	}
	intoRoot := client.CopyToContainerOptions{DestinationPath: "/", Content: &layer}
	if _, err := m.daemon.CopyToContainer(ctx, scratch, intoRoot); err != nil {
		return "", err
	}
	return m.ask(ctx, func(ctx context.Context) (string, error) {
		committed, err := m.daemon.ContainerCommit(ctx, scratch, client.ContainerCommitOptions{})
		return committed.ID, err
	})
}
