package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Each input is a small rewrite of a real file or a public bug report, and stands for a kind. The answers are
// model-labelled.
var faults = map[string]struct {
	exit int
	// says is in the output. objects has the last subject's controls that fail, and with a "?" those that are not
	// shown.
	says, objects string
}{
	"argo-beside-pod.yaml":          {1, "Workflow/w", "*"},
	"argument-list.json":            {0, "", ""},
	"braces-in-script":              {0, "", ""},
	"cilium-other-namespace.yaml":   {0, "", ""},
	"claim-adds-key.yaml":           {1, "adds the variable MODEL_API_KEY", "secrets"},
	"claim-deadline.yaml":           {1, "made at run time", "supervision?"},
	"deployment-deadline.yaml":      {1, "refuses activeDeadlineSeconds", "supervision"},
	"devcontainer-folder":           {1, ".devcontainer/compose.yaml:2:3: agent: failed", "*"},
	"docker-in-variable.sh":         {1, "not-shown", "*"},
	"flags-in-array.sh":             {0, "", ""},
	"handler-already-given.yaml":    {1, "config.toml", "runtime?"},
	"harmless-names.sh":             {0, "", ""},
	"image-set-above.sh":            {0, "", ""},
	"image-variable-then-flag.sh":   {1, "", "image?"},
	"image-volumes-unknown.sh":      {0, "VOLUME", ""},
	"json-with-comments":            {0, "", ""},
	"knative-runtime.yaml":          {1, "control runtime: not-shown", "*"},
	"limitrange.yaml":               {0, "", ""},
	"manifest-in-heredoc.sh":        {0, "manifest-in-heredoc.sh:3:1 (kubernetes)", ""},
	"misspelt-capability.yaml":      {0, "there is no capability NET_RAWW", ""},
	"no-oci-seccomp":                {1, "--oci-seccomp", "seccomp?"},
	"overlay-folder":                {1, "kustomize", "*"},
	"password-in-url.sh":            {1, "DATABASE_URL", "secrets"},
	"pod-overhead":                  {0, "", ""},
	"podman-alone.sh":               {1, "--read-only-tmpfs=false", "mounts"},
	"podman-beside-docker.sh":       {1, "podman-beside-docker.sh:3:12: control capabilities: fail", "*"},
	"policy-moved-by-kustomize":     {1, "control network: fail", "*"},
	"probe-host.yaml":               {1, "the kubelet connects", "network"},
	"recipe.mk":                     {1, "recipe.mk:6:2", "*"},
	"stray-key-grants-control":      {1, "", "no-new-privileges"},
	"systemd-driver":                {1, "systemd-cgroup", "cpu? memory? pids?"},
	"tiny-pids.sh":                  {0, "gVisor cannot start", ""},
	"unmounted-network-volume.yaml": {1, "", "mounts"},
	"unnamed-option.yaml":           {1, "seLinuxOptions", "capabilities?"},
	"values-read-as-compose.yaml":   {2, "values of a Helm chart", "*"},
	"words-in-sed.sh":               {0, "", ""},
	"workflow-in-folder":            {1, "agent.yml:6:41: control capabilities: fail", "*"},
	// Its flag passes. Like no-oci-seccomp, its runtime is not given --oci-seccomp.
	"flag-switched-off": {1, "", "seccomp?"},
}

// faultyAnswers are by the command line. No line of its output matches never.
var faultyAnswers = map[string]struct {
	exit        int
	says, never string
}{
	"check account-cloud-role.yaml":                   {1, "role-arn", ""},
	"check claim-as-a-limit.yaml":                     {1, "control mounts", ""},
	"check code-launch-beside-database":               {1, "box.py", `lost its runtime`},
	"check code-launch-beside-pass":                   {1, "launcher.py", ""},
	"check compose-jobs.yaml":                         {1, "nightly", ""},
	"check default-set-by-script":                     {1, "PRIV", ""},
	"check denied-by-cilium.yaml":                     {1, "Cilium", `control network: fail`},
	"check detached-logs-unbounded.sh":                {0, "max-size", ""},
	"check exec-harmless.sh":                          {0, "", ""},
	"check exec-short-flag.sh":                        {1, "exec", ""},
	"check fix-cannot-mend-context":                   {1, "daemon.json", `sandvet fix`},
	"check flag-named-default.sh":                     {1, "--pod", ""},
	"check format-string-in-tests":                    {1, "template", ""},
	"check gvisor-as-security-option":                 {2, "runtime: runsc", ""},
	"check installed-without-cgroups":                 {1, "ignore-cgroups", ""},
	"check launch-named-twice":                        {1, "elsewhere.yaml", `compose compose`},
	"check mount-by-annotation.yaml":                  {1, "nri.io", ""},
	"check only-code-launches":                        {1, "box.py", ""},
	"check override-other-stem/compose.yaml":          {1, "privileged", ""},
	"check pod-asks-for-secret-agent.yaml":            {1, "agent-inject", ""},
	"check podman-proxy-switched-off.sh":              {0, "", `passes on the proxy`},
	"check quota-switched-off.yaml":                   {1, "control cpu", ""},
	"check repeated-label-elsewhere.yaml":             {0, "", ""},
	"check runsc-toml-not-used":                       {1, "ConfigPath", ""},
	"check runtime-by-variable":                       {1, "control runtime", ""},
	"check same-line-three-times":                     {1, "", ""},
	"check start-or-run.sh":                           {1, "start", ""},
	"check template-kind-beside-pod.yaml":             {1, "Blueprint", ""},
	"check unquoted-value.sh":                         {1, "$1", ""},
	"check values-with-service-ports":                 {0, "", ""},
	"check word-inside-a-name":                        {0, "", `ui\.ts`},
	"fix --workload agent fix-writes-each-item-twice": {1, "", `ALL, ALL|(?s:- ALL\n\+ +- ALL)`},
	"fix first-step-edits-database/compose.yaml": {1, "",
		`(?s)\n\+[^\n]*runtime: runsc.*\n\+[^\n]*runtime: runsc`},
	"fix fix-cuts-off-template.yaml":      {1, "network", `^\+.*ingress`},
	"fix fix-deadline-on-warm-pool.yaml":  {1, "", `^\+.*activeDeadlineSeconds`},
	"fix fix-flips-written-false.yaml":    {1, "rootfs", `^-.*readOnlyRoot`},
	"fix fix-removes-added-capability.sh": {1, "NET_ADMIN", `^\+.*(--user|--read-only|--network)`},
	"fix fix-service-with-data.yaml":      {1, "user", `^\+.*10001`},
	"fix runtime-in-override":             {1, "+++", ""},
}

func TestFaultsByTheirAnswer(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	assert.NilError(t, os.CopyFS(p.dir, os.DirFS("testdata/faults")))
	for command, want := range faultyAnswers {
		output := p.sandvet(strings.Fields(command)...).expect(want.exit, want.says)
		assert.Check(t, want.never == "" || !regexp.MustCompile("(?m)"+want.never).MatchString(output.String()), output)
		lines := strings.Split(output.stdout, "\n")
		lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, ": failed: ") })
		assert.Check(t, is.Len(slices.Compact(slices.Clone(lines)), len(lines)), output)
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	assert.NilError(t, os.CopyFS(p.dir, os.DirFS("testdata/faults")))
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(p.dir)), len(faults)+len(faultyAnswers)))
	for input, want := range faults {
		output := p.sandvet("check", input).expect(want.exit, want.says)
		assert.Check(t, !strings.Contains(output.stdout, "made-up"), input)
		if want.objects != "*" {
			subjects := p.sandvet("check", input, "--format", "json").report().Subjects
			assert.Check(t, is.Equal(objectionsOf(subjects[len(subjects)-1]), want.objects), input)
		}
	}
	withClass := p.sandvet("check", "--profile", "pod-overhead/sandvet.yaml", "--format", "json").expect(1)
	subjects := withClass.report().Subjects
	objections := strings.Fields(objectionsOf(subjects[len(subjects)-1]))
	assert.Check(t, slices.Contains(objections, "cpu") && slices.Contains(objections, "memory"), objections)
}

func objectionsOf(subject verdict.Subject) string {
	var ids []string
	for _, control := range subject.Controls {
		mark, objects := map[verdict.Result]string{verdict.Fail: "", verdict.NotShown: "?"}[control.Result]
		if objects {
			ids = append(ids, control.ID+mark)
		}
	}
	return strings.Join(ids, " ")
}
