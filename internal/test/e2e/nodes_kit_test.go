//go:build cluster

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"gotest.tools/v3/assert"
	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// These addresses exist only in the test's own network namespaces, which have no way out.
const (
	planeAddress    = "10.83.0.1"
	serviceAddress  = "10.83.9.1"
	clusterRegistry = planeAddress + ":5000"
)

// realCluster is a control plane and two nodes, each with a kubelet, containerd, runc and gVisor.
type realCluster struct {
	*apiServer
	// good is node1. faulty is node2, which is the same until a test asks for one of its faults.
	good, faulty *realNode
	setUp
}

type realNode struct {
	*project
	name string
	pid  int
}

// cgroupVariable names the cgroup that the nodes' are in, for the test outside their namespaces to remove.
const cgroupVariable = "SANDVET_E2E_CGROUP"

// hasOwnNodes is isAlone for a test that starts nodes.
func hasOwnNodes(t testing.TB, flags ...string) bool {
	if os.Getenv(cgroupVariable) == "" {
		name := "sandvet-test-" + strings.ToLower(rand.Text())
		t.Setenv(cgroupVariable, name)
		t.Cleanup(func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			for _, folder := range testkit.Must(cgroup.Detect()).Folders(name) {
				assert.Check(t, cgroup.Remove(ctx, folder))
			}
		})
	}
	return isAlone(t, flags...)
}

func startNodes(t testing.TB) *realCluster {
	c := &realCluster{apiServer: startAPIServer(t, "--service-cluster-ip-range=10.83.9.0/24", "--allow-privileged",
		"--kubelet-preferred-address-types=InternalIP", "--feature-gates=ImageVolume=true")}
	c.ip("link add lan type bridge", "address add "+planeAddress+"/24 dev lan",
		"address add "+serviceAddress+" dev lan",
		"link set lan up")
	must(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o644))
	c.forwardService()
	c.serveRegistry()
	c.setUp = c.initialise(clusterRegistry)
	shared := []string{"--kubeconfig=admin", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200"}
	c.serve("kube-scheduler", shared...)
	c.serve("kube-controller-manager", append(shared, "--root-ca-file=certs/apiserver.crt",
		"--flex-volume-plugin-dir=flex",
		"--controllers=job,ttl-after-finished,garbagecollector,serviceaccount,root-ca-cert-publisher,nodelifecycle,"+
			"replicaset,resourcequota")...)
	c.good, c.faulty = c.startNode(1, nil), c.startNode(2, handlerFaults)
	for handler := range handlerFaults {
		c.create(t, "", runtimeClass(handler, handler, ""))
	}
	c.await("both nodes", func() bool {
		ready := 0
		testkit.Must(kubeapi.List(t.Context(), c.admin, kubeapi.Resource{Version: "v1", Plural: "nodes"}, nil,
			func(node *core.Node) {
				if len(node.Spec.Taints) == 0 && node.Status.NodeInfo.ContainerRuntimeVersion != "" {
					ready++
				}
			}))
		time.Sleep(100 * time.Millisecond)
		return ready == 2
	})
	return c
}

func (p *project) ip(commands ...string) {
	for _, command := range commands {
		p.finish(p.command("ip", strings.Fields(command)...)).expect(0)
	}
}

// forwardService does kube-proxy's job for the one Service that there is.
func (c *realCluster) forwardService() {
	listener := testkit.Must(net.Listen("tcp", serviceAddress+":443"))
	c.t.Cleanup(func() { listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either end may go
		to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", c.address); err == nil {
				go relay(client, server)
				go relay(server, client)
			}
		}
	}()
}

// serveRegistry has the task's image twice: with a /root that is closed, and with none.
func (c *realCluster) serveRegistry() {
	server := &http.Server{Handler: testkit.RegistryHandler()}
	listener := testkit.Must(net.Listen("tcp", clusterRegistry))
	go func() { _ = server.Serve(listener) }() // until it is closed
	c.t.Cleanup(func() { server.Close() })
	program := func(name, path string) testkit.Entry {
		return testkit.Entry{Name: name, Content: string(testkit.Must(os.ReadFile(path)))}
	}
	pause := testkit.Image(testkit.Layer(program("pause", tool("node-trixie", "pause"))))
	testkit.Push(clusterRegistry+"/pause:1",
		testkit.Must(mutate.Config(pause, v1.Config{Entrypoint: []string{"/pause"}})))
	guest := program("guest", sandvet+"-guest")
	testkit.Push(clusterRegistry+"/task:1",
		testkit.Image(testkit.Layer(guest, testkit.Entry{Name: "root/", Mode: 0o700})))
	testkit.Push(clusterRegistry+"/task:open", testkit.Image(testkit.Layer(guest)))
}

// handlerFaults has what each RuntimeClass is on the faulty node. On the other, each is plain gVisor.
var handlerFaults = map[string]handler{
	"impostor":    {isRunc: true},
	"other-build": {isOtherBuild: true},
	"no-cgroups":  {flag: `ignore-cgroups = "true"`},
	"no-seccomp":  {flag: `oci-seccomp = "false"`},
	"forwarding":  {forwards: `"dev.gvisor.*"`},
}

type handler struct {
	isRunc, isOtherBuild bool
	flag, forwards       string
}

func (n *realNode) handlerSettings(name string, h handler) string {
	section := `[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.` + name + "]\n"
	if h.isRunc {
		return section + "runtime_type = 'io.containerd.runc.v2'\n"
	}
	program := tool("gvisor-pinned", "runsc")
	if h.isOtherBuild {
		n.finish(n.command("sh", "-c", `cp -rL "$0"/. other && echo >>other/runsc`, tool("gvisor-pinned"))).expect(0)
		program = n.path("other", "runsc")
	}
	n.write(name+".toml", fmt.Sprintf("binary_name = %q\n[runsc_config]\n%s\n", program, h.flag))
	return section + fmt.Sprintf(`runtime_type = 'io.containerd.runsc.v1'
		pod_annotations = [%s]
		options = {TypeUrl = 'io.containerd.runsc.v1.options', ConfigPath = %q}
		`, h.forwards, n.path(name+".toml"))
}

func (n *realNode) writeSettings(number int, faults map[string]handler) {
	handlers := n.handlerSettings("runc", handler{isRunc: true}) + n.handlerSettings("runsc", handler{})
	for name := range handlerFaults {
		handlers += n.handlerSettings(name, faults[name])
	}
	n.write("containerd.toml", fmt.Sprintf(`version = 3
		disabled_plugins = ['io.containerd.internal.v1.opt']
		plugins.'io.containerd.nri.v1.nri'.disable = true
		[plugins.'io.containerd.cri.v1.images']
		pinned_images.sandbox = '%s/pause:1'
		registry.config_path = %q
		[plugins.'io.containerd.cri.v1.runtime']
		disable_apparmor = true
		restrict_oom_score_adj = true
		cni = {bin_dirs = [%q, %q], conf_dir = %q}
		%s`, clusterRegistry, n.path("hosts"), tool("node-trixie"), n.path("plugins"), n.path("cni"), handlers))
	n.write("hosts/"+clusterRegistry+"/hosts.toml", "server = 'http://"+clusterRegistry+"'\n")
	n.write("cni/pods.conflist", fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "pods", "plugins": [
		{"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
			"ipam": {"type": "host-local", "subnet": "10.83.%d.0/24"}},
		{"type": "filter"}]}`, number))
	n.write("plugins/filter", fmt.Sprintf("#!/bin/sh\n[ $CNI_COMMAND = DEL ] || exec %q %s %q\n",
		testkit.Must(os.Executable()), filterHelper, n.dir))
	n.write("kubelet.yaml", "---\n"+`{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
		containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock", podPidsLimit: 1024,
		cgroupDriver: cgroupfs, enforceNodeAllocatable: [], failCgroupV1: false, failSwapOn: false, oomScoreAdj: 0,
		protectKernelDefaults: true, makeIPTablesUtilChains: false, resolvConf: "",
			volumePluginDir: /var/lib/volume-plugins,
		imageGCHighThresholdPercent: 100, evictionHard: {nodefs.available: 1Mi}, featureGates: {ImageVolume: true},
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: AlwaysAllow}}`)
}

func (c *realCluster) startNode(number int, faults map[string]handler) *realNode {
	n := &realNode{project: newProject(c.t), name: fmt.Sprint("node", number)}
	n.writeSettings(number, faults)
	n.write("kubeconfig", c.kubeconfig("https://"+serviceAddress, c.path("certs", "apiserver.crt"), tokenOf("admin")))
	address := fmt.Sprint("10.83.0.1", number)
	command := n.command(module.Source()+"/internal/test/e2e/testdata/node/node.sh", n.name, os.Getenv(cgroupVariable),
		address)
	command.Env = append(command.Env, "PATH="+strings.Join(
		[]string{tool("shim"), tool("node-trixie"), tool("kubernetes", "bin"), os.Getenv("PATH")}, ":"))
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET |
			syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	linked := testkit.Must(command.StdinPipe())
	must(command.Start())
	n.pid = command.Process.Pid
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Log(n.finish(n.command("sh", "-c", "grep -h '^E\\|level=error' *.log | tail -n5")).stdout)
		}
		must(command.Process.Kill())
		assert.Check(c.t, strings.Contains(fmt.Sprint(command.Wait()), "killed"), "%s ended early", n.name)
	})
	c.ip(fmt.Sprintf("link add %s type veth peer name eth0 netns %d", n.name, n.pid),
		"link set "+n.name+" master lan up",
		fmt.Sprintf("route add 10.83.%d.0/24 via %s", number, address))
	testkit.Must(linked.Write([]byte("\n")))
	return n
}

// running returns the node's processes whose command line starts with these words.
func (n *realNode) running(words string) (pids []int) {
	for _, pid := range sys.Descendants(n.pid) {
		if strings.HasPrefix(strings.Join(sys.ArgumentsAt(fmt.Sprint("/proc/", pid)), " "), words) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// kill waits for such a process first.
func (n *realNode) kill(words string) {
	n.await(words, func() bool { return n.running(words) != nil })
	for _, pid := range n.running(words) {
		must(syscall.Kill(pid, syscall.SIGKILL))
	}
}
