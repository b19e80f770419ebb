//go:build live

package e2e

import (
	"os"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/enginetest"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	loading "github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/prove"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// projectsByEngine must have a line for each engine that launches on this host.
var projectsByEngine = map[string]func(t *testing.T) *project{
	"oci": func(t *testing.T) *project { return liveProject(t, runtimeOf(pinned)) },
	"docker": func(t *testing.T) *project {
		d := startDaemon(t, daemonKind{})
		must(os.Setenv("DOCKER_HOST", "unix://"+d.path("sock")))
		return d.service(t, d.push("agent", v1.Config{}), "runsc", pinned)
	},
}

func TestEnginesKeepTheContract(t *testing.T) {
	// Engines read their settings from the environment, which is safe to change until this test runs beside others.
	runs := map[string]*prove.Live{}
	for _, name := range engines.Names() {
		if name == kubernetes.Name {
			continue // its launcher exists only in a node's agent, where TestClusterOfNodes runs every fixture
		}
		assert.Assert(t, projectsByEngine[name] != nil, "the engine %s has no project", name)
		p := projectsByEngine[name](t)
		must(os.Setenv("SANDVET_GUEST", sandvet+"-guest"))
		options := loading.Options{Profile: p.path("sandvet.yaml"), State: p.path("state"), Engine: name}
		loaded, err := loading.Load(options)
		assert.NilError(t, err)
		t.Cleanup(loaded.Close)
		assert.NilError(t, loaded.Pin(t.Context()))
		runs[name], err = prove.Open(t.Context(), loaded, prove.Settings{}, func(*prove.Proof) {})
		resetEnvironment()
		assert.NilError(t, err)
	}
	t.Parallel()

	for name, run := range runs {
		t.Run(name, func(t *testing.T) {
			assert.Assert(t, is.Len(run.Proofs, 1))
			assert.Assert(t, run.Proofs[0].Runner != nil, "%+v", run.Proofs[0].Subject.HostProblem)
			lab := run.Proofs[0].Runner.Lab
			enginetest.Launcher(t, enginetest.Setup{
				Launcher: lab.Engine, Runtime: testkit.Must(lab.Runtime()),
				Image: testkit.Must(lab.Image(t.Context())),
			})
		})
	}
}
