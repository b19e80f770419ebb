//go:build live && bench

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// cpuTime is a side that runs sandvet, which must succeed.
func (p *project) cpuTime(args ...string) side {
	return side{"cpu", func() float64 {
		command := p.command(sandvet, args...)
		p.finish(command).expect(0)
		return (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
	}}
}

func BenchmarkManyClasses(b *testing.B) {
	p := liveProject(b, runtimeOf(pinned))
	profile := strings.Replace(p.read("sandvet.yaml"), "classes:\n  task:", "defaults:", 1) + "classes:\n"
	for i := range 100 {
		profile += fmt.Sprintf("  class-%d: {limits: {memory: %dMiB}}\n", i, 700+i)
	}
	p.write("sandvet.yaml", profile)
	p.sandvet("lock").expect(0)
	compare(b, 5, p.cpuTime("check"))
}

func BenchmarkManyReports(b *testing.B) {
	p := liveProject(b, debian(), runtimeOf(pinned), threads)
	p.sandvet("lock").expect(0)
	_, ran := p.verify("--pool", "the-pool")
	for i := range 5000 {
		p.write(fmt.Sprintf("reports/%d.json", i), strings.Replace(ran.stdout, "the-pool", fmt.Sprint("pool-", i), 1))
	}
	compare(b, 3, p.cpuTime("report", "merge", "--expect", "pool-0", "reports"))
}
