package formats

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// packaged is a Helm chart or a Kustomize overlay: only its own program can say what it comes to.
type packaged struct {
	format, what string
	// file is the one that makes its folder a package.
	file string
	// values names a file of them beside a chart, to use over its own.
	values string
}

func (p packaged) dir() string { return filepath.Dir(p.file) }

func (p packaged) argv() []string {
	if p.format == format.Helm {
		return []string{"helm", "template"}
	}
	_, lacksKustomize := exec.LookPath("kustomize")
	if _, lacksKubectl := exec.LookPath("kubectl"); lacksKustomize != nil && lacksKubectl == nil {
		return []string{"kubectl", "kustomize"}
	}
	return []string{"kustomize", "build"}
}

func (p packaged) command() string {
	command := strings.Join(p.argv(), " ") + " " + safetext.ShellWord(p.dir())
	if p.values != "" {
		command += " --values " + safetext.ShellWord(filepath.Join(p.dir(), p.values))
	}
	return command
}

func (p packaged) unread(message, fix string) *format.Workload {
	launch := format.Unread(p.what+" "+p.dir(), p.format, verdict.Position{File: p.file, Line: 1, Column: 1}, message,
		fix)
	if p.values != "" {
		launch.Variant = "with " + p.values
	}
	return launch
}

// takePackages marks each package, and the files that mean nothing outside theirs. It adds those that a plain
// kustomization lists.
func (c *collection) takePackages(files []*pending) (kept []*pending) {
	charts, kustomizations := map[string]bool{}, map[string]kubernetes.Kustomization{}
	for _, file := range files {
		switch path := filepath.Clean(file.Path); {
		case file.stream != nil || file.skipped != "":
		case filepath.Base(path) == "Chart.yaml":
			charts[filepath.Dir(path)] = true
		case kubernetes.IsKustomization(path):
			kustomizations[filepath.Dir(path)] = kubernetes.ReadKustomization(path)
		}
	}
	partOf, isBase := c.partsOf(kustomizations)
	for _, file := range files {
		path := filepath.Clean(file.Path)
		switch dir := filepath.Dir(path); {
		case file.stream != nil || file.skipped != "":
		case !file.Named && isInChart(path, charts):
			continue
		case filepath.Base(path) == "Chart.yaml" && isLibrary(path):
			file.skipped = "a library chart starts nothing by itself"
		case filepath.Base(path) == "Chart.yaml":
			file.packaged = &packaged{format: format.Helm, what: "chart", file: file.Path}
			kept = append(kept, c.withOtherValues(*file.packaged)...)
		case kubernetes.IsKustomization(path):
			kept = append(kept, c.takeKustomization(file, kustomizations[dir], isBase[dir])...)
		case !file.Named && partOf[path] != "":
			file.skipped = "it is a part of the overlay " + partOf[path]
		}
		kept = append(kept, file)
	}
	return kept
}

// partsOf maps the files that only an overlay takes to its folder, and says which folders are in another's.
func (c *collection) partsOf(all map[string]kubernetes.Kustomization,
) (partOf map[string]string, isBase map[string]bool) {
	partOf, isBase = map[string]string{}, map[string]bool{}
	for dir, k := range all {
		for _, folder := range k.Folders {
			isBase[folder] = true
		}
		for _, file := range k.Files {
			if !k.IsPlain && (partOf[file] == "" || dir < partOf[file]) {
				partOf[file] = dir
			}
		}
	}
	for dir, k := range all {
		for _, file := range k.Files {
			if k.IsPlain {
				delete(partOf, file)
			}
			// A base may never be applied as it is.
			if k.IsPlain && isBase[dir] {
				c.Cluster.Apart[file] = dir
			}
		}
	}
	return partOf, isBase
}

// takeKustomization returns the files of a plain one, which may be outside the search, or have any name.
func (c *collection) takeKustomization(file *pending, k kubernetes.Kustomization, isBase bool) (listed []*pending) {
	switch {
	case k.IsPlain:
		file.skipped, file.format = "it only lists files, which are checked as they are", format.Kustomize
		for _, path := range k.Files {
			if !slices.Contains(c.Search.Excluded, path) && !c.excludes(path, path) {
				listed = append(listed, &pending{File: format.File{Path: path}, isManifest: true})
			}
		}
	case k.IsComponent && isBase:
		file.skipped = "a component is built only as a part of an overlay"
	default:
		file.packaged = &packaged{format: format.Kustomize, what: "overlay", file: file.Path}
	}
	return listed
}

var otherValues = regexp.MustCompile(`^values[^/]+\.ya?ml$|^values\.yml$`)

// withOtherValues returns the chart once more for each file of values beside it. A chart that is not rendered is
// reported once.
func (c *collection) withOtherValues(chart packaged) (others []*pending) {
	entries, _ := os.ReadDir(chart.dir()) // helm says why it cannot be read
	for _, entry := range entries {
		path := filepath.Join(chart.dir(), entry.Name())
		if c.request.Render != nil && otherValues.MatchString(entry.Name()) && !c.excludes(path, path) {
			chart.values = entry.Name()
			others = append(others, &pending{File: format.File{Path: path}, packaged: new(chart)})
		}
	}
	return others
}

var chartPart = regexp.MustCompile(`^((templates|charts|ci)/|values[^/]*\.(ya?ml|json)$)`)

func isInChart(path string, charts map[string]bool) bool {
	for dir := path; len(charts) > 0 && dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if within, _ := filepath.Rel(dir, path); charts[dir] && chartPart.MatchString(within) &&
			(identifyByName(path).kind != shellFile || !strings.HasPrefix(within, "ci/")) {
			return true
		}
	}
	return false
}

func isLibrary(chart string) bool {
	root, err := document.ReadFile(chart, "")
	return err == nil && root.Get("type").String() == "library"
}

// render stands in for reading the package's own file.
func (p *pending) render(run func(argv []string, dir string) ([]byte, error)) {
	if run == nil {
		p.Workloads = []*format.Workload{p.packaged.unread("it has not been rendered",
			"add --render, or run `"+p.packaged.command()+" | sandvet check -`")}
		return
	}
	argv := append(p.packaged.argv(), ".")
	if p.packaged.values != "" {
		argv = append(argv, "--values", p.packaged.values)
	}
	output, err := run(argv, p.packaged.dir())
	if err == nil {
		p.Path = "<" + p.packaged.command() + ">"
		p.Text, err = document.ReadTextUpTo(document.MaxStreamBytes, p.Path, strings.NewReader(string(output)))
	}
	if err != nil {
		problem := verdict.FindingOf(err)
		p.Text, p.Workloads = "", []*format.Workload{p.packaged.unread(problem.Message, problem.Fix)}
	}
}
