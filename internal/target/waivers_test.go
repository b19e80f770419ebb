package target

import (
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/platform"
	"github.com/sandvet/sandvet/internal/verdict"
)

const hardened = `docker run --runtime=runsc --user=7:7 --cap-drop=ALL --security-opt=no-new-privileges --network=none --read-only \
	--tmpfs=/tmp:size=1m --cpus=1 --memory=1g --memory-swap=1g --pids-limit=9 `

func TestAWaiverStaysWithinItsControl(t *testing.T) {
	const ownProfile = `--security-opt 'seccomp={"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"names": ["mount"], "action": "SCMP_ACT_ALLOW", "includes": {"caps": ["CAP_KILL"]}}]}'`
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
		{"--uts=host", "namespaces:", ""},
		{"--volumes-from=other", "mounts:other", "sockets"},
	} {
		line := hardened + each.flags + " agent@sha256:" + strings.Repeat("a", 64)
		subject := platform.Read(platform.Request{Paths: []string{"-"}, Stream: strings.NewReader(line)}).Workloads[0].Subject(nil)
		var waivers []verdict.Waiver
		for text := range strings.FieldsSeq(each.waivers) {
			control, match, _ := strings.Cut(text, ":")
			waivers = append(waivers, verdict.Waiver{Control: control, Match: match})
		}
		Waive(&subject, waivers, time.Now())
		var objects []string
		for _, control := range subject.Controls {
			if !control.Holds(false) {
				objects = append(objects, control.ID)
			}
		}
		assert.Check(t, is.Equal(strings.Join(objects, " "), each.objects), "%+v", each)
	}
}
