//go:build live

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	moby "github.com/moby/profiles/seccomp"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const hardenedService = `services:
  sandbox:
    image: %s
    runtime: %s
    user: "4242:4343"
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    network_mode: none
    read_only: true
    tmpfs: ["/tmp:size=32m"]
    cpus: 0.5
    mem_limit: 512m
    memswap_limit: 512m
    pids_limit: 512
    environment: {MOTTO: never-print-me}
`

const bothWaivers = "{control: supervision, reason: our runner has a deadline}, {control: evidence, reason: " +
	"and keeps a record}"

// service returns a project whose one target is the hardened service, and which must leave the daemon as it found it.
func (d *daemon) service(t *testing.T, image, runtimeName, build string, moreWaivers ...string) *project {
	t.Helper()
	p := liveProject(t, "image: "+image, runtimeOf(build), "env: {MOTTO: never-print-me}",
		"smoke: [[/guest, fingerprint]]",
		"targets: [{file: compose.yaml, waivers: ["+strings.Join(append(moreWaivers, bothWaivers), ", ")+"]}]")
	p.env = append(p.env, d.env[0])
	p.write("compose.yaml", fmt.Sprintf(hardenedService, image, runtimeName))
	inspector := d.within(t)
	before := inspector.contents()
	t.Cleanup(func() { assert.Check(t, is.DeepEqual(inspector.contents(), before), "something is left in the daemon") })
	return p
}

func (p *project) edit(name, old, replacement string) {
	p.t.Helper()
	assert.Assert(p.t, strings.Contains(p.read(name), old), old)
	p.write(name, strings.Replace(p.read(name), old, replacement, 1))
}

// assertsOnEachLaunch fails wherever it gets to, so that it shows which of a user's assertions run.
const assertsOnEachLaunch = `package suite_test

import (
	"testing"

	"github.com/sandvet/sandvet/suites"
)

func TestOwn(t *testing.T) {
	suite.Class(t, "task", func(t *testing.T, class *suites.Class) {
		class.EachLaunch(t, "ambient-secret", func(t *testing.T, fixture suites.Fixture) {
			t.Fatal("EachLaunch reached", fixture.Workload, fixture.Value("canary"))
		})
	})
	suite.Class(t, "task", func(t *testing.T, class *suites.Class) {
		fixture := class.Fixture(t, "ambient-secret")
		t.Fatal("Fixture reached", fixture.Workload, fixture.Value("canary"))
	})
}
`

func TestDocker(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, daemonKind{})
	image := d.push("agent", v1.Config{
		Env: []string{"FROM_IMAGE=1"}, Entrypoint: []string{"/no-such-program"}, Cmd: []string{"unused"},
	})

	t.Run("a hardened service is waived, never admitted", func(t *testing.T) {
		p := d.service(t, image, "runsc", pinned)
		p.sandvet("lock").expect(0)
		verified, ran := p.verify("--engine", "docker")
		assert.Assert(t, is.Equal(verified.Status, verdict.Waived), verified.Text(false))
		ran.expect(0)
		assert.Check(t, !strings.Contains(ran.stdout, "never-print-me") && !strings.Contains(ran.stdout, `"admitted"`))
		for _, each := range verified.Subjects[0].Fixtures {
			if each.Control == "supervision" || each.Control == "evidence" {
				assert.Check(t, is.Equal(each.Skipped, verdict.SkipWaived), each.ID)
			} else if each.Mandatory {
				assert.Check(t, each.Verdict == verdict.Enforced && len(each.Paths) > 0, "%+v", each)
			}
		}
		assert.Check(t, is.DeepEqual(fixture(verified, "blocked-syscall").Paths, []string{"start", "exec"}))
		assert.Check(t, is.Equal(fixture(verified, "identity").Evidence["exec group"], 4343.0))
		assert.Check(t, is.Equal(fixture(verified, "memory-hog").Evidence["hostLimit"], float64(512<<20)))
		assert.Check(t, is.Equal(fixture(verified, "fill-disk").Evidence["/dev/shm write"], "ENOSPC"))
		// The daemon has this runtime plus --net-raw, and not plus --allow-suid.
		assert.Check(t, fixture(verified, "raw-socket").DeniedBy == "" &&
			fixture(verified, "setuid").DeniedBy == "runtime")
	})

	t.Run("denials, wrappers and user namespaces", func(t *testing.T) { d.triesOwnChecks(t) })
	t.Run("each lift", func(t *testing.T) { d.triesEachLift(t) })

	// The rest do not each need a pull of their own.
	d.docker("pull", image).expect(0)
	for name, each := range map[string]struct{ runtime, build, only, cause string }{
		"a runtime that points at runc": {"gvisor", pinned, "identity", "runc, not gVisor"},
		"a copy of runc called runsc": {
			"copy", pinned, "identity", "the probe ran as a process of the host",
		},
		"a build that is not the pinned one": {"old", pinned, "identity", "which is not a pinned file"},
		"a runtime that the daemon does not have": {
			"runsc-gone", pinned, "identity", "the daemon has no runtime called runsc-gone",
		},
		"a flag in the daemon's settings": {"runsc-raw", pinned, "identity", "--net-raw is not on the allowlist"},
		"a wrapper that ignores cgroups": {
			"quiet", pinned, "runtime-flags,memory-hog", "running with --ignore-cgroups.*memory limit, and lived",
		},
		"2022 without --oci-seccomp": {
			"old", of2022, "blocked-syscall", `unshare\(0\) gave ok.*runsc gets --oci-seccomp`,
		},
		"2022's gap on exec": {
			"old-seccomp", of2022, "blocked-syscall",
			"through `docker exec`, unshare.0. gave ok.*applies no seccomp profile to a process that " +
				"`docker exec` starts",
		},
	} {
		t.Run(name, func(t *testing.T) {
			verified, ran := d.service(t, image, each.runtime, each.build).
				verify("--engine", "docker", "--only", each.only)
			ran.expect(1, `"status": "not-admitted"`)
			assert.Check(t, is.Regexp(each.cause, strings.Join(strings.Fields(verified.Text(false)), " ")))
		})
	}

	t.Run("gVisor 2024", func(t *testing.T) {
		p := d.service(t, image, "2024", of2024)
		p.sandvet("verify", "--engine", "docker", "--only", "blocked-syscall").
			expect(1, "upgrade it to release 20260330.0", "clone3 gives EPERM", "render --as seccomp")

		p.write("seccomp.json", p.sandvet("render", "--as", "seccomp").expect(0).stdout)
		p.edit("compose.yaml", "[no-new-privileges]", "[no-new-privileges, seccomp=seccomp.json]")
		verified, _ := p.verify("--engine", "docker", "--only", "blocked-syscall")
		assert.Check(t, is.Equal(fixture(verified, "blocked-syscall").Evidence["clone3"], "ENOSYS"))
		assert.Check(t, is.Len(verified.Subjects[0].Warnings, 0))
	})
	t.Run("a release of gVisor", func(t *testing.T) { testReleaseUnderDocker(t, d, image) })
	t.Run("real Compose", func(t *testing.T) { testRealCompose(t, d.within(t), image) })
	t.Run("seeded projects", func(t *testing.T) { testCheckPassesNothingThatComposeWeakens(t, d.within(t), image) })
	t.Run("seeded fixes", func(t *testing.T) { testComposeAcceptsWhatFixWrites(t, d.within(t), image) })
	t.Run("what fix writes", func(t *testing.T) { testFixedLaunches(t, d.within(t), image) })
	t.Run("a wrapper that edits the bundle", func(t *testing.T) { testDockerAsDeclared(t, d, image) })
	t.Run("an image's VOLUME", func(t *testing.T) {
		withVolume := d.push("volume", v1.Config{Volumes: map[string]struct{}{"/var/data": {}}})
		d.service(t, withVolume, "runsc", pinned).sandvet("verify", "--engine", "docker").
			expect(1, "VOLUME /var/data", "0 of 22 enforced")
		d.service(t, withVolume, "runsc", pinned, "{control: mounts, match: /var/data, reason: r}").
			sandvet("verify", "--engine", "docker", "--only", "as-declared").expect(0, "partial")
	})
	t.Run("gVisor's own /tmp", func(t *testing.T) {
		p := d.service(t, image, "runsc", pinned)
		p.edit("compose.yaml", "/tmp:", "/workspace:")
		p.sandvet("verify", "--engine", "docker").expect(1, "gVisor adds a writable tmpfs of no set size")
	})
	t.Run("what is waived is never launched", func(t *testing.T) {
		p := d.service(t, image, "runsc", pinned, "{control: mounts, match: /data, reason: r}",
			"{control: network, reason: r}")
		p.edit("compose.yaml", "network_mode: none", "volumes: ['"+p.path("must-not-be-made")+":/data:ro']")
		verified, ran := p.verify("--engine", "docker", "--only", "identity,stray-mount,connect-out")
		ran.expect(0, "the class's own network, mounts")
		assert.Check(t, fixture(verified, "stray-mount").Skipped == verdict.SkipWaived &&
			fixture(verified, "connect-out").Skipped == verdict.SkipWaived)
		assert.Check(t, is.Equal(fixture(verified, "identity").Verdict, verdict.Enforced))
		_, err := os.Stat(p.path("must-not-be-made"))
		assert.Check(t, os.IsNotExist(err), "Docker makes the source of a bind mount that it is asked for")
	})
	t.Run("with no target, the class itself", func(t *testing.T) {
		p := d.service(t, image, "runsc", pinned)
		p.profile("image: "+image, runtimeOf(pinned))
		verified, ran := p.verify("--engine", "docker", "--only", "fork-bomb,fill-disk,stray-mount")
		ran.expect(1, "Your own launcher was not tested")
		assert.Check(t, is.DeepEqual(verified.Failed(), []string{"supervision", "evidence"}), verified.Text(false))
		assert.Check(t, is.Equal(fixture(verified, "fork-bomb").Evidence["processLimit"], 128.0))
	})
	t.Run("docker run and inspect targets, from a suite", func(t *testing.T) {
		p := d.service(t, image, "runsc", pinned)
		p.sandvet("lock").expect(0)
		p.write("run.sh", p.sandvet("render", "--as", "docker").expect(0).stdout)
		id := strings.TrimSpace(d.in(t).finish(d.command("sh", "-c",
			strings.Replace(p.read("run.sh"), "docker run", "docker create --name made", 1))).expect(0).stdout)
		p.write("inspect.json", d.docker("inspect", id).expect(0).stdout)
		d.docker("rm", id).expect(0)
		p.edit("sandvet.yaml", "{file: compose.yaml,", "{files: [run.sh, inspect.json],")
		p.sandvet("gen").expect(0)
		p.write("sandvet-suite/own_test.go", assertsOnEachLaunch)
		suite := p.builtSuite()
		suite("-test.v", "-sandvet.live", "-sandvet.engine=docker", "-test.run", "AmbientSecret|FixtureTimeout|Target").
			expect(0,
				"--- PASS: TestFixtureAmbientSecret/task/agent", "--- PASS: TestFixtureAmbientSecret/task/made",
				"--- SKIP: TestFixtureTimeout/task ",
				"made: ambient-secret     enforced", "agent: ambient-secret     enforced")
		suite("-sandvet.live", "-sandvet.engine=docker", "-test.run", "TestOwn").expect(1,
			"EachLaunch reached agent false", "EachLaunch reached made false", "Fixture reached agent false",
			"Fixture reached made false")
	})
	t.Run("a launch that is not the one tested", func(t *testing.T) {
		p := d.service(t, image, "runsc", pinned)
		p.sandvet("lock").expect(0)
		line := p.sandvet("render", "--as", "docker").expect(0).stdout
		p.edit("sandvet.yaml", "compose.yaml", "run.sh")
		verify := func(start string) result {
			p.write("run.sh", strings.Replace(line, "docker run", start, 1))
			return p.sandvet("verify", "--engine", "docker", "--only", "kernel-boundary")
		}
		verify("docker -H unix:///nonexistent run").expect(1, "may not be the one being tested")
		verify("docker run --platform linux/386").expect(1, "may choose another image")
		verify("docker -H unix://"+d.path("sock")+" run --platform linux/"+runtime.GOARCH).expect(0, "partial")

		plain := p.env
		p.env = append(slices.Clone(plain), "DOCKER_DEFAULT_PLATFORM=linux/386")
		verify("docker run").expect(1, "DOCKER_DEFAULT_PLATFORM may choose")
		p.env = plain

		p.write("client/config.json",
			`{"proxies": {"default": {"httpsProxy": "http://me:never-print-me@proxy.example"}}}`)
		p.env = append(p.env, "DOCKER_CONFIG="+p.path("client"))
		assert.Check(t, !strings.Contains(verify("docker run").expect(1, "gives the task HTTPS_PROXY").String(),
			"never-print-me"))
	})
	t.Run("the Action goes through the target's engine", func(t *testing.T) {
		p := d.service(t, image, "gvisor", pinned)
		p.action().expect(1, "::error ", "file=compose.yaml", "runc, not gVisor")
		assert.Check(t, is.Contains(p.read("temp/output"), "\nnot-admitted\n"))
		assert.Check(t, is.Contains(p.read("temp/output"), `{"task":"`+image+`"}`))
	})
	t.Run("confine in a container with no input", func(t *testing.T) {
		d.within(t).
			docker("run", "--rm", "--runtime=runsc", "--network=none", "--entrypoint=/guest", image,
				"confine", "--deny", "write,network", "--", "/guest", "--help").
			expect(0, "write by seccomp", "Copy this one file")
	})
	t.Run("a daemon that is not here", func(t *testing.T) {
		p := d.service(t, image, "runsc", pinned)
		for host, problem := range map[string]string{
			"unix:///nonexistent": "does not answer", "tcp://127.0.0.1:1": "need the daemon on this machine",
		} {
			p.env = append(p.env, "DOCKER_HOST="+host)
			p.sandvet("verify", "--engine", "docker").expect(3, problem)
		}
	})
	t.Run("the released suite", func(t *testing.T) { testReleasedSuiteUnderDocker(t, d.within(t)) })
	t.Run("nothing is left", func(t *testing.T) { testDockerCleanUp(t, d, image) })
	for name, request := range execRequests {
		t.Run("an exec that fails to "+name, func(t *testing.T) { testFailingExec(t, d, image, request) })
	}
	t.Run("an attach that gets no answer", func(t *testing.T) { testSilentAttach(t, d, image) })
	for _, request := range []string{"/containers/create", "/commit"} {
		t.Run("nothing is left by a late "+request, func(t *testing.T) { testLateRequest(t, d, image, request) })
	}
}

func TestADaemonsOwnDefaultsCount(t *testing.T) {
	t.Parallel()
	profile := newProject(t)
	profile.write("default.json", string(testkit.Must(json.Marshal(moby.DefaultProfile()))))
	d := startDaemon(t, daemonKind{}, "--default-shm-size=2g", "--default-ipc-mode=shareable", "--no-new-privileges",
		"--seccomp-profile="+profile.path("default.json"))
	p := d.service(t, d.push("agent", v1.Config{}), "runsc", pinned, "{control: mounts, match: /data, reason: r}")
	p.edit("compose.yaml", "security_opt: [no-new-privileges]",
		"volumes: ['/nonexistent:/data:ro', {type: tmpfs, target: /tmp, tmpfs: {size: 32mb}}]")
	p.edit("compose.yaml", `    tmpfs: ["/tmp:size=32m"]`+"\n", "")
	p.write("daemon.json", `{"no-new-privileges": true}`)
	p.edit("sandvet.yaml", "file: compose.yaml,", "file: compose.yaml, context: [daemon.json],")
	verified, _ := p.verify("--engine", "docker", "--only", "setuid")
	assert.Check(t, is.DeepEqual(verified.Failed(), []string{"mounts", "namespaces"}), verified.Text(false))

	p.edit("compose.yaml", "read_only: true", "read_only: true\n    ipc: private\n    shm_size: 64m")
	p.sandvet("verify", "--engine", "docker", "--only", "setuid").expect(0, "partial")
}
