//go:build cluster

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/format/formats"
	loading "github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// podMaker writes Pods field by field, and shares nothing with the hostile edits.
type podMaker struct {
	// risk is how often, in a hundred, a field is drawn from those that may not pass.
	risk int
	dice *rand.Rand
}

// pick takes fields in JSON, each of which may be empty. Those after "|" may not pass.
func (m podMaker) pick(choices ...string) string {
	split := slices.Index(choices, "|")
	pool := choices[:split]
	if m.dice.IntN(100) < m.risk {
		pool = choices[split+1:]
	}
	return pool[m.dice.IntN(len(pool))]
}

func joined(open string, parts ...string) string {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	return open + strings.Join(parts, ", ") + map[byte]string{'{': "}", '[': "]"}[open[len(open)-1]]
}

func (m podMaker) container(name string, isInit bool) string {
	extra := m.pick("", `"ports": [{"containerPort": 80}]`, "|",
		fmt.Sprintf(`"ports": [{"containerPort": 8%d, "hostPort": 8%[1]d}]`, name[1]),
		`"readinessProbe": {"httpGet": {"host": "a.example", "port": 80}}`,
		`"lifecycle": {"preStop": {"httpGet": {"host": "a.example", "port": 80}}}`,
		`"startupProbe": {"tcpSocket": {"port": 80}, "terminationGracePeriodSeconds": 40}`)
	if isInit {
		extra = m.pick("", `"restartPolicy": "Always"`, "|", "")
	}
	return joined("{", `"name": "`+name+`"`, extra,
		m.pick(`"image": "`+podImage+`"`, `"image": "`+replaced(podImage, "agent@", "mirror:1@")+`"`,
			"|",
			`"image": "registry.example/agent:1"`, `"image": "`+strings.ReplaceAll(podImage, "aa", "ab")+`"`),
		m.pick(`"terminationMessagePath": "/root/log"`, "|", "", `"terminationMessagePath": "/root/../log"`,
			`"terminationMessagePath": "/root/.."`),
		joined(`"securityContext": {`,
			m.pick("", `"runAsUser": 5`, "|", `"runAsUser": 0`), m.pick("", `"runAsGroup": 5`, "|", `"runAsGroup": 0`),
			m.pick(`"allowPrivilegeEscalation": false`, `"allowPrivilegeEscalation": false, "privileged": false`, "|",
				"", `"allowPrivilegeEscalation": true`, `"privileged": true`),
			m.pick(`"readOnlyRootFilesystem": true`, "|", "", `"readOnlyRootFilesystem": false`),
			m.pick(`"capabilities": {"drop": ["ALL"]}`, `"capabilities": {"drop": ["KILL", "all"], "add": []}`, "|", "",
				`"capabilities": {"drop": ["CAP_ALL"]}`, `"capabilities": {"drop": ["ALL"], "add": ["KILL"]}`),
			m.pick("", `"seccompProfile": {"type": "RuntimeDefault"}`, "|", `"seccompProfile": {"type": "Unconfined"}`,
				`"seccompProfile": {"type": "Localhost", "localhostProfile": "a"}`),
			m.pick("", `"seLinuxOptions": {"level": "s0"}`, `"appArmorProfile": {"type": "RuntimeDefault"}`,
				`"procMount": "Default"`, "|", `"seLinuxOptions": {"type": "spc_t"}`,
				`"appArmorProfile": {"type": "Unconfined"}`, `"procMount": "Unmasked"`)),
		`"resources": {`+joined(`"limits": {`,
			m.pick(`"cpu": "100m"`, `"cpu": "0.2"`, `"cpu": "250m"`, "|", "", `"cpu": "0"`, `"cpu": "0.7"`,
				`"cpu": "1"`,
				`"cpu": "751m"`, `"cpu": "1001m"`),
			m.pick(`"memory": "128Mi"`, `"memory": "192Mi"`, `"memory": "1e8"`, "|", "", `"memory": "0"`,
				`"memory": "768Mi"`, `"memory": "640Mi"`, `"memory": "805306369"`),
			m.pick("", `"a.example/gpu": "0"`, `"ephemeral-storage": "1Gi"`, "|", `"a.example/gpu": "1"`,
				`"hugepages-2Mi": "2Mi"`))+"}",
		joined(`"env": [`, m.pick("", `{"name": "MODE", "value": "`+podValue+`"}`, "|", `{"name": "MODE"}`,
			`{"name": "OTHER", "value": "1"}`,
			`{"name": "MODE", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}`,
			`{"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}`)),
		m.pick("", "|", `"envFrom": [{"configMapRef": {"name": "a"}}]`),
		joined(`"volumeMounts": [`,
			m.pick(`{"name": "a", "mountPath": "/tmp"}`,
				`{"name": "b", "mountPath": "/tmp", "mountPropagation": "None"}`,
				"|", "", `{"name": "a", "mountPath": "/tmp", "mountPropagation": "HostToContainer"}`),
			m.pick("", `{"name": "b", "mountPath": "/workspace"}`, "|", `{"name": "b", "mountPath": "/other"}`,
				`{"name": "b", "mountPath": "/root"}`)))
}

func (m podMaker) volume(name string) string {
	claim := func(size, more string) string {
		return `"ephemeral": {"volumeClaimTemplate": {"spec": {` + more +
			`"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "` + size + `"}}}}}`
	}
	return joined("{", `"name": "`+name+`"`, m.pick(`"emptyDir": {"medium": "Memory", "sizeLimit": "64Mi"}`,
		claim("1M", ""), "|", "", `"emptyDir": {"sizeLimit": "1Mi"}`, `"emptyDir": {"medium": "Memory"}`,
		`"emptyDir": {"medium": "Memory", "sizeLimit": "65Mi"}`, `"emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}`,
		claim("100Mi", ""), claim("1M", `"volumeName": "a", `), `"hostPath": {"path": "/srv"}`,
		`"persistentVolumeClaim": {"claimName": "a"}`, `"secret": {"secretName": "a"}`, `"configMap": {"name": "a"}`,
		`"projected": {"sources": [{"configMap": {"name": "a"}}]}`,
		`"projected": {"sources": [{"serviceAccountToken": {"path": "a"}}]}`))
}

func (m podMaker) pod() string {
	var containers, inits []string
	for i := range 1 + m.dice.IntN(2) {
		containers = append(containers, m.container(fmt.Sprint("c", i), false))
	}
	for i := range m.dice.IntN(3) {
		inits = append(inits, m.container(fmt.Sprint("i", i), true))
	}
	metadata := joined(`"metadata": {`, `"name": "made"`,
		joined(`"labels": {`, m.pick(`"sandvet-class": "task"`, "|", "", `"sandvet-class": "other"`),
			m.pick("", `"egress": "none"`, "|", `"egress": "allowed"`)),
		joined(`"annotations": {`, m.pick("", `"note": "a"`, `"dev.gvisor.flag.platform": "kvm"`, "|",
			`"dev.gvisor.flag.platform": "other"`, `"dev.gvisor.platform": "kvm"`, `"cdi.k8s.io/a": "b"`,
			`"v1.multus-cni.io/default-network": "a"`, `"io.kubernetes.cri.sandbox-id": "a"`,
			`"mounts.nri.io/pod": "a"`, `"vault.hashicorp.com/agent-inject": "true"`)))
	return joined("{", `"apiVersion": "v1", "kind": "Pod"`, metadata, joined(`"spec": {`,
		joined(`"containers": [`, containers...), joined(`"initContainers": [`, inits...),
		joined(`"volumes": [`, m.volume("a"), m.volume("b")),
		m.pick(`"runtimeClassName": "padded"`, "|", "", `"runtimeClassName": "native"`, `"runtimeClassName": "gvisor"`),
		m.pick(`"hostUsers": false`, "|", `"hostPID": true`, `"hostIPC": true`, `"hostNetwork": true`,
			`"shareProcessNamespace": true`),
		m.pick(`"automountServiceAccountToken": false`, "|", "", `"automountServiceAccountToken": true`),
		m.pick(`"enableServiceLinks": false`, "|", ""),
		m.pick(`"activeDeadlineSeconds": 90`, `"activeDeadlineSeconds": 1`, "|", "", `"activeDeadlineSeconds": 120`,
			`"activeDeadlineSeconds": 91`, `"activeDeadlineSeconds": 121`),
		m.pick("", `"terminationGracePeriodSeconds": 0`, `"terminationGracePeriodSeconds": 1`, "|",
			`"terminationGracePeriodSeconds": 31`, `"terminationGracePeriodSeconds": 120`),
		m.pick("", "|", `"resources": {"limits": {"cpu": "990m", "memory": "767Mi"}}`,
			`"resources": {"limits": {"cpu": "2"}}`, `"resources": {"limits": {"memory": "768Mi"}}`),
		joined(`"securityContext": {`,
			m.pick(`"runAsUser": 7`, "|", "", `"runAsUser": 0`), m.pick(`"runAsGroup": 7`, "|", "", `"runAsGroup": 0`),
			m.pick(`"seccompProfile": {"type": "RuntimeDefault"}`, "|", "", `"seccompProfile": {"type": "Unconfined"}`),
			m.pick("", `"fsGroup": 7`, `"supplementalGroups": [7]`, "|", `"fsGroup": 0`, `"supplementalGroups": [7, 0]`,
				`"sysctls": [{"name": "kernel.shm_rmid_forced", "value": "0"}]`,
				`"seLinuxOptions": {"type": "spc_t"}`))))
}

// alsoBreaks lists what else `check` may report of a setting that the policy refuses once.
var alsoBreaks = map[string][]string{
	"runtime": {"fallback"}, "capabilities": {"no-new-privileges", "seccomp"}, "secrets": {"mounts"},
}

var warnedRule = regexp.MustCompile(`with binding '[^']+': (([\w-]+): .*)`)

// In Warn mode the server names every rule that a Pod breaks, and in Deny mode only the first.
func policyAndCheckAgree(t *testing.T, server *apiServer) {
	const class = "kubernetes: {namespace: NAMESPACE, runtimeClass: padded}"
	context := []string{
		runtimeClass("padded", "runsc", "overhead: {podFixed: {cpu: 10m, memory: 1Mi}}"), openPolicy,
		runtimeClass("native", "runc", ""),
	}
	server.create(t, "", context[0])
	warning, denying := server.space(t, class), server.space(t, class)
	for p, action := range map[*space]string{warning: "[Warn]", denying: "[Deny]"} {
		p.write("open.yaml", openPolicy)
		p.enforce(replaced(p.policy("--context", "open.yaml"), "[Deny]", action))
	}
	policy, err := loading.ReadClass(denying.path("sandvet.yaml"), "")
	assert.NilError(t, err)
	context = append(context, replaced(denying.networkPolicy, `  namespace: "`+denying.name+"\"\n", ""))

	unseen, counts := map[string]bool{}, map[string]int{}
	for _, rule := range rulesOf(objectsIn(denying.policy("--context", "open.yaml"))[0].Object) {
		unseen[rule.(map[string]any)["message"].(string)] = true
	}
	testkit.Property(t, func(t *rapid.T) {
		// rapid's own draws favour the first choice, which would leave some rules untried.
		dice := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), rapid.Uint64().Draw(t, "stream")))
		for _, risk := range []int{0, 1, 1, 2, 2, 3, 5, 10} {
			pod := podMaker{risk, dice}.pod()
			assert.Assert(t, json.Valid([]byte(pod)), pod)
			warned := warning.dryRun(pod)
			if warned.Status.Reason == "Invalid" {
				counts["invalid"]++
				continue
			}
			assert.Assert(t, warned.OK(), warned.Status.Message)
			text := strings.Join(append([]string{pod}, context...), "\n---\n")
			found := formats.Read(formats.Request{Paths: []string{"-"}, Stream: strings.NewReader(text)})
			subject := found.Workloads[0].Subject(policy)
			failing := slices.DeleteFunc(subject.FailedControls(),
				func(id string) bool { return subject.Control(id).Holds(false) })

			unexplained := slices.Clone(failing)
			for _, match := range warnedRule.FindAllStringSubmatch(strings.Join(warned.Warnings, "\n"), -1) {
				assert.Assert(t, is.Contains(failing, match[2]), "only the policy refuses: %s\n%s", match[1], pod)
				unexplained = slices.DeleteFunc(unexplained,
					func(id string) bool { return id == match[2] || slices.Contains(alsoBreaks[match[2]], id) })
				delete(unseen, match[1])
			}
			assert.Assert(t, is.Len(unexplained, 0), "only check objects:\n%s\n%s", pod, warned.Warnings)
			assert.Assert(t, !strings.Contains(strings.Join(warned.Warnings, ""), "resulted in error"), warned.Warnings)
			assert.Assert(t, is.Equal(denying.dryRun(pod).OK(), len(failing) == 0), pod)
			counts[fmt.Sprint("passes: ", len(failing) == 0)]++
		}
	})
	t.Log(counts)
	assert.Check(t, is.Len(slices.Collect(maps.Keys(unseen)), 0), "no Pod broke these rules")
	assert.Check(t, counts["passes: true"] > 100 && counts["passes: false"] > 100 && counts["invalid"] < 80, "%v",
		counts)
}
