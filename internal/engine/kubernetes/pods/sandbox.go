package pods

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/host/witness"
)

// sandbox is one Pod, behind a gate.
type sandbox struct {
	*local.Contents
	*foreign.Gate
	launcher *Launcher
	// unfiltered is true for a baseline with no NetworkPolicy.
	unfiltered bool
	// volumes maps a path in the sandbox to the folder that stands for it.
	volumes map[string]string

	pod      *core.Pod
	followed *kubeapi.Followed
	// seen has one for each container that is running, the task's first. It is empty on a blind visit.
	seen []*witness.Sandbox
	// nodesPids is the ceiling that the kubelet gave the Pod.
	nodesPids int64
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

// isUsers reports whether the Pod has no edit, and so is the user's own, in the user's namespace.
func (s *sandbox) isUsers() bool {
	return !s.OnHostKernel && !s.unfiltered && foreign.IsUnedited(s.launcher.plan.Spec, s.Spec())
}

// manifest returns the Pod to send, with the gate as its command.
func (s *sandbox) manifest() (*core.Pod, error) {
	pod := s.launcher.usersPod()
	if !s.isUsers() {
		var err error
		if pod, err = s.launcher.editedPod(s.Spec(), s.OnHostKernel); err != nil {
			return nil, err
		}
		pod.Spec.ActiveDeadlineSeconds = Seconds(s.Lifetime())
	}
	s.launcher.addProbe(pod, s.Gate)
	return pod, nil
}

func (s *sandbox) Create(ctx context.Context, task engine.Task) error {
	s.Hold(task, s.Spec())
	manifest, err := s.manifest()
	if err != nil {
		return err
	}
	if _, err := s.stagedFiles(); err != nil {
		return err
	}
	err = s.bringUp(ctx, manifest)
	// With no task this is the survey, which has another way to try.
	if failure, is := errors.AsType[*notStarted](err); is && task.Args != nil {
		base, asked := s.launcher.plan.Spec, s.Spec()
		return failure.explain(asked.Image != base.Image || asked.Runtime.Path != base.Runtime.Path)
	} else if err != nil || s.launcher.node == nil {
		return err
	}
	if err := s.findOnNode(); err != nil {
		return err
	}
	return s.placeFiles()
}

func (s *sandbox) Start(context.Context) error {
	// The stream has to outlast a cancelled caller, until the Pod has been ended.
	ctx, stop := context.WithCancel(context.Background())
	s.OnClose(stop)
	relay := func() int {
		status, lost := s.relay(ctx)
		if lost == nil {
			return status
		}
		// A task that we have lost touch with counts as killed.
		_, _ = io.WriteString(s.Streams.Stderr, lost.Error()+"\n") // it only adds detail to that
		return engine.KilledStatus
	}
	return s.Open(s.Kill, func() (foreign.Relay, error) { return relay, nil })
}

// relay lets the task run, passes its streams on, and returns its exit status.
func (s *sandbox) relay(ctx context.Context) (int, error) {
	client, name, streams := s.launcher.client, s.pod.Spec.Containers[0].Name, s.Streams
	if s.Path == engine.ExecPath {
		return client.Stream(ctx, s.pod, name, s.Task.Args, streams.Stdin, streams.Stdout, streams.Stderr)
	}
	input := io.MultiReader(strings.NewReader(foreign.OpenSignal), streams.Stdin)
	if _, err := client.Stream(ctx, s.pod, name, nil, input, streams.Stdout, streams.Stderr); err != nil {
		return 0, err
	}
	pod, err := s.followed.Await(ctx, hasEnded)
	return int(cmp.Or(endOf(pod), &core.ContainerStateTerminated{ExitCode: engine.KilledStatus}).ExitCode), err
}

func statusOf(pod *core.Pod, container string) core.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return core.ContainerStatus{}
}

func endOf(pod *core.Pod) *core.ContainerStateTerminated {
	return statusOf(pod, pod.Spec.Containers[0].Name).State.Terminated
}

func hasEnded(pod *core.Pod, gone bool) bool {
	return gone || endOf(pod) != nil || pod.Status.Phase == core.PodFailed
}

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

// Destroy deletes the Pod, and does not wait for it to go. The visit's Close waits for all of them.
func (s *sandbox) Destroy() error {
	s.Close()
	return errors.Join(s.Run().Remove(), s.deletePod())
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
	s.OnClose(func() { _ = canary.Process.Kill() }) // it may have had its signal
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

// LauncherNetwork returns "", since a Pod's network is tried from another Pod.
func (*sandbox) LauncherNetwork() string { return "" }
