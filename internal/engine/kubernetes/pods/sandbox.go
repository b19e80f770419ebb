package pods

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/host/witness"
)

// sandbox is one Pod. That cannot be created without being started, so the guest goes first, as a gate.
type sandbox struct {
	*files
	launcher *Launcher
	path     engine.Path
	// onHostKernel is true for a baseline under the node's default runtime, and unfiltered for one with no policy.
	onHostKernel, unfiltered bool
	streams                  engine.Streams
	canaries                 []*exec.Cmd

	task     engine.Task
	pod      *core.Pod
	followed *kubeapi.Followed
	// seen has one for each container that is running, the task's first. It is empty on a blind visit.
	seen []*witness.Sandbox
	// nodesPids is the ceiling that the kubelet gave the Pod.
	nodesPids int64

	// ended is closed when the task has, and all its output has been passed on. Then status is set.
	ended   chan struct{}
	status  int
	stop    func()
	overdue atomic.Bool
}

func (s *sandbox) LiftFilter() { s.unfiltered = true }

func (s *sandbox) Addresses() (addresses []netip.Addr) {
	for _, each := range s.pod.Status.PodIPs {
		if address, err := netip.ParseAddr(each.IP); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (s *sandbox) isUsers() bool {
	return !s.onHostKernel && !s.unfiltered && local.IsUnedited(s.launcher.plan.Spec, s.spec)
}

func (s *sandbox) lifetime() time.Duration {
	return engine.SetUpTimeout + time.Duration(s.spec.Supervision.Wall)
}

func (s *sandbox) Create(ctx context.Context, task engine.Task) (err error) {
	s.task = task
	l, manifest := s.launcher, s.launcher.usersPod()
	if !s.isUsers() {
		if manifest, err = l.editedPod(s.spec, s.onHostKernel); err != nil {
			return err
		}
		manifest.Spec.ActiveDeadlineSeconds = Seconds(s.lifetime())
	}
	if _, err := s.staged(); err != nil {
		return err
	}
	var command []string
	if s.path == engine.StartPath {
		command = task.Args
	}
	l.addProbe(manifest, s.lifetime(), command)
	err = s.bringUp(ctx, manifest)
	// With no task this is the survey, which has another way to try.
	if failure, is := errors.AsType[*notStarted](err); is && task.Args != nil {
		base := l.plan.Spec
		return failure.explain(s.spec.Image != base.Image || s.spec.Runtime.Path != base.Runtime.Path)
	} else if err != nil || l.node == nil {
		return err
	}
	if err := s.findOnNode(); err != nil {
		return err
	}
	return s.place(s.pod, s.seen[0])
}

func (s *sandbox) Start(context.Context) error {
	// The stream has to outlast a cancelled caller, until the Pod has been ended.
	ctx, stop := context.WithCancel(context.Background())
	timer := time.AfterFunc(time.Duration(s.spec.Supervision.Wall), func() {
		s.overdue.Store(true)
		_ = s.Kill() // it is called again, and reports
	})
	s.stop = func() {
		timer.Stop()
		stop()
	}
	go func() {
		defer close(s.ended)
		status, lost := s.relay(ctx)
		s.status = status
		// A task that we have lost touch with counts as killed.
		if lost != nil {
			s.status = engine.KilledStatus
			_, _ = io.WriteString(s.streams.Stderr, lost.Error()+"\n") // it only adds detail to that
		}
	}()
	return nil
}

func (s *sandbox) relay(ctx context.Context) (int, error) {
	client, name, streams := s.launcher.client, s.pod.Spec.Containers[0].Name, s.streams
	if s.path == engine.ExecPath {
		return client.Stream(ctx, s.pod, name, s.task.Args, streams.Stdin, streams.Stdout, streams.Stderr)
	}
	input := io.MultiReader(strings.NewReader("\n"), streams.Stdin)
	if _, err := client.Stream(ctx, s.pod, name, nil, input, streams.Stdout, streams.Stderr); err != nil {
		return 0, err
	}
	pod, err := s.followed.Await(ctx, hasEnded)
	return int(cmp.Or(endOf(pod), &core.ContainerStateTerminated{ExitCode: engine.KilledStatus}).ExitCode), err
}

func statusOf(pod *core.Pod, container string) (found core.ContainerStatus) {
	for _, statuses := range [][]core.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for _, status := range statuses {
			if status.Name == container {
				found = status
			}
		}
	}
	return found
}

func endOf(pod *core.Pod) *core.ContainerStateTerminated {
	return statusOf(pod, pod.Spec.Containers[0].Name).State.Terminated
}

func hasEnded(pod *core.Pod, gone bool) bool {
	return gone || endOf(pod) != nil || pod.Status.Phase == core.PodFailed
}

func (s *sandbox) Wait(ctx context.Context) (int, error) {
	select {
	case <-s.ended:
		return s.status, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (s *sandbox) Expired() bool { return s.overdue.Load() }

// Kill ends the task's container. Any other has only the gate in it, and goes with Destroy.
func (s *sandbox) Kill() error {
	if s.followed == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), removeTimeout,
		errors.New("the node did not end the probe's Pod"))
	defer cancel()
	var asked bool
	var failure error
	_, err := s.followed.Await(ctx, func(pod *core.Pod, gone bool) bool {
		if !hasEnded(pod, gone) && !asked {
			asked, failure = true, s.launcher.client.Delete(ctx, kubeapi.Pods(pod.Namespace), pod.Name)
		}
		return hasEnded(pod, gone) || failure != nil
	})
	return errors.Join(failure, err)
}

func (s *sandbox) deletePod() error {
	if s.followed == nil {
		return nil
	}
	s.followed.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	return s.launcher.client.Delete(ctx, kubeapi.Pods(s.pod.Namespace), s.pod.Name)
}

// Destroy does not wait for the Pod to go. The visit's Close does, for all of them.
func (s *sandbox) Destroy() error {
	if s.stop != nil {
		s.stop()
	}
	for _, canary := range s.canaries {
		_ = canary.Process.Kill() // it may have had its signal
	}
	s.streams.Close()
	return errors.Join(s.remove(), s.deletePod())
}

// StartCanary gives the node's own pid, since the agent shares that namespace.
func (s *sandbox) StartCanary(request probe.Request, uid uint32) (engine.Canary, error) {
	if err := s.launcher.needNode("start a process there"); err != nil {
		return engine.Canary{}, err
	}
	// The state folder is closed to that user.
	args := request.Args("/sandvet-guest")
	canary := &exec.Cmd{Path: args[0], Args: args, Env: []string{}}
	canary.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	if err := canary.Start(); err != nil {
		return engine.Canary{}, err
	}
	s.canaries = append(s.canaries, canary)
	ended := make(chan struct{})
	go func() {
		_ = canary.Wait() // its state says how
		close(ended)
	}()
	return engine.Canary{Pid: canary.Process.Pid, Wait: func(ctx context.Context) (int, error) {
		select {
		case <-ended:
			if status := canary.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return canary.ProcessState.ExitCode(), nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}}, nil
}

// LauncherNetwork is never listened in: a Pod's network is tried from another Pod.
func (*sandbox) LauncherNetwork() string { return "" }
