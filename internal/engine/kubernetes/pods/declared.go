package pods

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// findOnNode fills in seen. The API only says where to look.
func (s *sandbox) findOnNode() (err error) {
	host := s.launcher.host
	var group *cgroup.Group
	for _, container := range containersOf(s.pod) {
		status := statusOf(s.pod, container.Name)
		if status.State.Running == nil {
			continue
		}
		_, id, _ := strings.Cut(status.ContainerID, "://")
		seen := witness.FindContainer(id, host.Digests)
		if seen == nil {
			return errors.New("the API says that the probe's Pod is running, and this node has no process of it")
		}
		if group == nil {
			if group, err = host.Cgroups.GroupOfPod(seen.Proc, string(s.pod.UID)); err != nil {
				return err
			}
		}
		seen.Cgroup = group
		seen.Compare = func(reading *witness.Reading, launch *spec.Spec) []string {
			return s.compare(container, reading, launch)
		}
		s.seen = append(s.seen, seen)
	}
	s.nodesPids = group.Limits().Pids
	if want := *s.spec.Resources().Pids.Limit; !s.isUsers() || slices.Contains(s.launcher.plan.Waived, "pids") {
		err = group.SetPids(want)
	}
	pid, _ := strconv.Atoi(filepath.Base(s.seen[0].Proc)) // it was found under that number
	return errors.Join(err, group.Remember(pid))
}

// Witness is the task's container's, but for Differences, which reads every one.
func (s *sandbox) Witness() engine.Witness {
	if s.seen == nil {
		return wholePod{Sandbox: &witness.Sandbox{Cgroup: &cgroup.Group{}, Processes: func() []string { return nil }}}
	}
	return wholePod{s.seen[0], s.seen}
}

type wholePod struct {
	*witness.Sandbox
	all []*witness.Sandbox
}

func (p wholePod) Differences(ctx context.Context, asked witness.Question) (whole witness.Answer) {
	if p.all == nil {
		whole.Unread = errors.New("nobody is on the node")
	}
	for _, each := range p.all {
		answer := each.Differences(ctx, asked)
		whole.Differences = append(whole.Differences, answer.Differences...)
		whole.Unpinned, whole.Unread = whole.Unpinned || answer.Unpinned, errors.Join(whole.Unread, answer.Unread)
	}
	return whole
}

// compare cannot be field by field, since the node's runtime wrote the bundle. It holds a container to the controls and
// the class, and then the task to what was asked for.
func (s *sandbox) compare(container *core.Container, reading *witness.Reading, launch *spec.Spec) (found []string) {
	plan := s.launcher.plan
	// A baseline fails a control on purpose.
	if !reading.HasConfig() || reading.Unread != nil || s.unfiltered || !local.IsUnedited(plan.Spec, launch) {
		return nil
	}
	known := witness.EngineFacts{
		Image: container.Image, ImageEnv: slices.Clone(s.task.Env), AppliesSeccomp: true,
		TerminationLog: container.TerminationMessagePath, HasProbe: true,
	}
	for _, entry := range reading.Config.Process.Env {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains(serviceVariables, name) {
			known.ImageEnv = append(known.ImageEnv, entry)
		}
	}
	for _, control := range reading.Judge(plan.Class, known).Controls {
		for _, finding := range control.Findings {
			// Differences has held the programs to this node's own build.
			isElsewhere := finding.Rule == verdict.RuleUnapproved || finding.Rule == verdict.RuleUnpinned ||
				slices.Contains(Unreplaced, control.ID) && slices.Contains(plan.Waived, control.ID)
			if control.Objects(finding, false) && !isElsewhere {
				found = append(found, finding.Message)
			}
		}
	}
	if container.Name != s.pod.Spec.Containers[0].Name {
		return found
	}
	want := *plan.Spec.Process()
	want.Args, want.Env = []string{spec.GuestPath, probe.GateCommand, s.lifetime().String()},
		slices.Concat(s.task.Env, want.Env)
	if s.path == engine.StartPath {
		want.Args = append(want.Args, s.task.Args...)
	}
	return append(found, local.ProcessDifferences(want, *reading.Config.Process)...)
}

// Unreplaced are the controls that a probe's Pod keeps the user's own settings for, even where they are waived.
var Unreplaced = []string{"image", "supervision", "evidence"}
