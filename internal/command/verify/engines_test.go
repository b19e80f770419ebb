package verify_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// withTargets returns a project that also has the class in each form, in a file that is named after the form.
func withTargets(t *testing.T, targets string) *onfake.Project {
	p := onfake.New(t, "targets: ["+targets+"]")
	class, err := project.ReadClass(profile.DefaultPath, "")
	assert.NilError(t, err)
	for _, form := range []string{"compose", "docker", "kubernetes", "oci"} {
		p.Write(form, string(testkit.Must(testkit.Must(formats.As(form))(class, false))))
	}
	p.Write("podman", strings.Replace(p.Read("docker"), "docker run", "podman run", 1))
	return p
}

func TestTargetsChooseTheEngine(t *testing.T) {
	for _, each := range []struct{ targets, named, want string }{
		{"", "", "oci"}, {"{file: compose}", "", "docker"}, {"{file: docker}", "", "docker"},
		{"{file: kubernetes}", "", "kubernetes"}, {"{file: compose}, {file: kubernetes}", "", "docker kubernetes"},
		{"{file: oci}", "", "oci"}, {"{file: podman}", "", "oci"}, {"{file: compose, live: false}", "", "oci"},
		{"{file: compose}, {file: kubernetes, live: false}", "", "docker"}, {"{file: compose}", "oci", "oci"},
	} {
		t.Run(strings.ReplaceAll(each.targets, ",", ""), func(t *testing.T) {
			withTargets(t, each.targets)
			loaded, _, err := check.Open(t.Context(), project.Options{Profile: profile.DefaultPath, Engine: each.named})
			assert.NilError(t, err)
			assert.Equal(t, strings.Join(loaded.EngineNames(), " "), each.want)
		})
	}
}

func TestATargetThatIsNotLaunchedIsNeverGreen(t *testing.T) {
	const waivers = "waivers: [{control: supervision, reason: r}, {control: evidence, reason: r}]"
	p := withTargets(t, "{files: [compose, kubernetes, podman], "+waivers+"}")
	t.Setenv("KUBECONFIG", "/dev/zero/never-read")
	result := testkit.Must(verify.Run(t.Context(),
		verify.Options{Live: true, Options: project.Options{
			Profile: profile.DefaultPath, StandIn: &project.StandIn{Host: p.Host},
		}}))
	assert.Assert(t, is.Len(result.Subjects, 3))
	fixes := map[string]string{}
	for _, subject := range result.Subjects {
		assert.Check(t, is.Equal(subject.Status, verdict.NotAdmitted))
		fixes[subject.Engine] = subject.HostProblem.Fix
	}
	assert.Check(t, is.Contains(fixes["kubernetes"], "sandvet cluster init"))
	assert.Check(t, is.Contains(fixes["none"], "`live: false`"))
	assert.Check(t, fixes["docker"] != "")
}

func TestAReportNamesWhatItLeftOut(t *testing.T) {
	p := withTargets(t, "{file: compose}, {file: docker, live: false}, {file: oci}")
	var said []string
	for _, each := range p.Admitted().Verify().LeftOut {
		said = append(said, each.Name[strings.LastIndex(each.Name, " ")+1:]+": "+each.Why)
	}
	assert.DeepEqual(t, said, []string{
		"compose: the run was narrowed to the engine fake", "docker: its target has `live: false`",
		"oci: an OCI config names no launcher",
	})

	// A server pays no heed to targets, even to one that is broken.
	p.Write("compose", "services: [")
	options := p.Options()
	options.NoTargets = true
	assert.Check(t, is.Equal(testkit.Must(verify.Run(t.Context(), options)).Status, verdict.Admitted))
}

func TestParallelTestsRunAFixtureOnce(t *testing.T) {
	p := onfake.New(t)
	var mutex sync.Mutex
	var progress []string
	options := p.Options()
	options.Progress = func(line string) {
		mutex.Lock()
		defer mutex.Unlock()
		progress = append(progress, line)
	}
	session := testkit.Must(verify.Open(t.Context(), options))
	defer session.Close()
	var tests sync.WaitGroup
	for range 8 {
		tests.Go(func() { session.Classes[0].Fixture(t.Context(), "write-root") })
	}
	tests.Wait()
	assert.Equal(t, strings.Count(fmt.Sprint(progress), "write-root"), 1)
}

func TestTheSecondTryOfAsDeclaredWatchesToo(t *testing.T) {
	const slowFixture = 200 * time.Millisecond
	p := onfake.New(t)
	failOnce, _ := failing(probe.Strangers, 1)
	p.Engine.FailCreate = func(args []string) error {
		if strings.Contains(fmt.Sprint(args), string(probe.WriteFiles)) {
			time.Sleep(slowFixture)
		}
		return failOnce(args)
	}
	result := fixture(p.Verify().Subjects[0], fixtures.AsDeclaredID)
	assert.Assert(t, result.Verdict == verdict.Enforced && result.Evidence["firstAttempt"] != nil, result.Message)
	assert.Check(t, result.Evidence["watchedMilliseconds"].(int) >= int(slowFixture.Milliseconds()))
}

func TestATargetThatComposeWouldPassOverIsRefused(t *testing.T) {
	p := withTargets(t, "{file: docker-compose.yml}")
	p.Write("docker-compose.yml", p.Read("compose"))
	p.Write("compose.yaml", "services: {task: {image: x}}")
	_, err := verify.Run(t.Context(),
		verify.Options{Options: project.Options{Profile: profile.DefaultPath}, Live: true})
	assert.ErrorContains(t, err, "with no -f reads compose.yaml")
}

func TestATargetGetsItsOverrideUnlessItListsItsFiles(t *testing.T) {
	for target, want := range map[string]verdict.Exit{
		"file: compose.yaml": verdict.ExitFailed, "files: [compose.yaml]": verdict.ExitHeld,
		"files: [compose.yaml, compose.override.yml]": verdict.ExitFailed,
	} {
		t.Run(target, func(t *testing.T) {
			p := withTargets(t, "{"+target+"}")
			p.Write("compose.yaml", p.Read("compose"))
			p.Write("compose.override.yml", "services: {task: {runtime: runc}}")
			result := testkit.Must(check.Profile(t.Context(), check.Options{Profile: profile.DefaultPath}))
			assert.Equal(t, result.Exit, want, "%v", result.Problems())

			assert.NilError(t, os.Rename("compose.override.yml", "other.yml"))
			if strings.Contains(target, "override") {
				return
			}
			for chosen, want := range map[string]verdict.Exit{
				"compose.yaml:other.yml": want, "./compose.yaml": verdict.ExitHeld,
			} {
				p.Write(".env", "COMPOSE_FILE="+chosen)
				result = testkit.Must(check.Profile(t.Context(), check.Options{Profile: profile.DefaultPath}))
				assert.Equal(t, result.Exit, want, chosen)
			}
		})
	}
}
