package suites

import (
	"flag"
	"time"
)

// flags are those of one run. sandvet is sent the exported ones, and checks them.
type flags struct {
	Live, Full, Cluster                bool
	Engine, Class, Image, State        string
	Kubeconfig, KubeContext, Namespace string
	Nodes                              string
	Parallel                           int
	NodeTimeout                        time.Duration
	// Selective says that only some of the tests will run.
	Selective bool

	report string
}

func (f *flags) parse() {
	flag.BoolVar(&f.Live, "sandvet.live", false, "run the live fixtures; needs gVisor, and root or sudo")
	flag.BoolVar(&f.Full, "sandvet.full", false, "test slow limits at their real values")
	flag.StringVar(&f.Engine, "sandvet.engine", "", "only this engine, in place of those of the targets")
	flag.StringVar(&f.Class, "sandvet.class", "", "run only this class")
	flag.StringVar(&f.Image, "sandvet.image", "", "verify this image in place of the profile's")
	flag.StringVar(&f.State, "sandvet.state", "", "the state folder")
	flag.BoolVar(&f.Cluster, "sandvet.cluster", false, "prove that a cluster refuses hostile Pods, with dry runs")
	flag.StringVar(&f.Kubeconfig, "sandvet.kubeconfig", "", "the kubeconfig; the default is as for kubectl")
	flag.StringVar(&f.KubeContext, "sandvet.kube-context", "", "the context in the kubeconfig")
	flag.StringVar(&f.Namespace, "sandvet.namespace", "", "the namespace, in place of the class's")
	flag.StringVar(&f.Nodes, "sandvet.nodes", "", "only the nodes that this selector matches")
	flag.IntVar(&f.Parallel, "sandvet.parallel", 0, "the number of nodes to verify at once")
	flag.DurationVar(&f.NodeTimeout, "sandvet.node-timeout", 0, "the longest that one node may take")
	flag.StringVar(&f.report, "sandvet.report", "", "write the JSON report to this file, and print none")
	flag.Parse()
	f.Selective = testFlag("test.run")+testFlag("test.skip") != "" || testFlag("test.count") == "0"
}

func testFlag(name string) string { return flag.Lookup(name).Value.String() }
