// Package formats lists the formats, and reads files and folders with them. Start with Read.
package formats

import (
	"os"
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/compose"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/format/oci"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Found is all that a set of files holds.
type Found struct {
	Workloads []*format.Workload
	Own       []OwnFile
	// Inputs says what became of each file.
	Inputs []verdict.Input
	// Cluster is what the files say of a Kubernetes cluster.
	Cluster *kubernetes.Cluster
}

// OwnFile is a profile or a launch spec.
type OwnFile struct{ Path, Text string }

// collection is one call of Read.
type collection struct {
	Found
	context *format.Context
	// readers are asked in order.
	readers []format.Reader
	inputs  []*verdict.Input
	seen    map[string]bool
	queue   []*pending
}

// Read never stops at a file that it cannot read: Inputs has the problem, and the others are still read.
func Read(request Request) *Found {
	c := &collection{context: &format.Context{}, seen: map[string]bool{}}
	cluster, projects := &kubernetes.Cluster{}, &compose.Files{LookupEnv: os.LookupEnv}
	c.Cluster = cluster
	if request.LookupEnv != nil {
		projects.LookupEnv = request.LookupEnv
	}
	c.readers = []format.Reader{
		{Format: format.Own, Matches: isOwn, Read: c.readOwn},
		oci.Reader,
		cluster.ObjectReader(),
		cluster.KubeletReader(),
		docker.InspectReader,
		format.ImageReader,
		docker.ArgumentListReader,
		projects.Reader(),
		docker.DaemonReader,
	}
	for _, path := range request.Paths {
		c.readPath(path, request, false)
	}
	for _, path := range request.Context {
		c.readPath(path, request, true)
	}
	c.readQueue()
	c.Workloads = append(c.Workloads, projects.Workloads(request.Merge)...)
	for _, workload := range c.Workloads {
		workload.Context = c.context
	}
	for _, input := range c.inputs {
		c.Inputs = append(c.Inputs, *input)
	}
	return &c.Found
}

func (c *collection) readerOf(root *document.Node) (format.Reader, bool) {
	if i := slices.IndexFunc(c.readers, func(r format.Reader) bool { return r.Matches(root) }); i >= 0 {
		return c.readers[i], true
	}
	return format.Reader{}, false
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
