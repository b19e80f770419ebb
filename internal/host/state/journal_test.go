package state

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestAJournalNamesTheEngineThatMustCleanUp(t *testing.T) {
	var asked []string
	var answer error
	dir := testkit.Must(OpenAsAnyUser(t.TempDir()+"/state",
		map[string]Remover{"docker": func(address, runDir string) error {
			asked = append(asked, address+" "+filepath.Base(runDir))
			return answer
		}}))
	const id = "sandvet-aaaaaaaaaaaaaaaaaaaa"
	reconcile := func(journal string) ([]string, error) {
		testkit.Check(os.MkdirAll(dir.Path(runs, id), 0o700))
		testkit.Check(os.WriteFile(dir.Path(runs, id, journalName), []byte(journal), 0o600))
		return dir.Reconcile()
	}

	// This is the first release's form.
	const ofDocker = `{"schema":"sandvet.journal/v1","cgroups":null,"docker":"unix:///nonexistent"}`
	assert.Check(t, is.DeepEqual(testkit.Must(reconcile(ofDocker)), []string{id}))
	assert.Check(t, is.DeepEqual(asked, []string{"unix:///nonexistent " + id}))

	// One that a loss of power has damaged must not stop every later command.
	for _, damaged := range []string{"", "\x00\x00\x00", ofDocker[:40]} {
		assert.Check(t, is.DeepEqual(testkit.Must(reconcile(damaged)), []string{id}))
	}

	// What cannot be removed stays on record.
	answer = errors.New("it is in use")
	for journal, problem := range map[string]string{
		ofDocker: "it is in use",
		`{"schema":"sandvet.journal/v1","later":"somewhere"}`: `names the engine "later"`,
		`{"schema":"sandvet.journal/v2"}`:                     "from a later release",
	} {
		_, err := reconcile(journal)
		assert.Check(t, is.ErrorContains(err, problem))
		_, err = os.Stat(dir.Path(runs, id, journalName))
		assert.Check(t, err)
	}
}
