package supervisor_test

import (
	"context"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/fs"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestWhatIsGoneOrOfAnotherKindIsDeleted(t *testing.T) {
	b := newBench(t, func(_ context.Context, p *fake.Process) int {
		at := func(name string) string { return p.HostPath("/workspace/" + name) }
		for _, name := range []string{"file", "folder", "kept/file", "link", "to-link", "to-folder", "new\nline"} {
			testkit.Check(os.RemoveAll(at(name)))
		}
		write(p, "link", "now a file")
		testkit.Check(os.Symlink("kept", at("to-link")))
		testkit.Check(os.Mkdir(at("to-folder"), 0o700))
		testkit.Check(os.Chmod(at("script"), 0o644))
		return 0
	})
	file := fs.WithFile("file", "")
	b.Spec.Supervision.Artifacts = 3
	b.In = filetree.FromFolder(fs.NewDir(t, "in", file, fs.WithDir("folder", file), fs.WithDir("kept", file),
		fs.WithDir("to-link", file), fs.WithFile("to-folder", ""), fs.WithFile("new\nline", ""),
		fs.WithDir("kept\tfolder", file), fs.WithFile("kept\xff", ""),
		fs.WithSymlink("link", "file"), fs.WithSymlink("kept-link", "file"),
		fs.WithFile("script", "", fs.WithMode(0o755)), fs.WithFile("kept-script", "", fs.WithMode(0o750))).Path())
	outcome, err := b.run(t.Context())
	assert.NilError(t, err)
	outcome.Touched = nil
	assert.DeepEqual(t, outcome.Collected, supervisor.Collected{
		Artifacts: []supervisor.Artifact{
			{Path: "link", Size: 10, Digest: spec.DigestOf([]byte("now a file"))},
			{Path: "script", Digest: spec.DigestOf(nil)},
		},
		Links:   []document.FileName{"to-link"},
		Deleted: []document.FileName{"file", "folder", "kept/file", "link", "new\nline", "to-folder", "to-link"},
		Folders: []document.FileName{"to-folder"},
	})
}

func TestADeathNamesItsLimit(t *testing.T) {
	for want, program := range map[string]func(*fake.Process){
		"limits.memory is 768MiB, and it used 768MiB": func(p *fake.Process) { p.Allocate(1 << 40) },
		"limits.fileSize is 10B, and it used 11B":     func(p *fake.Process) { write(p, "a", "12345678901") },
		"limits.output is 100B, and it used 150B": func(p *fake.Process) {
			testkit.Must(p.Stdout.WriteString(strings.Repeat("x", 150)))
		},
		"limits.artifacts is 2 files, and it used 5 files": func(p *fake.Process) {
			for _, name := range strings.Fields("a b c d e") {
				write(p, name, "")
			}
		},
	} {
		outcome, err := newBench(t, func(_ context.Context, p *fake.Process) int {
			program(p)
			return 1
		}).run(t.Context())
		assert.NilError(t, err)
		assert.Check(t, is.Equal(outcome.Limit.String(), want))
	}
	b := newBench(t, untilKilled)
	b.Spec.Supervision.Wall = 1e6
	assert.Check(t, is.Contains(testkit.Must(b.run(t.Context())).Limit.String(),
		"limits.wall is 0.001 seconds, and it"))
	assert.Check(t, is.Nil(testkit.Must(newBench(t, nil).run(t.Context())).Limit))
}

func TestInputsThatDoNotFitAreMeasured(t *testing.T) {
	b, in := newBench(t, nil), fs.NewDir(t, "in", fs.WithFile("a", ""), fs.WithFile("b", ""))
	assert.NilError(t, os.Truncate(in.Join("a"), 300<<20))
	assert.NilError(t, os.Truncate(in.Join("b"), 100<<20))
	b.In = filetree.FromFolder(in.Path())
	_, err := b.run(t.Context())
	requireRefusal(t, err, verdict.MalformedRequest, "they take 400MiB in 2 files, and /workspace holds 256MiB")
}

func TestInputThatFailsEndsTheTaskBeforeItSeesAnEnd(t *testing.T) {
	var sawEnd atomic.Bool
	b := newBench(t, func(ctx context.Context, p *fake.Process) int {
		write(p, "half", "")
		go func() {
			_, err := io.Copy(io.Discard, p.Stdin)
			sawEnd.Store(err == nil && ctx.Err() == nil)
		}()
		return untilKilled(ctx, p)
	})
	b.Stdin = io.MultiReader(strings.NewReader("half"), iotest.ErrReader(syscall.EIO))
	_, err := b.run(t.Context())
	assert.Check(t, is.ErrorContains(err, "standard input could not be read"))
	assert.Check(t, !sawEnd.Load() && len(testkit.Must(os.ReadDir(b.out))) == 0)
}
