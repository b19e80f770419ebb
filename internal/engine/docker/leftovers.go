package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"
)

// Every container and image that we make has both labels.
const (
	RunLabel      = "dev.sandvet.run"
	DeadlineLabel = "dev.sandvet.deadline"
)

// Labels returns the labels for what a run makes.
func Labels(run string, deadline time.Time) map[string]string {
	return map[string]string{RunLabel: run, DeadlineLabel: deadline.UTC().Format(time.RFC3339)}
}

// RemoveRun removes all that the run with this folder made in the daemon at host. A daemon that is not running is no
// error: its containers have stopped, and Sweep finds them by their deadline.
func (*Engine) RemoveRun(host, dir string) error {
	api, err := client.New(client.WithHost(host))
	if err != nil {
		return err
	}
	defer api.Close()
	label := RunLabel + "=" + filepath.Base(dir)
	awaitLateRequest(api, label, filepath.Join(dir, unansweredName))
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	_, err = remove(ctx, api, label, func(map[string]string) bool { return true })
	if client.IsErrConnectionFailed(err) {
		return nil
	}
	return err
}

// lateAllowance is how long a daemon gets to finish a crashed run's last request. The wait has to end, since the run
// may have died just before it sent that.
const lateAllowance = 15 * time.Second

// awaitLateRequest waits until the daemon has made all that a crashed run had asked for.
func awaitLateRequest(api *client.Client, label, unanswered string) {
	info, err := os.Stat(unanswered)
	if err != nil {
		return
	}
	text, _ := os.ReadFile(unanswered)
	expected, _ := strconv.Atoi(string(text))
	ctx, cancel := context.WithTimeout(context.Background(), lateAllowance-max(time.Since(info.ModTime()), 0))
	defer cancel()
	for ; ; time.Sleep(pollInterval) {
		if containers, images, err := list(ctx, api, label); err != nil || len(containers)+len(images) >= expected {
			return
		}
	}
}

// Sweep removes what is ours and past its deadline, whichever state folder its run had, and returns the runs' IDs.
func (d *Daemon) Sweep(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, headerTimeout)
	defer cancel()
	return remove(ctx, d.Client, RunLabel, func(labels map[string]string) bool {
		deadline, err := time.Parse(time.RFC3339, labels[DeadlineLabel])
		return err == nil && time.Now().After(deadline)
	})
}

func list(ctx context.Context, api *client.Client, label string) ([]container.Summary, []image.Summary, error) {
	filter := client.Filters{}.Add("label", label)
	containers, err := api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filter})
	if err != nil {
		return nil, nil, err
	}
	images, err := api.ImageList(ctx, client.ImageListOptions{All: true, Filters: filter})
	return containers.Items, images.Items, err
}

func remove(ctx context.Context, api *client.Client, label string,
	unwanted func(labels map[string]string) bool) (runs []string, err error) {
	containers, images, err := list(ctx, api, label)
	for _, found := range containers {
		if unwanted(found.Labels) {
			runs, err = append(runs, found.Labels[RunLabel]), errors.Join(err, removeContainer(ctx, api, found.ID))
		}
	}
	for _, found := range images {
		if unwanted(found.Labels) {
			if _, failure := api.ImageRemove(ctx, found.ID, client.ImageRemoveOptions{}); !errdefs.IsNotFound(failure) {
				err = errors.Join(err, failure)
			}
		}
	}
	return runs, err
}

const pollInterval = 20 * time.Millisecond

// removeContainer removes a container with its volumes, or waits until somebody else has done so.
func removeContainer(ctx context.Context, api *client.Client, id string) error {
	for {
		_, err := api.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		switch {
		case err == nil, errdefs.IsNotFound(err):
			return nil
		case !errdefs.IsConflict(err) || ctx.Err() != nil:
			return fmt.Errorf("removing the container %.12s: %w", id, err)
		}
		time.Sleep(pollInterval)
	}
}
