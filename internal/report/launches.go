package report

import (
	"context"
	"time"

	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Launch is one workload of a live target, in one version of its files.
type Launch struct {
	Class, Workload string
	// IsPod says that it runs on a cluster's nodes, and so on no host that reports for itself.
	IsPod bool
	verdict.Target
}

// LaunchesOf reads a class's live targets, to learn what a report must have launched.
func LaunchesOf(profilePath string, class *profile.Class, lock *lockfile.Lock) (launches []Launch, err error) {
	pinned, _ := class.Pinned(lock)
	for _, declared := range class.Targets {
		if declared.OnlyRead {
			continue
		}
		declared.Context = nil // it describes a host, and may exist only there
		// A target's command has a time limit of its own.
		read := target.Read(context.Background(), declared, nil, profilePath, pinned, time.Now())
		if err := verdict.Problems(read.Inputs); err != nil {
			problem := verdict.FindingOf(err)
			return nil, verdict.BadInput(problem.Position,
				"the target cannot be read here, so no report can be held to it: "+problem.Message, problem.Fix)
		}
		for _, workload := range read.Live() {
			launches = append(launches,
				Launch{class.Name, workload.Name, target.EngineOf(workload) == target.Kubernetes, *read.Mark(workload)})
		}
	}
	return launches, nil
}

// Launches lists the targets' workloads that the report says were launched.
func (r *Report) Launches() (launches []Launch) {
	for _, subject := range r.Subjects {
		if isLive(&subject) && subject.Target != nil {
			launches = append(launches, Launch{subject.Class, subject.Name, subject.Node != "", *subject.Target})
		}
	}
	return launches
}

// IsOfSameWorkload leaves the version of the files aside.
func (l Launch) IsOfSameWorkload(other Launch) bool {
	return other.Class == l.Class && other.ID == l.ID && other.Workload == l.Workload
}

// MissingFrom objects unless the launch is among these.
func (l Launch) MissingFrom(launched []Launch) *verdict.Finding {
	objected := objection("verify it again with this release of sandvet, and with no --engine; "+
		"or give the target `live: false`", "the target %s of the class %s was not launched", l.Workload, l.Class)
	for _, other := range launched {
		if other == l {
			return nil
		} else if l.IsOfSameWorkload(other) {
			objected = objection("verify it again", "the target %s of the class %s has changed since it was launched",
				l.Workload, l.Class)
		}
	}
	return objected
}
