// Package platform reads the launch specs that people already have: OCI, Docker, Compose and Kubernetes. Each reader
// makes the one launch spec, with remarks for what its format cannot say. Start with Read.
package platform

import (
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The formats, as reports name them.
const (
	OCI        = "oci"
	DockerRun  = "docker-run"
	Inspect    = "docker-inspect"
	Compose    = "compose"
	Kubernetes = "kubernetes"
	// Own is a profile or one of sandvet's launch specs, which the caller reads.
	Own = "sandvet"
)

// reader takes one kind of document. It may add workloads, or context for them.
type reader struct {
	format  string
	matches func(root *document.Node) bool
	read    func(c *collection, file *source, root *document.Node) error
}

// readers are asked in this order.
var readers = []reader{
	ownReader, ociReader, kubernetesReader, kubeletReader, inspectReader, imageReader, argumentListReader, composeReader, daemonReader,
}

func readerOf(root *document.Node) (reader, bool) {
	if i := slices.IndexFunc(readers, func(r reader) bool { return r.matches(root) }); i >= 0 {
		return readers[i], true
	}
	return reader{}, false
}

// Found is all that a set of files holds.
type Found struct {
	Workloads []*Workload
	Own       []OwnFile
	// Inputs says what became of each file.
	Inputs []verdict.Input
}

// OwnFile is a profile or a launch spec.
type OwnFile struct{ Path, Text string }

var ownReader = reader{
	format: Own,
	matches: func(root *document.Node) bool {
		return root.Get("schema").String() != "" && root.Get("oci") != nil || root.Get("classes") != nil && (root.Get("version") != nil || root.Get("policy") != nil)
	},
	read: func(c *collection, file *source, root *document.Node) error {
		// A profile can name commands to run, so one is trusted only when it is asked for.
		if root.Get("classes") != nil && !file.named {
			c.skip(file, "a profile is checked only when it is named")
		} else {
			c.Own = append(c.Own, OwnFile{file.path, file.text})
		}
		return nil
	},
}
