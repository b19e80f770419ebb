package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

// AgentCommand is the hidden one that the agent's Job runs.
const AgentCommand = "agent"

// agentCapabilities are all that the agent has. docs/kubernetes-nodes.md says what they come to.
var agentCapabilities = []core.Capability{
	"SYS_PTRACE",                      // to read other processes, and the node's files through its first one
	"CHOWN", "DAC_OVERRIDE", "FOWNER", // to make canaries that belong to the task's user, and read them back
	"SETUID", "SETGID", "KILL", // to start and end a canary process as that user
}

func (e *Engine) agentJob(order *Order) *batch.Job {
	site := order.Site
	security := &core.SecurityContext{
		RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)),
		Capabilities:             &core.Capabilities{Drop: []core.Capability{"ALL"}, Add: agentCapabilities},
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
	}
	pods.Unconfine(security)
	pod := core.PodSpec{
		ServiceAccountName: AgentAccount, HostPID: true, EnableServiceLinks: new(false),
		Tolerations: []core.Toleration{{Operator: core.TolerationOpExists}},
		Containers: []core.Container{{
			Name: "agent", Image: e.Pins.Agent, Command: []string{"/sandvet", AgentCommand}, SecurityContext: security,
			Env: []core.EnvVar{
				{Name: OrderVariable, Value: order.encode()},
				{Name: NodeVariable, ValueFrom: &core.EnvVarSource{
					FieldRef: &core.ObjectFieldSelector{FieldPath: "spec.nodeName"},
				}},
			},
			Resources: core.ResourceRequirements{
				Requests: core.ResourceList{"cpu": resource.MustParse("50m"), "memory": resource.MustParse("64Mi")},
				Limits:   core.ResourceList{"memory": resource.MustParse("512Mi")},
			},
			VolumeMounts: []core.VolumeMount{{Name: pods.StateVolume, MountPath: pods.StateFolder}},
		}},
		Volumes: []core.Volume{{Name: pods.StateVolume, VolumeSource: core.VolumeSource{
			EmptyDir: &core.EmptyDirVolumeSource{Medium: core.StorageMediumMemory,
				SizeLimit: new(resource.MustParse("64Mi"))},
		}}},
	}
	pods.Pin(&pod, site.Node)
	object := meta.ObjectMeta{Labels: pods.Labels(agentsRun(site), site.Lifetime+pods.Afterlife)}
	job := &batch.Job{ObjectMeta: object, Spec: batch.JobSpec{
		BackoffLimit: new(int32(0)), ActiveDeadlineSeconds: pods.Seconds(site.Lifetime),
		TTLSecondsAfterFinished: new(int32(pods.Afterlife / time.Second)),
		Template:                core.PodTemplateSpec{ObjectMeta: object, Spec: pod},
	}}
	job.Name, job.Namespace = site.Run, site.Namespace
	return job
}

// agentsRun keeps the agent out of what it removes.
func agentsRun(site pods.Site) string { return site.Run + "-agent" }

func podOf(job *batch.Job) *core.Pod {
	pod := &core.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
	pod.Name = job.Name
	return pod
}

// SendAgent runs an agent with an order. It returns when that has answered or cannot any more, and nothing of the visit
// is left.
func (e *Engine) SendAgent(ctx context.Context, order Order) (answer *Answer, err error) {
	site, jobs := order.Site, kubeapi.Jobs(order.Site.Namespace)
	defer func() {
		// An agent that has answered has cleaned up, and its own Pod has ended.
		var left error
		if background := context.WithoutCancel(ctx); answer != nil {
			left = e.client.Delete(background, jobs, site.Run)
		} else {
			_, left = pods.Remove(background, e.client, order.namespaces(), site.Run, agentsRun(site))
		}
		if err == nil && left != nil {
			answer, err = nil, failure("the agent's Job could not be deleted: "+verdict.FindingOf(left).Message,
				FixApply)
		}
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, site.Lifetime, failure(
		fmt.Sprintf("the agent gave no answer within %s", site.Lifetime),
		"see whether the node's kubelet still works, or raise --node-timeout"))
	defer cancel()
	job, err := kubeapi.Create(ctx, e.client, jobs, e.agentJob(&order), nil)
	if refusal, is := errors.AsType[*kubeapi.Refusal](err); is {
		return nil, verdict.HostCannot("the cluster refuses the agent's Job: "+refusal.Message, "remove that obstacle")
	} else if err != nil {
		return nil, err
	}
	pod, err := e.awaitAgent(ctx, job, site)
	if err != nil {
		return nil, err
	}
	return e.readAnswer(ctx, pod)
}

const fixSilent = "find what ended it, in the events of sandvet's namespace, and verify again"

func (e *Engine) awaitAgent(ctx context.Context, job *batch.Job, site pods.Site) (_ *core.Pod, problem error) {
	ofJob := url.Values{"labelSelector": {batch.ControllerUidLabel + "=" + string(job.UID)}}
	followed, began := e.client.Follow(job.Namespace, ofJob, nil), time.Now()
	defer followed.Stop()
	pod, err := followed.Await(ctx, func(pod *core.Pod, gone bool) bool {
		isLate := time.Since(began) > site.RoomTimeout()
		switch {
		case pod == nil:
			if isLate {
				problem = failure("the agent's Job was given no Pod", "read that Job's events; a quota may be full")
			}
		case gone || pod.DeletionTimestamp != nil:
			problem = failure("the agent was deleted before it answered", fixSilent)
		case pod.Spec.NodeName == "":
			if isLate {
				problem = pods.NoRoom(site.RoomTimeout(), e.client.Clean(pods.Unschedulable(pod)))
			}
		case pod.Spec.NodeName != site.Node:
			problem = failure("the agent was placed on another node", "keep webhooks from moving it")
		case pods.Stuck(pod) != nil && (isLate || pods.Stuck(pod).Reason != "ErrImagePull"):
			problem = verdict.HostCannot("the agent does not start: "+e.client.Clean(pods.Stuck(pod).Message),
				"let the node pull the agent's image; for a private one, give the ServiceAccount "+AgentAccount+
					" and the default one an imagePullSecret")
		default:
			return pod.Status.Phase == core.PodSucceeded || pod.Status.Phase == core.PodFailed
		}
		return problem != nil
	})
	return pod, cmp.Or(err, problem)
}

func (e *Engine) readAnswer(ctx context.Context, pod *core.Pod) (*Answer, error) {
	log, err := e.client.Log(ctx, pod.Namespace, pod.Name)
	if pod.Status.Phase != core.PodSucceeded {
		how := pod.Status.Reason
		for _, status := range pod.Status.ContainerStatuses {
			if ended := status.State.Terminated; ended != nil {
				how = fmt.Sprintf("%s, status %d", ended.Reason, ended.ExitCode)
			}
		}
		if i := bytes.Index(log, []byte("panic: ")); i >= 0 {
			how += ", " + string(log[i:])
		}
		return nil, failure("the agent ended before it answered ("+e.client.Clean(how)+")", fixSilent)
	}
	switch answer := answerIn(log); {
	case err != nil:
		return nil, failure("the agent's log cannot be read: "+verdict.FindingOf(err).Message,
			"make `kubectl logs` work for Pods on that node")
	case answer == nil:
		return nil, failure("the agent's log does not end with its answer", FixVersion)
	case answer.Version != Version():
		return nil, failure("the agent is from another version of sandvet", FixVersion)
	default:
		return answer, nil
	}
}
