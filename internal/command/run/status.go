package run

import (
	"time"

	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Standing says whether Run would launch a class here and now.
type Standing struct {
	Name    string         `json:"name"`
	Status  verdict.Status `json:"status"`
	Expires time.Time      `json:"expires,omitzero"`
	Denial  *Denial        `json:"denial,omitempty"`
	// Failure is what went wrong on this host, where that is the reason for the Denial.
	Failure *receipt.Failure `json:"failure,omitempty"`
}

// Status asks the same question as Run, and launches nothing.
func Status(profilePath, className, stateDir string) ([]Standing, error) {
	read, err := profile.Load(profilePath)
	if err != nil {
		return nil, err
	}
	classes, err := read.Select(className)
	if err != nil {
		return nil, err
	}
	on := ThisMachine(stateDir)
	if on.Unhealthy != nil {
		return nil, on.Unhealthy
	}
	if err := on.Host.Cgroups.RequireRoom(); err != nil {
		return nil, err
	}
	standings := make([]Standing, len(classes))
	for i, class := range classes {
		standings[i] = on.Explain(read, class)
	}
	return standings, nil
}

// Explain is Status for one class. It adds what failed to Standing, and believes a refused launch over a receipt.
func (m Machine) Explain(read *profile.Profile, class *profile.Class) Standing {
	standing := m.Standing(read, class)
	if standing.Denial != nil {
		standing.Failure = withdrawnFor(m.Host.State, class.Name)
		return standing
	}
	refused := receipt.Launch.Last(m.Host.State, class.Name)
	if refused == nil {
		return standing
	}
	denial := deny(verdict.NotDemonstrated, verdict.BadUsage("it has a receipt, but "+refused.Summary(),
		"correct that; a launch that works, or a verification, clears it"))
	denial.TaskClass, denial.Policy = class.Name, read.Policy
	return Standing{Name: class.Name, Status: verdict.NotAdmitted, Denial: denial, Failure: refused}
}

// Standing says whether the class has a current receipt.
func (m Machine) Standing(read *profile.Profile, class *profile.Class) Standing {
	admitted, denial := m.admit(read, class)
	if denial != nil {
		denial.TaskClass, denial.Policy = class.Name, read.Policy
		return Standing{Name: class.Name, Status: verdict.NotAdmitted, Denial: denial}
	}
	return Standing{Name: class.Name, Status: verdict.Admitted, Expires: admitted.receipt.Expires}
}
