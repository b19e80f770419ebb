package formats

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
)

func inProject(t *testing.T, files ...string) string {
	t.Helper()
	inFolder(t, files...)
	return fates(t, Read(Request{Paths: []string{"."}}))
}

func TestOnlyWhatIsKnownToBeHarmlessPasses(t *testing.T) {
	checkRows(t,
		row{text: composeWith("made_up: local"), want: "capabilities?"},
		row{text: composeWith("x-made-up: 1", "stop_signal: KILL")},
		row{text: composeWith("deploy: {resources: {limits: {made_up: 1}}}"), want: "capabilities?"},
		row{text: composeWith("volumes: [{type: tmpfs, target: /x, tmpfs: {size: 9, made_up: 1}}]"), want: "mounts?"},
		row{text: runWith("--volume-driver local --isolation default")},
		row{text: runWith("--cgroup-parent default"), want: "memory?"},
		row{text: runWith("--made-up=local"), want: "capabilities?"},
		row{text: runWith("--security-opt apparmor=docker-default")},
		row{text: runWith("--security-opt apparmor=mine"), want: "capabilities?"},
		row{text: runWith("--mount type=tmpfs,dst=/x,tmpfs-size=1m,made-up=1"), want: "mounts?"},
	)
	for _, key := range []string{"jobs: {a: {image: x}}", "made_up: {a: b}"} {
		assert.Check(t, is.Equal(inProject(t, "compose.yaml", key+"\n"+goodCompose), "1:unread, 3:pass"))
	}
}

func TestAJobsContainerHasOnlyKnownKeys(t *testing.T) {
	for more, want := range map[string]bool{"credentials: {username: a}": false, "made_up: 1": true} {
		inFolder(t, "ci.yml", "jobs: {a: {container: {image: x, "+more+"}}}")
		subject := Read(Request{Paths: []string{"."}}).Workloads[0].Subject(nil)
		assert.Check(t, is.Equal(control.Unmodelled.Of(control.Capabilities).BrokenIn(&subject), want), more)
	}
}

func TestACredentialInTheImageFailsInEveryFormat(t *testing.T) {
	image := []string{`[{"RootFS": {}, "Config": {"Env": ["API_KEY=` + secret + `"]}}]`}
	for _, text := range []string{goodRun, goodCompose, goodPod} {
		row{text: text, context: image, want: "secrets", says: "in the image"}.check(t)
	}
	row{text: containerWith("env: [{name: API_KEY, value: ''}]"), context: image}.check(t)
}

func TestAQuadletsUlimitIsHeldToTheClass(t *testing.T) {
	for limit, want := range map[string]bool{"128": false, "129": true} {
		inFolder(t, "a.container", "[Container]\nImage=x\nPidsLimit=99\nUlimit=nproc="+limit+"\n")
		subject := Read(Request{Paths: []string{"."}}).Workloads[0].Subject(smallClass)
		assert.Check(t, is.Equal(control.PidsTaskLimitAboveClass.BrokenIn(&subject), want), limit)
	}
}

func TestAVariableWithOnlyADefaultIsNotShown(t *testing.T) {
	for line, want := range map[string]string{
		"privileged: ${UNSET:-false}": "capabilities? seccomp?", "ipc: ${UNSET-private}": "namespaces?",
		"privileged: ${UNSET:-${ALSO_UNSET:-false}}": "capabilities? seccomp?",
		"cap_add: ['${UNSET:+KILL}']":                "capabilities",
		"hostname: ${UNSET:-box}":                    "", "command: ['${UNSET:-true}']": "",
		"privileged: ${SET:-true}": "",
	} {
		t.Setenv("SET", "false")
		row{text: composeWith(line), want: want}.check(t)
	}
	row{
		text: edit(goodCompose, "[no-new", "['${UNSET:-label=level:s0}', no-new"),
		want: "capabilities? no-new-privileges? seccomp?",
	}.check(t)
	service := composeWith("privileged: ${P}")
	assert.Check(t, is.Equal(inProject(t, "compose.yaml", service, ".env", "P=false"), "2:pass"))
	assert.Check(t, is.Equal(inProject(t, "compose.yaml", service, ".env", "P=${Q:-false}"),
		"2:capabilities? seccomp?"))
	for loads, want := range map[string]string{
		". ./dev.env": "2:capabilities? seccomp?", "export $(cat dev.env | xargs)": "2:capabilities? seccomp?",
		"source .env": "2:pass",
	} {
		got := inProject(t, "compose.yaml", service, ".env", "P=false", "up.sh", loads+"\ndocker compose up")
		assert.Check(t, is.Equal(got, want), loads)
	}
	assert.Check(t, is.Equal(inProject(t, "compose.yaml", service, ".env", "P=false",
		"Makefile", "up:\n\tP=true docker compose up\n"), "2:capabilities? seccomp?"))
}

func TestANamedFileGetsWhatComposeMerges(t *testing.T) {
	const weakens = "services: {box: {privileged: true}}"
	for _, files := range [][]string{
		{"compose.yaml", goodCompose, "docker-compose.override.yaml", weakens},
		{"docker-compose.yml", goodCompose, "compose.override.yml", weakens},
		{"a.yaml", goodCompose, "b.yaml", weakens, ".env", "COMPOSE_FILE=a.yaml:b.yaml"},
	} {
		inFolder(t, files...)
		assert.Check(t, is.DeepEqual(summary(Read(Request{Paths: files[:1]})),
			[]string{"box capabilities seccomp", "box"}), files)
		assert.Check(t, is.DeepEqual(summary(Read(Request{Paths: files[:1], Exact: true})), []string{"box"}))
	}
}

// The socket is a name in the test's own folder, and nothing connects to it.
func TestAHostPathIsResolvedAsDockerWould(t *testing.T) {
	for source, want := range map[string]string{"./link": "2:mounts sockets", "./plain": "2:mounts"} {
		inFolder(t, "app/compose.yaml", composeWith("volumes: ['"+source+":/x']"), "own/docker.sock", "", "app/plain",
			"")
		assert.NilError(t, os.Symlink("../own/docker.sock", "app/link"))
		assert.Check(t, is.Equal(fates(t, Read(Request{Paths: []string{"."}})), want))
	}
}

func TestALaterCommandReachesAContainerOfAnyFile(t *testing.T) {
	for command, want := range map[string]string{
		"docker compose exec -u root box sh": "2:user? capabilities?", "docker compose exec box id -u": "2:pass",
		"docker update -m 9g my-app-box-1": "2:memory?", "docker update -m 9g app-toolbox-1": "2:pass",
		`docker network connect bridge "$(docker compose ps -q box)"`: "2:network?",
		"docker rename box other":                                     "2:capabilities?",
		"kubectl delete netpol closed":                                "1:unread, 2:pass",
		"docker compose $FILES up":                                    "1:unread, 2:pass",
		"docker compose -p $NAME up $SERVICE":                         "2:pass",
		"docker exec --privileged other sh":                           "2:pass",
		"docker restart left-over":                                    "1:unread, 2:pass",
	} {
		assert.Check(t, is.Equal(inProject(t, "compose.yaml", goodCompose, "a.sh", command), want), command)
	}
}

func TestAnotherToolsLaterCommandIsNotShown(t *testing.T) {
	for command, want := range map[string]string{
		"sudo runsc --root /run/a exec --user 0 box sh": "1:unread", "runsc restore box": "1:unread",
		"ctr -n a task exec --exec-id 1 --user 0 box sh": "1:unread", "runsc list": "",
		"kubectl edit deployment box": "1:unread", "kubectl set serviceaccount deploy box admin": "1:unread",
		"kubectl label ns default istio-injection=enabled":   "1:unread",
		"kubectl annotate sa a eks.amazonaws.com/role-arn=b": "1:unread",
		"kubectl label ns default istio-injection=disabled":  "", "kubectl label node a gvisor=yes": "",
	} {
		assert.Check(t, is.Equal(inProject(t, "a.sh", command), want), command)
	}
}

func TestAContainerWhoseNameIsAVariableMayBeAny(t *testing.T) {
	got := inProject(t, "a.sh", runWith(`--name "${N:-box}"`), "b.sh", "docker update -m 9g box")
	assert.Check(t, is.Equal(got, "1:memory?"))
}

func TestWhatAWebhookActsOnIsNotShown(t *testing.T) {
	marked := func(marks string) string { return edit(goodPod, "labels: {app: box}", marks) }
	namespace := object("v1", "Namespace", "metadata: {name: a, labels: {istio-injection: enabled}}")
	inNamespace := func(text string) string {
		return strings.ReplaceAll(text, "metadata: {",
			"metadata: {namespace: a, ")
	}
	checkRows(t,
		row{text: marked("labels: {app: box, azure.workload.identity/use: 'true'}"), want: "secrets?"},
		row{text: marked("labels: {app: box}, annotations: {linkerd.io/inject: enabled}"), want: "capabilities?"},
		row{text: marked("labels: {app: box}, annotations: {linkerd.io/inject: disabled, note: a}")},
		row{text: inNamespace(goodPod) + namespace, want: "capabilities?"},
		row{text: inNamespace(marked("labels: {app: box, sidecar.istio.io/inject: 'false'}")) + namespace},
		row{text: goodPod + namespace},
		row{
			text: goodPod + object("v1", "ServiceAccount",
				"metadata: {name: default, annotations: {iam.gke.io/gcp-service-account: a}}"), want: "secrets?",
		},
		row{
			text: edit(goodPod, denyAll, "") +
				object("projectcalico.org/v3", "GlobalNetworkPolicy", "metadata: {name: a}"),
			want: "network?", says: "plugin's own policy",
		},
	)
}

func TestAFileIsReadToItsEnd(t *testing.T) {
	filler := strings.Repeat(object("v1", "ConfigMap", "data: {a: "+strings.Repeat("x", 10_000)+"}"), 1000)
	weak := "---\n" + edit(goodPod, "runAsUser: 7", "runAsUser: 0")
	assert.Check(t, is.Equal(inProject(t, "all.yaml", filler+weak), "2002:user"))
	assert.Check(t, is.Equal(inProject(t, "a.sh", strings.Repeat("true\n", 2<<20)+"docker run x\n"),
		fmt.Sprint(2<<20+1, ":unread")))
}

func TestOneOddDocumentSpoilsNoOther(t *testing.T) {
	odd := "apiVersion: v1\nkind: ConfigMap\ndata: {a: [}\n---\n"
	assert.Check(t, is.Equal(inProject(t, "all.yaml", odd+goodPod), "5:pass, 3:unread"))
	assert.Check(t, is.Regexp(`^\d+:unread, 2:pass$`, inProject(t, "compose.yaml", goodCompose,
		"testdata/pod.yaml", edit(goodPod, "runAsUser: 7", "runAsUser: [7]"))))
}

func TestEachFileOfValuesIsRendered(t *testing.T) {
	inFolder(t, "Chart.yaml", "name: a", "values.yaml", "", "values-debug.yaml", "")
	found := Read(Request{Paths: []string{"."}, Render: func(argv []string, _ string) ([]byte, error) {
		if argv[len(argv)-1] == "values-debug.yaml" {
			return []byte(podWith("hostPID: true")), nil
		}
		return []byte(goodPod), nil
	}})
	assert.Check(t, is.Equal(fates(t, found), "1:namespaces, 1:pass"))
}

func TestSourceThatStartsContainersComesFirst(t *testing.T) {
	inFolder(t, "compose.yaml", goodCompose,
		"a.go", "import \"github.com/docker/docker/client\"\nfunc a() { c.ContainerCreate(ctx) }",
		"b_test.py", "docker.from_env().containers.run(runtime='runsc')",
		"c.ts", "spawn('docker', ['run', '--runtime=runsc'])", "d.rs", "const RUNTIME: &str = \"runsc\";",
		"e.py", "api.create_namespaced_pod(body)", "e1.py", "D = shutil.which('docker')",
		"e2.py", "os.system('docker compose run box')",
		"f.js", "runScript(); ui.createContainer(); // see the docs", "g.py", "print('install docker first')")
	var files []string
	for _, workload := range Read(Request{Paths: []string{"."}}).Workloads {
		assert.Check(t, is.Equal(workload.Format == format.Source, workload.IsUnread))
		files = append(files, workload.File)
	}
	assert.DeepEqual(t, files, []string{"c.ts", "d.rs", "a.go", "e.py", "e1.py", "e2.py", "b_test.py", "compose.yaml"})
}

func TestPoliciesPastTheLimitGiveNoPass(t *testing.T) {
	others := func(count int) (text string) {
		for i := range count {
			text += object("networking.k8s.io/v1", "NetworkPolicy", fmt.Sprint("metadata: {name: n", i, "}, ",
				"spec: {podSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}, ingress: [{}]}"))
		}
		return text
	}
	checkRows(t, row{text: goodPod + others(499)}, row{text: goodPod + others(501), want: "network", says: "of 500"})
}

func TestWhatIsPastALimitIsRefused(t *testing.T) {
	chain := goodCompose + "  s0: {extends: box}\n"
	for i := range 30 {
		chain += fmt.Sprintf("  s%d: {extends: s%d}\n", i+1, i)
	}
	for text, limit := range map[string]string{
		chain: "20 services", composeWith("ports: ['1000-9000:1000-9000']"): "2000 settings",
		composeWith("hostname: " + strings.Repeat("${A:-", 40) + strings.Repeat("}", 40)): "32 variables",
		runWith(strings.Repeat("-l a ", 2000)):                                            "2000 settings",
		containerWith("env: [" + strings.Repeat("{name: A},", 2000) + "]"):                "2000 settings",
		podWith("initContainers: [" + strings.Repeat("{image: a},", 100) + "]"):           "100 containers",
	} {
		assert.Check(t, is.Contains(problemsOf(readStream(text)), "past the limit of "+limit))
	}
}
