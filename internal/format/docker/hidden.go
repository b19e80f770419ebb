package docker

import (
	"slices"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// settledBy has the controls that one flag decides, whose last use wins. Any other can be undone by one more flag.
var settledBy = map[string]string{
	"runtime": "fallback", "read-only": "rootfs", "cpus": "cpu", "pids-limit": "pids", imageOption: "image",
}

// ofMissingFlag lists the findings that are placed at one flag, and are about the lack of another.
var ofMissingFlag = []string{"capabilities/defaults", "mounts/implicit-tmp", "memory/swap", "mounts/" + rulePodmanTmpfs}

// hiddenFlags is for a variable that stands for any number of flags.
func (d dockerDraft) hiddenFlags() {
	variable := d.docker.Last(hiddenFlagsOption)
	if variable.Name == "" {
		return
	}
	d.Doubt = &format.Doubt{
		Position: variable.Position, Settled: []string{"image", "supervision", "evidence"},
		Message: variable.Value + " may hold any flag, and its value is not known here",
		Fix:     "write the flags themselves, or set it once in the script",
		Keeps: func(control string, finding verdict.Finding) bool {
			return finding.Position != d.Home && !slices.Contains(ofMissingFlag, control+"/"+finding.Rule)
		},
	}
	for _, option := range slices.Backward(d.docker.Options) {
		if option == variable {
			break
		}
		d.Doubt.Settled = append(d.Doubt.Settled, settledBy[option.Name])
	}
}
