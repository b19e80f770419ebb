package verdict

import "github.com/sandvet/sandvet/internal/support/safetext"

// Search says how a check of files was narrowed, and what else it passed over.
type Search struct {
	// Folders and Files are the paths that were given.
	Folders []string `json:"folders,omitempty"`
	Files   []string `json:"-"`
	// Exclude and Workloads are as they were given. Excluded has the paths, and LeftOut the workloads, that they left
	// out.
	Exclude   []string `json:"exclude,omitempty"`
	Excluded  []string `json:"excluded,omitempty"`
	Workloads []string `json:"workloads,omitempty"`
	LeftOut   []string `json:"leftOut,omitempty"`
	// Ignored counts the files and folders that .gitignore names.
	Ignored int `json:"ignored,omitempty"`
	// Sources are the programs that mention gVisor, and are not seen to start anything.
	Sources []string `json:"sources,omitempty"`
	// Rendered is true if helm and kustomize were run.
	Rendered bool `json:"rendered,omitempty"`
	// FixArguments are those with which `sandvet fix` has an edit to make to a sandbox. They are nil if it has none.
	FixArguments []string `json:"-"`
}

// SourcesNote is for a Search that has some.
func (s *Search) SourcesNote() string {
	return "A program's source is not read, and gVisor is named in " + safetext.FirstFew(s.Sources, 8) +
		"; `sudo sandvet audit` checks the sandboxes that are running, whoever started them"
}
