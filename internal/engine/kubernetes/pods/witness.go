package pods

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/verdict"
)

// findOnNode finds each container's processes and the Pod's cgroup. The API only says where to look.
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
		seen.Compare = s.comparison(container).Differences
		s.seen = append(s.seen, seen)
	}
	s.nodesPids = group.Limits().Pids
	if want := *s.Spec().Resources().Pids.Limit; !s.isUsers() || slices.Contains(s.launcher.plan.Waived, "pids") {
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

// comparison holds one container to the controls and the class. The task's is also held to the process that was asked
// for.
func (s *sandbox) comparison(container *core.Container) foreign.Comparison {
	plan := s.launcher.plan
	isExcused := func(found verdict.Consequence) bool {
		// The coordinator says what is not pinned.
		return found.Rule == verdict.RuleUnpinned ||
			slices.Contains(plan.Waived, found.Control) && !foreign.IsReplaced(found.Control)
	}
	return foreign.Comparison{
		Base: plan.Spec, Class: plan.Class, OwnVariables: serviceVariables, IsBaseline: s.unfiltered,
		Facts: witness.EngineFacts{
			Image: container.Image, ImageEnv: s.Task.Env, AppliesSeccomp: true,
			TerminationLog: container.TerminationMessagePath, HasProbe: true,
		},
		Unwaived: func(seen verdict.Subject) []verdict.Consequence {
			return slices.DeleteFunc(foreign.Objections(seen), isExcused)
		},
		Settings: func(has specs.Spec) []string {
			if container.Name != s.pod.Spec.Containers[0].Name {
				return nil
			}
			return s.ProcessDifferences(*plan.Spec.Process(), *has.Process)
		},
	}
}
