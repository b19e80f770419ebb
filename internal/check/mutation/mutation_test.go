package mutation_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const brokered = "network: {allow: ['pypi.org:443'], bytes: 1MiB}"

func pinnedClass(settings string) *spec.Class {
	digest := "sha256:" + strings.Repeat("a", 64)
	text := "{version: 1, policy: p, classes: {c: {image: 'oci:x@" + digest + "', " + settings + "}}}"
	class := testkit.Must(profile.Decode("p.yaml",
		testkit.Must(document.Read("p.yaml", strings.NewReader(text))))).Classes[0].Class
	class.Runtime.Builds = []spec.Build{{"runsc": digest}}
	return &class
}

func TestCoreMutationsAreDeniedAsDesigned(t *testing.T) {
	want := map[string][]string{
		"use-runc": {"runtime"}, "mutable-tag": {"image"}, "root-user": {"user"}, "writable-root": {"rootfs"},
		"add-sys-admin": {"capabilities"}, "host-network": {"network"}, "docker-socket": {"mounts", "sockets"},
		"host-root": {"mounts", "sockets"}, "unconfined-seccomp": {"seccomp"}, "ambient-secret": {"secrets"},
	}
	class := pinnedClass("")
	for _, ceilings := range []*spec.Class{class, nil} {
		got := map[string][]string{}
		for _, result := range mutation.TryAll(mutation.Core, class.Spec(), ceilings) {
			got[result.ID] = result.Controls
		}
		assert.DeepEqual(t, got, want)
	}
}

func TestEveryMutationIsDeniedForEveryKindOfClass(t *testing.T) {
	for _, settings := range []string{
		"",
		brokered,
		"writable: [{path: /tmp, kind: volume, size: 1}], user: '7:8', env: {GITHUB_TOKEN: unused}",
		"runtime: {path: ./wrapper, flags: [--platform=kvm, --network=none, -oci-seccomp=1]}",
		"limits: {cpu: 0.07, memory: 1TiB, pids: 1, wall: 720h, artifacts: 1}",
	} {
		class := pinnedClass(settings)
		for _, result := range mutation.TryAll(mutation.BuiltIn(), class.Spec(), class) {
			assert.Check(t, result.Denied, "%s: %s: %s", settings, result.ID, result.Message)
		}
	}
}

func TestMutationsTripEveryRuleOfEveryControl(t *testing.T) {
	tripped := map[string]bool{}
	for class, mutations := range map[*spec.Class][]mutation.Mutation{
		pinnedClass(""): mutation.BuiltIn(), pinnedClass(brokered): mutation.Egress,
	} {
		for _, each := range mutations {
			for _, result := range control.CheckAll(
				testkit.Must(mutation.Apply(class.Spec(), each.Edits(class.Spec()))), class) {
				for _, finding := range result.Findings {
					tripped[result.ID+"/"+finding.Rule] = true
					assert.Check(t, finding.Message != "" && finding.Fix != "" && finding.Field != "", "%+v", finding)
					assert.Check(t, !strings.Contains(string(testkit.Must(json.Marshal(finding))), "not-a-real-one"),
						"a finding holds a variable's value")
				}
			}
		}
	}
	var declared []string
	for _, each := range control.All {
		assert.Check(t, each.Passes != "" && each.Why != "" && len(each.Values(&spec.Spec{})) > 0, each.ID)
		for _, rule := range each.Rules {
			declared = append(declared, each.ID+"/"+rule.Name())
		}
	}
	assert.DeepEqual(t, slices.Sorted(maps.Keys(tripped)), slices.Sorted(slices.Values(declared)))

	for _, ids := range [][]string{control.IDs(), mutation.IDs(mutation.BuiltIn())} {
		assert.Check(t, is.Len(slices.Compact(slices.Sorted(slices.Values(ids))), len(ids)), "an ID is used twice")
	}
	assert.Check(t, len(control.All) == 18 && len(mutation.BuiltIn()) >= 40)
}

func TestOnlyAnExactDenialCounts(t *testing.T) {
	class := pinnedClass("")
	try := func(base *spec.Spec, edit mutation.Edit, deniedBy ...string) verdict.Mutation {
		edits := func(*spec.Spec) []mutation.Edit { return []mutation.Edit{edit} }
		return mutation.TryAll([]mutation.Mutation{{DeniedBy: deniedBy, Edits: edits}}, base, class)[0]
	}
	asRoot, failing := mutation.Set("/oci/process/user/uid", "0"), class.Spec()
	failing.OCI.Process.User.GID = 0
	for message, result := range map[string]verdict.Mutation{
		"not by exactly rootfs":       try(class.Spec(), asRoot, "rootfs"),
		"not by exactly user, rootfs": try(class.Spec(), asRoot, "rootfs", "user"),
		"changes nothing":             try(class.Spec(), mutation.Set("/oci/root/readonly", "true"), "rootfs"),
		"no control denies it":        try(class.Spec(), mutation.Set("/oci/hostname", `"x"`), "rootfs"),
		`did you mean "readonly"`:     try(class.Spec(), mutation.Set("/oci/root/Readonly", "false"), "rootfs"),
		"nothing to edit":             try(class.Spec(), mutation.Remove("/oci/mounts/99"), "mounts"),
		"already fails user":          try(failing, asRoot, "user"),
	} {
		assert.Check(t, !result.Denied, message)
		assert.Check(t, is.Contains(result.Message, message))
	}
}

func TestSpecsWithNoClass(t *testing.T) {
	bind := func(source string) mutation.Edit {
		return mutation.Set("/oci/mounts/-", `{"type": "bind", "destination": "/var/run", "source": "`+source+`"}`)
	}
	for edit, want := range map[mutation.Edit]string{
		mutation.Set("/oci/linux/resources/pids/limit", "999999"):                       "",
		mutation.Set("/oci/process/env/-", `"TOKENIZERS_PARALLELISM=1"`):                "",
		mutation.Set("/oci/annotations/dev.gvisor.flag.host-uds", `"none"`):             "",
		mutation.Set("/oci/process/env/-", `"OPENAI_API_KEY=x"`):                        "secrets",
		mutation.Set("/oci/linux/resources/memory", `{"limit": 9223372036854771712}`):   "memory",
		mutation.Set("/runtime/builds/0", `{"wrapper": "latest"}`):                      "runtime",
		mutation.Set("/oci/mounts/1/options/-", `"size=1g"`):                            "",
		mutation.Set("/oci/mounts/2/options", `["rw"]`):                                 "mounts",
		mutation.Set("/oci/linux/seccomp/syscalls/1/args/0/valueTwo", `268435456`):      "seccomp",
		mutation.Set("/oci/linux/seccomp/syscalls/2/names", `["clone3", "unshare"]`):    "seccomp",
		mutation.Set("/oci/linux/namespaces/-", `{"type": "network", "path": "/x/ns"}`): "network",
		bind("/srv/data"):          "mounts",
		bind("/home/me"):           "mounts sockets",
		bind("/var/run/../run/"):   "mounts sockets",
		bind("/opt/agent.sock"):    "mounts sockets",
		bind("/tmp/ssh-abc/agent"): "mounts sockets",
	} {
		launch := testkit.Must(mutation.Apply(pinnedClass("").Spec(), []mutation.Edit{edit}))
		assert.Check(t, is.Equal(strings.Join(control.Failed(launch, nil), " "), want), "%v", edit)
	}
	assert.DeepEqual(t, control.Failed(&spec.Spec{}, nil),
		slices.DeleteFunc(control.IDs(), func(id string) bool { return id == "sockets" || id == "secrets" }))
}

func TestDestinations(t *testing.T) {
	class := pinnedClass(brokered)
	for _, result := range mutation.TryAll(mutation.Egress, class.Spec(), class) {
		assert.Check(t, result.Denied, "%s: %s", result.ID, result.Message)
	}
	for rule, entries := range map[string][]string{
		"": {"pypi.org:443", "PyPI.org.:80", "*.pythonhosted.org:443", "xn--bcher-kva.example:443"},
		"wildcard": {
			"*", "*:443", "*.com:443", "*.co.uk:443", "*.github.io:443", "*.s3.amazonaws.com:443", "*.kawasaki.jp:443",
			"*.example:443",
		},
		"private": {
			"10.0.0.1:443", "[::1]:443", "2130706433:80", "0x7f.1:80", "localhost:80", "db:5432", "a.localhost:80",
			"*.corp.internal:443",
		},
		"destination": {
			"pypi.org", "pypi.org:0", "pypi.org:65536", "https://pypi.org:443", "a.*.org:443", "*pypi.org:443", "",
		},
	} {
		for _, entry := range entries {
			launch := class.Spec()
			launch.Egress.Allow = []string{entry}
			var rules []string
			for _, result := range control.CheckAll(launch, nil) {
				for _, finding := range result.Findings {
					rules = append(rules, finding.Rule)
				}
			}
			assert.Check(t, is.Equal(strings.Join(rules, " "), rule), entry)
		}
	}
}

func TestPrivateNamesAndServices(t *testing.T) {
	service := func(url string) string { return "services: {model: {url: '" + url + "', header: k, secret: f}}" }
	private := func(ranges string) string { return "private: {'a.corp.internal:443': " + ranges + "}" }
	for want, networks := range map[string][]string{
		"": {
			private("10.9.0.0/24"), private("[10.0.0.0/8, 'fd00::/8', 192.168.1.7]"), service("https://a.example"),
			service("https://a.corp.internal/v1/") + ", " + private("10.9.0.0/24"),
		},
		"private": {
			private("0.0.0.0/0"), private("127.0.0.1"), private("169.254.0.0/24"), private("'::/0'"),
			private("'fe80::/64'"), private("100.100.100.200"), service("https://a.corp.internal"),
			service("https://a.corp.internal:8443") + ", " + private("10.9.0.0/24"),
		},
		"destination": {
			private("10.9.0.5/16"), private("[]"), private(""), private("somewhere"), private("'::ffff:127.0.0.1'"),
			"private: {'*.corp.internal:443': 10.9.0.0/24}", "private: {'10.9.0.1:443': 10.9.0.0/24}",
			"private: {a.corp.internal: 10.9.0.0/24}", "private: {'index:443': 10.9.0.0/24}",
			service("http://a.example"), service("a.example"), service("https://a.example/#never-print-me"),
			service("https://a.example/v1/.."),
			service("https://10.9.0.1"), service("https://[::1]"),
		},
	} {
		for _, network := range networks {
			class := pinnedClass("network: {bytes: 1MiB, " + network + "}")
			var rules []string
			for _, result := range control.CheckAll(class.Spec(), class) {
				for _, finding := range result.Findings {
					rules = append(rules, finding.Rule)
				}
				assert.Check(t, !strings.Contains(fmt.Sprint(result, class.Egress.ServiceNames()), "never-print-me"))
			}
			assert.Check(t, is.Equal(strings.Join(rules, " "), want), network)
			for _, result := range mutation.TryAll(mutation.Egress, class.Spec(), class) {
				assert.Check(t, result.Denied || want != "", "%s: %s: %s", network, result.ID, result.Message)
			}
		}
	}
}
