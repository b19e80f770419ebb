package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// addNotes says what the hosts warned of, and where those that hold did not show the same thing.
func (f *Fleet) addNotes() {
	profiles, classes, older := map[string]bool{}, map[string]bool{}, 0
	for _, host := range f.Hosts {
		if host.State.Holds() {
			profiles[host.Profile], classes[strings.Join(host.Classes, " ")] = true, true
			if host.Revision < check.Revision {
				older++
			}
		}
		f.Notes = append(f.Notes, host.warnings...)
	}
	f.Notes = safetext.Unique(f.Notes)
	if len(profiles) > 1 {
		f.Notes = append(f.Notes, fmt.Sprintf("The reports that hold are of %d different profiles.", len(profiles)))
	}
	if len(classes) > 1 {
		f.Notes = append(f.Notes, "The reports that hold are not all of the same classes.")
	}
	if older > 0 {
		f.Notes = append(f.Notes,
			fmt.Sprintf("Reports that hold, from an earlier sandvet that lacks the newest checks: %d.", older))
	}
}

func (f *Fleet) warnOfDifferentImages() {
	// hosts counts them for each subject and image.
	hosts := map[string]map[string]int{}
	for _, host := range f.Hosts {
		for name, digest := range host.Images {
			if hosts[name] == nil {
				hosts[name] = map[string]int{}
			}
			if host.State.Holds() {
				hosts[name][digest]++
			}
		}
	}
	const mostListed = 5
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		var each []string
		for _, digest := range slices.Sorted(maps.Keys(hosts[name])) {
			each = append(each, fmt.Sprintf("%s on %d", spec.ShortDigest(digest), hosts[name][digest]))
		}
		if len(each) > 1 {
			f.Warnings = append(f.Warnings, fmt.Sprintf(
				"The hosts verified %d different images for %s, among them %s; "+
					"commit sandvet.lock, and hold the merge to the profile.",
				len(each), name, strings.Join(each[:min(len(each), mostListed)], ", ")))
		}
	}
}

// describeStandard says what was asked of each report, since a merge that asks less prints the same table.
func (f *Fleet) describeStandard(options Options) {
	if standard := options.Standard; standard != nil {
		f.Profile = standard.Profile.Digest
		f.Notes = append(f.Notes, "Each report was held to "+standard.Profile.Path+" and its lock.")
	} else {
		f.Notes = append(f.Notes, "No report was held to a profile, so each speaks only for what it launched.")
	}
	if options.Key != nil {
		f.Signed = true
		f.Notes = append(f.Notes, "Only reports that the key signed can hold.")
	}
}

// remarks are the lines under the table.
func (f *Fleet) remarks() []string {
	lines := slices.Clone(f.Notes)
	for _, warning := range f.Warnings {
		lines = append(lines, "Warning: "+warning)
	}
	return lines
}
