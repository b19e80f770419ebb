//go:build live

package e2e

import (
	"os"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/enginetest"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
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
	sessions := map[string]*verify.Session{}
	for _, name := range engines.Names() {
		if name == kubernetes.Name {
			continue // its launcher exists only in a node's agent, where TestClusterOfNodes runs every fixture
		}
		assert.Assert(t, projectsByEngine[name] != nil, "the engine %s has no project", name)
		p := projectsByEngine[name](t)
		must(os.Setenv("SANDVET_GUEST", sandvet+"-guest"))
		options := verify.Options{Profile: p.path("sandvet.yaml"), State: p.path("state"), Engine: name, Live: true}
		session, err := verify.Open(t.Context(), options)
		resetEnvironment()
		assert.NilError(t, err)
		t.Cleanup(session.Close)
		sessions[name] = session
	}
	t.Parallel()

	for name, session := range sessions {
		t.Run(name, func(t *testing.T) {
			labs := session.Classes[0].Labs()
			assert.Assert(t, is.Len(labs, 1))
			enginetest.Launcher(t, enginetest.Setup{
				Launcher: labs[0].Engine, Runtime: testkit.Must(labs[0].Runtime()),
				Image: testkit.Must(labs[0].Image(t.Context())),
			})
		})
	}
}
