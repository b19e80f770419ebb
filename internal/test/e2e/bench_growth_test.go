//go:build live && bench

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// shape is a file with a part that is repeated. In that, # is the part's number, and ^ the one before it.
type shape struct {
	name, file       string
	small            int
	head, part, tail string
}

const (
	oneService = "services:\n  s0:\n    image: x\n    runtime: runsc\n"
	podStart   = "---\napiVersion: v1\nkind: Pod\nmetadata: {name: p#, labels: {app: a#}}\nspec:\n" +
		"  runtimeClassName: gvisor\n  containers:\n    - name: a\n      image: x\n"
	policyStart = "---\napiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: n#}\n" +
		"spec: {policyTypes: [Ingress, Egress], "
	oneRun = "docker run --runtime=runsc --name c# x\n"
)

var shapes = []shape{
	{"services", "compose.yaml", 200, "services:\n", "  s#:\n    image: x\n    runtime: runsc\n", ""},
	{"services with defaults", "compose.yaml", 200, "services:\n",
		"  s#: {image: x, runtime: runsc, mem_limit: '${M#:-1g}'}\n", ""},
	{"services that extend one", "compose.yaml", 200, oneService, "  s#: {extends: s0}\n", ""},
	{"services that extend a file", "compose.yaml", 200, "services:\n",
		"  s#: {extends: {file: base.txt, service: s0}}\n", ""},
	{"services that merge one", "compose.yaml", 200, "x-a: &a {image: x, runtime: runsc}\nservices:\n",
		"  s#:\n    <<: *a\n    init: true\n", ""},
	{"a chain of extends", "compose.yaml", 200, oneService, "  s#: {extends: s^}\n", ""},
	{"nested defaults", "compose.yaml", 2000, oneService + "    hostname: ", "${A#:-", "}\n"},
	{"ports", "compose.yaml", 190, oneService + "    ports:\n", "      - '1#:1#'\n", ""},
	{"volumes", "compose.yaml", 190, oneService + "    volumes:\n", "      - ./v#:/v#\n", ""},
	{"variables", "compose.yaml", 190, oneService + "    environment:\n", "      V#: ${V#:-a}\n", ""},
	{"Pods", "pods.yaml", 200, "", podStart, ""},
	{"Pods in a List", "pods.yaml", 30, "apiVersion: v1\nkind: List\nitems:\n", "  - {apiVersion: v1, kind: Pod, " +
		"metadata: {name: p#}, spec: {runtimeClassName: gvisor, containers: [{name: a, image: x}]}}\n", ""},
	{"Pods under open policies", "pods.yaml", 200, "", podStart + policyStart + "podSelector: {}, egress: [{}]}\n", ""},
	{"Pods under closed policies", "pods.yaml", 200, "", podStart + policyStart + "podSelector: {}}\n", ""},
	{"Pods under all but one", "pods.yaml", 200, "", podStart + policyStart +
		"podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [a#]}]}, egress: [{}]}\n", ""},
	{"Pods under no policy", "pods.yaml", 200, "", podStart + policyStart +
		"podSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}, egress: [{}]}\n", ""},
	{"containers", "pods.yaml", 9, podStart, "    - {name: c#, image: x}\n", ""},
	{"a Pod's mounts", "pods.yaml", 190, podStart + "      volumeMounts:\n", "        - {name: v#, mountPath: /v#}\n",
		""},
	{"commands", "run.sh", 90, "", oneRun, ""},
	{"later commands", "run.sh", 90, "", oneRun + "docker exec -u 0 c# id\n", ""},
	{"flags", "run.sh", 190, "docker run --runtime=runsc", " --tmpfs /t#", " x\n"},
	{"recipes", "Makefile", 90, "", "t#:\n\t" + oneRun, ""},
	{"steps", "ci.yml", 300, "on: push\njobs:\n  a:\n    steps:\n", "      - run: " + oneRun, ""},
	{"arguments", "run.json", 190, `["docker", "run", "--runtime=runsc"`, `, "--env=V#=a"`, `, "x"]`},
	{"inspect", "inspect.json", 300, "[", `{"Name": "c#", "Config": {"Image": "x"}, "HostConfig": {}},`, "{}]"},
	{"OCI mounts", "config.json", 2000, `{"ociVersion": "1.0.0", "process": {}, "mounts": [`,
		`{"destination": "/m#", "type": "tmpfs"},`, `{"destination": "/m"}]}`},
	{"Quadlet", "a.container", 190, "[Container]\nImage=x\n", "Volume=/v#:/v#\n", ""},
	{"dev container", "devcontainer.json", 190, `{"image": "x", "runArgs": [`, `"--env=V#=a", `, `"--rm"]}`},
	{"source", "a.py", 20_000, "import docker\n", "container# = step(#)\n", "docker.from_env()\n"},
	{"allowed names", "profile.yaml", 5000, "version: 1\npolicy: p\nclasses:\n  a:\n    image: x\n" +
		"    network:\n      allow:\n", "        - h#.example.com:443\n", ""},
}

// BenchmarkGrowth fails if ten times the input costs over 15 times the time or the memory. Refusing it counts too.
func BenchmarkGrowth(b *testing.B) {
	for _, each := range shapes {
		b.Run(each.name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			for _, command := range []string{"check", "fix"} {
				seconds, peak := each.cost(b, command, each.small)
				moreSeconds, morePeak := each.cost(b, command, 10*each.small)
				b.ReportMetric(1000*moreSeconds, command+"-ms")
				b.ReportMetric(moreSeconds/seconds, command+"-times-time")
				b.ReportMetric(morePeak/peak, command+"-times-memory")
				assert.Check(b, moreSeconds <= 15*seconds && morePeak <= 15*peak, "%s: %.2f s, then %.2f s", command,
					seconds, moreSeconds)
			}
		})
	}
}

// cost returns the median of the seconds, and the last peak.
func (s shape) cost(b *testing.B, command string, parts int) (seconds, peak float64) {
	p, text := newProject(b), []string{s.head}
	for i := range parts {
		text = append(text, strings.NewReplacer("#", fmt.Sprint(i+1), "^", fmt.Sprint(i)).Replace(s.part))
	}
	p.write(s.file, strings.ReplaceAll(strings.Join(text, ""), "#", "")+s.tail)
	p.write("base.txt", oneService)
	path := s.file
	if s.file == "a.py" { // one that is named is refused
		path = "."
	}
	var all []float64
	for range 3 {
		began := time.Now()
		ran := p.finish(p.command(testkit.Must(exec.LookPath("time")), "-qf", "%M", "-o", "peak", sandvet, command,
			path))
		all = append(all, time.Since(began).Seconds())
		assert.Assert(b, ran.exit < 2 || strings.Contains(ran.stdout+ran.stderr, "past the limit"), "%.2000s", ran)
	}
	return slices.Sorted(slices.Values(all))[1], number(p.read("peak"))
}
