package foreign

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

const wall = time.Minute

func gateFor(path engine.Path) *Gate {
	request := engine.Request{Path: path, Runtime: &runtimes.Installed{}}
	gate := testkit.Must(NewGate(request, []engine.Path{engine.StartPath, engine.ExecPath}))
	launch := &spec.Spec{Supervision: spec.Supervision{Wall: spec.Duration(wall)}}
	gate.Hold(engine.Task{Args: []string{"task"}, Env: []string{"FROM_IMAGE=1"}}, launch)
	return gate
}

func TestAGateRefusesAPathThatItsEngineLacks(t *testing.T) {
	_, err := NewGate(engine.Request{Path: engine.ExecPath}, []engine.Path{engine.StartPath})
	assert.ErrorIs(t, err, engine.ErrCannotExpress)
}

func TestOnlyTheStartPathHasTheTaskBehindTheGuest(t *testing.T) {
	guest, args := gateFor("").Command()
	assert.Check(t, is.DeepEqual(guest, []string{spec.GuestPath, "gate", "6m0s"}))
	assert.Check(t, is.DeepEqual(args, []string{"task"}))
	_, args = gateFor(engine.ExecPath).Command()
	assert.Check(t, is.Len(args, 0))
}

func TestTheDeadlineRunsFromOpenAndKills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, status := gateFor(""), make(chan int, 1)
		defer gate.Close()
		time.Sleep(2 * wall)
		kill := func() error { status <- engine.KilledStatus; return nil }
		assert.NilError(t, gate.Open(kill, func() (Relay, error) { return func() int { return <-status }, nil }))
		opened := time.Now()
		assert.Check(t, !gate.Expired())
		assert.Check(t, is.Equal(testkit.Must(gate.Wait(t.Context())), engine.KilledStatus))
		assert.Check(t, is.Equal(time.Since(opened), wall))
		assert.Check(t, gate.Expired())
	})
}

func TestWaitFollowsAFailedStartAndCloseStopsTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, failure, isClosed := gateFor(""), errors.New("no connection"), false
		gate.OnClose(func() { isClosed = true })
		err := gate.Open(func() error { return nil }, func() (Relay, error) { return nil, failure })
		assert.ErrorIs(t, err, failure)
		assert.Check(t, is.Equal(testkit.Must(gate.Wait(t.Context())), engine.KilledStatus))
		gate.Close()
		time.Sleep(2 * wall)
		assert.Check(t, isClosed && !gate.Expired())
	})
}
