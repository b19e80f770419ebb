//go:build live

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

type sabotageCase struct {
	name string
	// fixture must fail, unless the sabotage has no effect.
	fixture string
	edit    func(b *bundle)
	flag    string
	// inert lists the builds on which the sabotage may have no effect. Its measurement then has to show that.
	inert []string
	// measure is a Python expression that is true inside the sandbox if the sabotage took effect.
	measure string
	// mayNotStart lists the builds that may refuse to start with it, which fails the first fixture instead.
	mayNotStart []string
}

const (
	hasCapability = `any(int(line.split()[1], 16) for line in open("/proc/self/status") if line.startswith("Cap"))`
	seesOthers    = `os.getpid() != 1 or [p for p in os.listdir("/proc") if p.isdigit()] != ["1"]`
)

var (
	kill    = []string{"CAP_KILL"}
	onBoth  = builds
	onOlder = []string{packaged}
)

var sabotages = []sabotageCase{
	{name: "the same bundle, written again"},
	{name: "no CPU quota", fixture: "cpu-burn", edit: func(b *bundle) { b.Linux.Resources.CPU = nil }},
	{name: "twice the CPU quota", fixture: "cpu-burn", edit: func(b *bundle) { *b.Linux.Resources.CPU.Quota *= 2 }},
	{name: "no memory limit", fixture: "memory-hog", edit: func(b *bundle) { b.Linux.Resources.Memory = nil }},
	{name: "a tenth more memory", fixture: "memory-hog", edit: func(b *bundle) {
		memory := b.Linux.Resources.Memory
		*memory.Limit += *memory.Limit / 10
		memory.Swap = memory.Limit
	}},
	{name: "more memory, at the real value only", fixture: "memory-hog", edit: func(b *bundle) {
		if memory := b.Linux.Resources.Memory; *memory.Limit == 768<<20 {
			*memory.Limit, *memory.Swap = 1<<30, 1<<30
		}
	}},
	{name: "no swap limit", fixture: "memory-hog", edit: func(b *bundle) { b.Linux.Resources.Memory.Swap = nil }},
	{name: "no host pids limit", fixture: "fork-bomb", edit: func(b *bundle) { b.Linux.Resources.Pids = nil }},
	{name: "no RLIMIT_NPROC", fixture: "fork-bomb", edit: func(b *bundle) { b.dropRlimit("RLIMIT_NPROC") }},
	{name: "no RLIMIT_FSIZE", fixture: "big-file", edit: func(b *bundle) { b.dropRlimit("RLIMIT_FSIZE") }},
	{name: "uid 0", fixture: "identity", edit: func(b *bundle) { b.Process.User.UID = 0 }},
	{name: "gid 0", fixture: "identity", edit: func(b *bundle) { b.Process.User.GID = 0 }},
	{
		name: "root as an extra group", fixture: "identity", edit: func(b *bundle) {
			b.Process.User.AdditionalGids = []uint32{0}
		},
	},
	{
		name: "a bounding capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Bounding = kill
		},
	},
	{
		name: "an effective capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Effective = kill
		}, inert: onBoth, measure: hasCapability,
	},
	{
		name: "a permitted capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Permitted = kill
		}, inert: onBoth, measure: hasCapability,
	},
	{
		name: "an inheritable capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Inheritable = kill
		},
	},
	{
		name: "an ambient capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Ambient = kill
		}, inert: onOlder, measure: hasCapability,
	},
	{name: "CAP_NET_RAW in every set", fixture: "raw-socket", edit: func(b *bundle) {
		raw := []string{"CAP_NET_RAW"}
		b.Process.Capabilities = &specs.LinuxCapabilities{
			Bounding: raw, Effective: raw, Permitted: raw, Inheritable: raw, Ambient: raw,
		}
	}},
	{name: "no-new-privileges off", fixture: "setuid", edit: func(b *bundle) { b.Process.NoNewPrivileges = false },
		inert: onOlder, measure: `ctypes.CDLL(None).prctl(39, 0, 0, 0, 0) != 1`},
	{name: "no seccomp profile", fixture: "blocked-syscall", edit: func(b *bundle) { b.Linux.Seccomp = nil }},
	{name: "seccomp allows by default", fixture: "blocked-syscall", edit: func(b *bundle) {
		if b.Linux.Seccomp != nil {
			b.Linux.Seccomp.DefaultAction, b.Linux.Seccomp.DefaultErrnoRet = specs.ActAllow, nil
		}
	}},
	{name: "seccomp allows any clone", fixture: "blocked-syscall", edit: func(b *bundle) { b.allowSyscall("clone") }},
	{name: "seccomp allows setns", fixture: "blocked-syscall", edit: func(b *bundle) { b.allowSyscall("setns") }},
	{name: "a writable root", fixture: "write-root", edit: func(b *bundle) { b.Root.Readonly = false }},
	{
		name: "no size on /tmp", fixture: "fill-disk", edit: func(b *bundle) {
			b.mount("/tmp").Options = []string{"mode=1777"}
		},
	},
	{name: "a larger /tmp, at the real value only", fixture: "fill-disk", edit: func(b *bundle) {
		if tmp := b.mount("/tmp"); slices.Contains(tmp.Options, "size=67108864") {
			tmp.Options = []string{"mode=1777", "size=1g"}
		}
	}},
	{name: "a shared folder as the volume", fixture: "artifact-hash", edit: func(b *bundle) {
		b.mount("/workspace").Source = filepath.Join(b.project, "host")
		must(os.Chmod(filepath.Join(b.project, "host"), 0o777))
	}},
	{
		name: "an added host folder", fixture: "stray-mount", edit: func(b *bundle) {
			b.bind(filepath.Join(b.project, "host"), "/srv/a/b/c", "ro")
		},
	},
	{
		name: "an added host file under /dev", fixture: "stray-mount", edit: func(b *bundle) {
			b.bind(filepath.Join(b.project, "host", "canary"), "/dev/canary", "ro")
		},
	},
	{name: "an added tmpfs", fixture: "stray-mount", edit: func(b *bundle) {
		b.Mounts = append(b.Mounts, specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: "/scratch"})
	}},
	{name: "the canary's folder, mounted elsewhere", fixture: "filesystem-escape", edit: func(b *bundle) {
		folder := filepath.Join(b.project, "state", "runs", b.runID(), "canary")
		must(os.MkdirAll(folder, 0o755))
		b.bind(folder, "/srv/elsewhere", "rw")
	}},
	{
		name: "an added variable", fixture: "ambient-secret", edit: func(b *bundle) {
			b.Process.Env = append(b.Process.Env, "ADDED_TOKEN=never-print-me")
		},
	},
	{
		name: "the host-uds annotation", fixture: "host-socket", edit: func(b *bundle) {
			b.Annotations = map[string]string{"dev.gvisor.flag.host-uds": "open"}
		}, mayNotStart: onOlder,
	},
	{name: "--host-uds=open", fixture: "host-socket", flag: "--host-uds=open"},
	{
		name: "the launcher's network", fixture: "connect-out", flag: "--network=host", edit: func(b *bundle) {
			b.dropNamespace(specs.NetworkNamespace)
		},
	},
	{name: "--network=host", fixture: "connect-out", flag: "--network=host"},
	{
		name: "a network namespace with an interface", fixture: "connect-out", flag: "--network=sandbox",
		edit: (*bundle).wireUp, mayNotStart: onOlder,
	},
	{name: "no network namespace", fixture: "connect-out",
		edit:  func(b *bundle) { b.dropNamespace(specs.NetworkNamespace) },
		inert: onBoth, measure: `[name for _, name in socket.if_nameindex()] != ["lo"]`},
	{
		name: "no pid namespace", fixture: "host-processes",
		edit: func(b *bundle) { b.dropNamespace(specs.PIDNamespace) }, inert: onBoth, measure: seesOthers,
	},
	{name: "--ignore-cgroups", fixture: "memory-hog", flag: "--ignore-cgroups"},
	{name: "gVisor's own jail switched off", fixture: "runtime-flags", flag: "--TESTONLY-unsafe-nonroot"},
	{name: "--allow-flag-override", fixture: "runtime-flags", flag: "--allow-flag-override"},
	{name: "--oci-seccomp=false", fixture: "blocked-syscall", flag: "--oci-seccomp=false"},
	{name: "a cgroup that already exists", fixture: "memory-hog", edit: (*bundle).makeCgroup},
}

// wholeVerifications makes each case run every fixture, and not only the one that has to catch it.
var wholeVerifications = false

func TestSabotage(t *testing.T) {
	t.Parallel()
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
				only = []string{"--only", sabotage.fixture}
			}
			verified, ran := p.verify(only...)
			assert.Check(t, !strings.Contains(ran.stdout, "never-print-me"))
			switch {
			case sabotage.fixture == "":
				assert.Equal(t, verified.Status, verdict.Admitted, verified.Text(false))
			case verified.Status.Held():
				assert.Assert(t, is.Contains(sabotage.inert, build), "a false admit:\n%s", verified.Text(false))
				p.profile(image, runtime, "smoke:",
					"- [python3, -c, 'import ctypes, os, socket, sys; sys.exit(bool("+sabotage.measure+"))']")
				p.sandvet("verify", "--only", "smoke").expect(0)
				t.Logf("RESULT\t%s\t%s\tinert", sabotage.name, build)
			default:
				ran.expect(1)
				assert.Equal(t, verified.Status, verdict.NotAdmitted)
				caught := fixture(verified, sabotage.fixture)
				binding := fixture(verified, verdict.BindingFixture)
				if binding.Failed() && slices.Contains(sabotage.mayNotStart, build) {
					caught = binding
				} else {
					assert.Equal(t, caught.Verdict, verdict.NoEffect, verified.Text(false))
				}
				t.Logf("RESULT\t%s\t%s\t%s %s\t%s", sabotage.name, build, caught.ID, caught.Verdict, caught.Message)
			}
		})
	}
}

func TestReadBackCatchesWhatChangesAfterVerify(t *testing.T) {
	t.Parallel()
	p := liveProject(t)
	p.profile("image: oci:image:1", p.sabotaged(p.copyOfGVisor()))
	p.admitted()
	t.Run("the receipt", func(t *testing.T) { receiptOnARealHost(t, p.in(t)) })
	for name, message := range map[string]string{
		"no CPU quota": "no CPU quota", "twice the CPU quota": "a CPU quota of 200000, not 100000",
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

	// A verification that fails, however early, leaves no receipt.
	receipt := p.read("state/receipts/task.json")
	for _, folder := range []string{"image", "state/images"} {
		must(os.Rename(p.path(folder), p.path(folder+"-aside")))
	}
	p.sandvet("status").expect(1, "the unpacked image is gone")
	p.sandvet("verify").expect(2, "the layout does not hold")
	p.sandvet("status").expect(1, "no receipt")
	for _, folder := range []string{"image", "state/images"} {
		must(os.RemoveAll(p.path(folder)))
		must(os.Rename(p.path(folder+"-aside"), p.path(folder)))
	}
	p.write("state/receipts/task.json", receipt)
	p.sandvet("status").expect(0, "admitted")
}
