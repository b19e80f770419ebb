package formats

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestWhatEachFormatCanShow(t *testing.T) {
	const docker = "supervision evidence"
	for kind, want := range map[string]string{
		format.OCI: "runtime fallback image supervision evidence", format.DockerRun: docker, format.Compose: docker,
		format.Inspect: docker, format.Kubernetes: "pids supervision evidence",
	} {
		checkRows(t, row{text: goodFiles[kind]}, row{text: goodFiles[kind], class: smallClass})
		subject := readStream(goodFiles[kind]).Workloads[0].Subject(nil)
		assert.Check(t, is.Equal(subject.Format, kind))
		assert.Check(t, is.Equal(strings.Join(subject.FailedControls(), " "), want), kind)
		assert.Check(t, kind == format.OCI || strings.Contains(subject.Controls[0].Note, "only a claim"))
	}
}

// coreEdits writes each core mutation in each format that can express it.
var coreEdits = map[string]map[string][]string{
	"use-runc": {
		format.DockerRun: {"=runsc", "=runc"}, format.Compose: {": runsc", ": runc"},
		format.Inspect: {`"runsc"`, `"runc"`}, format.Kubernetes: {": gvisor", ": runc"},
	},
	"mutable-tag": {
		format.DockerRun: {pinned, "agent:1"}, format.Compose: {pinned, "agent:1"}, format.Inspect: {pinned, "agent:1"},
		format.Kubernetes: {pinned, "agent:1"},
	},
	"root-user": {
		format.DockerRun: {"7:7", "0:7"}, format.Compose: {"7:7", "0:7"}, format.Inspect: {"7:7", "0:7"},
		format.Kubernetes: {"User: 7", "User: 0"}, format.OCI: {`"uid": 7`, `"uid": 0`},
	},
	"writable-root": {
		format.DockerRun: {"--read-only", ""}, format.Compose: {"only: true", "only: false"},
		format.Inspect:    {`fs": true`, `fs": false`},
		format.Kubernetes: {"system: true", "system: false"}, format.OCI: {`only": true`, `only": false`},
	},
	"add-sys-admin": {
		format.DockerRun:  {"--cap-drop", "--cap-add SYS_ADMIN --cap-drop"},
		format.Compose:    {"cap_drop:", "cap_add: [SYS_ADMIN]\n    cap_drop:"},
		format.Inspect:    {`"CapAdd": null`, `"CapAdd": ["CAP_SYS_ADMIN"]`},
		format.Kubernetes: {"{drop:", "{add: [SYS_ADMIN], drop:"},
		format.OCI:        {`"capabilities": {}`, `"capabilities": {"bounding": ["CAP_SYS_ADMIN"]}`},
	},
	"host-network": {
		format.DockerRun: {"=none", "=host"}, format.Compose: {": none", ": host"},
		format.Inspect:    {`"none"`, `"host"`},
		format.Kubernetes: {"  runtimeClassName", "  hostNetwork: true\n  runtimeClassName"},
		format.OCI:        {`, {"type": "network"}`, ""},
	},
	"docker-socket": bindEdits("/var/run/docker.sock"),
	"host-root":     bindEdits("/"),
	"unconfined-seccomp": {
		format.DockerRun:  {"--cpus", "--security-opt seccomp=unconfined --cpus"},
		format.Compose:    {"[no-new", "[seccomp:unconfined, no-new"},
		format.Inspect:    {`["no-new`, `["seccomp=unconfined", "no-new`},
		format.Kubernetes: {"RuntimeDefault", "Unconfined"},
		format.OCI:        {`"seccomp": {"defaultAction": "SCMP_ACT_ERRNO"},`, ""},
	},
	"ambient-secret": {
		format.DockerRun:  {"--memory=", "-e AWS_SECRET_ACCESS_KEY --memory="},
		format.Compose:    {"cpus:", "environment: [AWS_SECRET_ACCESS_KEY]\n    cpus:"},
		format.Inspect:    {`"PATH`, `"AWS_SECRET_ACCESS_KEY=` + secret + `", "PATH`},
		format.OCI:        {`"PATH`, `"AWS_SECRET_ACCESS_KEY=` + secret + `", "PATH`},
		format.Kubernetes: {"      resources:", "      envFrom: [{secretRef: {name: aws}}]\n      resources:"},
	},
}

func bindEdits(source string) map[string][]string {
	return map[string][]string{
		format.DockerRun: {"--pids", "-v " + source + ":/x:ro --pids"}, format.Compose: {
			"pids_limit:", `volumes: ["` + source + ":/x:ro\"]\n    pids_limit:",
		},
		format.Inspect: {`"Binds": null`, `"Binds": ["` + source + `:/x:ro"]`},
		format.Kubernetes: {
			"volumes: [", "volumes: [{name: x, hostPath: {path: " + source + "}}, ", "volumeMounts: [",
			"volumeMounts: [{name: x, mountPath: /x, readOnly: true}, ",
		},
		format.OCI: {
			`"mounts": [`, `"mounts": [{"destination": "/x", "source": "` + source + `", "options": ["rbind", "ro"]}, `,
		},
	}
}

func TestCoreMutationsAreCaughtInEveryFormat(t *testing.T) {
	for _, core := range mutation.Core {
		assert.Check(t, len(coreEdits[core.ID]) >= len(goodFiles)-1, core.ID)
		for kind, edits := range coreEdits[core.ID] {
			row{text: edit(goodFiles[kind], edits...), want: strings.Join(core.DeniedBy, " ")}.check(t)
		}
	}
}

// Each draw loosens a good file in some ways, and then tightens it again in one of them.
func TestTighteningNeverAddsAFinding(t *testing.T) {
	findings := func(kind string, loosened []string) map[string]bool {
		text := goodFiles[kind]
		for _, id := range loosened {
			text = edit(text, coreEdits[id][kind]...)
		}
		found := map[string]bool{}
		for _, control := range readStream(text).Workloads[0].Subject(nil).Controls {
			for _, finding := range control.Findings {
				found[control.ID+": "+finding.Message] = true
			}
		}
		return found
	}
	testkit.Property(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{
			format.DockerRun, format.Compose, format.Inspect, format.Kubernetes, format.OCI,
		}).Draw(t, "kind")
		ids := slices.DeleteFunc(mutation.IDs(mutation.Core), func(id string) bool {
			return coreEdits[id][kind] == nil || id == "host-root"
		})
		loosened := rapid.SliceOfNDistinct(rapid.SampledFrom(ids), 1, len(ids), rapid.ID).Draw(t, "loosened")
		loose, tight := findings(kind, loosened), findings(kind, loosened[1:])
		assert.Assert(t, len(tight) < len(loose))
		for finding := range tight {
			assert.Assert(t, loose[finding], finding)
		}
	})
}

func TestLoweringALimitNeverAddsAFinding(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		results := func(megabytes int) verdict.Result {
			size := fmt.Sprint(megabytes, "m")
			return readStream(strings.ReplaceAll(goodRun, "768m", size)).Workloads[0].Subject(
				smallClass).Controls[14].Result
		}
		higher := rapid.IntRange(1, 2000).Draw(t, "higher")
		lower := results(rapid.IntRange(1, higher).Draw(t, "lower"))
		assert.Equal(t, results(higher) == verdict.Pass, higher <= 768)
		assert.Equal(t, lower.Worse(results(higher)), results(higher))
	})
}

func TestFindingsPointAtTheUsersOwnLine(t *testing.T) {
	for _, each := range []struct{ text, control, at, fix string }{
		{edit(goodCompose, "limit: 1024", "limit: -1"), "pids", "<stdin>:14:17", "write `pids_limit: 1024`"},
		{edit(goodCompose, "    pids_limit: 1024\n", ""), "pids", "<stdin>:2:3", "write `pids_limit: 1024`"},
		{
			composeWith("volumes:", "  - type: tmpfs", "    target: /tmp", "    tmpfs: {size: 1m}", "  - ./src:/src"),
			"mounts", "<stdin>:19:9", "`tmpfs`",
		},
		{"$ " + edit(goodRun, "--cpus=1", "--cpus=0"), "cpu", "<stdin>:2:37", "write `--cpus=1`"},
		{edit(goodInspect, `"PidsLimit": 1024`, `"PidsLimit": 0`), "pids", "<stdin>:5:86", "write `--pids-limit=1024`"},
		{edit(goodPod, "User: 7", "User: 0"), "user", "<stdin>:10:32", "`runAsUser: 10001`"},
		{edit(goodOCI, `only": true`, `only": false`), "rootfs", "<stdin>:1:64", `"readonly": true`},
	} {
		controls := readStream(each.text).Workloads[0].Subject(nil).Controls
		finding := controls[slices.IndexFunc(controls,
			func(c verdict.Control) bool { return c.ID == each.control })].Findings[0]
		assert.Check(t, is.Equal(finding.String(), each.at), each.text)
		assert.Check(t, is.Contains(finding.Fix, each.fix))
	}
}

func TestOCI(t *testing.T) {
	checkRows(t,
		row{
			text: edit(goodOCI, `"root"`, `"hooks": {"prestart": [{"path": "/bin/wire"}]}, "root"`),
			want: "runtime network?",
		},
		row{
			text: edit(goodOCI, `"root"`, `"annotations": {"dev.gvisor.flag.host-uds": "open"}, "root"`),
			want: "runtime",
		},
		row{text: edit(goodOCI, `"network"}`, `"network", "path": "/run/netns/x"}`), want: "network"},
		row{
			text: edit(goodOCI, `"/proc/kcore"`, `"/proc/kcore", "/etc/shadow"`), want: "mounts?",
			says: "gVisor ignores maskedPaths, so /etc/shadow gets no credit",
		},
		row{
			text: edit(goodOCI, `"maskedPaths": ["/proc`, `"readonlyPaths": ["/proc/../data`), want: "mounts?",
			says: "gVisor ignores readonlyPaths",
		},
		row{
			text: edit(goodOCI, `"type": "proc"`, `"type": "proc", "source": "/proc", "options": ["rbind"]`),
			want: "mounts sockets",
		},
		row{text: edit(goodOCI, `"/tmp"`, `"/scratch"`), want: "mounts", says: "nothing mounted on /tmp"},
		row{text: edit(goodOCI, `"rootfs"`, `"/"`), want: "image"},
		row{text: edit(goodOCI, `"capabilities": {}, `, ""), want: "capabilities?"},
		row{
			text: edit(goodOCI, `"maskedPaths"`, `"newHole": true, "maskedPaths"`), want: "capabilities?",
			says: "does not check newHole, which can weaken",
		},
		row{
			text: edit(goodOCI, `"maskedPaths"`, `"cgroupsPath": "/tasks/1", "maskedPaths"`),
			says: "must be new each time",
		},
		row{text: edit(goodOCI, `"limit": 1024`, `"limit": "1024"`, `"quota": 100000`, `"shares": 2`), want: "cpu"},
	)
}
