package fake_test

import (
	"testing"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/enginetest"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestTheFakeIsAnEngine(t *testing.T) {
	enginetest.Engine(t, fake.New())

	under := fake.New()
	under.Has.Paths = append(under.Has.Paths, engine.ExecPath)
	launch := profile.Defaults().Spec()
	launch.OCI.Process.User = fake.User()
	enginetest.Launcher(t, enginetest.Setup{
		Launcher: under.Launcher(testkit.Must(fake.NewHost(t.TempDir()+"/state")), launch),
		Runtime:  &runtimes.Installed{Build: spec.Build{"runsc": spec.DigestOf([]byte("runsc"))}},
		Image:    &image.Unpacked{},
	})
}
