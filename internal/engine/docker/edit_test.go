package docker

import (
	"bytes"
	"encoding/json"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/engine"
	dockerformat "github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func defaultLauncher(t *testing.T) *launcher {
	t.Helper()
	policy := &profile.Defaults().Class
	policy.Image += "@" + spec.DigestOf(nil)
	made, err := newLauncher(nil, &Daemon{}, rendered(&engine.Class{Policy: policy}), policy)
	assert.NilError(t, err)
	return made
}

// sent returns what the daemon would be asked for.
func (l *launcher) sent(asked *spec.Spec) (string, error) {
	made := testkit.Must(requestFor(l.settings))
	err := made.editor(l.daemon).Apply(l.base, asked)
	return string(testkit.Must(json.Marshal([]any{made.config, made.host}))), err
}

// The mutations are a ready list of edits to every part of a spec.
func TestNoEditIsLeftOut(t *testing.T) {
	l := defaultLauncher(t)
	unedited, err := l.sent(l.base)
	assert.NilError(t, err)

	var expressed, refused []string
	for _, each := range mutation.BuiltIn() {
		asked, err := mutation.Apply(l.base, each.Edits(l.base))
		assert.NilError(t, err, each.ID)
		// This daemon has no runtimes, and the budgets are in no request.
		asked.Runtime.Path, asked.Runtime.Flags, asked.Supervision = l.base.Runtime.Path, nil, l.base.Supervision
		if asked.Equal(l.base) {
			continue
		}
		request, err := l.sent(asked)
		if err != nil {
			assert.Check(t, is.ErrorIs(err, engine.ErrCannotExpress), each.ID)
			refused = append(refused, each.ID)
			continue
		}
		expressed = append(expressed, each.ID)
		assert.Check(t, request != unedited, "%s was accepted, and changes nothing", each.ID)
	}
	for _, id := range []string{
		"root-user", "writable-root", "unconfined-seccomp", "host-pid", "more-memory", "more-cpu",
	} {
		assert.Check(t, is.Contains(expressed, id))
	}
	for _, id := range []string{
		"host-network", "host-ipc", "privileged", "set-sysctl", "cpu-burst", "no-tmp", "literal-secret",
	} {
		assert.Check(t, is.Contains(refused, id))
	}
}

func TestARefusalNamesTheField(t *testing.T) {
	l := defaultLauncher(t)
	asked := l.base.Clone()
	asked.Grant("CAP_NET_RAW")
	_, err := l.sent(asked)
	assert.Check(t, is.ErrorContains(err, "cannot express the edit to /oci/process/capabilities/ambient"))

	asked.OCI.Process.User.UID = 0
	request, err := l.sent(asked)
	assert.Check(t, err)
	assert.Check(t, is.Contains(request, `"CapAdd":["CAP_NET_RAW"]`))
	assert.Check(t, is.Contains(request, `"User":"0:10001"`))
}

func TestTheClassIsLaunchedAsRenderPrintsIt(t *testing.T) {
	l := defaultLauncher(t)
	printed := bytes.NewReader(testkit.Must(dockerformat.Render(l.class, true)))
	read := formats.Read(formats.Request{Paths: []string{"-"}, Stream: printed}).Workloads[0]
	asRead := testkit.Must(newLauncher(nil, &Daemon{}, read, l.class))
	assert.Check(t, is.Equal(testkit.Must(l.sent(l.base)), testkit.Must(asRead.sent(asRead.base))))
}
