package foreign

import (
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func defaultClass() *spec.Class {
	class := &profile.Defaults().Class
	class.Image += "@" + spec.DigestOf(nil)
	return class
}

// The mutations are a ready list of edits to every part of a spec.
func TestAnEngineThatCanEditNothingRefusesEveryEdit(t *testing.T) {
	base, refused := defaultClass().Spec(), 0
	assert.NilError(t, Editor{}.Apply(base, base.Clone()))
	for _, each := range mutation.BuiltIn() {
		asked := testkit.Must(mutation.Apply(base, each.Edits(base)))
		asked.Supervision = base.Supervision
		if !asked.Equal(base) {
			assert.Check(t, is.ErrorIs(Editor{}.Apply(base, asked), engine.ErrCannotExpress), each.ID)
			refused++
		}
	}
	assert.Check(t, refused > 20, "only %d edits were tried", refused)
}

func TestABindWithAnOptionThatWouldBeLostIsRefused(t *testing.T) {
	base, editor := defaultClass().Spec(), Editor{Bind: func(specs.Mount) {}}
	asked := base.Clone()
	asked.Bind("/canary", "/canary", "ro")
	assert.NilError(t, editor.Apply(base, asked))
	asked.Bind("/other", "/other", "noexec")
	assert.ErrorIs(t, editor.Apply(base, asked), engine.ErrCannotExpress)
}

func TestABaselineThatMayRunTheImageGetsNothingOfTheHost(t *testing.T) {
	class := defaultClass()
	base := class.Spec()
	lifted, has := base.Clone(), base.Clone()
	lifted.OCI.Process.User.UID, has.OCI.Process.User.UID = 0, 0
	has.DropNamespace(specs.PIDNamespace)
	var reported []string
	compare := func(launch *spec.Spec, editsKeepImage bool) []string {
		reported = nil
		return Comparison{
			Base: base, Class: class, EditsKeepImage: editsKeepImage,
			Settings: func(specs.Spec) []string { return []string{"settings"} },
			Unwaived: func(seen verdict.Subject) (found []verdict.Consequence) {
				for _, each := range Objections(seen) {
					each.Message, reported = each.Control, append(reported, each.Control)
					found = append(found, each)
				}
				return found
			},
		}.Differences(&witness.Reading{Record: witness.Record{Config: has.OCI}}, launch)
	}
	for _, want := range []string{"user", "namespaces", "settings"} {
		assert.Check(t, is.Contains(compare(base, false), want))
	}
	found := compare(lifted, true)
	assert.Check(t, slices.Contains(reported, "user") && !slices.Contains(found, "user"), found)
	assert.Check(t, slices.Contains(found, "namespaces") && !slices.Contains(found, "settings"), found)
	assert.Check(t, is.Len(compare(lifted, false), 0))
	assert.Check(t, is.Len(compare(has, true), 0), "a baseline that asks for the host's pids runs only a probe")
}

func TestEachDifferenceOfTheProcessIsFound(t *testing.T) {
	gate, want := gateFor(""), *defaultClass().Spec().Process()
	guest, args := gate.Command()
	for message, edit := range map[string]func(has *specs.Process){
		"":                   func(*specs.Process) {},
		"runs as 0:":         func(has *specs.Process) { has.User.UID = 0 },
		"also in the group":  func(has *specs.Process) { has.User.AdditionalGids = []uint32{0} },
		"command is not":     func(has *specs.Process) { has.Args = args },
		"RLIMIT_":            func(has *specs.Process) { has.Rlimits = nil },
		"variable FROM_IMAG": func(has *specs.Process) { has.Env = want.Env },
	} {
		has := want
		has.Args, has.Env = slices.Concat(guest, args), slices.Concat(gate.Task.Env, want.Env)
		edit(&has)
		found := strings.Join(gate.ProcessDifferences(want, has), "\n")
		assert.Check(t, strings.Contains(found, message) && (found == "") == (message == ""), "%q: %s", message, found)
	}
}

func TestAWaivedSocketAlsoReplacesMountsAndSecrets(t *testing.T) {
	subject := verdict.Subject{Controls: []verdict.Control{
		{ID: "user"}, {ID: "sockets", Waived: true}, {ID: "supervision", Waived: true},
	}}
	assert.Check(t, is.DeepEqual(NoteWaived(&subject), []string{"sockets", "mounts", "secrets"}))
	assert.Check(t, is.DeepEqual(subject.Notes,
		[]string{"What is waived is never launched: the other fixtures ran with the class's own sockets."}))
}
