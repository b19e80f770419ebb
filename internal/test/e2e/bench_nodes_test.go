//go:build live && cluster && bench

package e2e

import (
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	core "k8s.io/api/core/v1"
)

// The control plane and the other node share the cores.
func BenchmarkOneNode(b *testing.B) {
	if !hasOwnNodes(b, "-test.run=^$", "-test.bench=^"+b.Name()+"$", "-test.benchtime=1x") {
		return
	}
	c := startNodes(b)
	for _, cpu := range []string{"0.5", "1"} {
		p, began := c.tenant(b, "cpu: 0.4", "cpu: "+cpu).guarded(), time.Now()
		p.sandvet(append(onNodes, onlyNode1)...).expect(0)
		b.ReportMetric(time.Since(began).Seconds(), "s-with-"+cpu+"-CPU")
	}
}

func BenchmarkManyNodes(b *testing.B) {
	s := startStandIns(b)
	s.addNodes(numbered("node", 5000), func(*core.Node) {})
	p, began := s.tenant(b), time.Now()
	p.reportPeak(b, "coordinator", "sh", "-c", `exec "$0" verify --engine kubernetes --parallel 50 >summary`, sandvet)
	b.ReportMetric(time.Since(began).Seconds(), "s")
	b.ReportMetric(float64(strings.Count(p.read("summary"), "\n")), "lines")
	assert.Check(b, strings.Contains(p.read("summary"), "5000 waived; 5000 nodes expected"), p.read("summary"))
}
