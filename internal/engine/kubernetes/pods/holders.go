package pods

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Every object of ours has these labels. The second is in Unix seconds.
const (
	RunLabel      = "sandvet-run"
	DeadlineLabel = "sandvet-deadline"
)

// Afterlife is how long a Job that has ended is kept, so that its log can be read.
const Afterlife = 30 * time.Second

// Labels returns the labels of an object that the cluster will remove by itself after this long.
func Labels(run string, lifetime time.Duration) map[string]string {
	const collecting = 30 * time.Second // a Pod's grace, and the cluster's own controllers
	return map[string]string{RunLabel: run, DeadlineLabel: fmt.Sprint(time.Now().Add(lifetime + collecting).Unix())}
}

// holders has, for each namespace, the object that owns our Pods there.
//
// A Pod cannot ask to be deleted. A Job can, and takes all that it owns with it, so each namespace gets one that runs
// nothing. A ConfigMap stands between the two as the Pods' controller: the Job's own would disown them, and without any
// a ReplicaSet of the user's could adopt one for its labels.
type holders struct {
	mutex       sync.Mutex
	ends        time.Time
	byNamespace map[string]*core.ConfigMap
}

func configMaps(namespace string) kubeapi.Resource {
	return kubeapi.Resource{Version: "v1", Plural: "configmaps", Namespace: namespace}
}

// own labels a Pod, and ties it to its namespace's holder.
func (v *Visit) own(ctx context.Context, pod *core.Pod) (err error) {
	h := &v.holders
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.byNamespace == nil {
		h.byNamespace, h.ends = map[string]*core.ConfigMap{}, time.Now().Add(v.Lifetime)
	}
	holder := h.byNamespace[pod.Namespace]
	if holder == nil {
		h.byNamespace[pod.Namespace] = nil // so that Close looks there, whatever is made
		if holder, err = v.makeHolder(ctx, pod, time.Until(h.ends)); err != nil {
			return err
		}
		h.byNamespace[pod.Namespace] = holder
	}
	if pod.Labels == nil {
		pod.Labels = map[string]string{}
	}
	pod.Labels[RunLabel], pod.Labels[DeadlineLabel] = holder.Labels[RunLabel], holder.Labels[DeadlineLabel]
	pod.OwnerReferences = []meta.OwnerReference{
		{APIVersion: "v1", Kind: "ConfigMap", Name: holder.Name, UID: holder.UID, Controller: new(true)},
	}
	return nil
}

// makeHolder makes a namespace's Job and ConfigMap. The Job's template is the Pod, since some admission judges that.
func (v *Visit) makeHolder(ctx context.Context, pod *core.Pod, lifetime time.Duration) (*core.ConfigMap, error) {
	object := meta.ObjectMeta{GenerateName: "sandvet-holder-", Labels: Labels(v.Run, lifetime)}
	job, err := kubeapi.Create(ctx, v.client, kubeapi.Jobs(pod.Namespace), &batch.Job{
		ObjectMeta: object,
		Spec: batch.JobSpec{
			Parallelism: new(int32(0)), ActiveDeadlineSeconds: Seconds(lifetime),
			TTLSecondsAfterFinished: new(int32(0)),
			Template: core.PodTemplateSpec{ObjectMeta: meta.ObjectMeta{Labels: pod.Labels},
				Spec: pod.Spec},
		},
	}, nil, Private(pod)...)
	var holder *core.ConfigMap
	if err == nil {
		object.OwnerReferences = []meta.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job.Name,
			UID: job.UID}}
		holder, err = kubeapi.Create(ctx, v.client, configMaps(pod.Namespace), &core.ConfigMap{ObjectMeta: object}, nil)
	}
	if refusal, is := errors.AsType[*kubeapi.Refusal](err); is {
		return nil, verdict.HostCannot(
			"the namespace "+pod.Namespace+" refuses what would clean up after a probe: "+refusal.Message,
			"allow one more Job and one more ConfigMap there, for each node that is being verified")
	}
	return holder, err
}

// Seconds returns a length in whole seconds, rounded up to at least one.
func Seconds(length time.Duration) *int64 {
	return new(max(int64((length+time.Second-1)/time.Second), 1))
}

// Close removes all that the visit made.
func (v *Visit) Close() error {
	_, err := Remove(context.Background(), v.client, slices.Collect(maps.Keys(v.holders.byNamespace)), v.Run)
	return err
}

// removeTimeout leaves room within the time that an interrupted command gets.
const removeTimeout = 25 * time.Second

// Remove deletes what some runs made, or with none all of ours that is past its deadline. It returns the runs that had
// anything, once all that has gone.
func Remove(ctx context.Context, client *kubeapi.Client, namespaces []string, of ...string) (runs []string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, removeTimeout,
		fmt.Errorf("a Pod was still there %s after it was deleted", removeTimeout))
	defer cancel()
	selector := RunLabel + " in (" + strings.Join(of, ",") + ")"
	if of == nil {
		selector = RunLabel + "," + DeadlineLabel + "<" + strconv.FormatInt(time.Now().Unix(), 10)
	}
	for left := true; left && err == nil; {
		left = false
		for _, namespace := range namespaces {
			for _, kind := range []kubeapi.Resource{kubeapi.Jobs(namespace), configMaps(namespace),
				kubeapi.Pods(namespace)} {
				found, failure := removeKind(ctx, client, kind, selector)
				runs, left, err = append(runs, found...), left || found != nil, errors.Join(err, failure)
			}
		}
		if left {
			time.Sleep(time.Second / 4)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(runs))), err
}

func removeKind(ctx context.Context, client *kubeapi.Client, kind kubeapi.Resource, selector string,
) (runs []string, err error) {
	_, unlisted := kubeapi.List(ctx, client, kind, url.Values{"labelSelector": {selector}},
		func(object *meta.PartialObjectMetadata) {
			runs = append(runs, object.Labels[RunLabel])
			if object.DeletionTimestamp == nil && err == nil {
				err = client.Delete(ctx, kind, object.Name)
			}
		})
	return runs, errors.Join(unlisted, err)
}
