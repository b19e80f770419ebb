//go:build live

package e2e

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

type sabotageCase struct {
	name string
	// fixture must fail, unless the sabotage has no effect.
	fixture string
	// edit comes before the runtime's create command and created after it, and the others around its start command.
	edit, created, starting, started func(b *bundle)
	flag                             string
	// says is part of the reason that as-declared gives, and that `run` refuses with.
	says string
	// beside are more fixtures to run, for a case that takes several launches. One launch of `run` does not show it.
	beside string
	// inert lists the builds on which the sabotage may have no effect. Its measurement then has to show that.
	inert []string
	// measure is a Python expression that is true inside the sandbox if the sabotage took effect.
	measure string
	// mayNotStart lists the builds that may refuse to start with it, which fails the first fixture instead.
	mayNotStart []string
	// unclear lists those on which only the baseline feels it, which leaves the fixture inconclusive.
	unclear []string
}

var sabotages = slices.Concat(probed, unprobed)

// wholeVerifications makes each case run every fixture, and not only the one that has to catch it.
var wholeVerifications = false

func TestSabotage(t *testing.T) {
	t.Parallel()
	assert.Assert(t, len(sabotages) > 100)
	var onDebian, others []sabotageCase
	for _, each := range sabotages {
		if each.measure != "" {
			onDebian = append(onDebian, each)
		} else {
			others = append(others, each)
		}
	}
	for _, build := range builds {
		// In parts, so that they can be spread over the cores. Only a measurement needs an image with Python.
		t.Run(build+" on Debian", func(t *testing.T) {
			t.Parallel()
			trySabotages(t, liveProject(t, debian()), build, debian(), onDebian)
		})
		for part := range slices.Chunk(others, len(others)/3+1) {
			t.Run(build, func(t *testing.T) {
				t.Parallel()
				trySabotages(t, liveProject(t), build, "image: oci:image:1", part)
			})
		}
	}
}

// The seed picks them. TestSabotage has them all.
func TestSampleOfSabotages(t *testing.T) {
	t.Parallel()
	const seed, count = 30, 8
	cases := slices.DeleteFunc(slices.Clone(sabotages), func(s sabotageCase) bool { return s.measure != "" })
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(cases), reflect.Swapper(cases))
	trySabotages(t, liveProject(t), pinned, "image: oci:image:1", cases[:count])
}

// These fixtures share sandboxes when they run together. Each must give the verdict that it gives alone.
func TestSabotageOfASharedSandbox(t *testing.T) {
	t.Parallel()
	sharers := strings.Fields(`runtime-flags identity capabilities raw-socket setuid blocked-syscall host-processes
		connect-out write-root filesystem-escape stray-mount ambient-secret big-file`)
	p := liveProject(t)
	p.profile("image: oci:image:1", p.sabotaged(runsc(pinned)))
	p.sandvet("lock").expect(0)
	for name, want := range map[string][]string{
		"a writable root":         {"write-root"},
		"no seccomp profile":      {"blocked-syscall"},
		"an added variable":       {"ambient-secret"},
		"an added tmpfs":          {"stray-mount"},
		"no RLIMIT_FSIZE":         {"big-file"},
		"CAP_SETUID in every set": {"identity", "capabilities"},
		"the launcher's network":  {"runtime-flags", "connect-out"},
	} {
		t.Run(name, func(t *testing.T) {
			p := p.in(t)
			p.write("sabotage", name)
			verified, _ := p.verify("--only", strings.Join(sharers, ","))
			for _, id := range sharers {
				got := fixture(verified, id)
				assert.Check(t, is.Equal(got.Verdict == verdict.NoEffect, slices.Contains(want, id)), "%+v", got)
				if got.Verdict != verdict.Enforced && got.Verdict != verdict.NoEffect {
					alone, _ := p.verify("--only", id)
					assert.Check(t, is.Equal(got.Verdict, fixture(alone, id).Verdict), "%+v", got)
				}
			}
			if name == "CAP_SETUID in every set" {
				assert.Check(t, is.Contains(fixture(verified, "filesystem-escape").Evidence["firstAttempt"],
					"became another user"), "a probe ran after identity had become root")
			}
		})
	}
}

func TestSampleVerificationAndLaunch(t *testing.T) {
	t.Parallel()
	p := liveProject(t)
	p.profile("image: oci:image:1", p.sabotaged(runsc(pinned)))
	launch := []string{"run", "task", "--", "/guest", "fingerprint"}
	p.admitted().sandvet(launch...).expect(0)
	p.sandvet("run", "task", "--", "/no-such-program").expect(125)
	p.sandvet("status").expect(0, "admitted")

	p.write("sabotage", "no memory limit")
	p.sandvet(launch...).expect(125, "no memory limit")
	p.sandvet("status").expect(1, "its last launch was refused", "no memory limit")
	p.write("sabotage", "nothing")
	p.sandvet(launch...).expect(0)
	p.sandvet("status").expect(0, "admitted")

	p.write("sabotage", "a writable root")
	p.sandvet("verify", "--only", "write-root").expect(1)
	p.sandvet("status").expect(1, "its last verification failed", "failed: write-root: ")
}

func trySabotages(t *testing.T, p *project, build, image string, cases []sabotageCase) {
	runtime := p.sabotaged(runsc(build))
	p.profile(image, runtime)
	p.sandvet("lock").expect(0)
	for _, sabotage := range cases {
		t.Run(sabotage.name, func(t *testing.T) {
			p := p.in(t)
			p.write("sabotage", sabotage.name)
			p.profile(image, runtime)
			var only []string
			if !wholeVerifications && sabotage.fixture != "" {
				only = []string{"--only", strings.TrimSuffix(sabotage.fixture+","+sabotage.beside, ",")}
			}
			verified, ran := p.verify(only...)
			assert.Check(t, !strings.Contains(ran.stdout, "never-print-me"))
			if sabotage.fixture == "" {
				assert.Equal(t, verified.Status, verdict.Admitted, verified.Text(false))
				return
			}
			caught := fixture(verified, sabotage.fixture)
			if caught.Verdict == verdict.Enforced {
				assert.Assert(t, is.Contains(sabotage.inert, build), "a false pass:\n%s", verified.Text(false))
				caught = p.requireInert(sabotage, image, runtime)
			} else {
				ran.expect(1, `"status": "not-admitted"`)
			}
			switch binding := fixture(verified, verdict.BindingFixture); {
			case binding.Failed() && slices.Contains(sabotage.mayNotStart, build):
				caught = binding
			case slices.Contains(sabotage.unclear, build):
				assert.Equal(t, caught.Verdict, verdict.Inconclusive, verified.Text(false))
			default:
				assert.Equal(t, caught.Verdict, verdict.NoEffect, verified.Text(false))
				assert.Check(t, is.Contains(caught.Message, sabotage.says))
			}
			t.Logf("RESULT\t%s\t%s\t%s %s\t%s", sabotage.name, build, caught.ID, caught.Verdict, caught.Message)
		})
	}
}

// requireInert shows that a probe was right to feel nothing, and returns as-declared's result all the same. sandvet
// runs no command of the image under a changed spec, so the wrapper's edit goes to runsc directly.
func (p *project) requireInert(sabotage sabotageCase, image, runtime string) verdict.Fixture {
	p.t.Helper()
	p.profile(image, runtime)
	var config specs.Spec
	must(json.Unmarshal([]byte(p.sandvet("render", "--as", "oci").expect(0).stdout), &config))
	// The runtime makes mount points in its root, and the next verification unpacks the image again.
	config.Root.Path = testkit.Must(filepath.Glob(p.path("state", "images", "*", "rootfs")))[0]
	config.Process.Args = []string{
		"python3", "-c", "import ctypes, os, socket, sys; sys.exit(bool(" + sabotage.measure + "))",
	}
	config.Linux.Resources = nil
	p.write("direct/config.json", string(testkit.Must(json.Marshal(config))))
	p.finish(p.command("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", p.path("runsc"),
		"--root", p.path("direct", "root"), "--ignore-cgroups", "--oci-seccomp", "--network=none",
		"run", "--bundle", p.path("direct"), "direct")).expect(0)
	verified, _ := p.verify("--only", fixtures.AsDeclaredID)
	return fixture(verified, fixtures.AsDeclaredID)
}

// Each case comes after an honest verification, so only the read-back stands between it and the task.
func TestSabotageAfterVerify(t *testing.T) {
	t.Parallel()
	for _, build := range builds {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			p := liveProject(t)
			p.profile("image: oci:image:1", p.sabotaged(runsc(build)))
			p.admitted()
			for _, sabotage := range sabotages {
				if sabotage.beside != "" {
					continue
				}
				t.Run(sabotage.name, func(t *testing.T) { p.in(t).requireRefusal(sabotage, build) })
				// A short task can be over before the second read. The harmless case shows that this alone is no fault.
				if sabotage.starting != nil || sabotage.started != nil || sabotage.fixture == "" {
					sabotage.name = late + sabotage.name
					t.Run(sabotage.name, func(t *testing.T) { p.in(t).requireRefusal(sabotage, build) })
				}
			}
			if build == pinned {
				t.Run("any one field", func(t *testing.T) { anyOneField(t, p.in(t)) })
			}
			t.Run("a change while the task runs", func(t *testing.T) { changeWhileRunning(t, p.in(t)) })
		})
	}
}

func (p *project) requireRefusal(sabotage sabotageCase, build string) {
	p.write("sabotage", sabotage.name)
	ran := p.sandvet("run", "task", "--", "/guest", "fingerprint")
	assert.Check(p.t, !strings.Contains(ran.stderr, "never-print-me"))
	switch {
	case sabotage.fixture == "":
		ran.expect(0)
		return
	case slices.Contains(sabotage.mayNotStart, build):
		ran.expect(125)
	default:
		ran.expect(125, "refused (", sabotage.says)
	}
	assert.Check(p.t, is.Equal(ran.stdout, ""))
}

func TestReadBackCatchesWhatChangesAfterVerify(t *testing.T) {
	t.Parallel()
	p := liveProject(t)
	p.profile("image: oci:image:1", p.sabotaged(p.copyOfGVisor()))
	p.admitted()
	t.Run("the receipt", func(t *testing.T) { receiptOnARealHost(t, p.in(t)) })
	for name, message := range map[string]string{
		"no CPU quota": "/linux/resources/cpu (removed)", "twice the CPU quota": "/linux/resources/cpu/quota",
		"no memory limit":     "no memory limit",
		"a tenth more memory": "a memory limit of", "no swap limit": "no swap limit",
		"no host pids limit": "no pids limit",
		"--ignore-cgroups":   "no memory limit", "a cgroup that already exists": "no memory limit",
		"the launcher's network": "launcher's network",
		"--host-uds=open":        "not on the allowlist: --host-uds=open",
	} {
		p.write("sabotage", name)
		ran := p.sandvet("run", "task", "--", "/guest", "fingerprint").expect(125, "not-demonstrated", message)
		assert.Check(t, is.Equal(ran.stdout, ""), name)
	}
	p.write("sabotage", "nothing")
	p.sandvet("run", "task", "--", "/guest", "fingerprint").expect(0)

	// A partial run that sees a restriction do nothing takes the receipt away.
	p.write("sabotage", "a writable root")
	p.sandvet("verify", "--only", "write-root").expect(1)
	p.sandvet("status").expect(1, "no receipt")
	p.sandvet("run", "task", "--", "/guest", "fingerprint").expect(125, "not-demonstrated")
}

// receiptOnARealHost has what the tests on the fake cannot show, and leaves the project admitted.
func receiptOnARealHost(t *testing.T, p *project) {
	// The receipt remembers this file's digest. It is edited in place, and given its old size and time back.
	const sidecar = "gvisor/gvisor-bin/gvisor_sentry"
	original, info := p.read(sidecar), testkit.Must(os.Stat(p.path(sidecar)))
	p.write(sidecar, original[:len(original)-1]+"!")
	must(os.Chtimes(p.path(sidecar), info.ModTime(), info.ModTime()))
	refused := p.sandvet("run", "task", "--", "/guest", "fingerprint").expect(125, "refused (stale-receipt")
	assert.Check(t, is.Equal(refused.stdout, ""))
	p.sandvet("status").expect(1, "not-admitted", "gvisor-bin/gvisor_sentry changed")
	p.write(sidecar, original)

	profile := p.read("sandvet.yaml")
	for _, change := range []struct{ setting, denial, named string }{
		{"env: {A: never-print-me}", "stale-receipt", "the profile changed"},
		{"smoke: [[never-print-me]]", "stale-receipt", "the profile changed"},
		{"user: 0", "policy-violation", "runs as root"},
	} {
		p.write("sandvet.yaml", profile+"    "+change.setting+"\n")
		refused := p.sandvet("run", "task", "--", "/guest", "fingerprint").expect(125, "refused ("+change.denial)
		status := p.sandvet("status").expect(1, "not-admitted", change.named)
		assert.Check(t, refused.stdout == "" && !strings.Contains(refused.stderr+status.stdout, "never-print-me"))
	}
	p.write("sandvet.yaml", profile)

	// A verification that stops on bad input leaves the receipt, which is of no use while its image is gone.
	for _, folder := range []string{"image", "state/images"} {
		must(os.Rename(p.path(folder), p.path(folder+"-aside")))
	}
	p.sandvet("status").expect(1, "the unpacked image is gone")
	p.sandvet("verify").expect(2, "the layout does not hold")
	p.sandvet("status").expect(1, "the unpacked image is gone")
	for _, folder := range []string{"image", "state/images"} {
		must(os.RemoveAll(p.path(folder)))
		must(os.Rename(p.path(folder+"-aside"), p.path(folder)))
	}
	p.sandvet("status").expect(0, "admitted")
}
