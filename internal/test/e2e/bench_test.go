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

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// side is one of the things that are compared. It returns seconds.
type side struct {
	name    string
	measure func() float64
}

// compare lets the sides take turns, after one round to warm up, so that a change in load falls on all of them. It
// reports each median, and the first as a multiple of each other.
func compare(b *testing.B, rounds int, sides ...side) {
	seconds := make([][]float64, len(sides))
	for round := range rounds + 1 {
		for i, each := range sides {
			if took := each.measure(); round > 0 {
				seconds[i] = append(seconds[i], took)
			}
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(seconds[i]))[rounds/2] }
	b.ReportMetric(0, "ns/op")
	for i, each := range sides {
		b.ReportMetric(1000*median(i), each.name+"-ms")
		if i > 0 {
			b.ReportMetric(median(0)/median(i), "times-"+each.name)
		}
	}
}

// timed is a side that runs a command, which must succeed.
func (p *project) timed(name, program string, args ...string) side {
	return side{name, func() float64 {
		command, began := p.command(program, args...), time.Now()
		output, err := command.CombinedOutput()
		assert.NilError(p.t, err, "%.2000s", output)
		return time.Since(began).Seconds()
	}}
}

// reportPeak uses GNU time, since a child of this large process would start with its peak.
func (p *project) reportPeak(b *testing.B, name, program string, args ...string) {
	p.finish(p.command(testkit.Must(exec.LookPath("time")),
		append([]string{"-f", "%M", "-o", "peak", program}, args...)...)).expect(0)
	b.ReportMetric(number(p.read("peak"))/1024, name+"-MiB")
}

func number(text string) (value float64) {
	testkit.Must(fmt.Sscan(text, &value))
	return value
}

func BenchmarkCheck(b *testing.B) {
	rendered := newProject(b).sandvet("render", "--as", "kubernetes", "--profile",
		module.Source()+"/suites/python-offline-small/sandvet.yaml").expect(0).stdout
	numbered := func(text string, i int) string {
		return strings.ReplaceAll(text, "python-offline-small", fmt.Sprint("task-", i))
	}
	besideConftest := func(b *testing.B, p *project, text string, files int) {
		for i := range files {
			p.write(fmt.Sprintf("pods/%d.yaml", i), numbered(text, i))
		}
		conftest := []string{"test", "--policy", module.Source() + "/internal/test/e2e/testdata/bench", "pods"}
		compare(b, max(5, 21/files), p.timed("sandvet", sandvet, "check", "pods"),
			p.timed("conftest", tool("bin", "conftest"), conftest...))
		p.reportPeak(b, "sandvet", sandvet, "check", "pods")
	}
	for _, files := range []int{1, 1000, 10000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) { besideConftest(b, newProject(b), rendered, files) })
	}
	b.Run("10000 under one policy", func(b *testing.B) {
		p := newProject(b)
		pod, _, _ := strings.Cut(rendered, "---\n")
		p.write("pods/policy.yaml", "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: closed}\n"+
			"spec: {podSelector: {}, policyTypes: [Ingress, Egress]}\n")
		besideConftest(b, p, pod, 10000)
	})
	b.Run("10000 in one stream", func(b *testing.B) {
		p := newProject(b)
		var stream strings.Builder
		for i := range 10000 {
			stream.WriteString("---\n" + numbered(rendered, i))
		}
		p.write("pods.yaml", stream.String())
		compare(b, 3, p.timed("sandvet", sandvet, "check", "pods.yaml"))
		p.reportPeak(b, "text", sandvet, "check", "pods.yaml")
		p.reportPeak(b, "json", sandvet, "check", "pods.yaml", "--format", "json")
		p.write("pods.yaml", strings.ReplaceAll(stream.String(), `runtimeClassName: "gvisor"`, ""))
		const mustFail = `"$0" check pods.yaml --format "$1" >report; [ $? = 1 ]`
		for _, format := range []string{"sarif", "junit"} {
			p.reportPeak(b, "failing-"+format, "sh", "-c", mustFail, sandvet, format)
		}
	})
	b.Run("repository", func(b *testing.B) {
		p := newRepository(b)
		compare(b, 11, side{"sandvet", func() float64 {
			began := time.Now()
			p.sandvet("check", ".").expect(1)
			return time.Since(began).Seconds()
		}})
	})
}
