package e2e

import (
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			registry := httptest.NewServer(testkit.RegistryHandler())
			env.Defer(registry.Close)
			env.Setenv("REGISTRY", registry.Listener.Addr().String())
			env.Setenv("CLOSED", "127.0.0.1:1")
			env.Setenv("PATH", filepath.Dir(sandvet)+":"+env.Getenv("PATH"))
			env.Setenv("SANDVET_STATE", filepath.Join(env.WorkDir, "state"))
			env.Setenv("DOCKER_HOST", os.Getenv("DOCKER_HOST"))
			env.Setenv("SANDVET_GVISOR_MIRROR", os.Getenv("SANDVET_GVISOR_MIRROR"))
			env.Setenv("KUBECONFIG", os.Getenv("KUBECONFIG"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS ARG... runs sandvet.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				if failure, ok := errors.AsType[*exec.ExitError](ts.Exec(sandvet, args[1:]...)); ok {
					status = failure.ExitCode()
				}
				if strconv.Itoa(status) != args[0] {
					ts.Fatalf("exit status %d, want %s", status, args[0])
				}
			},
			// push REFERENCE CONTENT [ARCHITECTURE] uploads an image, and sets $DIGEST.
			"push": func(ts *testscript.TestScript, _ bool, args []string) {
				image := testkit.ImageFor(append(args, runtime.GOARCH)[2],
					testkit.Layer(testkit.Entry{Name: "file", Content: args[1]}))
				testkit.Push(args[0], image)
				ts.Setenv("DIGEST", testkit.Must(image.Digest()).String())
			},
			// target TARGET writes sandvet.yaml as class.yaml with one target.
			"target": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs("sandvet.yaml"),
					[]byte(ts.ReadFile("class.yaml")+"    targets: ["+args[0]+"]\n"), 0o644))
			},
			// profile SETTING... writes sandvet.yaml with one class.
			"profile": func(ts *testscript.TestScript, _ bool, args []string) {
				(&project{dir: ts.MkAbs(".")}).profile(args...)
			},
		},
	})
}
