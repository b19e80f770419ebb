package formats

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	pinned = "registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	// secret is the value of every variable in these tests, and may appear in no result.
	secret = "never-print-me"
)

// These pass, and each case edits one of them.
const (
	goodRun = `docker run --runtime=runsc --user=7:7 --cap-drop=ALL --security-opt=no-new-privileges --network=none \
  --read-only --tmpfs=/tmp:size=64m --cpus=1 --memory=768m --memory-swap=768m --pids-limit=1024 ` + pinned +
		" python3\n"

	goodCompose = `services:
  box:
    image: ` + pinned + `
    runtime: runsc
    user: "7:7"
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    network_mode: none
    read_only: true
    tmpfs: ["/tmp:size=64m"]
    cpus: 1
    mem_limit: 768m
    memswap_limit: 768m
    pids_limit: 1024
`
	goodInspect = `[{"Name": "/box", "Image": "sha256:1234", "Mounts": [],
 "Config": {"Image": "` + pinned + `", "User": "7:7", "Env": ["PATH=/bin"], "Volumes": null},
 "HostConfig": {"Runtime": "runsc", "CapDrop": ["ALL"], "CapAdd": null, "SecurityOpt": ["no-new-privileges"],
  "NetworkMode": "none", "ReadonlyRootfs": true, "Tmpfs": {"/tmp": "size=64m"}, "Binds": null,
  "NanoCpus": 1000000000, "Memory": 805306368, "MemorySwap": 805306368, "PidsLimit": 1024,
  "CgroupnsMode": "host", "IpcMode": "private", "ShmSize": 67108864, "MaskedPaths": ["/proc/kcore"]}}]`

	goodPod = `apiVersion: v1
kind: Pod
metadata: {name: box, labels: {app: box}}
spec:
  runtimeClassName: gvisor
  activeDeadlineSeconds: 120
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext: {runAsUser: 7, runAsGroup: 7, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}]
  containers:
    - &main
      name: main
      terminationMessagePath: /root/log
      image: ` + pinned + `
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      resources: {limits: {cpu: 1, memory: 768Mi}}
      volumeMounts: [{name: tmp, mountPath: /tmp}]
` + denyAll
	denyAll = `---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec: {podSelector: {matchLabels: {app: box}}, policyTypes: [Ingress, Egress]}
`
	goodOCI = `{"ociVersion": "1.0.2", "root": {"path": "rootfs", "readonly": true},
 "process": {"user": {"uid": 7, "gid": 7}, "env": ["PATH=/bin"], "capabilities": {}, "noNewPrivileges": true},
 "mounts": [{"destination": "/proc", "type": "proc"},
  {"destination": "/tmp", "type": "tmpfs", "options": ["size=64m"]}],
 "linux": {"seccomp": {"defaultAction": "SCMP_ACT_ERRNO"}, "maskedPaths": ["/proc/kcore"],
  "namespaces": [{"type": "pid"}, {"type": "ipc"}, {"type": "uts"}, {"type": "mount"}, {"type": "network"}],
  "resources": {"cpu": {"quota": 100000}, "memory": {"limit": 805306368, "swap": 805306368}, "pids": {"limit": 1024}}}}`
)

var goodFiles = map[string]string{
	format.DockerRun: goodRun, format.Compose: goodCompose, format.Inspect: goodInspect, format.Kubernetes: goodPod,
	format.OCI: goodOCI,
}

// edit replaces each first text with the second. It panics on one that is not there, so no case can test the unedited
// file.
func edit(text string, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			panic("there is no " + pair[0] + " to edit")
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

func runWith(flags string) string { return edit(goodRun, pinned, flags+" "+pinned) }
func composeWith(lines ...string) string {
	return goodCompose + "    " + strings.Join(lines, "\n    ") + "\n"
}
func podWith(line string) string { return edit(goodPod, "  volumes:", "  "+line+"\n  volumes:") }
func containerWith(line string) string {
	return edit(goodPod, "      resources:", "      "+line+"\n      resources:")
}

// podWithVolume mounts one more volume on /x.
func podWithVolume(source string) string {
	return edit(goodPod, "volumes: [", "volumes: [{name: x, "+source+"}, ", "volumeMounts: [",
		"volumeMounts: [{name: x, mountPath: /x}, ")
}

// inFolder writes files, given as names and texts in turn, and makes their folder the working one.
func inFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for file := range slices.Chunk(files, 2) {
		assert.NilError(t, os.MkdirAll(filepath.Dir(file[0]), 0o755))
		assert.NilError(t, os.WriteFile(file[0], []byte(file[1]), 0o644))
	}
}

func readStream(text string, context ...string) *Found {
	return Read(Request{Paths: []string{"-"}, Stream: strings.NewReader(text), Context: context})
}

func problemsOf(found *Found) (problems string) {
	for _, input := range found.Inputs {
		if input.Problem != nil {
			problems += input.Problem.String() + ": " + input.Problem.Message + "; " + input.Problem.Fix + "\n"
		}
	}
	return problems
}

// objections lists the controls that fail, and with a "?" those that are not shown.
func objections(subject verdict.Subject) string {
	var ids []string
	for _, control := range subject.Controls {
		mark, objects := map[verdict.Result]string{verdict.Fail: "", verdict.NotShown: "?"}[control.Result]
		if objects {
			ids = append(ids, control.ID+mark)
		}
	}
	return strings.Join(ids, " ")
}

type row struct {
	text string
	// want is as objections gives it, and says is in one of the findings.
	want, says string
	context    []string
	class      *spec.Class
}

func (r row) check(t *testing.T) {
	t.Helper()
	var files, names []string
	for i, text := range r.context {
		name := "context" + strings.Repeat("+", i)
		files, names = append(files, name, text), append(names, name)
	}
	inFolder(t, files...)
	found := readStream(r.text, names...)
	assert.Assert(t, problemsOf(found) == "" && len(found.Workloads) == 1, "%d workloads: %s\n%s", len(found.Workloads),
		problemsOf(found), r.text)
	subject := found.Workloads[0].Subject(r.class)
	printed := string(testkit.Must(document.JSON(subject)))
	assert.Check(t, is.Equal(objections(subject), r.want), "%s\n%s", r.text, r.context)
	assert.Check(t, strings.Contains(printed, r.says), "want %q for\n%s\nin %s", r.says, r.text, printed)
	assert.Check(t, !strings.Contains(strings.ToLower(printed), secret), "a value is printed for\n%s", r.text)
	for _, control := range subject.Controls {
		for _, finding := range control.Findings {
			assert.Check(t, finding.Line > 0 && finding.Column > 0 && finding.Fix != "" &&
				!strings.Contains(finding.Fix, "/oci/"), "%s: %+v", subject.Format, finding)
		}
	}
}

func checkRows(t *testing.T, rows ...row) {
	t.Helper()
	for _, each := range rows {
		each.check(t)
	}
}

// smallClass has the values of the good files as its ceilings.
var smallClass = &spec.Class{
	Name: "small", Image: pinned, Runtime: spec.Runtime{Path: "/usr/bin/runsc"}, UID: 7, GID: 7,
	Env: map[string]string{"LANG": "C"},
	Writable: []spec.Writable{
		{Path: "/tmp", Kind: spec.Tmpfs, Size: 64 * spec.MiB}, {Path: "/workspace", Kind: spec.Volume, Size: spec.MiB},
	},
	Limits: spec.Limits{
		CPU: 1, Memory: 768 * spec.MiB, Pids: 128, HostPids: 1024, Supervision: spec.Supervision{Wall: 120e9},
	},
}
