// Package formats lists the formats, and reads files and folders with them. Whatever starts a container is read, or is
// reported as a launch that could not be. Whatever does not is skipped. Start with Read.
package formats

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/compose"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/format/oci"
	"github.com/sandvet/sandvet/internal/format/script"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Stdin is what positions call standard input.
const Stdin = "<stdin>"

// Request names what to read.
type Request struct {
	// Paths are files and folders. "-" is Stream, which StreamName names if it is not standard input.
	Paths      []string
	Stream     io.Reader
	StreamName string
	// Context is read for the engine's and the cluster's settings, and its workloads are left alone.
	Context []string
	// Exclude has patterns for what to leave out of Paths. ValidatePattern must have passed each.
	Exclude []string
	// Exact makes one project of all the Compose files, in order, and adds none that Compose would merge unasked.
	Exact bool
	// LookupEnv, if set, stands in for this process's environment.
	LookupEnv func(name string) (string, bool)
	// Render, if set, runs helm or kustomize in a folder, and returns what that prints.
	Render func(argv []string, dir string) ([]byte, error)
	// Texts stand in for the files at these paths.
	Texts map[string]string
}

// Found is all that a set of files holds.
type Found struct {
	Workloads []*format.Workload
	Own       []OwnFile
	// Inputs says what became of each file that could have been a launch spec.
	Inputs []verdict.Input
	// Cluster is what the files say of a Kubernetes cluster.
	Cluster *kubernetes.Cluster
	// Search says what was passed over. Its Folders are empty if there was none among the paths.
	Search verdict.Search
}

// OwnFile is a profile or a launch spec.
type OwnFile struct{ Path, Text string }

// collection is one call of Read.
type collection struct {
	Found
	request Request
	context *format.Context
	// readers are asked in order. launchReaders are those for text within a script, which gives no engine's settings.
	readers, launchReaders []format.Reader

	effects *script.Effects
	// programs are the sources that start containers.
	programs []*pending

	seen   map[string]bool
	queue  []*pending
	inputs []*verdict.Input
	// files are those with workloads, or whose Compose project is yet to be put together.
	files []*format.File
}

// Read never stops at a file that it cannot read: Inputs has the problem, and the others are still read.
func Read(request Request) *Found {
	c := &collection{request: request, context: &format.Context{}, effects: script.NewEffects(),
		seen: map[string]bool{}}
	cluster, projects := &kubernetes.Cluster{Apart: map[string]string{}}, &compose.Files{
		LookupEnv: os.LookupEnv, IsExact: request.Exact, SetByScripts: c.effects.ComposeVariables,
		StartedAlone: c.effects.ComposeAlone,
	}
	c.Cluster = cluster
	if request.LookupEnv != nil {
		projects.LookupEnv = request.LookupEnv
	}
	c.launchReaders = []format.Reader{oci.Reader, cluster.ObjectReader(), projects.Reader(), docker.InstalledReader}
	c.readers = []format.Reader{
		{Format: format.Own, Matches: isOwn, Read: c.readOwn},
		oci.Reader,
		cluster.ObjectReader(),
		cluster.KubeletReader(),
		docker.InspectReader,
		format.ImageReader,
		docker.ArgumentListReader,
		docker.DevContainerReader,
		projects.Reader(),
		docker.DaemonReader,
	}
	c.plan(request.Paths, false)
	c.plan(request.Context, true)
	c.readQueue()
	services := projects.Workloads()
	for _, input := range c.inputs {
		c.Inputs = append(c.Inputs, *input)
	}
	c.Workloads = c.launchesFromCode()
	for _, file := range c.files {
		c.Workloads = append(c.Workloads, file.Workloads...)
	}
	missing := format.MissingFrom(c.Inputs)
	c.Workloads = slices.DeleteFunc(append(c.Workloads, services...), func(workload *format.Workload) bool {
		return workload.Through != nil && workload.Through(missing)
	})
	c.effects.Apply(c.Workloads)
	for _, workload := range c.Workloads {
		workload.Context = c.context
	}
	return &c.Found
}

// launchesFromCode puts the likeliest sandbox first, and examples and tests last.
func (c *collection) launchesFromCode() (launches []*format.Workload) {
	rank := func(p *pending) []int {
		if format.IsTestFile(p.Path) {
			return []int{2, -p.clues.Weight()}
		}
		return []int{min(strings.Count(p.Path, "examples/"), 1), -p.clues.Weight()}
	}
	slices.SortStableFunc(c.programs, func(a, b *pending) int { return slices.Compare(rank(a), rank(b)) })
	for _, program := range c.programs {
		launches = append(launches, program.clues.Launch(program.Path))
	}
	return launches
}

func isOwn(root *document.Node) bool {
	isSpec := root.Get("schema").String() != "" && root.Get("oci") != nil
	isProfile := root.Get("classes") != nil && (root.Get("version") != nil || root.Get("policy") != nil)
	return isSpec || isProfile
}

func (c *collection) readOwn(file *format.File, root *document.Node) error {
	// A profile can name commands to run, so one is trusted only when it is asked for.
	if root.Get("classes") != nil && !file.Named {
		file.Skip("a profile is checked only when it is named")
	} else {
		c.Own = append(c.Own, OwnFile{file.Path, file.Text})
	}
	return nil
}
