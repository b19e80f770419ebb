package run

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/lock"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/engine/oci"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func machineOf(p *onfake.Project) Machine {
	return Machine{Engine: fake.Name, NewLauncher: p.Engine.Launcher, Host: p.Host}
}

func launch(t *testing.T, on Machine) *Record {
	t.Helper()
	return launchWith(t, on, Request{})
}

func launchWith(t *testing.T, on Machine, request Request) *Record {
	t.Helper()
	request.Profile, request.Class, request.Command = "sandvet.yaml", "task", []string{"task"}
	return withRecord(request.Record, func(record *Record, file *recordFile) {
		on.runHere(t.Context(), request, record, file)
	})
}

// status has no guest at hand, as Status has none.
func status(p *onfake.Project) Standing {
	read := testkit.Must(profile.Load("sandvet.yaml"))
	host := engine.Host{State: p.Host.State, Cgroups: p.Host.Cgroups}
	return Machine{Engine: fake.Name, Host: &host}.Standing(read, testkit.Must(read.SelectOne("task")))
}

func TestAnyChangeStopsLaunches(t *testing.T) {
	const receipt = "state/receipts/task.json"
	p := onfake.New(t).Admitted()
	assert.Equal(t, testkit.Must(os.Stat(receipt)).Mode().Perm(), os.FileMode(0o600))
	replace := func(pattern, with string) func(string) string {
		return func(text string) string { return regexp.MustCompile(pattern).ReplaceAllString(text, with) }
	}
	add := func(setting string) func(string) string {
		return func(text string) string { return text + "    " + setting + "\n" }
	}
	zeros := "sha256:" + strings.Repeat("0", 64)
	for _, test := range []struct {
		name, file    string
		change        func(string) string
		denial, named string
	}{
		// No test can reboot or change the kernel, so these change the receipt's side of the comparison.
		{"kernel", receipt, replace(`"kernel": "`, `"kernel": "0.`), "stale-receipt", "the kernel changed"},
		{"boot", receipt, replace(`"boot": "`, `"boot": "0`), "stale-receipt", "the boot changed"},
		{
			"cgroup mode", receipt, replace(`"cgroup mode": "`, `"cgroup mode": "x`), "stale-receipt",
			"the cgroup mode changed",
		},
		{
			"version", receipt, replace(`"sandvet version": "`, `"sandvet version": "x`), "stale-receipt",
			"the sandvet version changed",
		},
		{
			"expiry", receipt, replace(`"expires": ".*"`, `"expires": "`+time.Now().UTC().Format(time.RFC3339)+`"`),
			"stale-receipt", "the receipt expired",
		},
		{"clock", receipt, replace(`"issued": "20`, `"issued": "29`), "stale-receipt", "the clock was set back"},
		{"a damaged receipt", receipt, replace(`\{`, ``), "stale-receipt", "damaged"},

		{"a sidecar, edited in place", "bin/gvisor-bin/gvisor_sentry",
			func(text string) string { return text[:len(text)-1] + "!" },
			"stale-receipt", "the runtime file gvisor-bin/gvisor_sentry changed"},
		{
			"flag", "sandvet.yaml", add("runtime: {flags: [--directfs=false]}"), "stale-receipt",
			"the runtime flag list changed",
		},
		{
			"mount", "sandvet.yaml", add("writable: [{path: /tmp, kind: tmpfs, size: 1GiB}]"), "stale-receipt",
			"the mount list changed",
		},
		{"limit", "sandvet.yaml", replace(`limits: \{`, `limits: {wall: 1h, `), "stale-receipt", "the profile changed"},
		{"variable", "sandvet.yaml", add("env: {A: never-print-me}"), "stale-receipt", "the profile changed"},
		{"smoke", "sandvet.yaml", add("smoke: [[never-print-me]]"), "stale-receipt", "the profile changed"},
		{"policy", "sandvet.yaml", replace(`test-r1`, `test-r2`), "stale-receipt", "the profile changed"},
		{
			"image", "sandvet.lock", replace(`"digest": ".*"`, `"digest": "`+zeros+`"`), "stale-receipt",
			"the image changed",
		},
		{
			"a withdrawn build", "sandvet.lock", replace(`"runsc": "sha256.*"`, `"runsc": "`+zeros+`"`),
			"binding-unverified", "not approved",
		},
		{"a weakened class", "sandvet.yaml", replace(`user: .*`, `user: 0`), "policy-violation", "runs as root"},
		{
			"a missing runtime", "sandvet.yaml", add("runtime: {files: [./gone]}"), "binding-unverified",
			"not on this host",
		},
		{
			"the guest", p.Host.Guest.Path, func(string) string { return "another" }, "stale-receipt",
			"the guest changed",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			original, started := p.Read(test.file), len(p.Engine.Started())
			p.Write(test.file, test.change(original))
			refused, standing := launch(t, machineOf(p)), status(p)
			p.Write(test.file, original)

			assert.Assert(t, refused.Status() == RefusedStatus && len(p.Engine.Started()) == started)
			assert.Check(t, is.Equal(string(refused.Denial.Class), test.denial))
			assert.Check(t, is.Contains(refused.Denial.String(), test.named))
			assert.Assert(t, is.Equal(standing.Status, verdict.NotAdmitted))
			assert.Check(t, is.Contains(standing.Denial.String(), test.named))
			shown := refused.Denial.String() + standing.Denial.String() + p.Read("state/records/"+refused.ID+".json")
			assert.Check(t, !strings.Contains(shown, "never-print-me"))

			assert.Check(t, is.Equal(status(p).Status, verdict.Admitted))
			assert.Check(t, is.Equal(launch(t, machineOf(p)).Status(), 0))
		})
	}
	p.Write("sandvet.yaml", "# A comment changes nothing.\n"+p.Read("sandvet.yaml"))
	assert.Check(t, is.Equal(launch(t, machineOf(p)).Status(), 0))
}

func TestOnlyThisEnginesReceiptCounts(t *testing.T) {
	p := onfake.New(t)
	assert.Check(t, is.Equal(launch(t, machineOf(p)).Denial.Class, verdict.NotDemonstrated))

	on := machineOf(p.Admitted())
	on.Engine = oci.Name
	assert.Check(t, is.DeepEqual(launch(t, on).Denial.Changes, []string{`the engine changed from "fake" to "oci"`}))

	assert.NilError(t, os.Chmod("state/receipts/task.json", 0o666))
	assert.Check(t, is.Contains(launch(t, machineOf(p)).Denial.Message, "not a file that only root can write"))
}

func TestALimitNeverLooksLikeSuccess(t *testing.T) {
	p := onfake.New(t).Admitted()
	p.Engine.Program = func(_ context.Context, process *fake.Process) int {
		testkit.Check(os.WriteFile(process.HostPath("/workspace/large"), make([]byte, 1<<20), 0o600))
		return 0
	}
	record := launch(t, machineOf(p))
	assert.Check(t, record.ExitCode == 0 && record.Cause == supervisor.Artifacts &&
		record.Status() == engine.KilledStatus)
}

func TestAnUpgradeNeedsLockAndThenVerify(t *testing.T) {
	const fixVerify = "run `sandvet verify`"
	const fixLock = "the lock does not approve this build of the runtime: if you trust it, run `sandvet lock`, " +
		"and then `sandvet verify`"
	p := onfake.New(t).Admitted()
	old := testkit.Must(lockfile.Load("sandvet.lock")).Runtimes["runsc"][0]
	p.Write("bin/runsc", "a newer gVisor")
	assert.Check(t, is.Equal(status(p).Denial.Fix, fixLock))
	assert.Check(t, is.Equal(p.Verify().Status, verdict.NotAdmitted))
	assert.Check(t, is.Equal(status(p).Denial.Fix, fixLock), "with no receipt left")
	p.Lock()
	assert.Check(t, is.Equal(status(p).Denial.Fix, fixVerify))
	p.Admitted()

	testkit.Must(lock.Update(t.Context(), lock.Options{Profile: "sandvet.yaml", Withdraw: []string{old.ID()}}))
	assert.Check(t, is.Equal(status(p).Status, verdict.Admitted))
	p.Write("bin/runsc", "stands for gVisor")
	assert.Check(t, is.Equal(p.Verify().Subjects[0].Denial, verdict.BindingUnverified))
}

func TestTheRecordIsWholeWhileTheTaskRuns(t *testing.T) {
	p := onfake.New(t).Admitted()
	p.Write("record.json", `{"cause": "exited", "from": "an earlier task"}`)
	var meanwhile Record
	p.Engine.Program = func(context.Context, *fake.Process) int {
		assert.Check(t, json.Unmarshal([]byte(p.Read("record.json")), &meanwhile))
		return 0
	}
	record := launchWith(t, machineOf(p), Request{Record: "record.json"})
	assert.Check(t, meanwhile.ID == record.ID && meanwhile.Cause == supervisor.Cancelled &&
		meanwhile.Cleanup == cleanupPending && meanwhile.Class == "task", "%+v", meanwhile)
	assert.Check(t, is.Equal(p.Read("record.json"), p.Read("state/records/"+record.ID+".json")))
}
