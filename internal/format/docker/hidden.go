package docker

import (
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// aboutMissingFlag lists the findings that are placed at one flag, and are about the lack of another.
var aboutMissingFlag = []control.Rule{
	control.CapabilitiesDefaults, control.MountsImplicitTmp, control.MemorySwap, control.MountsPodmanTmpfs,
}

// hiddenFlags is for a variable that stands for any number of flags, or that a shell may split into some.
func (d dockerDraft) hiddenFlags() {
	variable, unquoted := d.docker.Last(hiddenFlagsOption), d.docker.Last(unquotedOption)
	switch {
	case variable.Name != "":
		d.Doubt = &format.Doubt{
			Message: variable.Value + " may hold any flag, and its value is not known here",
			Fix:     "write the flags themselves, or set it once in the script",
			Keeps: func(rule control.Rule, finding verdict.Finding) bool {
				return finding.Position != d.Home && !slices.Contains(aboutMissingFlag, rule)
			},
		}
	case unquoted.Name != "":
		variable, d.Doubt = unquoted, &format.Doubt{
			Message: unquoted.Value + " has no quotes, so with a space in its value it adds flags",
			Fix:     "put it in double quotes", Keeps: func(control.Rule, verdict.Finding) bool { return true },
		}
	default:
		return
	}
	d.Doubt.Position, d.Doubt.Settled = variable.Position, of(control.Image, control.Supervision, control.Evidence)
	for _, option := range slices.Backward(d.docker.Options) {
		if option.Name == hiddenFlagsOption || option.Name == unquotedOption {
			break
		} else if flag := flags[option.Name]; flag.has(settles) {
			d.Doubt.Settled = append(d.Doubt.Settled, flag.of[0])
		}
	}
}
