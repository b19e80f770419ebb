package run

import (
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/oci"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Standing says whether Run would launch a class here and now.
type Standing struct {
	Name    string         `json:"name"`
	Status  verdict.Status `json:"status"`
	Expires time.Time      `json:"expires,omitzero"`
	Denial  *Denial        `json:"denial,omitempty"`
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
	var host engine.Host
	if host.State, err = engines.OpenState(stateDir); err != nil {
		return nil, err
	}
	if host.Cgroups, err = cgroup.Detect(); err != nil {
		return nil, err
	}
	if err := host.Cgroups.RequireRoom(); err != nil {
		return nil, err
	}
	on := Machine{Engine: oci.Name, Host: &host}
	standings := make([]Standing, len(classes))
	for i, class := range classes {
		standings[i] = on.Standing(read, class)
	}
	return standings, nil
}

// Standing is Status for one class.
func (m Machine) Standing(read *profile.Profile, class *profile.Class) Standing {
	admitted, denial := m.admit(read, class)
	if denial != nil {
		denial.TaskClass, denial.Policy = class.Name, read.Policy
		return Standing{Name: class.Name, Status: verdict.NotAdmitted, Denial: denial}
	}
	return Standing{Name: class.Name, Status: verdict.Admitted, Expires: admitted.receipt.Expires}
}
