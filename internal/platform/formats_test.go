package platform

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestWhatEachFormatCanShow(t *testing.T) {
	const docker = "supervision evidence"
	for format, want := range map[string]string{
		OCI: "runtime fallback image supervision evidence", DockerRun: docker, Compose: docker, Inspect: docker, Kubernetes: "pids supervision evidence",
	} {
		checkRows(t, row{text: goodFiles[format]}, row{text: goodFiles[format], class: smallClass})
		subject := readStream(goodFiles[format]).Workloads[0].Subject(nil)
		assert.Check(t, is.Equal(subject.Format, format))
		assert.Check(t, is.Equal(strings.Join(subject.FailedControls(), " "), want), format)
		assert.Check(t, format == OCI || strings.Contains(subject.Controls[0].Note, "only a claim"))
	}
}

// coreEdits writes each core mutation in each format that can express it.
var coreEdits = map[string]map[string][]string{
	"use-runc": {DockerRun: {"=runsc", "=runc"}, Compose: {": runsc", ": runc"}, Inspect: {`"runsc"`, `"runc"`}, Kubernetes: {": gvisor", ": runc"}},
	"mutable-tag": {
		DockerRun: {pinned, "agent:1"}, Compose: {pinned, "agent:1"}, Inspect: {pinned, "agent:1"}, Kubernetes: {pinned, "agent:1"},
	},
	"root-user": {DockerRun: {"7:7", "0:7"}, Compose: {"7:7", "0:7"}, Inspect: {"7:7", "0:7"}, Kubernetes: {"User: 7", "User: 0"}, OCI: {`"uid": 7`, `"uid": 0`}},
	"writable-root": {
		DockerRun: {"--read-only", ""}, Compose: {"only: true", "only: false"}, Inspect: {`fs": true`, `fs": false`},
		Kubernetes: {"system: true", "system: false"}, OCI: {`only": true`, `only": false`},
	},
	"add-sys-admin": {
		DockerRun: {"--cap-drop", "--cap-add SYS_ADMIN --cap-drop"}, Compose: {"cap_drop:", "cap_add: [SYS_ADMIN]\n    cap_drop:"},
		Inspect: {`"CapAdd": null`, `"CapAdd": ["CAP_SYS_ADMIN"]`}, Kubernetes: {"{drop:", "{add: [SYS_ADMIN], drop:"},
		OCI: {`"capabilities": {}`, `"capabilities": {"bounding": ["CAP_SYS_ADMIN"]}`},
	},
	"host-network": {
		DockerRun: {"=none", "=host"}, Compose: {": none", ": host"}, Inspect: {`"none"`, `"host"`},
		Kubernetes: {"  runtimeClassName", "  hostNetwork: true\n  runtimeClassName"}, OCI: {`, {"type": "network"}`, ""},
	},
	"docker-socket": bindEdits("/var/run/docker.sock"),
	"host-root":     bindEdits("/"),
	"unconfined-seccomp": {
		DockerRun: {"--cpus", "--security-opt seccomp=unconfined --cpus"}, Compose: {"[no-new", "[seccomp:unconfined, no-new"},
		Inspect: {`["no-new`, `["seccomp=unconfined", "no-new`}, Kubernetes: {"RuntimeDefault", "Unconfined"}, OCI: {`"seccomp": {"defaultAction": "SCMP_ACT_ERRNO"},`, ""},
	},
	"ambient-secret": {
		DockerRun: {"--memory=", "-e AWS_SECRET_ACCESS_KEY --memory="}, Compose: {"cpus:", "environment: [AWS_SECRET_ACCESS_KEY]\n    cpus:"},
		Inspect: {`"PATH`, `"AWS_SECRET_ACCESS_KEY=` + secret + `", "PATH`}, OCI: {`"PATH`, `"AWS_SECRET_ACCESS_KEY=` + secret + `", "PATH`},
		Kubernetes: {"      resources:", "      envFrom: [{secretRef: {name: aws}}]\n      resources:"},
	},
}

func bindEdits(source string) map[string][]string {
	return map[string][]string{
		DockerRun: {"--pids", "-v " + source + ":/x:ro --pids"}, Compose: {"pids_limit:", `volumes: ["` + source + ":/x:ro\"]\n    pids_limit:"},
		Inspect:    {`"Binds": null`, `"Binds": ["` + source + `:/x:ro"]`},
		Kubernetes: {"volumes: [", "volumes: [{name: x, hostPath: {path: " + source + "}}, ", "volumeMounts: [", "volumeMounts: [{name: x, mountPath: /x, readOnly: true}, "},
		OCI:        {`"mounts": [`, `"mounts": [{"destination": "/x", "source": "` + source + `", "options": ["rbind", "ro"]}, `},
	}
}

func TestCoreMutationsAreCaughtInEveryFormat(t *testing.T) {
	for _, core := range mutation.Core {
		assert.Check(t, len(coreEdits[core.ID]) >= len(goodFiles)-1, core.ID)
		for format, edits := range coreEdits[core.ID] {
			row{text: edit(goodFiles[format], edits...), want: strings.Join(core.DeniedBy, " ")}.check(t)
		}
	}
}

// Each draw loosens a good file in some ways, and then tightens it again in one of them.
func TestTighteningNeverAddsAFinding(t *testing.T) {
	findings := func(format string, loosened []string) map[string]bool {
		text := goodFiles[format]
		for _, id := range loosened {
			text = edit(text, coreEdits[id][format]...)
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
		format := rapid.SampledFrom([]string{DockerRun, Compose, Inspect, Kubernetes, OCI}).Draw(t, "format")
		ids := slices.DeleteFunc(mutation.IDs(mutation.Core), func(id string) bool { return coreEdits[id][format] == nil || id == "host-root" })
		loosened := rapid.SliceOfNDistinct(rapid.SampledFrom(ids), 1, len(ids), rapid.ID).Draw(t, "loosened")
		loose, tight := findings(format, loosened), findings(format, loosened[1:])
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
			return readStream(strings.ReplaceAll(goodRun, "768m", size)).Workloads[0].Subject(smallClass).Controls[14].Result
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
		{composeWith("volumes:", "  - type: tmpfs", "    target: /tmp", "    tmpfs: {size: 1m}", "  - ./src:/src"), "mounts", "<stdin>:19:9", "`tmpfs`"},
		{"$ " + edit(goodRun, "--cpus=1", "--cpus=0"), "cpu", "<stdin>:2:37", "write `--cpus=1`"},
		{edit(goodInspect, `"PidsLimit": 1024`, `"PidsLimit": 0`), "pids", "<stdin>:5:16", "write `--pids-limit=1024`"},
		{edit(goodPod, "User: 7", "User: 0"), "user", "<stdin>:8:32", "`runAsUser: 10001`"},
		{edit(goodOCI, `only": true`, `only": false`), "rootfs", "<stdin>:1:64", `"readonly": true`},
	} {
		controls := readStream(each.text).Workloads[0].Subject(nil).Controls
		finding := controls[slices.IndexFunc(controls, func(c verdict.Control) bool { return c.ID == each.control })].Findings[0]
		assert.Check(t, is.Equal(finding.String(), each.at), each.text)
		assert.Check(t, is.Contains(finding.Fix, each.fix))
	}
}

func TestOCI(t *testing.T) {
	checkRows(t,
		row{text: edit(goodOCI, `"root"`, `"hooks": {"prestart": [{"path": "/bin/wire"}]}, "root"`), want: "runtime network?"},
		row{text: edit(goodOCI, `"root"`, `"annotations": {"dev.gvisor.flag.host-uds": "open"}, "root"`), want: "runtime"},
		row{text: edit(goodOCI, `"network"}`, `"network", "path": "/run/netns/x"}`), want: "network"},
		row{text: edit(goodOCI, `"/proc/kcore"`, `"/proc/kcore", "/etc/shadow"`), want: "mounts?", says: "gVisor ignores maskedPaths, so /etc/shadow gets no credit"},
		row{text: edit(goodOCI, `"maskedPaths": ["/proc`, `"readonlyPaths": ["/proc/../data`), want: "mounts?", says: "gVisor ignores readonlyPaths"},
		row{text: edit(goodOCI, `"type": "proc"`, `"type": "proc", "source": "/proc", "options": ["rbind"]`), want: "mounts sockets"},
		row{text: edit(goodOCI, `"/tmp"`, `"/scratch"`), want: "mounts", says: "nothing mounted on /tmp"},
		row{text: edit(goodOCI, `"rootfs"`, `"/"`), want: "image"},
		row{text: edit(goodOCI, `"capabilities": {}, `, ""), want: "capabilities?"},
		row{text: edit(goodOCI, `"maskedPaths"`, `"newHole": true, "maskedPaths"`), want: "capabilities?", says: "newHole may bear on isolation"},
		row{text: edit(goodOCI, `"maskedPaths"`, `"cgroupsPath": "/tasks/1", "maskedPaths"`), says: "must be new each time"},
		row{text: edit(goodOCI, `"limit": 1024`, `"limit": "1024"`, `"quota": 100000`, `"shares": 2`), want: "cpu"},
	)
}
