//go:build live

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestApply(t *testing.T) {
	t.Parallel()
	host := liveProject(t, debian(), runtimeOf(pinned), "limits: {artifacts: 5000}").admitted()
	host.serve()
	t.Run("random trees", func(t *testing.T) { randomTrees(t, host.in(t)) })
	t.Run("killed half way", func(t *testing.T) { killedApply(t, host.in(t)) })
}

// randomTrees has a user with no root send them through real sandboxes. The script comes on standard input, since it
// need not be UTF-8.
func randomTrees(t *testing.T, p *project) {
	shell := func(command *exec.Cmd, script string) {
		command.Stdin = strings.NewReader(script)
		p.finish(command).expect(0)
	}
	scripts := rapid.Custom(func(t *rapid.T) [2]string {
		return [2]string{testkit.RandomEdits(t, "before", false), testkit.RandomEdits(t, "task", true)}
	})
	entries := 0
	for seed := range 25 {
		drawn, job, plain := scripts.Example(seed), fmt.Sprint("job", seed), fmt.Sprint("plain", seed)
		for _, dir := range []string{job, plain} {
			shell(p.asCaller("sh"), "mkdir "+dir+"; cd "+dir+"\n"+drawn[0])
		}
		shell(p.asCaller("sh"), "cd "+plain+"\n"+drawn[1])
		shell(p.call("--in", job, "--apply", "--", "sh"), drawn[1])
		want := testkit.TreeOf(p.path("home", plain))
		assert.Check(t, is.DeepEqual(testkit.TreeOf(p.path("home", job)), want), "seed %d", seed)
		entries += len(want)
	}
	assert.Check(t, entries > 100, entries)
}

func killedApply(t *testing.T, p *project) {
	p.finish(p.asCaller("sh", "-c", "mkdir many; cd many; seq 1500 | xargs touch")).expect(0)
	before, moments, undone := testkit.TreeOf(p.path("home", "many")), rand.New(rand.NewPCG(2027, 1)), 0
	for try := 0; undone < 3; try++ {
		assert.Assert(t, try < 50, "it was never killed in time")
		client := p.call("--in", "many", "--apply", "--", "sh", "-c", `for f in *; do echo >>$f; done`)
		must(client.Start())
		// It is killed once it has moved a file of this number, or has ended.
		moved := p.path("home", "many", ".sandvet-apply", "old", fmt.Sprint(moments.IntN(500)))
		for !sys.ProcessAt(fmt.Sprint("/proc/", client.Process.Pid)).Gone {
			if _, err := os.Lstat(moved); err == nil {
				break
			}
		}
		must(client.Process.Kill())
		_ = client.Wait() // the next run tells how far it got
		ran := p.finish(p.call("--in", "many", "--", "sh", "-c", "ls -A | wc -l; stat -c %s * | uniq | wc -l"))
		ran.expect(0)
		assert.Equal(t, ran.stdout, "1500\n1\n", "a task saw a part of a result")
		if after := testkit.TreeOf(p.path("home", "many")); strings.Contains(ran.stderr, "has been undone") {
			assert.DeepEqual(t, after, before)
			undone++
		} else {
			before = after
		}
	}
}
