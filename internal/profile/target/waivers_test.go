package target

import (
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/verdict"
)

const hardened = `docker run --runtime=runsc --user=7:7 --cap-drop=ALL --security-opt=no-new-privileges \
	--network=none --read-only --tmpfs=/tmp:size=1m --cpus=1 --memory=1g --memory-swap=1g --pids-limit=9 `

func TestAWaiverStaysWithinItsControl(t *testing.T) {
	const ownProfile = `--security-opt 'seccomp={"defaultAction": "SCMP_ACT_ERRNO", ` +
		`"syscalls": [{"names": ["mount"], "action": "SCMP_ACT_ALLOW", "includes": {"caps": ["CAP_KILL"]}}]}'`
	for _, each := range []struct{ flags, waivers, objects string }{
		{"--cap-add=SYS_ADMIN", "", "capabilities"},
		{"--cap-add=SYS_ADMIN", "capabilities:SYS_ADMIN", "seccomp"},
		{"--cap-add=ALL", "capabilities:", "seccomp"},
		{"--cap-add=SYS_ADMIN", "seccomp:SYS_ADMIN capabilities:SYS_ADMIN", ""},
		{"--cap-add=SYS_ADMIN --cap-add=BPF", "seccomp:SYS_ADMIN capabilities:", "seccomp"},
		{"--cap-add=KILL", "capabilities:KILL", ""},
		{"--cap-add=KILL " + ownProfile, "capabilities:KILL", "seccomp"},
		{"--cap-add=SYS_ADMIN " + ownProfile, "capabilities:", ""},
		{"--ipc=host", "namespaces:ipc", "mounts"},
		{"--ipc=host", "namespaces:ipc mounts:/dev/shm", ""},
		{"--ipc=host --tmpfs=/dev/shm:size=1m", "namespaces:ipc", ""},
		{"--ipc=host --shm-size=1g", "namespaces:ipc", "mounts"},
		{"$EXTRA_ARGS --cpus=1 --read-only --pids-limit=99 --runtime=runsc", "capabilities: mounts: user: network:",
			"runtime no-new-privileges seccomp namespaces sockets secrets cpu memory"},
		{"--read-only=false", "rootfs:", ""},
		{"--mount=src=disk,dst=/data,volume-opt=type=ext4,volume-opt=device=/dev/made-up", "mounts:/data", "mounts"},
		{"--mount=src=disk,dst=/data,volume-opt=type=ext4,volume-opt=device=/dev/made-up", "mounts:disk", ""},
		{"--uts=host", "namespaces:", ""},
		{"--volumes-from=other", "mounts:other", "sockets"},
		{"-v /srv/a:/a -v /srv/b:/b", "mounts:/srv/*", ""},
		{"-v /srv/a/b:/a", "mounts:/srv/*", "mounts"},
		{"-v /srv/a/b:/a", "mounts:/srv/**", ""},
		{"-v /srv/../opt:/a", "mounts:/srv/**", "mounts"},
		{"-v /srv/[a:/a", "mounts:/srv/[a", ""},
		{"--cap-add=NET_RAW --cap-add=KILL", "capabilities:NET_*", "capabilities"},
		{"-e SOURCE=ghp_" + strings.Repeat("x", 36), "", "secrets"},
	} {
		assert.Check(t, is.Equal(objectsDespite(hardened+each.flags+" "+image, each.waivers), each.objects), "%+v",
			each)
	}
	writable := strings.NewReplacer("--read-only", "", "--tmpfs=/tmp:size=1m", "").Replace(hardened) + image
	assert.Check(t, is.Equal(objectsDespite(writable, "rootfs:"), "mounts"))
}

func TestAWaivedHookLeavesItsUserNotShown(t *testing.T) {
	service := `services: {box: {image: "` + image +
		`", runtime: runsc, user: "7:7", cap_drop: [ALL], security_opt: [no-new-privileges], network_mode: none,
  read_only: true, tmpfs: ["/tmp:size=1m"], cpus: 1, mem_limit: 1g, memswap_limit: 1g, pids_limit: 9,
  post_start: [{command: id, user: root}]}}`
	assert.Check(t, is.Equal(objectsDespite(service, "capabilities:post_start"), "user secrets"))
	assert.Check(t, is.Equal(objectsDespite(service, "capabilities:post_start user:post_start secrets:post_start"), ""))
}

var image = "agent@sha256:" + strings.Repeat("a", 64)

// objectsDespite takes waivers as CONTROL:MATCH, and lists the controls that still do not hold.
func objectsDespite(text, waived string) string {
	subject := formats.Read(formats.Request{
		Paths: []string{"-"}, Stream: strings.NewReader(text),
	}).Workloads[0].Subject(nil)
	var waivers []verdict.Waiver
	for each := range strings.FieldsSeq(waived) {
		control, match, _ := strings.Cut(each, ":")
		waivers = append(waivers, verdict.Waiver{Control: control, Match: match})
	}
	Waive(&subject, waivers, time.Now())
	var objects []string
	for _, control := range subject.Controls {
		if !control.Holds(false) {
			objects = append(objects, control.ID)
		}
	}
	return strings.Join(objects, " ")
}
