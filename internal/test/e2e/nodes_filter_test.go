//go:build cluster

package e2e

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// The tests' nodes enforce NetworkPolicy with a network plugin of their own. It takes a Pod whose egress a policy
// governs off
// its bridge, before the Pod has a process. A file that is named after a namespace makes it fail there.
const (
	filterHelper, lateHelper = "filter", "filter-later"
	filterNever, filterLate  = "never", "late"
)

func init() {
	helpers[filterHelper], helpers[lateHelper] = filterPod, filterPodLater
}

// filtered is the Pod that the plugin was called for.
type filtered struct {
	client          *kubeapi.Client
	namespace, name string
}

func filteredOn(node string) filtered {
	given := map[string]string{}
	for pair := range strings.SplitSeq(os.Getenv("CNI_ARGS"), ";") {
		key, value, _ := strings.Cut(pair, "=")
		given[key] = value
	}
	client := testkit.Must(kubeapi.New(kubeapi.Options{Kubeconfig: filepath.Join(node, "kubeconfig")}))
	return filtered{client, given["K8S_POD_NAMESPACE"], given["K8S_POD_NAME"]}
}

func (f filtered) pod() (pod core.Pod) {
	response := testkit.Must(f.client.Do(context.Background(), kubeapi.Request{
		Method: "GET", Path: kubeapi.Pods(f.namespace).Path(f.name),
	}))
	if response.OK() {
		must(json.Unmarshal(response.Body, &pod))
	}
	return pod
}

func (f filtered) isClosed() (closed bool) {
	policies := kubeapi.Resource{Version: "networking.k8s.io/v1", Plural: "networkpolicies", Namespace: f.namespace}
	testkit.Must(kubeapi.List(context.Background(), f.client, policies, nil, func(policy *networking.NetworkPolicy) {
		selector := testkit.Must(meta.LabelSelectorAsSelector(&policy.Spec.PodSelector))
		closed = closed || slices.Contains(policy.Spec.PolicyTypes, networking.PolicyTypeEgress) &&
			selector.Matches(labels.Set(f.pod().Labels))
	}))
	return closed
}

func filterPod(args []string) {
	var config struct{ PrevResult json.RawMessage }
	var result struct{ Interfaces []struct{ Name string } }
	must(json.NewDecoder(os.Stdin).Decode(&config))
	must(json.Unmarshal(config.PrevResult, &result))
	pod, link := filteredOn(args[0]), result.Interfaces[1].Name // after the bridge
	switch fault, _ := os.ReadFile(filepath.Join(args[0], "filter", pod.namespace)); {
	case string(fault) == filterNever || !pod.isClosed():
	case string(fault) == filterLate:
		must(exec.Command(os.Args[0], lateHelper, args[0], link).Start())
	default:
		must(netlink.LinkSetNoMaster(testkit.Must(netlink.LinkByName(link))))
	}
	testkit.Must(os.Stdout.Write(config.PrevResult))
}

// filterPodLater acts as a controller does, a while after the API has told it that a container has started.
func filterPodLater(args []string) {
	hasStarted := func(status core.ContainerStatus) bool { return status.State.Waiting == nil }
	for filtered, began := filteredOn(args[0]),
		time.Now(); time.Since(began) < time.Minute; time.Sleep(time.Second / 10) {
		status := filtered.pod().Status
		if slices.ContainsFunc(slices.Concat(status.InitContainerStatuses, status.ContainerStatuses), hasStarted) {
			break
		}
	}
	time.Sleep(time.Second)
	if link, err := netlink.LinkByName(args[1]); err == nil {
		must(netlink.LinkSetNoMaster(link))
	}
}
