package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"

	"github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/engine"
	dockerformat "github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/verdict"
)

var _ engine.HasClient = (*Engine)(nil)

// clientSettings are what the user's docker command would bring to a launch.
type clientSettings struct {
	// Context is set where the command would follow one to another daemon. Platform is DOCKER_DEFAULT_PLATFORM.
	Context, Platform string
	// Proxies names the variables that it adds to each container.
	Proxies []string
	// Unreadable is true if its config.json is.
	Unreadable bool
	// Logins has the credentials for each repository. It is nil where they are looked up when they are needed.
	Logins map[string]string
}

func readClientSettings() *clientSettings {
	settings := &clientSettings{Platform: os.Getenv("DOCKER_DEFAULT_PLATFORM")}
	file, err := config.Load(os.Getenv(config.EnvOverrideConfigDir))
	settings.Unreadable = err != nil
	host := os.Getenv(client.EnvOverrideHost)
	if chosen := cmp.Or(os.Getenv("DOCKER_CONTEXT"), file.CurrentContext); host == "" && chosen != "default" {
		settings.Context = chosen
	}
	settings.Proxies = slices.Sorted(maps.Keys(file.ParseProxyConfig(cmp.Or(host, client.DefaultDockerHost), nil)))
	return settings
}

// ExportClient returns the settings, with the logins for the images that the daemon may have to pull and no others.
func (*Engine) ExportClient(ctx context.Context, classes []*engine.Class) ([]byte, error) {
	settings := readClientSettings()
	settings.Logins = map[string]string{}
	for _, class := range classes {
		references := []string{class.Policy.Image}
		for _, target := range class.Targets {
			for _, workload := range target.Workloads {
				if container := dockerformat.Of(workload); container != nil {
					references = append(references, container.Image())
				}
			}
		}
		for _, reference := range references {
			if _, asked := settings.Logins[repositoryOf(reference)]; !asked {
				settings.Logins[repositoryOf(reference)] = credentialsFor(ctx, reference)
			}
		}
	}
	return json.Marshal(settings)
}

// ImportClient takes what ExportClient gave.
func (e *Engine) ImportClient(exported []byte) error {
	e.client = &clientSettings{}
	return json.Unmarshal(exported, e.client)
}

// connect reaches the daemon that the user's docker command would.
func (e *Engine) connect(ctx context.Context) (*Daemon, error) {
	if e.client == nil {
		e.client = readClientSettings()
	}
	if e.client.Context != "" {
		return nil, verdict.HostCannot(
			"the docker command uses the context "+e.client.Context+", and sandvet does not follow contexts",
			"set DOCKER_HOST to the Unix socket of that context's daemon, on this machine")
	}
	daemon, err := Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := daemon.requireDocker(ctx); err != nil {
		return nil, err
	}
	daemon.user = *e.client
	return daemon, nil
}

func (s *clientSettings) login(ctx context.Context, reference string) string {
	if s.Logins != nil {
		return s.Logins[repositoryOf(reference)]
	}
	return credentialsFor(ctx, reference)
}

// repositoryOf returns an image's repository, or "" for a reference that no registry could have.
func repositoryOf(reference string) string {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return ""
	}
	return parsed.Context().Name()
}
