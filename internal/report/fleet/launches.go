package fleet

import (
	"slices"

	"github.com/sandvet/sandvet/internal/report"
)

// requireLaunches fails each host that holds without having launched every live target, as its files are now.
//
// A host may spread its targets over several reports, one for each engine. A Pod is the cluster's to launch, so any
// report of that will do, and a cluster need not launch what is for a host.
func (f *Fleet) requireLaunches(required []report.Launch) {
	var inClusters []report.Launch
	byHost, anyHost := map[[2]string][]report.Launch{}, false
	for _, host := range f.Hosts {
		key := [2]string{host.Pool, host.Name}
		byHost[key], anyHost = append(byHost[key], host.launches...), anyHost || !host.isCluster
		for _, launch := range host.launches {
			if launch.IsPod && !slices.Contains(inClusters, launch) {
				inClusters = append(inClusters, launch)
			}
		}
	}
	for i := range f.Hosts {
		host := &f.Hosts[i]
		for _, launch := range required {
			launched := byHost[[2]string{host.Pool, host.Name}]
			switch {
			case !host.State.Holds() || host.isCluster && anyHost && !launch.IsPod:
				continue
			// A host that launched another version of it is not let off by one that has the right one.
			case slices.ContainsFunc(host.launches, launch.IsOfSameWorkload):
				launched = host.launches
			case launch.IsPod:
				launched = inClusters
			}
			if objection := launch.MissingFrom(launched); objection != nil {
				host.State, host.Why, host.Fix = Failing, objection.Message, objection.Fix
			}
		}
	}
}
