package formats

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func daemonWith(entry string) []string { return []string{`{"runtimes": {"runsc": ` + entry + `}}`} }

func runscWith(args string) []string {
	return daemonWith(`{"path": "/usr/bin/runsc", "runtimeArgs": [` +
		strings.TrimSuffix(`"--oci-seccomp",`+args, ",") + `]}`)
}

func TestDockerRuntime(t *testing.T) {
	t.Setenv("RT", "runsc")
	checkRows(t,
		row{text: edit(goodCompose, ": runsc", ": ${RT:-runc}"), want: "fallback"},
		row{text: edit(goodCompose, ": runsc", ": ${UNSET:-runc}"), want: "runtime fallback"},
		row{text: edit(goodRun, "=runsc", `="$RT"`), want: "runtime? fallback"},
		row{text: edit(goodRun, "--runtime=runsc", ""), want: "runtime fallback"},
		row{
			text: edit(goodRun, "--runtime=runsc", ""), want: "fallback",
			context: []string{`{"default-runtime": "runsc"}`},
		},
		row{text: runWith("--runtime runc"), want: "runtime"},
		row{text: edit(goodRun, "=runsc", "=gvisor")},
		row{text: edit(goodRun, "=runsc", "=runsc-debug"), want: "runtime?"},
		row{
			text:    edit(goodRun, "=runsc", "=safe"),
			context: []string{`{"runtimes": {"safe": {"path": "/opt/runsc", "runtimeArgs": ["--oci-seccomp"]}}}`},
		},
		row{
			text: goodRun, want: "runtime?", context: []string{`{"runtimes": {"safe": {"path": "/opt/runsc"}}}`},
			says: "has no runtime called runsc",
		},
		row{
			text: goodCompose, want: "runtime", context: daemonWith(`{"path": "/usr/bin/runc"}`),
			says: `"file": "context"`,
		},
		row{text: goodCompose, want: "runtime", context: append(runscWith(""), daemonWith(`{"path": "runc"}`)...)},
		row{text: goodCompose, want: "runtime?", context: daemonWith(`{"path": "/opt/wrapper.sh"}`)},
		row{text: goodCompose, context: runscWith(`"--platform", "systrap", "--network=sandbox", "--oci-seccomp"`)},
		row{
			text: goodCompose, want: "runtime cpu memory pids", context: runscWith(`"--ignore-cgroups"`),
			says: "--ignore-cgroups makes gVisor",
		},
		row{text: goodCompose, want: "runtime", context: runscWith(`"--host-uds=open"`)},
		row{text: goodCompose, want: "runtime", context: runscWith(`"--net-raw"`)},
		row{text: goodCompose, want: "runtime network", context: runscWith(`"--network=host"`)},
		row{text: goodCompose, want: "runtime", context: runscWith(`"--made-up"`)},
		row{text: goodCompose, want: "runtime seccomp", context: runscWith(`"--oci-seccomp=false"`)},
		row{text: composeWith("annotations: {dev.gvisor.flag.host-uds: open}"), want: "runtime"},
	)
}

func TestDockerLimits(t *testing.T) {
	const noCPUs, noMemory = "    cpus: 1\n", "    mem_limit: 768m\n"
	checkRows(t,
		row{text: edit(goodCompose, "limit: 1024", "limit: -1"), want: "pids"},
		row{text: edit(goodCompose, "limit: 1024", "limit: 0"), want: "pids"},
		row{text: edit(goodInspect, `Limit": 1024`, `Limit": null`), want: "pids"},
		row{text: edit(goodCompose, "    memswap_limit: 768m\n", ""), want: "memory", says: "swap comes on top"},
		row{text: edit(goodCompose, "swap_limit: 768m", "swap_limit: 0"), want: "memory"},
		row{text: edit(goodCompose, "swap_limit: 768m", "swap_limit: -1"), want: "memory"},
		row{
			text: edit(composeWith("deploy: {resources: {limits: {cpus: '0.5', memory: 768M, pids: 9}}}"), noCPUs, "",
				noMemory, "", "    pids_limit: 1024\n", ""),
		},
		row{
			text: edit(composeWith("deploy: {resources: {reservations: {cpus: '1', memory: 768M}}}"), noCPUs, "",
				noMemory, ""), want: "cpu memory",
		},
		row{text: edit(goodCompose, "cpus: 1", "cpu_quota: 25000\n    cpu_period: 50000"), class: smallClass},
		row{
			text: edit(goodCompose, "cpus: 1", "cpu_quota: 75000\n    cpu_period: 50000"), class: smallClass,
			want: "cpu",
		},
		row{text: edit(goodCompose, "cpus: 1", "cpu_shares: 512"), want: "cpu"},
		row{text: edit(goodInspect, `"NanoCpus": 1000000000`, `"NanoCpus": 0, "CpuQuota": 50000`)},
		row{text: runWith("-m 8g --memory-swap 8g --cpus 64 --pids-limit 99999")},
		row{
			text: runWith("-m 8g --memory-swap 8g --cpus 64 --pids-limit 99999"), class: smallClass,
			want: "cpu memory pids",
		},
		row{text: edit(goodCompose, "mem_limit: 768m", "mem_limit: ${UNSET}"), want: "memory?"},
		row{text: edit(goodCompose, "mem_limit: 768m", "mem_limit: ${UNSET:-768m}"), want: "memory?",
			says: "set UNSET"},
		row{text: composeWith("cpu_quota: -1"), want: "cpu"},
		row{
			text: edit(goodCompose, "mem_limit: 768m",
				"mem_limit: 768m\n    ulimits: {nproc: '128', nofile: '${UNSET:-64}'}"),
		},
		row{text: runWith("--oom-kill-disable"), want: "memory?"},
		row{text: runWith("--oom-score-adj=-1000"), want: "memory?"},
		row{text: composeWith("oom_score_adj: -1000"), want: "memory?"},
		row{text: composeWith("oom_score_adj: 500", "platform: linux/amd64")},
	)
}

func TestDockerPrivileges(t *testing.T) {
	option := func(text string) string { return edit(goodCompose, "[no-new-privileges]", "["+text+"]") }
	profile := func(rules string) string {
		quoted := testkit.Must(json.Marshal(`seccomp={"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [` + rules + `]}`))
		return edit(goodInspect, `["no-new`, "["+string(quoted)+`, "no-new`)
	}
	checkRows(t,
		row{text: option("no-new-privileges:true")},
		row{text: option("no-new-privileges=true")},
		row{text: option("no-new-privileges=false"), want: "no-new-privileges"},
		row{text: option("no-new-privileges, 'no-new-privileges:false'"), want: "no-new-privileges"},
		row{text: option("no-new-privileges, seccomp:unconfined"), want: "seccomp"},
		row{text: option("no-new-privileges, seccomp=unconfined"), want: "seccomp"},
		row{text: option("no-new-privileges, seccomp=missing.json"), want: "seccomp?"},
		row{
			text: option("no-new-privileges, seccomp=context"), want: "seccomp",
			context: []string{`{"defaultAction": "SCMP_ACT_ALLOW", "log-driver": ""}`},
		},
		row{text: goodCompose, want: "seccomp", context: []string{`{"seccomp-profile": "unconfined"}`}},
		row{text: profile(`{"names": ["mount"], "action": "SCMP_ACT_ALLOW", "includes": {"caps": ["CAP_SYS_ADMIN"]}}`)},
		row{text: profile(`{"name": "mount", "action": "SCMP_ACT_ALLOW"}`), want: "seccomp"},
		row{text: option("no-new-privileges, systempaths=unconfined"), want: "capabilities?"},
		row{text: composeWith("privileged: true"), want: "capabilities seccomp"},
		row{text: composeWith("privileged: yes"), want: "capabilities seccomp"},
		row{text: composeWith("privileged: ${UNSET}"), want: "capabilities?"},
		row{text: edit(goodCompose, "[ALL]", "[all]")},
		row{text: edit(goodCompose, "[ALL]", "[CAP_ALL]"), want: "capabilities", says: "keeps 14"},
		row{text: edit(goodCompose, "[ALL]", "[CAP_NET_RAW, mknod]"), want: "capabilities", says: "keeps 12"},
		row{text: composeWith("devices: [/dev/kvm]"), want: "capabilities"},
		row{text: runWith("--gpus all"), want: "capabilities"},
		row{text: composeWith("post_start: [{command: id, privileged: true}]"), want: "capabilities?"},
		row{text: composeWith("made_up: true"), want: "capabilities?"},
		row{text: edit(goodInspect, `"Runtime"`, `"MadeUp": [1], "Runtime"`), want: "capabilities?"},
		row{
			text: composeWith("pid: host", "ipc: 'service:db'", "sysctls: {net.core.somaxconn: 1}"), want: "namespaces",
		},
	)
}

func TestDockerUser(t *testing.T) {
	image := func(user string) []string {
		return []string{`[{"RepoDigests": ["` + pinned + `"], "RootFS": {}, "Config": {"User": "` + user + `"}}]`}
	}
	noUser := edit(goodRun, "--user=7:7", "")
	checkRows(t,
		row{text: edit(goodCompose, `"7:7"`, "nobody"), want: "user?"},
		row{text: edit(goodCompose, `"7:7"`, "root"), want: "user"},
		row{text: edit(goodCompose, `"7:7"`, "7"), want: "user?", says: "often 0"},
		row{text: edit(goodCompose, `"7:7"`, `"7:root"`), want: "user"},
		row{text: edit(goodCompose, `"7:7"`, `"4294967296:7"`), want: "user"},
		row{text: composeWith("group_add: [0]"), want: "user"},
		row{text: composeWith("group_add: [docker]"), want: "user?"},
		row{text: runWith(`-u "$(id -u):$(id -g)"`), want: "user?"},
		row{text: noUser, want: "user?"},
		row{text: noUser, context: image("8:8")},
		row{text: noUser, context: image(""), want: "user"},
		row{text: edit(goodInspect, `"7:7"`, `""`), want: "user"},
	)
}

func TestDockerNetwork(t *testing.T) {
	attached := edit(goodCompose, "network_mode: none", "networks: [n]")
	checkRows(t,
		row{
			text: attached + "networks: {n: {internal: true}}\n", want: "network",
			says: "even an internal one reaches the host",
		},
		row{text: edit(goodCompose, ": none", ": 'service:firewall'"), want: "network", says: "do not govern gVisor"},
		row{
			text: edit(goodCompose, "network_mode: none", "environment: {HTTPS_PROXY: 'http://"+secret+"'}"),
			want: "network",
		},
		row{text: composeWith(`ports: ["${UNSET}:80"]`), want: "network"},
		row{text: runWith("-P"), want: "network"},
		row{text: runWith("--net bridge"), want: "network"},
		row{
			text: edit(goodInspect, `"Mounts"`, `"NetworkSettings": {"Networks": {"none": {}, "later": {}}}, "Mounts"`),
			want: "network",
		},
	)
}

func TestDockerMounts(t *testing.T) {
	volume := func(options string) string {
		return composeWith("volumes: ['data:/data']") + "volumes: {data: {driver_opts: {" + options + "}}}\n"
	}
	withVolume := []string{
		`{"architecture": "amd64", "rootfs": {}, "config": {"Volumes": {"/var/data": {}, "/tmp": {}}}}`,
	}
	const sized = "--mount 'dst=/workspace,volume-opt=type=tmpfs,volume-opt=device=tmpfs,volume-opt=o=size=1m'"
	checkRows(t,
		row{text: runWith("-v /var/run:/x"), want: "mounts sockets"},
		row{text: runWith("-v /:/host:ro"), want: "mounts sockets"},
		row{text: runWith("-v ~:/home"), want: "mounts sockets"},
		row{text: runWith("-v ./run:/var/run"), want: "mounts"},
		row{text: runWith("--tmpfs /var/run:size=1m")},
		row{text: runWith("--mount type=bind,source=/run/docker.sock,target=/s,readonly"), want: "mounts sockets"},
		row{text: runWith("--use-api-socket"), want: "mounts sockets"},
		row{text: runWith("--volumes-from other"), want: "mounts"},
		row{text: volume("type: none, o: bind, device: /srv/data"), want: "mounts", says: "the host path /srv/data"},
		row{text: volume("type: none, o: 'rw,bind', device: /run"), want: "mounts sockets"},
		row{text: volume("type: tmpfs, device: tmpfs, o: size=1m"), want: "mounts", says: "shared with others"},
		row{text: composeWith("volumes: ['${UNSET}:/data']"), want: "mounts sockets?"},
		row{text: runWith("-v /workspace"), want: "mounts", says: "has no limit"},
		row{text: runWith(sized), class: smallClass},
		row{text: runWith("--tmpfs /workspace:size=1m"), class: smallClass},
		row{text: runWith("--tmpfs /workspace:size=2m"), class: smallClass, want: "mounts"},
		row{text: runWith("--tmpfs /other:size=1m"), class: smallClass, want: "mounts"},
		row{text: runWith("--shm-size 8g"), class: smallClass, want: "mounts"},
		row{text: goodCompose, context: withVolume, want: "mounts", says: "VOLUME /var/data"},
		row{text: edit(goodInspect, `"Volumes": null`, `"Volumes": {"/var/data": {}}`), want: "mounts"},
		row{
			text: edit(goodInspect, `"Mounts": []`, `"Mounts": [{"Source": "/srv", "Destination": "/data"}]`),
			want: "mounts",
		},
		row{text: edit(goodInspect, `"/proc/kcore"`, `"/secrets"`), want: "mounts?"},
		row{text: edit(goodRun, "--tmpfs=/tmp:size=64m", ""), want: "mounts", says: "gVisor adds a writable tmpfs"},
		row{text: edit(goodRun, ":size=64m", ""), want: "mounts"},
	)
}

func TestDockerSecrets(t *testing.T) {
	t.Setenv("OUTER", secret)
	checkRows(t,
		row{text: composeWith("environment: [TOKEN]"), want: "secrets", says: "TOKEN is inherited"},
		row{text: composeWith("environment: {PLAIN: }"), want: "secrets"},
		row{text: composeWith("environment: {PLAIN: '${OUTER}'}"), want: "secrets"},
		row{text: composeWith("environment: ['PLAIN=${MY_TOKEN:-" + secret + "}']"), want: "secrets"},
		row{text: composeWith("environment: {LEVEL: '${OUTER:-info}', PLAIN: " + secret + "}")},
		row{text: composeWith("environment: {DB_PASSWORD: " + secret + "}"), want: "secrets"},
		row{text: composeWith("environment: {LANG: C}"), class: smallClass},
		row{text: composeWith("environment: {LANG: " + secret + "}"), class: smallClass, want: "secrets"},
		row{text: composeWith("env_file: missing.env"), want: "secrets"},
		row{text: composeWith("secrets: [key]") + "secrets: {key: {file: key.pem}}\n", want: "secrets"},
		row{text: runWith("-e TOKEN"), want: "secrets"},
		row{text: runWith("-e " + secret), want: "secrets"},
		row{text: runWith(`-e "PLAIN=${OUTER:-` + secret + `}"`), want: "secrets"},
		row{text: runWith("-e 'PLAIN=$" + secret + "'")},
		row{text: runWith("-e SSH_AUTH_SOCK"), want: "sockets secrets"},
		row{
			text: composeWith("secrets: [key]") + "secrets: {key: {file: /var/run/docker.sock}}\n",
			want: "sockets secrets",
		},
		row{text: composeWith("configs: [all]") + "configs: {all: {file: /run}}\n", want: "mounts sockets"},
		row{text: runWith("--env-file .env"), want: "secrets"},
		row{text: runWith("-eDOCKER_HOST=tcp://" + secret), want: "sockets"},
		// A file must not be able to have the environment printed.
		row{
			text: edit(composeWith("volumes: ['/${OUTER}:/x']", "cap_add: [$OUTER]"), pinned, "x/${OUTER}", "7:7",
				"$OUTER"), want: "image user? capabilities mounts", says: "${OUTER}",
		},
	)
}

func TestCommandLines(t *testing.T) {
	checkRows(t,
		row{text: "$ sudo -E " + goodRun},
		row{text: "```sh\n" + goodRun + "```\n"},
		row{
			text: "#!/bin/sh\nset -e\n# docker run --privileged x\ndocker rm -f box; if true; then exec " + goodRun +
				"fi\n",
		},
		row{text: edit(goodRun, "docker run", "/usr/bin/docker -H unix:///x --debug container run -itd --rm")},
		row{text: edit(goodRun, "python3", "--privileged -v /:/host")},
		row{text: edit(goodRun, "--user=7:7", `"--user" '7':"7"`, "--memory=768m", "-m768m")},
		row{text: runWith("--privileged=false --name --privileged")},
		row{text: runWith("-v $(pwd):/src"), want: "mounts", says: "the host path $(pwd)"},
		row{text: runWith(`-v "$(touch ran):/src"`), want: "mounts sockets?"},
		row{text: runWith("--new-hole=1"), want: "capabilities?"},
		row{text: runWith(`--network=$'h\x6fst'`), want: "network?"},
		row{
			text: `["docker", "run", "--privileged", "--runtime", "runsc", "x"]`,
			want: "image user? capabilities no-new-privileges seccomp network rootfs cpu memory pids",
		},
		row{text: goodInspect[1 : len(goodInspect)-1]},
		row{
			text: edit(goodInspect, `"sha256:1234"`, `"`+pinned+`"`, `{"Image": "`+pinned, `{"Image": "agent:1`),
			want: "image",
		},
	)
	_, err := os.Stat("ran")
	assert.Check(t, os.IsNotExist(err))
}

func TestNothingThatCanWeakenTheSandboxIsPassedOver(t *testing.T) {
	for other, want := range map[string]string{
		"docker network connect bridge box": "network?", "docker exec -u 0 box sh": "user? capabilities?",
		"docker update -m 9g box": "memory?", "docker exec -itu0 box sh": "user? capabilities?",
		"docker update --cpus 9 box": "cpu?", "docker exec --privileged box sh": "capabilities?",
		"docker exec -e A=b box sh": "secrets?", "docker frobnicate box": "capabilities?",
		"docker container update --pids-limit=-1 other box": "pids?",
	} {
		row{text: goodRun + other + "\n", want: want, says: "the docker command on line"}.check(t)
	}
	checkRows(t,
		row{
			text: goodRun + strings.Repeat("docker exec -u 0 box id\n", 50) + "docker update -m 9g box\n",
			want: "user? capabilities? memory?", says: "the rest of the script",
		},
		row{
			text: "log Starting docker run now\ndocker run --help\necho docker run -v /:/x y\ndocker exec box ls\n" +
				goodRun,
		},
		row{
			text: edit(goodCompose, "network_mode: none", "networks: [none]") + "networks: {none: {}}\n",
			want: "network",
		},
		row{text: edit(goodRun, "size=64m", `size=64m,"$MORE"`), want: "mounts?"},
		row{text: runWith(`--mount "type=tmpfs,dst=/x,tmpfs-size=1m,$MORE"`), want: "mounts?"},
		row{text: runWith(`--annotation "$A"`), want: "runtime?"},
		row{text: runWith("--annotation io.kubernetes.cri.sandbox-id=other"), want: "namespaces?"},
		row{text: composeWith("develop: {watch: [{action: sync, path: /, target: /tmp}]}"), want: "mounts?"},
		row{
			text: composeWith(
				"deploy: {resources: {reservations: {generic_resources: [{discrete_resource_spec: {kind: gpu}}]}}}"),
			want: "capabilities",
		},
		row{
			text: goodCompose, want: "seccomp", context: []string{
				`{"seccomp-profile": "builtin"}`, `{"seccomp-profile": "unconfined"}`,
			},
		},
		row{
			text: goodCompose, want: "runtime network",
			context: daemonWith(`{"path": "runsc", "RuntimeArgs": ["--network=host", "--oci-seccomp"]}`),
		},
		row{
			text: goodCompose, class: smallClass, want: "namespaces mounts",
			context: []string{`{"default-shm-size": "64G", "default-ipc-mode": "shareable"}`},
		},
		row{
			text:    edit(goodRun, "--security-opt=no-new-privileges", ""),
			context: []string{`{"no-new-privileges": true}`},
		},
		row{
			text: composeWith("environment: {MAX_TOKENS: 4096, A: 'pa$neverprintme'}"), want: "secrets",
			says: "A is inherited",
		},
		row{text: composeWith(`environment: ["PASSWORD: ` + secret + `=="]`), want: "secrets"},
		row{text: edit(goodOCI, `"rootfs"`, `"/proc/1/root"`), want: "image"},
		row{text: edit(goodOCI, `"size=64m"`, `"size=64m", "mode=777,size=0"`), want: "mounts"},
		row{
			text: edit(goodPod, "{name: box,", "{name: box, annotations: {k8s.v1.cni.cncf.io/networks: macvlan},"),
			want: "network?",
		},
		row{
			text: goodPod + edit(denyAll, "closed", "open", "app: box", "job-name: box",
				"policyTypes: [Ingress, Egress]", "egress: [{}]"), want: "network",
		},
		row{text: goodPod + edit(denyAll, "app: box", "app: other"), want: "network"},
	)
}
