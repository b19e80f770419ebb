package formats

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// goodFlags are those of goodRun, on one line.
var goodFlags = strings.Join(strings.Fields(strings.ReplaceAll(
	goodRun[len("docker run"):strings.Index(goodRun, pinned)], `\`, "")), " ")

// fates gives each workload's line, and then "pass", "unread" or its objections. It fails on bad input, and on a value
// that is printed.
func fates(t *testing.T, found *Found) string {
	t.Helper()
	assert.Check(t, is.Equal(problemsOf(found), ""))
	var all []string
	for _, workload := range found.Workloads {
		subject := workload.Subject(nil)
		fate := objections(subject)
		switch {
		case subject.Kind == verdict.Unread:
			assert.Check(t, is.Len(subject.FailedControls(), len(subject.Controls)))
			fate = "unread"
		case fate == "":
			fate = "pass"
		case strings.Count(fate, " ") > 6 && strings.Contains(fate, "rootfs "):
			fate = "weak"
		}
		assert.Check(t, !strings.Contains(string(testkit.Must(document.JSON(subject))), secret), subject.Name)
		all = append(all, fmt.Sprint(subject.Line, ":", fate))
	}
	return strings.Join(all, ", ")
}

// inFile checks a folder that has one file. In its text, GOOD stands for flags that pass, and PINNED for an image.
func inFile(t *testing.T, name, text string) string {
	t.Helper()
	inFolder(t, name, strings.NewReplacer("GOOD", goodFlags, "PINNED", pinned).Replace(text))
	return fates(t, Read(Request{Paths: []string{"."}}))
}

func checkScripts(t *testing.T, name string, cases ...[2]string) {
	t.Helper()
	for _, each := range cases {
		assert.Check(t, is.Equal(inFile(t, name, each[0]), each[1]), each[0])
	}
}

func TestAVariableThatIsSetOnceIsItsValue(t *testing.T) {
	checkScripts(t, "run.sh", [][2]string{
		{"I=PINNED\ndocker run GOOD $I", "2:pass"},
		{"readonly I='PINNED'\nexport I\nf() { docker run GOOD \"${I}\"; }", "3:pass"},
		{"F=\"GOOD\"\ndocker run $F PINNED", "2:pass"},
		{"a=(GOOD)\nb=(\"${a[@]}\" --rm)\ndocker run \"${b[@]}\" PINNED", "3:pass"},
		{"f() {\n local -a a=(GOOD)\n docker run ${a[@]} PINNED\n}", "3:pass"},
		{"none=()\nE=\ndocker run \"${none[@]}\" $E GOOD PINNED", "3:pass"},
		{"D='sudo docker'\n$D run GOOD PINNED", "1:pass"},
		{"c=(docker run GOOD PINNED)\n\"${c[@]}\"", "1:pass"},
		{". ./lib.sh\nI=PINNED\ndocker run GOOD $I", "3:pass"},
		{"M=64m\ndocker run GOOD -m $M --memory-swap=${M} PINNED", "2:pass"},
		{"F='--privileged'\ndocker run GOOD $F PINNED", "2:capabilities seccomp"},
		{"a=(GOOD -v \"$PWD:/src\")\ndocker run \"${a[@]}\" PINNED", "2:mounts"},
		// Quoted, it is one word, and so one variable for the task.
		{"F='A=1 --read-only'\ndocker run GOOD --read-only=false -e \"$F\" PINNED", "2:rootfs"},
		{"API_KEY=" + secret + "\ndocker run GOOD -e \"K=$API_KEY\" PINNED", "2:secrets"},
	}...)
}

// Each of these could leave the variable with another value, or with the caller's.
func TestAnyOtherVariableIsNotShown(t *testing.T) {
	for _, before := range []string{
		"I=PINNED; I=x", "I=PINNED; I+=x", "if a; then I=PINNED; fi", "a && I=PINNED", "(I=PINNED)", "I=PINNED &",
		"I=PINNED | a", "I=PINNED a", "f() { I=PINNED; }", "I=${I:-PINNED}", "I=PINNED; read -r I", "I=PINNED; unset I",
		"I=PINNED; for I in x; do :; done", "I=PINNED; printf -v I x", "I=PINNED; . ./env", "I=PINNED; eval \"$1\"",
		"I=PINNED; export $(cat .env)", "f() { . ./env; }; I=PINNED; f", "declare -n R=I; I=PINNED; R=x",
		"I=PINNED; f() { local I; }", "declare -u I=PINNED", "I=PINNED; I[0]=x", "I=PINNED; read \"$n\"",
		"IFS=/; I=PINNED", "case a in b) I=PINNED;; esac", "while a; do I=PINNED; done", ": ${I:=PINNED}",
		"I=PINNED; mapfile -t I", "I=PINNED; builtin read I", "I=PINNED; ((I=1))",
	} {
		checkScripts(t, "run.sh", [2]string{before + "\ndocker run GOOD $I", "2:image?"})
	}
	checkScripts(t, "run.sh", [][2]string{
		{"docker run GOOD $I\nI=PINNED", "1:image?"}, {"I=PINNED\ndocker run GOOD ${I%@*}", "2:image?"},
	}...)
}

func TestADoubtTouchesOnlyWhatItCouldChange(t *testing.T) {
	const additive = "user? capabilities? no-new-privileges? seccomp? namespaces? network? "
	const nearlyAll = "runtime? fallback? " + additive + "rootfs? mounts? sockets? secrets? cpu? memory? pids?"
	checkScripts(t, "run.sh", [][2]string{
		{`docker run GOOD "$IMAGE" --version`, "1:image?"},
		{`docker run GOOD "$1" --rm x`, "1:" + strings.Replace(nearlyAll, "user?", "image user?", 1)},
		{`docker run GOOD "$1" -c "id -u"`, "1:image?"},
		{`docker run GOOD "$what" --version`, "1:image?"},
		{`docker run GOOD "$what" sh`, "1:image?"},
		{"docker run $FLAGS PINNED", "1:" + nearlyAll},
		{"docker run GOOD $GPU PINNED", "1:" + nearlyAll},
		{"a=(GOOD)\na+=(--rm)\ndocker run \"${a[@]}\" PINNED", "3:" + nearlyAll},
		{"docker run $TTY GOOD PINNED", "1:runtime? " + additive + "mounts? sockets? secrets? cpu? memory?"},
		{"docker run $FLAGS --cap-add=KILL PINNED",
			"1:" + strings.Replace(nearlyAll, "capabilities?", "capabilities", 1)},
		{`docker run GOOD "$@"`, "1:" + strings.Replace(nearlyAll, "user?", "image? user?", 1)},
		{"docker run GOOD --name=a${DEBUG:+ --privileged} PINNED", "1:" + nearlyAll},
		{`docker run GOOD --label "${LABELS[@]}" PINNED`, "1:" + nearlyAll},
		{"N=a\nb && N='a --privileged'\ndocker run GOOD --name $N PINNED", "3:" + nearlyAll},
		{"N=$(date -u)\ndocker run GOOD --name $N PINNED", "2:" + nearlyAll},
		{"N=$(date -u)\ndocker run GOOD --name \"$N\" -l a=$$ -l b=$(id -u) PINNED", "2:pass"},
		{"log_and_run docker run GOOD --privileged PINNED", "1:capabilities seccomp"},
		{"docker run GOOD --name box PINNED\ndocker update -m 9g db", "1:pass"},
		{"docker run GOOD --name box PINNED\ndocker update -m 9g $c", "1:memory?"},
	}...)
}

func TestEveryOtherLaunchIsSeen(t *testing.T) {
	for _, line := range []string{
		"docker $OPTS run x", "$DOCKER run x", `"${ENGINE:-docker}" run -d x`, `"$1" run --rm x`, `docker "$@"`,
		"d() { :; }; d run --privileged x", `sh -c "docker run --privileged x"`, "ssh far 'podman run alpine'",
		"c=(docker run x); c+=(y)", `C="docker run -e A=` + secret + ` x"`, "retry 3 docker run alpine",
		"echo docker run -d x | sh", "docker run --made-up x", "docker run --rm", "docker compose run --rm box",
		"docker compose -f a.yaml -p " + secret + " run box", "docker-compose run box", "docker compose up -d",
		"podman-compose up", "podman kube play pod.yaml", "docker service create x", "kubectl run a --image=x",
		"kubectl -n a create job b --image=x", "kubectl debug a --image=x", "kubectl apply -f https://a.example/b.yaml",
		"envsubst <a | kubectl apply -f -", "kubectl apply -f missing.yaml", "kubectl apply -k elsewhere",
		"helm install a repo/b", "sudo ctr -n a run b c", "runsc --rootless do id", "crictl runp a.json",
		"cat >/etc/a.conf <<E\nstart=docker run -d x\nE", "kubectl apply -f - <<E\n$POD\nE",
		"if then\ndocker run -d x", "$DC -f /a.yml up -d", "${TOOL} compose -f /a.yml up", "a | $KUBECTL apply -f -",
		`ssh far "cd /srv && docker compose up -d"`, `bash -c "kubectl apply -f https://a.example/b"`,
		"$SSH <<E\ndocker run -d x\nE", "echo '@reboot docker run -d x' | crontab -",
		"c=(docker); c+=(run x); \"${c[@]}\"",
		"R=${R:-docker}; $R run -d x", "kubectl run a --image=x --dry-run=none",
		"kubectl run a --image=x -- b --dry-run",
		"kubectl patch deployment a -p {}", "cat >a.container <<E\n[Container]\nImage=x\nE",
	} {
		got := inFile(t, "run.sh", line+"\n")
		assert.Check(t, strings.HasSuffix(got, ":unread") && !strings.Contains(got, ","), "%s: %s", line, got)
	}
}

func TestWhatStartsNothingIsSkipped(t *testing.T) {
	for _, line := range []string{
		`sed -n "/Docker run options/p" a`, `grep "docker run -d" a`, "echo docker run -d x",
		`log_info "docker run -d x"`,
		"# docker run -d x", "docker ps --format '{{.Names}}: {{.Ports}}'", "docker $OPTS ps", "docker run --help",
		"docker build -t a .", "docker network create a", "docker volume create a", "docker buildx create --use",
		"docker exec -u 0 a id", "go run ./cmd", "$GO run -race ./cmd", "npm run build", "uv run --script a",
		"kubectl get pods", "kubectl create namespace a", "helm template a", "docker compose down", "docker compose ps",
		"kubectl create secret generic a --dry-run=client -o yaml | kubectl apply -f -", "runsc --version",
		"cat <<E\nUsage: docker run -d x\nE", "cat >README.md <<E\ndocker run -d x\nE",
		"cat >runsc.toml <<E\n[runsc_config]\nE", "kubectl apply -f - <<E\n{apiVersion: v1, kind: Namespace}\nE",
		`git commit -m "docker run -d x"`, "if then", "sudo usermod -aG docker $USER", `success "Try: docker run -d x"`,
		"npx hardhat run --network a b", "gcloud compute instances create --network=a b", "$DOCKER ps",
		"kubectl run a --image=x --dry-run=client -o yaml",
	} {
		checkScripts(t, "run.sh", [2]string{line + "\n", ""})
	}
}

func TestALaunchThroughAFileIsThatFiles(t *testing.T) {
	inFolder(t, "deploy/pod.yaml", goodPod, "compose.yaml", goodCompose, "up.sh",
		"docker compose up\nkubectl apply -f \"$ROOT/deploy/pod.yaml\"\nkubectl apply -f deploy\n"+
			"docker compose -f other.yaml up\nkubectl apply -f \"$f\"\n")
	assert.Check(t, is.Equal(fates(t, Read(Request{Paths: []string{"."}})), "1:pass, 4:unread, 5:unread, 2:pass"))
	for _, script := range []string{
		"cd /opt && docker compose up", "COMPOSE_FILE=/a.yml docker compose up", "kubectl apply -f $TMP/pod.yaml",
		"sed -i s/gvisor/runc/ pod.yaml; kubectl apply -f pod.yaml", "ssh far docker compose up",
	} {
		inFolder(t, "pod.yaml", goodPod, "compose.yaml", goodCompose, "up.sh", script)
		assert.Check(t, is.Equal(fates(t, Read(Request{Paths: []string{"."}})), "1:pass, 1:unread, 2:pass"), script)
	}
}

func TestHereDocuments(t *testing.T) {
	indented := "\t" + strings.ReplaceAll(goodPod, "\n", "\n\t")
	checkScripts(t, "run.sh", [][2]string{
		{"kubectl apply -f - <<END\n" + goodPod + "END\n", "2:pass"},
		{"cat <<-'END' | kubectl apply -f -\n" + indented + "END\n", "2:pass"},
		{"I=PINNED\nkubectl apply -f - <<END\n" + edit(goodPod, pinned, "$I") + "END\n", "3:pass"},
		{"I=PINNED\nkubectl apply -f - <<'END'\n" + edit(goodPod, pinned, "$I") + "END\n", "3:image?"},
		{"kubectl apply -f - <<END\n" + edit(goodPod, "User: 7", "User: $(id -u)") + "END\n", "11:unread"},
		{"cat <<END | sed s/a/b/ | kubectl apply -f -\n" + goodPod + "END\n", "1:unread, 2:pass"},
		{"docker compose -f - up <<END\n" + composeWith("privileged: true") + "END\n", "3:capabilities seccomp"},
		{"ssh far bash <<END\nid\ndocker run GOOD \\\n  PINNED\nEND\n", "3:pass"},
		{"cat >start.sh <<'END'\ndocker run GOOD --privileged PINNED\nEND\n", "2:capabilities seccomp"},
		{"bash <<A\nkubectl apply -f - <<B\n" + goodPod + "B\nA\n", "3:pass"},
		// What a script may write is not known to be the daemon's.
		{
			"cat >daemon.json <<END\n{\"no-new-privileges\": true, \"runtimes\": {}}\nEND\n" +
				edit(goodRun, "--security-opt=no-new-privileges", ""), "4:no-new-privileges",
		},
	}...)
	found := readStream("#!/bin/sh\nkubectl apply -f - <<END\n" + podWith("hostPID: true") + "END\n")
	subject := found.Workloads[0].Subject(nil)
	assert.Check(t, is.Equal(subject.Control("namespaces").Findings[0].String(), "<stdin>:13:12"))
}

func TestMakefiles(t *testing.T) {
	checkScripts(t, "Makefile", [][2]string{
		{"a:\n\t@if true; then \\\n\t\techo; \\\n\tfi\nb:\n\t-@docker run GOOD \\\n\t  PINNED $$HOME\n", "6:pass"},
		{"a: ; docker run GOOD PINNED\n", "1:pass"},
		{"I := PINNED # why\nF = GOOD \\\n  --rm\na:\n\tdocker run $(F) ${I}\n", "5:pass"},
		{"RUN = docker run GOOD\na:\n\t$(RUN) PINNED\n", "1:pass"},
		{"I ?= PINNED\na:\n\tdocker run GOOD $(I)\n", "3:image?"},
		{"I = PINNED\na: I = x\na:\n\tdocker run GOOD $(I)\n", "4:image?"},
		{"ifdef A\nI = PINNED\nendif\na:\n\tdocker run GOOD $(I)\n", "5:image?"},
		{"I = PINNED\n-include .env\na:\n\tdocker run GOOD $(I)\n", "4:image?"},
		{"I = $(I)\na:\n\tdocker run GOOD $(I)\n", "3:image?"},
		{"I = PINNED\nb:I = x\na:\n\tdocker run GOOD $(I)\n", "4:image?"},
		{"I = PINNED\na:\n\tdocker run GOOD $(I)\nb:\n\t$(MAKE) a I=x\n", "3:image?"},
		{"R = docker run GOOD\na:\n\t$(R) PINNED\nb:\n\t$(foreach t,a,$(R) --privileged x;)\n", "1:pass, 1:unread"},
		{"a: ## then use docker run -d x\n\t$(Q)docker run GOOD PINNED\n", "2:pass"},
		{"DOCKER ?= docker\na:\n\t$(DOCKER) run x\n", "3:unread"},
		{"V = $(shell docker run --rm x)\n", "1:unread"},
		{"define go\n\tdocker run --rm $(1)\nendef\n", "2:unread"},
		{"a:\n\t$(if $(X),docker run --rm x)\n", "2:unread"},
		{"# docker run --rm x\na:\n\t@echo docker run --rm x\n\tgo run .\n", ""},
	}...)
}

func TestStepsOfOtherTools(t *testing.T) {
	const job = "on: push\njobs:\n  a:\n"
	checkScripts(t, ".github/workflows/a.yml", [][2]string{
		{job + "    steps:\n      - name: docker run -d x\n        run: | # why\n          id\n" +
			"          docker run GOOD \\\n            PINNED\n", "8:pass"},
		{job + "    steps:\n      - run: >\n          docker run GOOD\n          PINNED\n", "6:pass"},
		{job + "    steps:\n      - run: \"docker run GOOD ${{ env.IMAGE || '" + secret + "' }}\"\n", "5:image?"},
		{job + "    steps:\n      - run: docker run `\n", "5:unread"},
		{job + "    container: x\n    services: {db: {image: y, options: --privileged}}\n", "4:weak, 5:weak"},
		{job + "    steps: [{uses: 'docker://x'}, {uses: a/b@v1}, {run: make}]\n", "4:weak"},
	}...)
	for name, each := range map[string][2]string{
		".gitlab-ci.yml": {"a:\n  script:\n    - id\n    - docker run GOOD PINNED\n", "4:pass"},
		"Taskfile.yml":   {"tasks:\n  a:\n    cmds:\n      - docker run GOOD {{.IMAGE}}\n", "4:image?"},
		"package.json":   {`{"description": "docker run -d x",` + "\n" + `"scripts": {"a": "docker run x"}}`, "2:weak"},
		".vscode/mcp.json": {
			"// tools\n" + `{"servers": {"a": {"command": "docker", "args": ["run", "-i", "--privileged", "x"],}}}`,
			"2:weak",
		},
		"a.service": {"[Service]\n# why\nExecStart=-/usr/bin/docker run GOOD \\\n  --name %n PINNED\n",
			"3:pass"},
		"a.kube":             {"[Kube]\nYaml=pod.yaml\n", "2:unread"},
		"justfile":           {"a:\n  echo docker run -d x\n  docker run {{flags}} x\n", "3:unread"},
		"a.ps1":              {"docker run `\n  --rm x\n", "1:unread"},
		"main.tf":            {"\nresource \"docker_container\" \"a\" {}\n", "2:unread"},
		"mise.toml":          {"[tasks.a]\nrun = \"docker run --rm x\"\n", "2:unread"},
		"bin/start":          {"#!/usr/bin/env -S bash -eu\ndocker run GOOD PINNED\n", "2:pass"},
		"start.prod":         {"#!/bin/sh\nnerdctl -n a run GOOD PINNED\n", "2:pass"},
		"notes.txt":          {"Then docker run the image, and it's done.\nUse docker run\n", ""},
		"azure.yml":          {"steps:\n- bash: docker run GOOD PINNED\n", "2:pass"},
		"any.yml":            {"description: docker run -d x\nenv: {RUN: docker run -d x}\n", "2:unread"},
		"cloudbuild.yaml":    {"steps: [{name: builders/docker, args: [run, x]}]", "1:weak"},
		"cloud-init.yaml":    {"runcmd: [[docker, run, x]]", "1:weak"},
		"play.yml":           {"- community.docker.docker_container: {image: x}", "1:unread"},
		"task.json":          {`{"containerDefinitions": [{"image": "x"}]}`, "1:unread"},
		"action.yml":         {"runs: {using: docker, image: Dockerfile}", "1:unread"},
		"helmfile.yaml":      {"releases: [{chart: a/b}]", "1:unread"},
		"map.yaml":           {"{apiVersion: v1, kind: ConfigMap, data: {a: \"id\\ndocker run -d x\"}}", "1:unread"},
		"a.service.d/b.conf": {"[Service]\nExecStart=docker run x\n", "2:weak"},
		"container.d/b.conf": {"[Container]\nPodmanArgs=--privileged\n", "1:unread"},
		"supervisord.conf":   {"[program:a]\ncommand=docker run -d x\n", "2:unread"},
		"bin/bare":           {"docker run -d x\n", "1:unread"},
		"Justfile":           {"a:\n  docker compose -f /a.yml up -d\n", "2:unread"},
		"Dockerfile":         {"FROM x\nLABEL usage=\"docker run --rm x\"\n", ""},
		"README.md":          {"docker run --privileged x\n", ""},
	} {
		checkScripts(t, name, each)
	}
}

func TestPodman(t *testing.T) {
	const closed = "--read-only-tmpfs=false"
	noRuntime := edit(goodFlags, "--runtime=runsc", "")
	checkScripts(t, "run.sh", [][2]string{
		{"podman --runtime runsc run " + noRuntime + " " + closed + " --replace --tz local PINNED", "1:pass"},
		{"podman run GOOD PINNED", "1:mounts"},
		{"podman run GOOD " + closed + " --sdnotify=false PINNED", "1:sockets?"},
		{"podman --runtime-flag host-uds=open run GOOD " + closed + " PINNED", "1:runtime"},
		{"podman run GOOD " + closed + " --env-host --cgroups=disabled PINNED", "1:secrets? cpu? memory? pids?"},
		{"podman run GOOD " + closed + " --pod a PINNED", "1:namespaces? network? mounts?"},
	}...)
	// Docker's settings are not podman's, and Docker is not what would launch it.
	text := edit(goodRun, "docker run", "podman run "+closed, "--security-opt=no-new-privileges", "")
	row{text: text, context: []string{`{"no-new-privileges": true}`}, want: "no-new-privileges"}.check(t)
	assert.Check(t, is.Nil(docker.Of(readStream(text).Workloads[0])))
}

func TestQuadlet(t *testing.T) {
	const unit = "[Unit]\nUser=0\n[Container]\nImage=PINNED\nGlobalArgs=--runtime=runsc\nUser=7\nGroup=7\n" +
		"DropCapability=all\nNoNewPrivileges=yes\nNetwork=none\nReadOnly=true\nReadOnlyTmpfs=false\n" +
		"Tmpfs=/tmp:size=64m\nMemory=64m\nPidsLimit=99\nPodmanArgs=--cpus 1 \\\n# why\n  --memory-swap=64m\n"
	checkScripts(t, "box.container", [][2]string{
		{unit, "1:pass"},
		{unit + "AddCapability=NET_RAW KILL\nAddCapability=\n", "1:pass"},
		{unit + "PodmanArgs=--privileged\n", "1:capabilities seccomp"},
		{unit + "Volume=%t/podman/podman.sock:/s\n", "1:mounts sockets"},
		{unit + "Environment=A=1 \"API_KEY=" + secret + "\"\n", "1:secrets"},
		{unit + "SecurityLabelDisable=true\n", "1:capabilities?"},
		{unit + "Notify=true\n", "1:sockets?"}, {unit + "Notify=false\n", "1:pass"},
		{unit + "Notify=healthy\nUlimit=nofile=9:9\nHttpProxy=false\n", "1:pass"},
		{unit + "[Service]\nExecStartPre=podman run x\n", "1:pass, 20:weak"},
		{unit + "ReadOnly=\n", "1:rootfs"},
		{"[Container]\nNetwork=host\n", "1:unread"},
	}...)
}

func TestDevContainers(t *testing.T) {
	arguments := `"` + strings.ReplaceAll(goodFlags, " ", `", "`) + `"`
	with := func(more string) string {
		return "// why\n{\"image\": \"PINNED\", \"workspaceMount\": \"\", /* and */ \"runArgs\": [" + arguments +
			"],\n" +
			more + "}\n"
	}
	checkScripts(t, ".devcontainer/devcontainer.json", [][2]string{
		{with(""), "2:pass"},
		{edit(with(""), `"workspaceMount": "", `, ""), "2:mounts"},
		{edit(with(""), `"--read-only"`, `"--read-only", "--cap-add", "KILL"`), "2:capabilities"},
		{with(`"privileged": true,`), "2:capabilities seccomp"},
		{with(`"mounts": [{"source": "/var/run/docker.sock", "target": "/s", "type": "bind"}]`), "2:mounts sockets"},
		{with(`"remoteEnv": {"A": "${localEnv:B:` + secret + `}"}`), "2:secrets"},
		{with(`"features": {"a.example/docker-in-docker": {}}`), "2:image capabilities?"},
		{with(`"initializeCommand": "docker run x"`), "2:pass, 3:weak"},
		{`{"dockerComposeFile": "missing.yaml"}`, "1:unread"},
		{edit(with(""), `"--read-only"`, `"--read-only", "-e", "A=${localEnv:B}"`), "2:secrets"},
		{with(`"hostRequirements": {"gpu": "optional"}`), "2:capabilities"},
		{with(`"hostRequirements": {"cpus": 2, "gpu": false}, "customizations": {"a": 1}, "init": true`), "2:pass"},
		{with(`"forwardPorts": [3000]`), "2:network"},
		{with(`"secrets": {"A": {}}`), "2:secrets"},
		{with(`"madeUp": true`), "2:capabilities?"},
	}...)
	for more, want := range map[string]string{
		`, "service": "box", "features": {}, "hostRequirements": {"cpus": 2}`: "2:pass",

		`, "privileged": true`: "1:unread, 2:pass", `, "remoteUser": "root"`: "1:unread, 2:pass",
		`, "hostRequirements": {"gpu": true}`: "1:unread, 2:pass", `, "madeUp": 1`: "1:unread, 2:pass",
	} {
		inFolder(t, "compose.yaml", goodCompose, ".devcontainer/devcontainer.json",
			`{"dockerComposeFile": ["../compose.yaml"]`+more+`}`)
		assert.Check(t, is.Equal(fates(t, Read(Request{Paths: []string{"."}})), want))
	}
}

// FuzzScripts reaches each reader that goes by a file's name.
func FuzzScripts(f *testing.F) {
	for _, seed := range []string{
		"a=(--rm)\nI=x\ndocker run \"${a[@]}\" $I <<-E\n\t$I\nE\n", "I = x\na:\n\tdocker run $(I) $$a\n",
		"[Container]\nImage=x\nPodmanArgs=-v a:b\n[Service]\nExecStart=docker run x\n",
		"jobs: {a: {container: x, steps: [{run: 'docker run ${{ a }}'}]}}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		request := Request{Texts: map[string]string{}}
		for _, name := range []string{"a.sh", "Makefile", "a.yml", "a.container", "a.service", "devcontainer.json"} {
			request.Paths, request.Texts[name] = append(request.Paths, name), text
		}
		for _, workload := range Read(request).Workloads {
			subject := workload.Subject(nil)
			assert.Assert(t, subject.Line > 0 && subject.Line <= strings.Count(text, "\n")+2, subject.Position)
		}
	})
}
