// Package spec defines the launch spec: the one description of a sandbox that controls read, mutations edit and
// the engine starts. Start with Spec, then Class.Spec, which makes a hardened one.
package spec

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Schema names the version of the launch spec's file format.
const Schema = "sandvet.launch/v1"

// FallbackRefuse is the only safe answer to a missing runtime.
const FallbackRefuse = "refuse"

// Spec is an OCI spec plus what OCI has no field for.
type Spec struct {
	Schema  string  `json:"schema"`
	Name    string  `json:"name"`
	Policy  string  `json:"policy,omitempty"`
	Runtime Runtime `json:"runtime"`
	// Fallback is what happens when the runtime is missing.
	Fallback string `json:"fallback"`
	Image    string `json:"image"`
	// Privileged, Ports and Secrets are what container engines grant outside the OCI spec.
	Privileged bool     `json:"privileged,omitempty"`
	Ports      []string `json:"ports,omitempty"`
	Secrets    Secrets  `json:"secrets,omitzero"`
	// Egress is nil for a task with no network.
	Egress      *Egress     `json:"egress,omitempty"`
	Supervision Supervision `json:"supervision"`
	Evidence    Evidence    `json:"evidence"`
	OCI         specs.Spec  `json:"oci"`

	// Origin says where the value at a JSON pointer was written. It may be nil.
	Origin func(pointer string) verdict.Position `json:"-"`
	// Wording is that of the file that the spec was made from.
	Wording Wording `json:"-"`
	// Foreign marks a spec that was read from another program's file, which has its own names for the runtime and the
	// image, and pins neither. It says nothing of what launches it.
	Foreign bool    `json:"-"`
	Remarks Remarks `json:"-"`
}

// Runtime is the program that starts the sandbox.
type Runtime struct {
	Path  string   `json:"path"`
	Flags []string `json:"flags"`
	// Builds are the approved ones. Installed is this host's, and is nil in a static check.
	Builds    []Build `json:"builds"`
	Installed Build   `json:"installed,omitempty"`
}

// Build maps each file of a runtime to its digest.
type Build map[string]string

// ID is a short name for the build, for people to compare and to type.
func (b Build) ID() string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", map[string]string(b))) // maps print in the order of their keys
	return fmt.Sprintf("%x", digest[:6])
}

// In reports whether exactly this set of files is among builds.
func (b Build) In(builds []Build) bool {
	return slices.ContainsFunc(builds, func(other Build) bool { return maps.Equal(b, other) })
}

// Secrets lists, by name, what reaches the task without being written in its environment.
type Secrets struct {
	Inherit    []string `json:"inherit,omitempty"`
	References []string `json:"references,omitempty"`
}

// Supervision holds the budgets that are enforced from outside. Zero means unbounded.
type Supervision struct {
	Wall      Duration `json:"wall"`
	Output    Size     `json:"output"`
	FileSize  Size     `json:"fileSize"`
	Artifacts int64    `json:"artifacts"`
}

// Evidence says what must exist once the task is over.
type Evidence struct {
	Record         bool     `json:"record"`
	ArtifactHashes bool     `json:"artifactHashes"`
	Expiry         Duration `json:"expiry"`
	Cleanup        bool     `json:"cleanup"`
}

// Decode reads a launch spec that `sandvet render` printed.
func Decode(root *document.Node) (*Spec, error) {
	err := root.CheckSchema(Schema, "a launch spec", "give a profile, or a file that `sandvet render` printed")
	if err != nil {
		return nil, err
	}
	spec := &Spec{Origin: root.Locate}
	if err := document.Decode(root, spec); err != nil {
		return nil, err
	}
	return spec, nil
}

// JSON returns the spec in compact form. Equal specs give equal bytes.
func (s *Spec) JSON() []byte {
	data, err := json.Marshal(s)
	if err != nil {
		panic(fmt.Sprintf("a launch spec holds only plain data: %v", err))
	}
	return data
}

// Clone returns a deep copy.
func (s *Spec) Clone() *Spec {
	clone := &Spec{Origin: s.Origin, Wording: s.Wording, Foreign: s.Foreign, Remarks: s.Remarks}
	if err := json.Unmarshal(s.JSON(), clone); err != nil {
		panic(fmt.Sprintf("a launch spec reads its own JSON: %v", err))
	}
	return clone
}

// Equal reports whether two specs would launch the same thing.
func (s *Spec) Equal(other *Spec) bool { return bytes.Equal(s.JSON(), other.JSON()) }

// Differences returns a JSON pointer to each value in which two specs are not Equal.
func (s *Spec) Differences(other *Spec) []string {
	ours, theirs := s.JSON(), other.JSON()
	if bytes.Equal(ours, theirs) {
		return nil
	}
	a, _ := document.FromJSON(ours) // it was written just now
	b, _ := document.FromJSON(theirs)
	return document.Differences(a, b)
}

// Locate returns where the value at a JSON pointer was written.
func (s *Spec) Locate(pointer string) verdict.Position {
	if s.Origin == nil {
		return verdict.Position{}
	}
	return s.Origin(pointer)
}

// Process returns the OCI process section, or an empty one.
func (s *Spec) Process() *specs.Process { return orEmpty(s.OCI.Process) }

// Linux returns the OCI Linux section, or an empty one.
func (s *Spec) Linux() *specs.Linux { return orEmpty(s.OCI.Linux) }

// Resources returns the OCI cgroup settings, or empty ones.
func (s *Spec) Resources() *specs.LinuxResources { return orEmpty(s.Linux().Resources) }

func orEmpty[T any](section *T) *T {
	if section == nil {
		return new(T)
	}
	return section
}

// Rlimit returns the hard limit of a kind such as RLIMIT_NPROC, and its index. Of several, it takes the loosest.
func (s *Spec) Rlimit(kind string) (limit uint64, index int) {
	index = -1
	for i, rlimit := range s.Process().Rlimits {
		if loosest := max(rlimit.Hard, rlimit.Soft); rlimit.Type == kind && loosest >= limit {
			limit, index = loosest, i
		}
	}
	return limit, index
}

// NamespaceIndex returns where a kind of namespace is listed, or -1.
func (s *Spec) NamespaceIndex(kind specs.LinuxNamespaceType) int {
	return slices.IndexFunc(s.Linux().Namespaces, func(ns specs.LinuxNamespace) bool { return ns.Type == kind })
}
