package witness

import (
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
)

func TestFlagsAreHeldToThoseThatWereGiven(t *testing.T) {
	const usual = "--root=/r --log-fd=3 --network=none --oci-seccomp=true "
	for _, test := range []struct{ given, running, want string }{
		{"", usual, ""},
		{"--directfs=false", usual + "--directfs=false", ""},
		// An older build shows no flag that has its default value.
		{"--net-raw=false --platform=ptrace", usual, ""},
		{"--directfs=false", usual, "gVisor is running without: --directfs=false"},
		{"--directfs=false", usual + "--directfs=true", "not under runtime.flags: --directfs=true"},
		{"", usual + "--pass-fd=9:3", "not on the allowlist: --pass-fd=9:3"},
		{"", "--root=/r --oci-seccomp=true", "gVisor is running without: --network=none"},
	} {
		launch := &spec.Spec{Runtime: spec.Runtime{Flags: spec.WithLauncherFlags(strings.Fields(test.given), "none")}}
		found := strings.Join(FlagDifferences(strings.Fields(test.running), launch), "; ")
		assert.Check(t, strings.HasSuffix(found, test.want) && (found == "") == (test.want == ""),
			"%+v: %s", test, found)
	}
}

func TestNoDifferenceRepeatsASecret(t *testing.T) {
	with := func(secret string) specs.Spec {
		return specs.Spec{
			Process:     &specs.Process{Args: []string{secret}, Env: []string{"A=" + secret, secret}},
			Hooks:       &specs.Hooks{Poststop: []specs.Hook{{Path: secret, Env: []string{secret}}}},
			Annotations: map[string]string{"a": secret},
		}
	}
	longer := with("hunter3")
	longer.Process.Env = append(longer.Process.Env, "hunter4", "B=hunter5")
	for _, have := range []specs.Spec{with("hunter3"), longer} {
		found := strings.Join(ConfigDifferences(with("hunter2"), have), " ")
		assert.Check(t, is.Contains(found, "/process/args/0"))
		assert.Check(t, !strings.Contains(found, "hunter"), found)
	}
}

func TestOnlyAUserNamespaceThatChangesNothingIsRunscs(t *testing.T) {
	for hostID, kept := range map[uint32]int{0: 0, 1000: 1} {
		config := specs.Spec{Root: &specs.Root{}, Linux: &specs.Linux{
			Namespaces:  []specs.LinuxNamespace{{Type: specs.UserNamespace}},
			UIDMappings: []specs.LinuxIDMapping{{HostID: hostID, Size: 65536}},
		}}
		removeRunscAdditions(&config, "/bundle")
		assert.Check(t, len(config.Linux.Namespaces) == kept && len(config.Linux.UIDMappings) == kept)
	}
}

func TestTheQuotaIsJudgedOnlyOnceTheTaskHasStarted(t *testing.T) {
	launch := profile.Defaults().Spec()
	uncapped := cgroup.Limits{Quota: cgroup.Unknown, Period: spec.CPUPeriod, Memory: 1, Pids: 1}
	assert.Check(t, LimitMismatch(uncapped, launch, false))
	assert.Check(t, is.ErrorContains(LimitMismatch(uncapped, launch, true), "no CPU quota"))
	longer := cgroup.Limits{Quota: 10 * spec.CPUPeriod, Period: 10 * spec.CPUPeriod, Memory: 1, Pids: 1}
	assert.Check(t, is.ErrorContains(LimitMismatch(longer, launch, true), "a CPU period of 1000000, not 100000"))
}
