//go:build live && bench

package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func BenchmarkUnpack(b *testing.B) {
	for _, mebibytes := range []int{200, 2048} {
		b.Run(fmt.Sprint(mebibytes, "MiB"), func(b *testing.B) {
			p := liveProject(b, runtimeOf(pinned), "image: oci:image:1")
			entries, content := make([]testkit.Entry, mebibytes), strings.Repeat("x", 1<<20)
			for i := range entries {
				entries[i] = testkit.Entry{Name: fmt.Sprint("file", i), Content: content}
			}
			testkit.WriteLayout(p.path("image"), "1", testkit.Image(testkit.Layer(entries...)))
			began := time.Now()
			p.reportPeak(b, "sandvet", sandvet, "verify", "--only", "write-root")
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(time.Since(began).Milliseconds()), "sandvet-ms")
		})
	}
}

// sourceLike returns files in nested folders, whose content zips about as well as a program's.
func sourceLike(top string, count, size int) (entries []testkit.Entry) {
	random := rand.New(rand.NewPCG(uint64(count), uint64(len(top))))
	for i := range count {
		var content strings.Builder
		for content.Len() < size {
			fmt.Fprintf(&content, "value_%x = compute(%d)\n", random.IntN(4096), random.IntN(1000))
		}
		folder := fmt.Sprintf("%s/lib/package%d/src/part%d", top, i/400, i/20%20)
		entries = append(entries,
			testkit.Entry{Name: fmt.Sprintf("%s/file%d.py", folder, i), Content: content.String()})
	}
	return entries
}

func zipped(data []byte) []byte {
	var out bytes.Buffer
	zipper := gzip.NewWriter(&out)
	testkit.Must(zipper.Write(data))
	must(zipper.Close())
	return out.Bytes()
}

// Each side writes to a new folder, with nothing of the last one's waiting to be written to the disk.
func BenchmarkUnpackBesideTar(b *testing.B) {
	beside := func(b *testing.B, p *project, reference, script string) {
		source := testkit.Must(image.Parse(reference, image.Options{Dir: p.dir}))
		manifest := testkit.Must(source.Resolve(b.Context())).Platforms[image.HostPlatform]
		afresh := func(name string, work func(dir string)) side {
			return side{name, func() float64 {
				dir := testkit.Must(os.MkdirTemp(p.dir, name))
				syscall.Sync()
				began := time.Now()
				work(dir)
				return time.Since(began).Seconds()
			}}
		}
		compare(b, 3,
			afresh("sandvet", func(dir string) {
				testkit.Must(image.Store{Dir: dir}.Unpack(b.Context(), source, manifest))
			}),
			afresh("tar", func(dir string) { p.finish(p.command("sh", "-ec", script, dir)).expect(0) }))
	}
	b.Run("200000 small files", func(b *testing.B) {
		p, entries := newProject(b), sourceLike("usr", 200_000, 300)
		p.write("layer.tar", string(testkit.Tar(entries...)))
		testkit.WriteLayout(p.path("image"), "1", testkit.Image(testkit.Layer(entries...)))
		beside(b, p, "oci:image:1", `tar -C "$0" -xf layer.tar`)
	})
	fifty := func(encode func([]byte) v1.Layer) (layers []v1.Layer) {
		for i := range 50 {
			layers = append(layers, encode(testkit.Tar(sourceLike(strings.Repeat("x", i+1), 200, 30_000)...)))
		}
		return layers
	}
	saved := func(layers []v1.Layer) []byte {
		var archive bytes.Buffer
		must(tarball.Write(testkit.Must(name.NewTag("bench:1")), testkit.Image(layers...), &archive))
		return archive.Bytes()
	}
	b.Run("50 gzipped layers", func(b *testing.B) {
		p := newProject(b)
		p.write("image.tar", string(saved(fifty(func(data []byte) v1.Layer {
			layer := zipped(data)
			return testkit.Must(tarball.LayerFromOpener(func() (io.ReadCloser, error) {
				return io.NopCloser(bytes.NewReader(layer)), nil
			}))
		}))))
		p.finish(p.command("tar", "-xf", "image.tar")).expect(0)
		beside(b, p, "docker-archive:image.tar", `for layer in *.tar.gz; do tar -C "$0" -xzf "$layer"; done`)
	})
	b.Run("50 layers in a gzipped archive", func(b *testing.B) {
		p := newProject(b)
		p.write("image.tgz", string(zipped(saved(fifty(func(data []byte) v1.Layer {
			return static.NewLayer(data, types.OCIUncompressedLayer)
		})))))
		beside(b, p, "docker-archive:image.tgz",
			`tar -C "$0" -xzf image.tgz; cd "$0"; for layer in *.tar*; do tar -xf "$layer"; done`)
	})
}

// The task changes one file in ten. cp copies the same folder once.
func BenchmarkApply(b *testing.B) {
	p := liveProject(b, debian(), runtimeOf(pinned), "limits: {artifacts: 10000}").admitted()
	p.serve()
	p.awaitLog("task: admitted") // or its verification would share the cores
	for _, count := range []int{20, 2000, 20_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			job := fmt.Sprint("job", count)
			for _, entry := range sourceLike(job, count, 3000) {
				p.write(entry.Name, entry.Content)
			}
			const edit = "for f in */*/*/*/*0.py; do echo >>$f; done"
			task := []string{"task", "--in", job, "--apply", "--", "sh", "-c", edit}
			compare(b, 5, p.timed("apply", sandvet, append([]string{"run"}, task...)...),
				p.timed("served", sandvet, append([]string{"run", "--socket", "socket"}, task...)...),
				p.timed("task-alone", sandvet, slices.Concat([]string{"run"}, task[:3], task[4:])...),
				p.timed("cp", "sh", "-c", `cp -a "$0" "$(mktemp -d -p .)"`, job))
		})
	}
}
